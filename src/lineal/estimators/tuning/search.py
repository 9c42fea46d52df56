"""What the cross-validated estimators share."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import check_scoring

from lineal.estimators.base import Fit, LinearEstimator, Training, with_parameters
from lineal.estimators.parameters import as_count, as_grid
from lineal.estimators.paths import automatic_alphas
from lineal.estimators.tuning.scorers import Metric, find_metric, path_scores
from lineal.estimators.tuning.splits import Splits, dealt_splits, given_for, is_count, listed_splits
from lineal.fitting.folds import Adapt, Folds, Relearn, Relearned, Score
from lineal.fitting.partitioning import NeedsAllRows, numbered
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.rows import Given, Rows
from lineal.fitting.selection import Curve, extended
from lineal.runtime.arrays import Array
from lineal.runtime.progress import progress
from lineal.runtime.threads import own_threads
from lineal.runtime.totals import Totals
from lineal.solvers.direct.least_squares import Moments
from lineal.sources.base import Source
from lineal.sources.partitioned import Partitioned
from lineal.sources.subsets import Subset


class Choice(NamedTuple):
    """One curve for each candidate penalty, and the curve and the point on it that were chosen."""

    curves: list[Curve]
    candidate: int
    point: int

    @property
    def strength(self) -> float:
        return float(self.curves[self.candidate].strengths[self.point])

    def stacked(self, field: str) -> Array:
        """A field of the curves, by candidate first. One that was extended less is padded with NaN."""
        parts = [getattr(curve, field) for curve in self.curves]
        stack = np.full((len(parts), max(map(len, parts)), *parts[0].shape[1:]), np.nan)
        for row, part in zip(stack, parts, strict=True):
            row[: len(part)] = part
        return stack


@with_parameters
class CrossValidated(LinearEstimator):
    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    verbose: int = 0

    _keeps_coefs = False
    _shares_grid = False

    def _reads_y_on_device(self) -> bool:
        return False

    def _candidates(self) -> Sequence[Regularisation]:
        return [self._regularisation()]

    def _grid_size(self) -> int:
        return as_count(*self._asked_grid()) or len(as_grid(*self._asked_grid()))

    def _asked_grid(self) -> tuple[Any, str]:
        """The value and the name of the parameter that sets the grid."""
        return self.alphas, "alphas"

    def _grid(
        self, training: Training, candidate: Regularisation, moments: Moments | None
    ) -> tuple[Array, bool]:
        """The strengths, strongest first, and whether we chose them."""
        if (count := as_count(self.alphas, "alphas")) is None:
            return np.sort(as_grid(self.alphas, "alphas"))[::-1], False
        return automatic_alphas(self, training, candidate, count, getattr(self, "eps", None), moments), True

    def _adapt(self, training: Training) -> Adapt | None:
        return None

    def _learns_from_values(self, rows: Rows) -> bool:
        return bool(self.missing == "impute" or (rows.formula and rows.formula.learns_from_values))

    def _relearn(self, training: Training, call: Given) -> Relearn | None:
        """Knots, scales and imputed means must not come from held-out rows."""
        if call.X is None or not self._learns_from_values(training.response.rows):
            return None
        if not getattr(self, "refit", True):
            raise ValueError(
                "refit=False averages the folds' coefficients, but here each fold has columns of its own."
            )

        def relearn(train: Subset, test: Subset) -> Relearned:
            with Totals().piece():  # The rows left out were counted for the whole.
                own = self._prepare(
                    *given_for(call, train), is_penalised=True, classes=training.response.classes
                )
            model, loss = copy.copy(self), own.response.loss
            outputs = max(loss.n_outputs, own.problem.source.n_targets)
            model._set_model(own, loss, np.zeros((own.problem.source.design.n_columns, outputs)))
            model.unseen = "expected"
            held_out = model._training(*given_for(call, test), unseen=model.unseen).problem
            return Relearned(
                own.problem, held_out, None if self.scoring is None else model._score(own, call, training)
            )

        return relearn

    def _fit_tuned(self, call: Given, groups: Any) -> Self:
        self._check_parameters()
        if isinstance(call.X, Partitioned) and (self.scoring or getattr(self, "store_cv_results", False)):
            raise NeedsAllRows("scoring=" if self.scoring else "store_cv_results")
        with own_threads(self.n_jobs):
            training = self._prepare(*call, is_penalised=True)
            with training.problem.naming_bad_values():
                self._tune(training, call, groups)
        return self

    def _tune(self, training: Training, call: Given, groups: Any) -> None:
        problem, response, candidates = training.problem, training.response, self._candidates()
        # Bad options are refused before any pass, and scales play no part in the choice of a route.
        shape = [replace(each, standardize=False).build(problem) for each in candidates][-1]
        score = None if self.scoring is None else self._score(training, call, training)
        relearn = self._relearn(training, call)
        splits = self._splits(training, groups, relearn is not None)
        folds = Folds(
            problem, response.loss, self._settings(), *splits, self._adapt(training), score, relearn
        )
        folds.share_moments(shape, self._grid_size())
        grids = [self._grid(training, candidate, folds.moments) for candidate in candidates]
        curves = []
        with progress("Cross-validating", self.verbose) as bar:
            for candidate, (grid, is_automatic) in zip(candidates, grids, strict=True):

                def evaluate(strengths: Array, candidate: Regularisation = candidate) -> Curve:
                    return folds.curve(candidate, strengths, bar, self._keeps_coefs)

                curve = evaluate(grid)
                curves.append(
                    extended(curve, evaluate, self._shares_grid or not candidate.l1_ratio)
                    if is_automatic
                    else curve
                )
            if self._shares_grid:
                curves = [
                    _completed(curve, curves, lambda s, c=c: folds.curve(c, s, bar, True))
                    for curve, c in zip(curves, candidates, strict=True)
                ]
        best = int(np.argmin([np.nan_to_num(curve.error[curve.best()], nan=np.inf) for curve in curves]))
        choice = Choice(curves, best, curves[best].chosen(self.rule))
        fit = self._refit(training, candidates, choice, folds)
        fit.solution.converged &= folds.converged
        self._keep(training, fit)
        self._set_choice(training, candidates, choice)

    def _refit(
        self, training: Training, candidates: Sequence[Regularisation], choice: Choice, folds: Folds
    ) -> Fit:
        return self._solve(training, candidates[choice.candidate], choice.strength, None, folds.moments)

    def _set_choice(self, training: Training, candidates: Sequence[Regularisation], choice: Choice) -> None:
        """Set `alpha_`, `alphas_`, `l1_ratio_`, and the error by strength and fold."""
        several = slice(None) if len(candidates) > 1 else 0
        self.alpha_: Any = choice.strength
        self.l1_ratio_: Any = candidates[choice.candidate].l1_ratio
        self.alphas_, self.error_path_ = (
            choice.stacked("strengths")[several],
            choice.stacked("fold_errors")[several],
        )

    def _splits(self, training: Training, groups: Any, relearns: bool) -> tuple[Splits, Array | None]:
        """By the rows' numbers in X; and the numbers of those that are kept, unless that is all."""
        response, rows, source = training.response, training.response.rows, training.problem.source
        is_stratified = response.classes is not None
        # Sorted rows could otherwise leave a fold without any event to learn from.
        is_by_event = is_count(self.cv) and not is_stratified and response.loss.can_separate
        if training.problem.parts is not None:
            n_rows = rows.n_rows if relearns else source.n_rows
            if splits := dealt_splits(self.cv, n_rows, groups, is_stratified or is_by_event):
                return splits, None
            rows = rows._replace(X=None, kept=rows.parts and numbered(rows.X, rows.parts.gather(Rows.places)))
        y = np.concatenate(source.without_columns().reduce(lambda block: [[block.y]])[0])
        if is_by_event and np.bincount(y > 0, minlength=2).min() >= (self.cv or 5):
            y, is_stratified = y > 0, True
        y = y.astype(np.int32) if is_stratified else y
        return listed_splits(self.cv, rows.X, rows.spread(y), groups, is_stratified), rows.kept

    def _metric(self, training: Training) -> Metric | None:
        """Our own form of `scoring`, if there is one. A user's subclass may predict in another way."""
        classes = training.response.classes
        if training.problem.source.n_targets > 1 or not type(self).__module__.startswith("lineal."):
            return None
        if classes is None:
            return find_metric(self.scoring, 0)
        return find_metric(self.scoring, len(classes)) if hasattr(self, "predict_proba") else None

    def _score(self, training: Training, call: Given, whole: Training) -> Score:
        """A scikit-learn scorer's scores, negated. `training` is the whole, or a fold's own."""
        scorer = _told_of_classes(check_scoring(self, self.scoring), whole.response.classes)
        if training.offsets.offset is True or training.offsets.exposure is True:
            raise ValueError("With scoring=, give the offset or exposure as the name of a column of X.")

        used = whole.response.rows
        call = call._replace(y=used.y, weights=None if used.weights is None else used.spread(used.weights))
        # A fold with a schema of its own may meet new levels, which only prediction deals with.
        metric = self._metric(whole) if training is whole else None

        def score(rows: Subset, test: Source, coefs: Array) -> Array:
            if metric:
                scores = path_scores(metric, test.load(), whole.response.loss.link, coefs)
                if np.isfinite(scores).all():
                    return -scores
            held_out, model = given_for(call, rows), copy.copy(self)
            weights = {} if held_out.weights is None else {"sample_weight": held_out.weights}
            errors = []
            for coef in coefs:
                model._set_model(training, training.response.loss, coef)
                errors.append(-scorer(model, held_out.X, held_out.y, **weights))
            return np.array(errors)

        return score


def _told_of_classes(scorer: Any, classes: Array | None) -> Any:
    """A fold may lack a class, and the event need not be called 1. Scorers have no public way to say so."""
    if classes is None or not hasattr(scorer, "_score_func"):
        return scorer
    known = {"labels": classes} | ({"pos_label": classes[1]} if len(classes) == 2 else {})
    taken, told = inspect.signature(scorer._score_func).parameters, copy.copy(scorer)
    if "labels" in taken:
        told._kwargs = {name: value for name, value in known.items() if name in taken} | scorer._kwargs
    return told


def _completed(curve: Curve, curves: list[Curve], evaluate: Any) -> Curve:
    """With the strengths that the other curves were extended to."""
    highest = max(curves, key=lambda other: other.strengths[0]).strengths
    lowest = min(curves, key=lambda other: other.strengths[-1]).strengths
    if len(stronger := highest[highest > curve.strengths[0] * (1 + 1e-9)]):
        curve = evaluate(stronger).joined(curve)
    if len(weaker := lowest[lowest < curve.strengths[-1] * (1 - 1e-9)]):
        curve = curve.joined(evaluate(weaker))
    return curve
