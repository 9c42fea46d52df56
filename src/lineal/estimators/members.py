"""Fitting the binary members of a reduction: ours on rows that are encoded once, or any estimator on X."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from lineal.classification import codes
from lineal.classification.decoding import log_odds
from lineal.classification.dichotomies import Dichotomies, solve_small
from lineal.estimators.base import Fit, Response, Training
from lineal.estimators.classifier_base import NO_OFFSET, plain_summary
from lineal.estimators.input.responses import class_weights, read_labels, read_numbers, weigh_classes
from lineal.fitting.fill_values import FillValues
from lineal.fitting.partitioning import NeedsAllRows
from lineal.fitting.rows import Rows
from lineal.losses.loss import SQUARED_ERROR
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.runtime.errors import warn
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import parallel_map
from lineal.solvers.solution import Solution
from lineal.sources.memory import MemorySource

_SURE = 36.0  # The log odds of a label that all rows have: the probability rounds to one.


class Constant(BaseEstimator):
    """Stands in for the member of a label that is always 0, or always 1."""

    def __init__(self, margin: float = 0.0) -> None:
        self.margin = margin


class Code(NamedTuple):
    """A request for a code book. The last three fields are for the scheme "ecoc"."""

    scheme: str
    kind: Any = "sparse"
    size: float | None = None
    random_state: Any = None

    def book(self, classes: Array, groups: Array, weights: Array | None) -> Array:
        count, random = len(classes), self.random_state
        if self.scheme != "ecoc":
            return (codes.one_vs_rest if self.scheme == "ovr" else codes.one_vs_one)(count)
        if not isinstance(self.kind, str) or self.kind not in codes.CODES:
            return codes.given_code(self.kind, classes)
        if self.kind == "exhaustive":
            return codes.exhaustive(count)
        seed = random.randint(2**31 - 1) if isinstance(random, np.random.RandomState) else random or 0
        length = None if self.size is None else max(1, int(self.size * count))
        code = (codes.sparse if self.kind == "sparse" else codes.dense)(
            count, length, np.random.default_rng(seed)
        )
        # Words are dealt to the classes by size and then by first row, so that names play no part.
        first_rows = np.full(count, len(groups))
        np.minimum.at(first_rows, groups, np.arange(len(groups)))
        return code[np.argsort(np.lexsort((first_rows, np.bincount(groups, weights, count))))]

    def problems(self, y: Any, rows: Rows, class_weight: Any = None) -> tuple[Response, Dichotomies]:
        """The response's loss is a placeholder: each member has its own."""
        if self.scheme == "ovr" and (indicators := read_indicators(y, rows, class_weight)) is not None:
            if rows.X is None:
                raise NeedsAllRows("A matrix of labels")
            signs, labels = np.where(indicators, np.int8(1), np.int8(-1)), np.arange(indicators.shape[1])
            response = Response(rows, signs[:, 0], SQUARED_ERROR, labels, label_dtype=indicators.dtype)
            return response, Dichotomies(signs, None)
        response = _groups(y, rows, class_weight)
        assert response.classes is not None
        return response, Dichotomies(
            self.book(response.classes, response.y, response.rows.weights), response.y
        )


def _groups(y: Any, rows: Rows, class_weight: Any) -> Response:
    classes, groups = read_labels(y, rows)
    rows, weighed = weigh_classes(class_weight, rows, classes, groups)
    if len(weighed) < len(groups):
        raise ValueError("In a reduction, class_weight must be above zero for every class.")
    return Response(rows, groups, SQUARED_ERROR, classes)


def read_indicators(y: Any, rows: Rows, class_weight: Any) -> Array | None:
    """y if it is a matrix of 0/1 labels, one per column."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) != 2 or shape[1] == 1:
        return None
    indicators = read_numbers(y, rows, several=True)
    if not np.isin(indicators, (0, 1)).all() or class_weight is not None:
        raise ValueError("Unknown label type: y of several columns must hold 0 and 1, without class_weight.")
    return indicators


def prepare(
    base: Any, code: Code, X: Any, y: Any, sample_weight: Any, weighs_classes: bool = False
) -> tuple[Any, Training, Dichotomies]:
    """Check and encode the data as `base` would, and make the template of the members.

    Its `class_weight` is for the two sides of each problem, unless it `weighs_classes` or names them.
    """
    template, class_weight = clone(base), None
    found: list[Any] = []
    template._check_parameters()
    if weighs_classes or (hasattr(base.class_weight, "keys") and not set(base.class_weight.keys()) <= {0, 1}):
        template.class_weight, class_weight = None, base.class_weight
    if hasattr(template, "multi_class"):
        template.multi_class = "auto"

    def respond(y: Any, rows: Rows) -> Response:
        if rows.is_part:
            return _groups(y, rows, class_weight)
        found.extend(code.problems(y, rows, class_weight))
        return found[-2]

    reader = copy.copy(template)
    reader._response = respond
    template.formula = None  # The schema holds it, and members need no statistics of their own.
    return template, reader._prepare(X, y, sample_weight, None, None, template._is_penalised()), found[-1]


def stacked(fitted: list[Any]) -> tuple[Array, Array]:
    return np.vstack([each.coef_ for each in fitted]), np.hstack([each.intercept_ for each in fitted])


def summary(reduction: Any, model: LinearModel, options: dict[str, Any]) -> Any:
    classes, decoder = reduction.classes_, reduction.decoder_

    def side(is_member: Array) -> str:
        is_rest = decoder.scheme == "ovr" and is_member.sum() > 1
        return "rest" if is_rest else ", ".join(map(str, classes[is_member]))

    problems = [f"{side(column > 0)} vs {side(column < 0)}" for column in decoder.code.T]
    outputs = classes.tolist() if decoder.scheme == "multilabel" else problems
    facts = {"Classes": len(classes), "Binary problems": len(outputs)}
    return plain_summary(f"{type(reduction).__name__} ({decoder.scheme})", model, outputs, facts, options)


def fit_own(template: Any, training: Training, dichotomies: Dichotomies) -> list[Any]:
    """`template` is one of our linear classifiers, and `training` holds all rows, with any labels."""
    problem, source = training.problem, training.problem.source
    if source.has_offset and dichotomies.groups is not None:
        raise ValueError(NO_OFFSET)
    is_tuned = hasattr(template, "cv")
    if is_tuned and problem.parts is not None and template._learns_from_values(training.response.rows):
        raise NeedsAllRows("Tuning a reduction's members with splines or imputation")
    totals = dichotomies.totals(training.response.rows.weights)
    size, what = (
        24 * dichotomies.n_problems * source.design.n_columns,
        f"{dichotomies.n_problems:,} binary problems",
    )
    check_memory(size, f"The coefficients of {what}", "Use fewer classes or columns.")
    is_constant = totals.min(axis=1) == 0
    blank = Rows(None, 0, None, None, n_dropped=training.response.rows.n_dropped)
    two_rows = template._response(np.arange(2), blank._replace(n_rows=2))
    prototype = copy.copy(template)
    prototype._set_model(
        training._replace(response=two_rows), two_rows.loss, np.zeros((source.design.n_columns, 1))
    )

    def from_solution(solution: Solution, fit: Fit) -> Any:
        member = copy.copy(prototype)
        slopes, intercept = problem.to_user(solution.coef)
        member.coef_, member.intercept_ = member._shaped(slopes.T, intercept, two_rows)
        member.aliased_, member.separated_ = [], []
        member._set_diagnostics(training, fit._replace(solution=solution))
        return member

    def fit_one(index: int) -> Any:
        if is_constant[index]:
            member = copy.copy(prototype)
            member.intercept_ = np.array([_constant_margin(totals[index], index)])
            return member
        member = copy.copy(template)
        whole = member._response(np.arange(2), blank._replace(n_rows=2, weights=totals[index]))
        sides = blank._replace(classes=np.arange(2), class_weights=whole.rows.class_weights)

        def binary(part: MemorySource) -> MemorySource | None:
            own = dichotomies if dichotomies.groups is None else dichotomies._replace(groups=part.y)
            rows, labels = own.problem(index)
            if not len(labels):
                return None
            part = part if rows is None else part.take(rows)
            response = member._response(labels, sides._replace(n_rows=len(labels), weights=part.weights))
            return part.relabelled(response.y, response.rows.weights)

        taken = source.changed(binary)
        response = whole._replace(rows=blank._replace(n_rows=taken.n_rows))
        origin = None
        if is_tuned and problem.parts is None:  # Its folds may have to learn from X again.
            used, (rows, labels) = training.response.rows, dichotomies.problem(index)
            origin = Response(used if rows is None else used.take(rows), labels, whole.loss)
        member._fit_prepared(Training(replace(problem, source=taken), response, training.offsets, origin))
        return member

    members: list[Any] = [None] * dichotomies.n_problems
    is_plain = template._is_plain_logistic() and not (is_constant.any() or source.has_offset)
    with problem.naming_bad_values():
        may_stack = is_plain and problem.parts is None and not FillValues(source).far_rows
    if may_stack:
        strength, penalty = template._strength(), template._regularisation().build(problem)
        factors = np.ones_like(totals)
        if template.class_weight is not None:
            factors[:] = [class_weights(template.class_weight, np.arange(2), pair) for pair in totals]
        solutions = solve_small(source, dichotomies, factors, penalty.scaled(strength), template._settings())
        members = [
            each and from_solution(each, Fit(each, two_rows.loss, penalty, strength)) for each in solutions
        ]
    left = [index for index, member in enumerate(members) if member is None]
    with problem.naming_bad_values():
        for index, member in zip(left, parallel_map(fit_one, left), strict=True):
            members[index] = member
    return members


def fit_foreign(
    estimator: Any, rows: Rows, dichotomies: Dichotomies, n_jobs: int | None, verbose: int
) -> tuple[list[Any], list[Array | None]]:
    """The members, and the rows of X that each was given."""
    from sklearn.utils.parallel import Parallel, delayed

    totals = dichotomies.totals(rows.weights)
    chosen: list[Array | None] = []

    def jobs() -> Any:
        for index in range(dichotomies.n_problems):
            X, labels, weights, taken = member_data(rows, dichotomies, index)
            chosen.append(taken if is_pairwise(estimator) else None)
            if not totals[index].all():
                yield delayed(Constant)(_constant_margin(totals[index], index))
            else:
                yield delayed(clone(estimator).fit)(with_columns(X, chosen[-1]), labels, **weights)

    return Parallel(n_jobs=n_jobs, verbose=verbose)(jobs()), chosen


def member_data(
    rows: Rows, dichotomies: Dichotomies, index: int
) -> tuple[Any, Array, dict[str, Array], Array | None]:
    """X, y and the weights for one member, and the numbers of those rows unless they are all."""
    part, labels = dichotomies.problem(index)
    weights = (
        {}
        if rows.weights is None
        else {"sample_weight": rows.weights if part is None else rows.weights[part]}
    )
    taken = part if rows.kept is None else rows.kept if part is None else rows.kept[part]
    return rows.X if taken is None else _safe_indexing(rows.X, taken), labels.astype(int), weights, taken


def is_pairwise(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def with_columns(X: Any, columns: Array | None) -> Any:
    """A precomputed kernel has a column for each training row."""
    return X if columns is None else _safe_indexing(X, columns, axis=1)


def margin(member: Any, X: Any, n_rows: int) -> Array:
    """The log odds of the positive side; failing that, the best evidence that the member offers."""
    if isinstance(member, Constant):
        return np.full(n_rows, member.margin)
    if hasattr(member, "predict_proba"):
        negative, positive = np.asarray(member.predict_proba(X), np.float64).T
        if not hasattr(member, "decision_function") or min(negative.min(), positive.min()) > 1e-9:
            return log_odds(positive, negative)
        # Probabilities have run out of digits. Where the decision function is their logit, it has not.
        scores, odds = np.ravel(member.decision_function(X)), log_odds(positive, negative)
        return scores if np.allclose(np.clip(scores, -12, 12), np.clip(odds, -12, 12), atol=0.05) else odds
    if hasattr(member, "decision_function"):
        return np.ravel(member.decision_function(X))
    return 2.0 * np.ravel(member.predict(X)) - 1


def _constant_margin(totals: Array, index: int) -> float:
    warn(f"Column {index} of y is {int(totals[1] > 0)} in every row, so that is what will be predicted.")
    return _SURE if totals[1] else -_SURE
