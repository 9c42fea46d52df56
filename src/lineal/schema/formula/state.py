"""What one variable of a formula learns from the training rows: means, knots, breaks and levels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind, Labelled
from lineal.schema.factors import Factor, Tally
from lineal.schema.formula.bases import Polynomial, Spline
from lineal.schema.formula.calls import Variable
from lineal.schema.formula.expressions import Evaluator, Node, number
from lineal.schema.formula.lexer import term_error
from lineal.schema.formula.summaries import Distinct, Spread, Values, quantiles
from lineal.schema.formula.variables import MAX_DEGREE, MAX_WIDTH, Bins, Category, Number, labels_of
from lineal.schema.frames import Frame
from lineal.schema.survey import Learner, Part, ask, together

_CONTRASTS = ("treatment", "sum", "poly")

Fills = Mapping[Any, float]


def is_category(variable: Variable, frame: Frame) -> bool:
    op, args = variable.expression
    if variable.function is None:
        return op == "column" and frame.kind(args[0]) is Kind.LABEL
    return variable.function in ("C", "lump", "cut")


def learn_number(variable: Variable, fills: Fills) -> Learner[Number]:
    name = variable.name
    expression = yield from _with_state(variable.expression, name, fills)
    if variable.function is None:
        return Number(name, expression)
    learn: Any = _polynomial if variable.function == "poly" else _spline
    return Number(name, expression, (yield from learn(_values(expression, name, fills), _Options(variable))))


def learn_category(variable: Variable, fills: Fills, declared: bool) -> Learner[Category]:
    name, options, bins = variable.name, _Options(variable), None
    expression = yield from _with_state(variable.expression, name, fills)
    if variable.function == "cut":
        bins = yield from _bins(_values(expression, name, fills), options)
    tally = yield from ask(
        expression.columns,
        lambda part: Tally.of(training_labels(name, expression, bins, fills, part), part.weights),
    )
    factor = Factor.learn(name, tally, False, declared)
    if variable.function == "lump":
        keep = options.whole("keep", 1, np.inf, None)
        least = options.whole("min_count", 1, np.inf, 0 if keep else 10)
        factor = factor.lumped(least / tally.totals.sum(), keep)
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
    return Category(name, expression, factor, bins, contrast)


def training_labels(name: str, expression: Node, bins: Bins | None, fills: Fills, part: Part) -> Labelled:
    return part.once(
        (expression, bins), lambda: labels_of(name, expression, bins, Evaluator(part.frame, fills))
    )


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


def _values(node: Node, name: str, fills: Fills) -> Values:
    def asking(task: Callable[[Array], Any]) -> Learner[Any]:
        return ask(node.columns, lambda part: task(Evaluator(part.frame, fills).finite(node, name)))

    return asking


def _with_state(node: Node, name: str, fills: Fills) -> Learner[Node]:
    """With scale() and center() replaced by arithmetic on the training mean and standard deviation."""
    if not isinstance(node.args[0], Node):
        return node
    args = yield from together([_with_state(argument, name, fills) for argument in node.args])
    if node.op not in ("scale", "center"):
        return Node(node.op, tuple(args))
    spread = yield from _values(args[0], name, fills)(Spread.of)
    centred = Node("-", (args[0], number(spread.mean)))
    if node.op == "center":
        return centred
    if spread.low == spread.high:
        raise term_error(name, "a constant cannot be scaled.")
    return Node("/", (centred, number((spread.squares / (spread.count - 1)) ** 0.5)))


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


def _bins(values: Values, options: _Options) -> Learner[Bins]:
    if isinstance(options.given.get("breaks"), tuple):
        breaks = options.numbers("breaks")
    elif count := options.whole("breaks", 2, MAX_WIDTH, None):
        spread = yield from values(Spread.of)
        breaks = np.unique(np.linspace(spread.low, spread.high, count + 1)[1:-1])
    else:
        raise options.error("give a number of intervals, or a list of breaks.")
    return Bins(tuple(breaks[np.isfinite(breaks)].tolist()), options.flag("right", True))


def _polynomial(values: Values, options: _Options) -> Learner[Polynomial]:
    degree = options.whole("degree", 1, MAX_DEGREE, 1)
    if options.flag("raw", False):
        return Polynomial.raw(degree)
    spread, few = yield from together([values(Spread.of), values(partial(_some_distinct, degree + 1))])
    _need_distinct(few, degree + 1, options)
    return (yield from Polynomial.orthonormal(values, spread.mean, degree))


def _spline(values: Values, options: _Options) -> Learner[Spline]:
    is_natural, degree = options.variable.function == "ns", options.whole("degree", 1, 10, 3)
    ends = np.array([-np.inf, np.inf])
    if "bounds" in options.given and (
        len(ends := options.numbers("bounds")) != 2 or not np.isfinite(ends).all()
    ):
        raise options.error("bounds must be two finite numbers.")

    def inside(task: Callable[[Array], Any], low: float = ends[0], high: float = ends[1]) -> Learner[Any]:
        return values(task if np.isinf(low) else lambda x: task(x[(low <= x) & (x <= high)]))

    spread, distinct = yield from together([values(Spread.of), inside(Distinct.of)])
    if spread.low == spread.high:
        raise options.error("this needs 2 different values, and the data has 1.")
    ends = np.where(np.isinf(ends), [spread.low, spread.high], ends)
    if "knots" in options.given:
        knots = np.concatenate([ends[:1], options.numbers("knots"), ends[1:]])
        if "df" in options.given or not (np.diff(knots) > 0).all():
            raise options.error(f"give df, or else knots between {ends[0]:g} and {ends[1]:g}.")
        return Spline.through(knots, degree, is_natural)
    least = 1 if is_natural else degree
    df = options.whole("df", least, MAX_WIDTH, least)
    _need_distinct(distinct, df + 1, options)
    shares = np.linspace(0, 1, df - least + 2)[1:-1]
    knots = np.concatenate([ends[:1], (yield from quantiles(inside, distinct, shares)), ends[1:]])
    if not (np.diff(knots) > 0).all():  # Ties would pile knots up, and leave columns of zeros.
        knots[1:-1] = np.quantile(distinct.thinned().values, shares)
    return Spline.through(knots, degree, is_natural)


def _some_distinct(needed: int, values: Array) -> Distinct:
    """All, or at least as many as are needed."""
    first = Distinct.of(values[: 8 * needed])
    return first if len(first.values) >= needed else Distinct.of(values)


def _need_distinct(distinct: Distinct, needed: int, options: _Options) -> None:
    if (count := len(distinct.values)) < needed:
        raise options.error(f"this needs {needed} different values, and the data has {count}.")
