"""The linear predictor. Each term is a sum of products of numbers, weighted by an entry of a table."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from lineal.export.graph.functions import OPERATIONS
from lineal.export.graph.values import NULL, Column, Operand, Value, apply, case, dot, lookup, total, value
from lineal.export.refusal import Unsupported
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind, Labelled
from lineal.schema.encoded import UNSEEN, Codes
from lineal.schema.factors import OTHER, Factor
from lineal.schema.formula.bases import Polynomial, Spline
from lineal.schema.formula.cells import Cells
from lineal.schema.formula.expressions import Node, column
from lineal.schema.formula.schema import FormulaSchema, Product
from lineal.schema.formula.variables import Category, Number
from lineal.schema.schema import FrameSchema

MAX_TABLE = 1_000_000  # Entries for one term and output.
_LOG_OF_ZERO = -1e300


class Key(NamedTuple):
    """A key, and for each of its outcomes the place among the factor's levels, or UNSEEN."""

    value: Value
    places: Array


class Expansion(NamedTuple):
    """Column j of a variable is the sum over m of `numbers[m] * weights[j, key, m]`."""

    numbers: list[Operand]
    key: Value | None = None
    weights: Array | None = None  # None if the numbers are the columns.


def linear_predictors(model: LinearModel) -> list[Value]:
    """One for each output."""
    return _Translator(model).outputs()


class _Translator:
    def __init__(self, model: LinearModel) -> None:
        self.model, self.schema, self.kinds = model, model.schema, model.schema.kinds
        self.coef = model.coef if model.coef.ndim == 2 else model.coef[:, None]
        self.positions = {} if self.schema.has_names else {name: j for j, name in enumerate(self.kinds)}
        self.fills = dict(getattr(self.schema, "fills", ()))
        self.imputes = getattr(self.schema, "imputes", False)
        self.inputs: dict[tuple[str, Any], Value] = {}
        self.expansions: dict[int, Expansion] = {}
        self.keys: dict[int, Key] = {}
        self.required: dict[Value, None] = {}  # Those whose nulls a lookup would hide.
        self.plain: list[tuple[Value, Array]] = []  # Numbers with a fixed weight for each output.
        self.terms: list[list[Operand]] = []  # The other terms, for each output.

    def outputs(self) -> list[Value]:
        if isinstance(self.schema, FormulaSchema):
            for product, positions in zip(self.schema.products, self.schema.positions, strict=True):
                self._add_product(self.schema, product, self.coef[positions])
        else:
            self._add_columns()
        offsets, count = self._offsets(), self.coef.shape[1]
        numbers = tuple(number for number, _ in self.plain)
        weights = np.reshape([row for _, row in self.plain], (len(numbers), count))
        sums = [
            total([intercept, dot(numbers, weights[:, k]), *(term[k] for term in self.terms), *offsets])
            for k, intercept in enumerate(np.resize(self.model.intercept, count).tolist())
        ]
        if not self.required:
            return sums
        is_incomplete = apply("or", *(apply("missing", each) for each in self.required))
        return [case((is_incomplete, NULL), otherwise=each) for each in sums]

    def _add_columns(self) -> None:
        factors = self.schema.factors if isinstance(self.schema, FrameSchema) else []
        by_name = {factor.name: factor for factor in factors}
        for name, term in zip(self.kinds, self.schema.terms, strict=True):
            if (factor := by_name.get(name)) is None:
                self.plain.append((self._read("number", name), self.coef[term.positions[0]]))
                continue
            places = np.arange(len(factor.levels))
            cells, key = Cells(places[:, None], places >= factor.reference), self._key(factor, column(name))
            table = self._by_level(cells, [factor], [key], self.coef[term.positions])
            self._add([], [key.value], table)

    def _add_product(self, schema: FormulaSchema, product: Product, coef: Array) -> None:
        """`coef` is by combination of the dense columns, by cell, and by output."""
        variables: Any = schema.variables
        expansions = [self._expansion(variables[place], place) for place in product.dense]
        keys = [self._category_key(variables[place], place) for place in product.coded]
        sizes = [len(e.numbers) if e.weights is None else e.weights[0].size for e in expansions]
        if (size := math.prod(sizes) * math.prod(len(key.places) for key in keys)) > MAX_TABLE:
            raise Unsupported(f"the term {product.name!r} has {size:,} cases, and the limit is {MAX_TABLE:,}")
        table = np.moveaxis(coef, 1, 0)
        if product.cells is None:
            table = table[0]
        else:
            table = self._by_level(product.cells, [variables[p].factor for p in product.coded], keys, table)
        widths = [len(variables[place].column_names) for place in product.dense]
        table = table.reshape(*table.shape[: len(keys)], *widths, self.coef.shape[1])
        # The axes are the keys, then one per dense variable, then the outputs. Each new key goes in front.
        found = [key.value for key in keys]
        for index, (_, key, weights) in enumerate(expansions):
            if key is not None and weights is not None:
                axis = len(found) + index
                table = np.moveaxis(np.tensordot(weights, table, (0, axis)), 1, axis + 1)
                found.insert(0, key)
        self._add([each.numbers for each in expansions], found, table)

    def _add(self, numbers: list[list[Operand]], keys: list[Value], table: Array) -> None:
        for picks in itertools.product(*(range(len(each)) for each in numbers)):
            parts = [each[pick] for each, pick in zip(numbers, picks, strict=True)]
            place: Any = (..., *picks, slice(None))
            product, entries = reduce(mul, parts, 1.0), table[place]
            if keys:
                self.terms.append([product * lookup(keys, each) for each in np.moveaxis(entries, -1, 0)])
            else:
                self.plain.append((value(product), entries))

    def _by_level(self, cells: Cells, factors: Sequence[Factor], keys: Sequence[Key], coef: Array) -> Array:
        """From a first axis of the cells that have a coefficient, to an axis for each key."""
        grids = np.meshgrid(*(key.places for key in keys), indexing="ij")
        places, shares = cells.look_up(np.column_stack([grid.ravel() for grid in grids]), factors)
        codes = Codes(np.arange(len(places)), places, np.arange(cells.width), shares)
        effects = codes.effects(coef.reshape(len(coef), math.prod(coef.shape[1:])))
        if self.model.unseen == "error":
            effects[places <= UNSEEN] = np.nan
        return effects.reshape(*grids[0].shape, *coef.shape[1:])

    def _expansion(self, variable: Number | Category, place: int) -> Expansion:
        if place not in self.expansions:
            self.expansions[place] = self._expand(variable, place)
        return self.expansions[place]

    def _expand(self, variable: Number | Category, place: int) -> Expansion:
        if isinstance(variable, Category):
            key = self._category_key(variable, place)
            weights = variable.contrasts[:, np.maximum(key.places, -1), None]
            if self.model.unseen == "error":
                weights[:, key.places == UNSEEN] = np.nan
            return Expansion([1.0], key.value, weights)
        x = self._evaluate(variable.expression, self.fills)
        if variable.basis is None:
            return Expansion([x])
        if isinstance(variable.basis, Spline):
            return _spline(x, variable.basis)
        return _polynomial(x, variable.basis)

    def _category_key(self, category: Category, place: int) -> Key:
        if place not in self.keys:
            self.keys[place] = self._key(category.factor, category.expression, category.bins)
        return self.keys[place]

    def _key(self, factor: Factor, expression: Node, bins: Any = None) -> Key:
        labels = [level for level in factor.levels if not (factor.lumps and level == OTHER)]
        if bins is None and expression.op == "column":
            key = self._column_key(expression.args[0], labels)
        else:
            self.required[x := self._evaluate(expression, self.fills)] = None
            if bins is None:
                key = Value("label", (x,), [float(label) for label in labels])
            else:
                key, labels = Value("interval", (x,), (bins.breaks, bins.right)), bins.labels
        outcomes = labels if bins else [*labels, object()]
        return Key(key, factor.look_up(Labelled(np.arange(len(outcomes)), outcomes)))

    def _column_key(self, name: Any, labels: list[Any]) -> Value:
        kind, present = self.kinds.get(name), [label for label in labels if label is not None]
        spell: Any
        if kind is Kind.DATE:  # In whole milliseconds, which compare exactly.
            x = apply("floor", self._read("number", name) * 86_400_000 + 0.5)
            spell = lambda label: float(np.datetime64(label, "ms").astype(np.int64))  # noqa: E731
        elif kind is not Kind.DURATION and present and all(map(_is_exact_number, present)):
            x, spell = self._read("number", name), float
        elif kind is not Kind.DURATION and all(type(label) in (str, int) for label in present):
            x, spell = self._read("text", name), str
        else:
            raise Unsupported(f"the levels of column {listing([name])} are neither text, numbers nor dates")
        if not self.imputes:
            self.required[x] = None
        return Value("label", (x,), [None if label is None else spell(label) for label in labels])

    def _read(self, form: str, name: Any) -> Value:
        if (form, name) not in self.inputs:
            source = Column(name, self.kinds.get(name, Kind.NUMBER), self.positions.get(name))
            self.inputs[form, name] = Value(form, data=source)
        return self.inputs[form, name]

    def _evaluate(self, node: Node, fills: dict[Any, float]) -> Value:
        op, args = node
        if op == "number":
            return value(args[0])
        if op == "is":
            return value(lookup([self._column_key(args[0], [args[1]])], np.array([1.0, 0.0])))
        if op not in ("column", "missing"):
            return OPERATIONS[op](*(self._evaluate(each, fills) for each in args))
        is_missing = apply("missing", x := self._read("number", args[0]))
        if op == "missing":
            return case((is_missing, 1), otherwise=0)
        return case((is_missing, fills[args[0]]), otherwise=x) if args[0] in fills else x

    def _offsets(self) -> list[Value]:
        offsets = self.model.offsets
        parts = [] if offsets.term is None else [self._evaluate(offsets.term, {})]
        for role, source in (("offset", offsets.offset), ("exposure", offsets.exposure)):
            if source is True:
                raise Unsupported(f"its {role} was given as an array. Fit it with {role}= naming a column")
            if source is not False:
                x = self._read("number", source)
                logarithm = case((x > 0, apply("log", x)), (x >= 0, _LOG_OF_ZERO))
                parts.append(x if role == "offset" else logarithm)
        return parts


def _is_exact_number(label: Any) -> bool:
    return isinstance(label, float) or (isinstance(label, int | np.integer) and abs(int(label)) < 2**53)


def _polynomial(x: Value, basis: Polynomial) -> Expansion:
    columns: list[Operand] = [0.0, basis.first]
    for shift, back, norm in zip(basis.shifts, basis.backs, basis.norms, strict=True):
        columns.append(((x - shift) * columns[-1] - (back and back * columns[-2])) / norm)
    return Expansion(columns[2:])


def _spline(x: Value, basis: Spline) -> Expansion:
    knots = basis.knots
    piece = Value("interval", (x,), (knots.tolist(), False))
    t = (x - lookup([piece], np.append(knots[0], knots))) * float(1 / (knots[-1] - knots[0]))
    powers: list[Operand] = [1.0, *itertools.accumulate([t] * (basis.coef.shape[2] - 1), mul)]
    return Expansion(powers, piece, basis.coef.transpose(1, 0, 2))
