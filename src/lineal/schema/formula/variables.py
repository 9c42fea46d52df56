"""The variables of a formula after training: numbers with a basis, and categories with levels."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind, Labelled, tidied
from lineal.schema.factors import Factor
from lineal.schema.formula.bases import Polynomial, Spline
from lineal.schema.formula.calls import Variable
from lineal.schema.formula.expressions import Evaluator, Node, check_term, number
from lineal.schema.formula.lexer import term_error

MAX_WIDTH = 1000  # Of a spline, of cut(), and of a factor with sum contrasts.
MAX_DEGREE = 30
_CONTRASTS = ("treatment", "sum", "poly")


@dataclass(frozen=True)
class Number:
    name: str
    expression: Node
    basis: Polynomial | Spline | None = None

    @cached_property
    def column_names(self) -> list[str]:
        return [f"{self.name}[{j + 1}]" for j in range(self.basis.width)] if self.basis else [self.name]

    def write(self, evaluator: Evaluator, out: Array) -> None:
        """One row of `out` for each column."""
        values = evaluator.finite(self.expression, self.name)
        if self.basis is None:
            out[0] = values
            return
        with np.errstate(all="ignore"):
            self.basis.write(values, out)
        check_term(out, self.name)


@dataclass(frozen=True)
class Bins:
    """The intervals between `breaks`, and one more beyond each end. `right` is the end that they include."""

    breaks: tuple[float, ...]
    right: bool

    @cached_property
    def labels(self) -> list[str]:
        for digits in range(6, 18):
            if len(set(ends := [f"{end:.{digits}g}" for end in self.breaks])) == len(ends):
                break
        shape = "({}, {}]" if self.right else "[{}, {})"
        return [shape.format(*pair) for pair in pairwise(["-inf", *ends, "inf"])]

    def labelled(self, values: Array) -> Labelled:
        return Labelled(
            np.searchsorted(self.breaks, values, "left" if self.right else "right"), self.labels, True
        )


@dataclass(frozen=True)
class Category:
    """`factor` has every level, the reference first. `contrast` is None unless the formula chose one."""

    name: str
    expression: Node
    factor: Factor
    bins: Bins | None = None
    contrast: str | None = None

    def labelled(self, evaluator: Evaluator) -> Labelled:
        return _labelled(self.name, self.expression, self.bins, evaluator)

    @property
    def level_names(self) -> list[str]:
        return self.factor.coefficient_names

    @cached_property
    def column_names(self) -> list[str]:
        """Of the sum or polynomial contrasts."""
        if self.contrast == "sum":
            return self.level_names[:-1]
        orders = range(1, len(self.factor.levels))
        return [f"{self.name}[{'LQC'[order - 1] if order <= 3 else f'^{order}'}]" for order in orders]

    @cached_property
    def contrasts(self) -> Array:
        """A row for each contrast, with an entry for each level and a last one for unseen levels."""
        count = len(self.factor.levels)
        if self.contrast == "sum":
            matrix = np.eye(count - 1, count) - (np.arange(count) == count - 1)
        else:
            steps, matrix = np.arange(count, dtype=np.float64), np.empty((count - 1, count))
            Polynomial.orthonormal(steps, count - 1).write(steps, matrix)
        return np.column_stack([matrix, matrix @ self.factor.shares])


def is_category(variable: Variable, evaluator: Evaluator) -> bool:
    op, args = variable.expression
    if variable.function is None:
        return op == "column" and evaluator.frame.kind(args[0]) is Kind.LABEL
    return variable.function in ("C", "lump", "cut")


def learn_number(variable: Variable, evaluator: Evaluator) -> Number:
    expression, options = _with_state(variable.expression, variable.name, evaluator), _Options(variable)
    if variable.function is None:
        return Number(variable.name, expression)
    values = evaluator.finite(expression, variable.name)
    learn = _polynomial if variable.function == "poly" else _spline
    return Number(variable.name, expression, learn(values, options))


def learn_category(
    variable: Variable, evaluator: Evaluator, weights: Array | None, declared: bool
) -> tuple[Category, Labelled]:
    name, options = variable.name, _Options(variable)
    expression, bins = _with_state(variable.expression, name, evaluator), None
    if variable.function == "cut":
        bins = _bins(evaluator.finite(expression, name), options)
    column = _labelled(name, expression, bins, evaluator)
    factor = Factor.learn(name, column, weights, False, declared)
    if variable.function == "lump":
        total = len(column.codes) if weights is None else weights.sum()
        keep = options.whole("keep", 1, np.inf, None)
        factor = factor.lumped(options.whole("min_count", 1, np.inf, 0 if keep else 10) / total, keep)
    contrast = options.contrast()
    if "ref" in options.given:
        contrast = contrast or "treatment"
        factor = _with_reference(factor, options, contrast)
    if contrast in ("sum", "poly"):
        limit = MAX_WIDTH if contrast == "sum" else MAX_DEGREE
        if not 2 <= len(factor.levels) <= limit:
            raise options.error(
                f"{contrast} contrasts take 2 to {limit:,} levels, not {len(factor.levels):,}."
            )
    return Category(name, expression, factor, bins, contrast), column


class _Options:
    def __init__(self, variable: Variable) -> None:
        self.variable, self.given = variable, dict(variable.options)

    def error(self, problem: str) -> ValueError:
        return term_error(self.variable.name, problem)

    def whole(self, name: str, low: int, high: float, default: Any) -> Any:
        if (value := self.given.get(name)) is None:
            return default
        if not (isinstance(value, float) and value.is_integer() and low <= value <= high):
            limits = f"from {low} to {high:,}" if high < np.inf else f"of {low} or more"
            raise self.error(f"{name} must be a whole number {limits}.")
        return int(value)

    def flag(self, name: str, default: bool) -> bool:
        if (value := self.given.get(name, default)) not in (0, 1):
            raise self.error(f"{name} must be True or False.")
        return bool(value)

    def numbers(self, name: str) -> Array:
        values = self.given[name] if isinstance(self.given[name], tuple) else (self.given[name],)
        if any(isinstance(each, str) for each in values) or not len(set(values)) == len(values) <= MAX_WIDTH:
            raise self.error(f"{name} must be a list of at most {MAX_WIDTH:,} different numbers.")
        return np.sort(np.array(values, np.float64))

    def contrast(self) -> str | None:
        if "contrast" not in self.given:
            return None
        if (name := str(self.given["contrast"]).lower().removeprefix("contr.")) not in _CONTRASTS:
            raise self.error(f"contrast must be one of {listing(_CONTRASTS)}. Name a reference with ref=.")
        return name


def _with_state(node: Node, name: str, evaluator: Evaluator) -> Node:
    """With scale() and center() replaced by arithmetic on the training mean and standard deviation."""
    if not isinstance(node.args[0], Node):
        return node
    args = tuple(_with_state(argument, name, evaluator) for argument in node.args)
    if node.op not in ("scale", "center"):
        return Node(node.op, args)
    values = evaluator.finite(args[0], name)
    centred = Node("-", (args[0], number(values.mean())))
    if node.op == "center":
        return centred
    if values.min() == values.max():
        raise term_error(name, "a constant cannot be scaled.")
    return Node("/", (centred, number(values.std(ddof=1))))


def _labelled(name: str, expression: Node, bins: Bins | None, evaluator: Evaluator) -> Labelled:
    if bins is None and expression.op == "column":
        codes, labels, is_ordered = column = evaluator.frame.labelled(expression.args[0])
        if codes.min() >= 0:
            return column
        return Labelled(np.where(codes < 0, len(labels), codes.astype(np.intp)), [*labels, None], is_ordered)
    values = evaluator.finite(expression, name)
    if bins is not None:
        return bins.labelled(values)
    distinct, codes = np.unique(values, return_inverse=True)
    return tidied(codes, (distinct == 1 if expression.is_condition else distinct).tolist())


def _with_reference(factor: Factor, options: _Options, contrast: str) -> Factor:
    """Sum contrasts leave out the last level, and treatment contrasts the first."""
    wanted, names = options.given["ref"], [str(level) for level in factor.levels]
    if contrast == "poly":
        raise options.error("polynomial contrasts have no reference.")
    if wanted not in factor.levels and wanted not in names:
        raise options.error(f"the reference must be one of the levels {listing(factor.levels)}.")
    chosen = factor.levels.index(wanted) if wanted in factor.levels else names.index(wanted)
    order = sorted(range(len(names)), key=lambda place: (place == chosen) == (contrast == "sum"))
    levels, shares = (tuple(values[place] for place in order) for values in (factor.levels, factor.shares))
    return replace(factor, levels=levels, shares=shares)


def _bins(values: Array, options: _Options) -> Bins:
    if isinstance(options.given.get("breaks"), tuple):
        breaks = options.numbers("breaks")
    elif count := options.whole("breaks", 2, MAX_WIDTH, None):
        breaks = np.unique(np.linspace(values.min(), values.max(), count + 1)[1:-1])
    else:
        raise options.error("give a number of intervals, or a list of breaks.")
    return Bins(tuple(breaks[np.isfinite(breaks)].tolist()), options.flag("right", True))


def _polynomial(values: Array, options: _Options) -> Polynomial:
    degree = options.whole("degree", 1, MAX_DEGREE, 1)
    if options.flag("raw", False):
        return Polynomial.raw(degree)
    _need_distinct(values, degree + 1, options)
    return Polynomial.orthonormal(values, degree)


def _spline(values: Array, options: _Options) -> Spline:
    is_natural, degree = options.variable.function == "ns", options.whole("degree", 1, 10, 3)
    _need_distinct(values, 2, options)
    ends = np.array([values.min(), values.max()])
    if "bounds" in options.given:
        if len(ends := options.numbers("bounds")) != 2 or not np.isfinite(ends).all():
            raise options.error("bounds must be two finite numbers.")
        values = values[(ends[0] <= values) & (values <= ends[1])]
    if "knots" in options.given:
        knots = np.concatenate([ends[:1], options.numbers("knots"), ends[1:]])
        if "df" in options.given or not (np.diff(knots) > 0).all():
            raise options.error(f"give df, or else knots between {ends[0]:g} and {ends[1]:g}.")
        return Spline.through(knots, degree, is_natural)
    least = 1 if is_natural else degree
    df = options.whole("df", least, MAX_WIDTH, least)
    _need_distinct(values, df + 1, options)
    shares = np.linspace(0, 1, df - least + 2)[1:-1]
    knots = np.concatenate([ends[:1], _quantiles(np.sort(values), shares), ends[1:]])
    if not (np.diff(knots) > 0).all():  # Ties would pile knots up, and leave columns of zeros.
        knots[1:-1] = _quantiles(np.unique(values), shares)
    return Spline.through(knots, degree, is_natural)


def _quantiles(ordered: Array, shares: Array) -> Array:
    """`np.quantile` partitions, which is several times slower than sorting when values repeat."""
    fractions, places = np.modf(shares * (len(ordered) - 1))
    below = ordered[places.astype(np.intp)]
    return below + fractions * (ordered[places.astype(np.intp) + 1] - below)


def _need_distinct(values: Array, needed: int, options: _Options) -> None:
    if len(np.unique(values[: 8 * needed])) < needed and (count := len(np.unique(values))) < needed:
        raise options.error(f"this needs {needed} different values, and the data has {count}.")
