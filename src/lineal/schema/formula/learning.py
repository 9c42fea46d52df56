"""Training a formula: what to fill in, the state of each variable, and how each term codes its factors."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind
from lineal.schema.formula.calls import Variable
from lineal.schema.formula.cells import Cells, Combinations
from lineal.schema.formula.expressions import Node
from lineal.schema.formula.levels import Levels
from lineal.schema.formula.parser import Formula
from lineal.schema.formula.schema import FormulaSchema, Product
from lineal.schema.formula.state import Fills, is_category, learn_category, learn_number
from lineal.schema.formula.variables import Category
from lineal.schema.frames import Frame
from lineal.schema.survey import Learner, Part, ask, together

MAX_COLUMNS = 100_000  # Held for every row: a factor counts once, however many levels it has.
MAX_COEFFICIENTS = 10_000_000


def learn_formula(
    formula: Formula,
    frame: Frame,
    unpenalised: Callable[[list[Any]], list[Any]],
    intercept: bool,
    imputes: bool,
    declared: bool = False,
) -> Learner[FormulaSchema]:
    """`frame` shows the columns' kinds."""
    fills, indicators = (yield from _imputation(formula, frame)) if imputes else ({}, [])
    terms = [*formula.terms, *((indicator,) for indicator in indicators)]
    places = {variable: place for place, variable in enumerate([*formula.variables, *indicators])}
    learners: list[Learner[Any]] = [
        learn_category(each, fills, declared) if is_category(each, frame) else learn_number(each, fills)
        for each in places
    ]
    variables = yield from together(learners)

    names = [":".join(variable.name for variable in term) for term in terms]
    categories = {place: each for place, each in enumerate(variables) if isinstance(each, Category)}
    coder, free = _Coder(categories, fills, intercept), set(unpenalised(names))
    products = yield from together(
        [
            coder.product(name, [places[variable] for variable in term], name in free)
            for name, term in zip(names, terms, strict=True)
        ]
    )
    inputs = tuple((name, frame.kind(name)) for name in formula.columns)
    schema = FormulaSchema(
        inputs,
        tuple(variables),
        tuple(products),
        tuple(fills.items()),
        imputes,
        frame.is_array,
        formula.response,
    )
    for what, count, limit in (
        ("columns", sum(width for width, _ in schema.shapes), MAX_COLUMNS),
        ("coefficients", sum(width * cells for width, cells in schema.shapes), MAX_COEFFICIENTS),
    ):
        if count > limit:
            raise ValueError(f"The formula expands to {count:,} {what}, and the limit is {limit:,}.")
    return schema


def _imputation(formula: Formula, frame: Frame) -> Learner[tuple[dict[Any, float], list[Variable]]]:
    """The mean of each column of numbers, and an indicator for those with gaps in training."""
    fills, indicators = {}, []
    computed = [
        each
        for each in formula.variables
        if each.function not in ("C", "lump") or each.expression.op != "column"
    ]
    used = dict.fromkeys(name for variable in computed for name in variable.expression.columns)
    names = [name for name in used if frame.kind(name) is not Kind.LABEL]
    sums = yield from together([ask([name], partial(_known_sums, name)) for name in names])
    for name, (total, weight, n_missing) in zip(names, sums, strict=True):
        if not weight:
            raise ValueError(f"Column {listing([name])} has no values, so none can be imputed. Drop it.")
        fills[name] = float(total / weight)
        if n_missing:
            indicators.append(Variable(f"{name}[missing]", Node("missing", (name,))))
    return fills, indicators


def _known_sums(name: Any, part: Part) -> Array:
    """The weighted sum of the finite values, their weight, and the count of missing ones."""
    values = part.frame.column(name)
    is_usable = np.isfinite(values)
    weights = is_usable if part.weights is None else is_usable * part.weights
    return np.array([np.sum(values[is_usable] * weights[is_usable]), weights.sum(), np.isnan(values).sum()])


class _Coder:
    """A factor gives up its reference level where earlier terms already span the rest of its term."""

    def __init__(self, categories: dict[int, Category], fills: Fills, intercept: bool) -> None:
        self.categories, self.fills = categories, fills
        # The factors of the earlier terms, by the numbers that they are multiplied with.
        self.spans: dict[frozenset[int], set[frozenset[int]]] = (
            {frozenset(): {frozenset()}} if intercept else {}
        )

    def product(self, name: str, places: Sequence[int], is_free: bool) -> Learner[Product]:
        factors = [place for place in places if place in self.categories]
        earlier = self.spans.setdefault(frozenset(places).difference(factors), set())
        has_reference = {
            place: (is_free or self.categories[place].contrast is not None)
            and _is_spanned(frozenset(factors) - {place}, earlier)
            for place in factors
        }
        drop_first = is_free and bool(earlier) and not any(has_reference.values())
        earlier.add(frozenset(factors))
        coded = tuple(
            place
            for place in factors
            if not (has_reference[place] and self.categories[place].contrast in ("sum", "poly"))
        )
        if not coded:
            return Product(name, tuple(places))
        if len(coded) == 1:
            combinations = np.arange(len(self.categories[coded[0]].factor.levels))[:, None]
        else:
            columns = [name for each in self.categories.values() for name in each.expression.columns]
            combinations = (yield from ask(columns, partial(self._combinations, coded))).levels
        cells = Cells.learn(combinations, [has_reference[place] for place in coded], drop_first)
        return Product(name, tuple(places), coded, cells)

    def _combinations(self, coded: tuple[int, ...], part: Part) -> Combinations:
        return Combinations(Levels.of_training(self.categories, self.fills, part).crossed(coded).combinations)


def _is_spanned(factors: frozenset[int], earlier: Collection[frozenset[int]]) -> bool:
    return factors in earlier or any(factors <= other for other in earlier)
