"""A problem: the user's data as a source of rows, and the way back to the user's coefficients."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.design.base import Design, rough_shift, typical_rows
from lineal.design.dense import Dense
from lineal.design.table import Table
from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.schema.encoded import Encoded
from lineal.schema.schema import Schema
from lineal.sources.memory import MemorySource


@dataclass(frozen=True)
class Problem:
    """`order` gives, for each column of the design but the constant, its place in the schema."""

    schema: Schema
    encoded: Encoded
    source: MemorySource
    order: Array | slice
    kept: Array | None

    @classmethod
    def of(
        cls,
        rows: Rows,
        schema: Schema,
        encoded: Encoded,
        y: Array,
        offset: Array | None = None,
        intercept: bool = True,
        shift: Array | None = None,
    ) -> "Problem":
        """`y` and `offset` hold the kept rows. `encoded` holds those, or all."""
        kept = rows.kept if encoded.n_rows > len(y) else None
        if shift is None:
            shift = np.zeros(encoded.numbers.shape[1] + 1)
            if intercept:
                typical = typical_rows(len(y), rows.weights)
                shift[:-1] = _shift(encoded.numbers[typical if kept is None else kept[typical]])
        design, order = _design(encoded, shift[-encoded.numbers.shape[1] - 1 :], float(intercept))
        return cls(schema, encoded, MemorySource(design, y, rows.weights, offset, kept), order, kept)

    def to_user(self, coef: Array) -> tuple[Array, Array]:
        """The slopes and the intercepts, from the design's coefficients. Columns are outputs."""
        design = self.source.design
        return self.in_user_order(coef), design.constant * coef[-1] - np.dot(design.shift, coef)

    def from_user(self, slopes: Array, intercept: Array) -> Array:
        design = self.source.design
        coef = np.concatenate([slopes[self.order], np.zeros((1, slopes.shape[1]))])
        coef[-1] = design.constant * intercept + np.dot(design.shift, coef)
        return coef

    def in_user_order(self, values: Array) -> Array:
        """Anything with a row per column of the design, less the constant's row."""
        reordered = np.empty_like(values[:-1])
        reordered[self.order] = values[:-1]
        return reordered

    def names(self, is_chosen: Array) -> list[str]:
        """Of the chosen columns of the design."""
        names = self.schema.coefficient_names
        return [names[position] for position in np.flatnonzero(self.in_user_order(is_chosen))]

    @contextmanager
    def naming_bad_values(self) -> Iterator[None]:
        """X is not scanned beforehand: the first pass of a fit shows whether anything is wrong with it."""
        try:
            yield
        except NonFiniteError:
            try:
                self.encoded.check_finite(self.schema.coefficient_names, self.kept)
            except ValueError as error:
                raise error from None
            raise ValueError(
                "The fit overflowed. Rescale the largest values in X, y, the weights or the offset."
            ) from None


def _shift(sample: Any) -> Array:
    if isinstance(sample, np.ndarray):
        return rough_shift(sample)
    shift = np.zeros(sample.shape[1])
    columns, counts = np.unique(sample.indices, return_counts=True)
    if len(full := columns[counts >= sample.shape[0]]):
        shift[full] = rough_shift(sample[:, full].toarray(), far=100)
    return shift


def _design(encoded: Encoded, shift: Array, constant: float) -> tuple[Design, Array | slice]:
    if not isinstance(encoded.numbers, np.ndarray):
        from lineal.design.sparse import Sparse

        return Sparse.shifted(encoded.numbers, shift, constant), slice(None)
    numbers = Dense(encoded.numbers, shift, constant)
    factors = sorted((factor for factor in encoded.factors if factor.width), key=lambda factor: -factor.width)
    if encoded.positions is None:
        return numbers, slice(None)
    order = np.concatenate([*(factor.positions for factor in factors), encoded.positions])
    return (Table.of(factors, numbers) if factors else numbers), order
