"""Training a formula: what to fill in, the state of each variable, and how each term codes its factors."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind
from lineal.schema.encoded import Encoded
from lineal.schema.formula.calls import Variable
from lineal.schema.formula.cells import Cells
from lineal.schema.formula.expressions import Evaluator, Node
from lineal.schema.formula.levels import Levels
from lineal.schema.formula.parser import Formula
from lineal.schema.formula.schema import FormulaSchema, Product
from lineal.schema.formula.variables import is_category, learn_category, learn_number
from lineal.schema.frames import Frame

MAX_COLUMNS = 100_000  # Held for every row: a factor counts once, however many levels it has.
MAX_COEFFICIENTS = 10_000_000


def learn_formula(
    formula: Formula,
    frame: Frame,
    weights: Array | None,
    unpenalised: Callable[[list[Any]], list[Any]],
    intercept: bool,
    imputes: bool,
    declared: bool = False,
) -> tuple[FormulaSchema, Encoded]:
    fills, indicators = _imputation(formula, frame, weights) if imputes else ({}, [])
    terms = [*formula.terms, *((indicator,) for indicator in indicators)]
    evaluator, given = Evaluator(frame, fills), [*formula.variables, *indicators]
    places = {variable: place for place, variable in enumerate(given)}

    chosen = {place: variable for place, variable in enumerate(given) if is_category(variable, evaluator)}
    learned = frame.for_each(
        lambda place: (place, *learn_category(chosen[place], evaluator, weights, declared)),
        list(chosen),
        (name for variable in chosen.values() for name in variable.expression.columns),
    )
    categories = {place: category for place, category, _ in learned}
    levels = Levels(categories, {place: column for place, _, column in learned})
    variables = [categories.get(place) or learn_number(each, evaluator) for place, each in enumerate(given)]

    names = [":".join(variable.name for variable in term) for term in terms]
    coder, free = _Coder(levels, intercept), set(unpenalised(names))
    products = [
        coder.product(name, [places[variable] for variable in term], name in free)
        for name, term in zip(names, terms, strict=True)
    ]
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
    return schema, schema.assemble(evaluator, levels)


def _imputation(
    formula: Formula, frame: Frame, weights: Array | None
) -> tuple[dict[Any, float], list[Variable]]:
    """The mean of each column of numbers, and an indicator for those with gaps in training."""
    fills, indicators = {}, []
    computed = [
        each
        for each in formula.variables
        if each.function not in ("C", "lump") or each.expression.op != "column"
    ]
    for name in dict.fromkeys(name for variable in computed for name in variable.expression.columns):
        if frame.kind(name) is Kind.LABEL:
            continue
        values = frame.column(name)
        if not (is_usable := np.isfinite(values)).any():
            raise ValueError(f"Column {listing([name])} has no values, so none can be imputed. Drop it.")
        fills[name] = float(
            np.average(values[is_usable], weights=None if weights is None else weights[is_usable])
        )
        if np.isnan(values).any():
            indicators.append(Variable(f"{name}[missing]", Node("missing", (name,))))
    return fills, indicators


class _Coder:
    """A factor gives up its reference level where earlier terms already span the rest of its term."""

    def __init__(self, levels: Levels, intercept: bool) -> None:
        self.categories, self.levels = levels.categories, levels
        # The factors of the earlier terms, by the numbers that they are multiplied with.
        self.spans: dict[frozenset[int], set[frozenset[int]]] = (
            {frozenset(): {frozenset()}} if intercept else {}
        )

    def product(self, name: str, places: Sequence[int], is_free: bool) -> Product:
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
        combinations = self.levels.crossed(coded).combinations
        cells = Cells.learn(combinations, [has_reference[place] for place in coded], drop_first)
        return Product(name, tuple(places), coded, cells)


def _is_spanned(factors: frozenset[int], earlier: Collection[frozenset[int]]) -> bool:
    return factors in earlier or any(factors <= other for other in earlier)
