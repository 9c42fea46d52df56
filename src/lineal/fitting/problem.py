"""A problem: the user's data as a source of rows, and the way back to the user's coefficients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lineal.design.base import Design, rough_shift, typical_rows
from lineal.design.dense import Dense
from lineal.design.table import Table
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.schema.arrays import as_matrix, as_weights, check_shape
from lineal.schema.encoded import Encoded
from lineal.schema.frames import Frame, is_frame
from lineal.schema.offsets import Offsets
from lineal.schema.schema import ArraySchema, Schema, learn_frame
from lineal.sources.memory import MemorySource


class Rows(NamedTuple):
    """X as given, and which of its rows take part: those whose weight is not zero."""

    X: Any
    n_rows: int
    kept: Array | None
    weights: Array | None  # Of the kept rows.

    @classmethod
    def of(cls, X: Any, sample_weight: Any = None) -> "Rows":
        X = X if is_frame(X) else as_matrix(X)
        check_shape(X.shape)
        return cls(X, X.shape[0], None, None).reweighted(as_weights(sample_weight, X.shape[0]))

    def reweighted(self, weights: Array | None) -> "Rows":
        """With new weights for the kept rows."""
        if weights is None or weights.all():
            return self._replace(weights=weights)
        kept = np.flatnonzero(weights)
        return self._replace(kept=kept if self.kept is None else self.kept[kept], weights=weights[kept])

    def learn(
        self,
        unpenalised: Callable[[list[Any]], list[Any]],
        intercept: bool,
        offsets: Offsets,
        declared: bool = False,
    ) -> tuple[Schema, Encoded]:
        if not is_frame(self.X):
            return ArraySchema(self.X.shape[1]), Encoded(self.X)
        frame = Frame(self.X) if self.kept is None else Frame(self.X).take(self.kept)
        return learn_frame(frame, self.weights, unpenalised, intercept, offsets.columns, declared)


@dataclass(frozen=True)
class Problem:
    """`order` gives, for each column of the design but the constant, its place among the user's coefficients."""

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
        shift[full] = rough_shift(sample[:, full].toarray())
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
