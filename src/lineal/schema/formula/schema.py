"""A trained formula: its variables and terms, and how rows become numbers and codes by them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind
from lineal.schema.encoded import LARGEST, Codes, Encoded
from lineal.schema.formula.cells import Cells
from lineal.schema.formula.expressions import Evaluator, check_term
from lineal.schema.formula.levels import Levels
from lineal.schema.formula.response import Response
from lineal.schema.formula.variables import Category, Number
from lineal.schema.frames import Frame, as_frame, is_frame
from lineal.schema.missing import check_complete
from lineal.schema.schema import ArraySchema, Schema, check_kind, report_unseen
from lineal.schema.survey import Part

_MANY_VARIABLES = 100


@dataclass(frozen=True)
class Product:
    """A term. `variables` are places in the schema; those that are `coded` form the `cells`.

    The others are numbers or contrasts. The term has a coefficient for each cell that is not a
    reference, times each combination of their columns. As in R, the first variable varies fastest.
    """

    name: str
    variables: tuple[int, ...]
    coded: tuple[int, ...] = ()
    cells: Cells | None = None

    @cached_property
    def dense(self) -> list[int]:
        return [place for place in self.variables if place not in self.coded]


@dataclass(frozen=True)
class FormulaSchema(Schema):
    """`fills` replace missing numbers. With `by_position`, X is an array and its columns are x0, x1, ..."""

    inputs: tuple[tuple[Any, Kind], ...]
    variables: tuple[Number | Category, ...]
    products: tuple[Product, ...]
    fills: tuple[tuple[Any, float], ...] = ()
    imputes: bool = False
    by_position: bool = False
    response: Response | None = None

    @property
    def column_names(self) -> list[Any]:
        return [name for name, _ in self.inputs]

    @property
    def has_names(self) -> bool:
        return not self.by_position

    @property
    def kinds(self) -> dict[Any, Kind]:
        return dict(self.inputs)

    @property
    def levels(self) -> dict[Any, tuple[Any, ...]]:
        return {
            each.expression.args[0]: each.factor.levels
            for each in self._categories.values()
            if each.expression.op == "column" and each.bins is None
        }

    @property
    def stepped(self) -> set[Any]:
        nodes = (node for each in self.variables for node in each.expression.walk())
        steps = [node for node in nodes if node.is_condition or node.op in ("floor", "ceil", "%")]
        steps += [each.expression for each in self._categories.values()]
        return {name for node in steps for name in node.columns} & self._read_as_numbers.keys()

    @property
    def term_names(self) -> list[Any]:
        return [product.name for product in self.products]

    def _term_variables(self) -> list[frozenset[str]]:
        return [frozenset(self.variables[place].name for place in each.variables) for each in self.products]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each term: the combinations of its numbers' columns, and its cells with a coefficient."""
        return [
            (
                math.prod(len(self.variables[place].column_names) for place in product.dense),
                product.cells.width if product.cells else 1,
            )
            for product in self.products
        ]

    @cached_property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.products)), [math.prod(shape) for shape in self.shapes])

    @property
    def coefficient_names(self) -> list[str]:
        names: list[str] = []
        for product in self.products:
            parts = [
                self._categories[place].level_names
                if place in product.coded
                else self.variables[place].column_names
                for place in product.variables
            ]
            if len(parts) == 1:
                cells = product.cells
                names += (
                    parts[0]
                    if cells is None
                    else itertools.compress(parts[0], cells.has_coefficient.tolist())
                )
                continue
            picks = self._picks(product)
            rows = picks[np.lexsort(picks.T)].tolist()
            names += [":".join(part[pick] for part, pick in zip(parts, row, strict=True)) for row in rows]
        return names

    def _picks(self, product: Product) -> Array:
        """Which column or level of each variable a coefficient takes: by combination, and then by cell."""
        widths = [len(self.variables[place].column_names) for place in product.dense]
        combinations = np.indices(widths).reshape(len(widths), math.prod(widths)).T
        cells = (
            product.cells.levels[product.cells.has_coefficient] if product.cells else np.empty((1, 0), int)
        )
        picks = np.hstack(
            [np.repeat(combinations, len(cells), axis=0), np.tile(cells, (len(combinations), 1))]
        )
        return picks[:, [[*product.dense, *product.coded].index(place) for place in product.variables]]

    @cached_property
    def positions(self) -> list[Array]:
        """Of each term's coefficients, with a row per combination and a column per cell."""
        positions, first = [], 0
        for product, shape in zip(self.products, self.shapes, strict=True):
            ranks = np.arange(math.prod(shape))
            if len(product.variables) > 1:
                ranks = np.argsort(np.lexsort(self._picks(product).T))
            positions.append(first + ranks.reshape(shape))
            first += len(ranks)
        return positions

    @cached_property
    def _categories(self) -> dict[int, Category]:
        return {place: each for place, each in enumerate(self.variables) if isinstance(each, Category)}

    @cached_property
    def _read_as_numbers(self) -> dict[Any, Kind]:
        names, kinds = numeric_columns(self.variables), self.kinds
        return {name: kinds[name] for name in names}

    def select(self, X: Any) -> Any:
        if self.by_position:
            return X if isinstance(X, Frame) else as_frame(ArraySchema(len(self.inputs)).select(X))
        if not is_frame(X):
            raise ValueError(f"X must be a data frame with the columns {listing(self.column_names)}.")
        return Frame.of(X).requiring(self.column_names)

    def encode(self, X: Any, unseen: str = "warn", rows: Array | None = None) -> Encoded:
        frame = self.select(X).take(rows)
        if not self.imputes:
            check_complete(frame, self.column_names)
        for name, kind in self._read_as_numbers.items():
            check_kind(frame, name, kind)
        evaluator = Evaluator(frame, dict(self.fills))
        labels = {place: category.labelled(evaluator) for place, category in self._categories.items()}
        levels = Levels(self._categories, labels)
        encoded = self._assemble(evaluator, levels)
        report_unseen(levels.count_unseen(), unseen)
        return encoded

    def encode_training(self, part: Part) -> Encoded:
        fills = dict(self.fills)
        return self._assemble(Evaluator(part.frame, fills), Levels.of_training(self._categories, fills, part))

    def _bare_columns(self, evaluator: Evaluator) -> dict[int, Array]:
        """In a short and wide frame, the variables that are columns as they stand, if none has a fault."""
        if evaluator.frame.n_rows > len(self.variables) or len(self.variables) < _MANY_VARIABLES:
            return {}
        names = {
            place: each.expression.args[0]
            for place, each in enumerate(self.variables)
            if isinstance(each, Number) and each.basis is None and each.expression.op == "column"
        }
        values = evaluator.frame.numbers(list(names.values()))
        return (
            dict(zip(names, values.T, strict=True)) if (np.abs(values) <= np.float64(LARGEST)).all() else {}
        )

    def _assemble(self, evaluator: Evaluator, levels: Levels) -> Encoded:
        # A product with a single cell is smaller, and faster, as a column of numbers than as codes.
        are_numbers = [
            bool(each.dense) and cells == 1
            for each, (_, cells) in zip(self.products, self.shapes, strict=True)
        ]
        placed = [places[:, 0] for places in itertools.compress(self.positions, are_numbers)]
        numbers = np.empty((sum(map(len, placed)), evaluator.frame.n_rows))
        factors: list[Codes] = []
        computed: dict[int, Array] = {}

        def columns(place: int, out: Array | None = None) -> Array:
            if place not in computed:
                variable = self.variables[place]
                out = np.empty((len(variable.column_names), numbers.shape[1])) if out is None else out
                if isinstance(variable, Number):
                    variable.write(evaluator, out)
                else:
                    levels.write_contrasts(place, out)
                computed[place] = out
            return computed[place]

        first, ready = 0, self._bare_columns(evaluator)
        for product, places, is_numbers in zip(self.products, self.positions, are_numbers, strict=True):
            out = numbers[first : first + len(places) * is_numbers]
            first += len(out)
            if is_numbers and len(product.variables) == len(product.dense) == 1:
                if (place := product.dense[0]) in ready:
                    out[0], computed[place] = ready[place], out
                columns(place, out)  # Main effects come first, so nothing else has computed this.
                continue
            parts = [columns(place) for place in product.dense]
            if product.cells is not None:
                codes = levels.codes(product.name, product.coded, product.cells)
                if not is_numbers:
                    rows = _multiplied(parts, product.name)
                    factors += [
                        codes._replace(positions=p, values=v) for p, v in zip(places, rows, strict=True)
                    ]
                    continue
                parts.append(codes.effects(np.ones(1))[None])
            for target, row in zip(out, _multiplied(parts, product.name), strict=True):
                target[:] = row
        return Encoded(numbers.T, np.concatenate([np.empty(0, np.intp), *placed]), factors)


def numeric_columns(variables: Any) -> list[Any]:
    """The columns whose values are computed with, as opposed to those that only give labels."""
    names = (
        node.args[0]
        for each in variables
        if not (isinstance(each, Category) and each.bins is None and each.expression.op == "column")
        for node in each.expression.walk()
        if node.op == "column"
    )
    return list(dict.fromkeys(names))


def _multiplied(parts: list[Array], name: str) -> Iterator[Any]:
    """Each product of one row from every part, with the last part varying fastest. Of no parts, None."""
    for rows in itertools.product(*parts):
        if len(rows) > 1:
            with np.errstate(all="ignore"):
                rows = (check_term(reduce(np.multiply, rows), name),)
        yield rows[0] if rows else None
