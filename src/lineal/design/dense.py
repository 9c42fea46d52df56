"""Dense rows, read where they lie."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from lineal.design import dense_loops as loops
from lineal.design.base import Design
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.threads import parallel_map, parallel_sum, spans

_TILE_ENTRIES = 200_000  # A converted tile stays in cache, and BLAS still runs at full speed on it.
_WIDEST_STRIP = 4096


class Dense(Design):
    """A 2-D array of any layout and real dtype.

    Contiguous float32 and float64 are never copied. Anything else is converted one block at a time.
    """

    is_dense = True

    def __init__(
        self, values: Array, shift: Array, constant: float, span: tuple[int, int] | None = None
    ) -> None:
        self._values = frozen(values) if values.flags.writeable else values
        self._start, self._stop = span or (0, len(values))
        self.shift, self.constant = shift, constant
        self.n_rows, self.n_columns = self._stop - self._start, len(shift)
        self.row_cost, self.is_in_place = 0.9 * self.n_columns, _is_native(values)

    @property
    def _rows(self) -> Array:
        return self._values[self._start : self._stop]

    def _like(self, values: Array, shift: Array, span: tuple[int, int] | None = None) -> Self:
        if span is None and not _is_native(values):
            values = values.astype(np.float64)
        return type(self)(values, shift, self.constant, span)

    def block(self, start: int, stop: int) -> Self:
        if self.is_in_place and stop - start == self.n_rows:
            return self
        if self.is_in_place:
            return self._like(self._values, self.shift, (self._start + start, self._start + stop))
        return self._like(self._rows[start:stop], self.shift)

    def take(self, rows: Array) -> Self:
        if not self._values.flags.c_contiguous or len(rows) * self.n_columns < 4 * _TILE_ENTRIES:
            return self._like(_gather(self._rows, rows, axis=0), self.shift)
        chosen = np.empty((len(rows), self.n_columns - 1), self._values.dtype)
        pieces = [slice(*span) for span in spans(len(rows), 1 + _TILE_ENTRIES // self.n_columns)]
        parallel_map(lambda piece: self._rows.take(rows[piece], 0, chosen[piece], "wrap"), pieces)
        return self._like(chosen, self.shift)

    def above(self, others: Sequence[Any]) -> Self:
        return self._like(np.concatenate([each._rows for each in (self, *others)]), self.shift)

    def select(self, columns: Array) -> Self:
        shift = np.append(self.shift[columns], 0.0)
        if not (self.is_in_place and self._values.flags.c_contiguous):
            return self._like(_gather(self._rows, columns, axis=1), shift)
        chosen, columns = np.empty((self.n_rows, len(columns)), self._values.dtype), columns.astype(np.uint64)
        pieces = spans(self.n_rows, 1 + 200_000 // (1 + len(columns)))
        parallel_map(
            lambda span: loops.gather_columns(self._rows[slice(*span)], columns, chosen[slice(*span)]), pieces
        )
        return self._like(chosen, shift)

    def matvec_on(self, columns: Array, coef: Array) -> Array:
        return self.select(columns).matvec(coef)

    def matvec(self, coef: Array) -> Array:
        if coef.ndim == 2 and coef.shape[1] == 1:
            return self.matvec(coef.ravel())[:, None]
        if coef.ndim == 2:  # Outputs are contiguous, for the loss.
            products = (np.dot(coef[columns].T, strip.T) for columns, strip in self._strips())
            result = functools.reduce(operator.iadd, products)
            result += self.constant * coef[-1][:, None]
            return result.T
        result = np.empty(self.n_rows)
        values, start, is_by_row = self.storage()
        loops.MATVEC[is_by_row](values, start, self.shift, self.constant, coef, result)
        return result

    def rmatvec(self, values: Array) -> Array:
        if values.ndim == 2 and values.shape[1] == 1:
            return self.rmatvec(values.ravel())[:, None]
        if values.ndim == 2:
            sums = self.constant * values.sum(axis=0)[:, None]
            return np.hstack([*(np.dot(values.T, strip) for _, strip in self._strips()), sums]).T
        result = np.zeros(self.n_columns)
        stored, start, is_by_row = self.storage()
        loops.RMATVEC[is_by_row](stored, start, self.shift, self.constant, values, result)
        return result

    def gram(self, weights: Array | None, skip: int = 0) -> tuple[Array, Array]:
        if skip:
            weights = frozen(np.ones(self.n_rows) if weights is None else np.ascontiguousarray(weights))
            sums, squares = np.zeros(self.n_columns), np.zeros(self.n_columns - 1)
            if self._values.flags.c_contiguous:
                loops.row_moments(self._rows, self.shift, weights, sums, squares)
            else:
                loops.column_moments(self._values.T, self._start, self.shift, weights, sums, squares)
            sums[-1] = weights.sum()
            return sums[:, None] * self.constant, squares
        if weights is None and self._values.flags.c_contiguous and self._is_ready():
            gram = np.empty((self.n_columns, self.n_columns))
            gram[:-1, :-1] = np.dot(self._rows.T, self._rows)
            gram[-1] = gram[:, -1] = self.rmatvec(np.full(self.n_rows, self.constant))
            return gram, np.empty(0)
        roots = np.ones(self.n_rows) if weights is None else np.sqrt(weights)
        pieces = spans(self.n_rows, max(1024, 2 * self.n_columns, _TILE_ENTRIES // self.n_columns))
        tiles = (self.tile(roots[start:stop], start) for start, stop in pieces)
        return functools.reduce(operator.iadd, (np.dot(tile.T, tile) for tile in tiles)), np.empty(0)

    def grams(self, weights: Array, skip: int = 0) -> tuple[Array, Array]:
        width, count = self.n_columns, weights.shape[1]
        if skip:
            return self.rmatvec(weights).T[:, :, None] * self.constant, weights.T @ np.square(self.shifted())
        if count < 6 or width > 6 * count:
            return super().grams(weights, skip)
        # Many weightings of few columns: form each row's products once, and take one matrix product.
        packed = np.zeros((count, width * (width + 1) // 2))
        for start, stop in spans(self.n_rows, 256):
            products = np.empty((packed.shape[1], stop - start))
            loops.pair_products(np.ascontiguousarray(self.tile(np.ones(stop - start), start).T), products)
            packed += np.dot(weights[start:stop].T, products.T)
        grams = np.empty((count, width, width))
        loops.unpack_pairs(packed, grams)
        return grams, np.empty((count, 0))

    def gram_cost(self, skip: int = 0) -> float:
        return 2.0 * self.n_columns if skip else dense_cost(self.n_columns)

    def row_gram(self, column_weights: Array) -> Array:
        def product(span: tuple[int, int]) -> tuple[Array]:
            if self._values.flags.c_contiguous and self.is_in_place:
                tile = np.empty((self.n_rows, span[1] - span[0]))
                loops.row_strip(self._rows, span[0], self.shift, roots, tile)
            else:
                tile = self._rows[:, slice(*span)] - self.shift[slice(*span)]
                tile *= roots[slice(*span)]
            return (np.dot(tile, tile.T),)

        roots = np.sqrt(column_weights)
        return parallel_sum(product, spans(self.n_columns - 1, max(1024, self.n_rows)))[0]

    def unshifted(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self.unshifted_arrays()[::-1], shape=(self.n_rows, self.n_columns))

    def unshifted_arrays(self) -> tuple[Array, Array, Array]:
        values = np.empty((self.n_rows, self.n_columns))
        values[:, :-1], values[:, -1] = self._rows, self.constant
        columns = np.arange(self.n_columns, dtype=np.int32)[None].repeat(self.n_rows, axis=0).ravel()
        starts = np.arange(0, values.size + 1, self.n_columns, dtype=np.int32)
        return starts, columns, values.ravel()

    def tile(self, factors: Array, start: int = 0) -> Array:
        """Rows from `start` on as float64, shifted, with the constant, each times its factor."""
        (values, first, is_by_row), room = self.storage(), np.empty(len(factors) * self.n_columns)
        return loops.TILE[is_by_row](values, first + start, self.shift, self.constant, factors, room)

    def storage(self) -> tuple[Array, int, bool]:
        """For kernels: the array, or its transpose unless it is in C order; our first row; and that order."""
        is_by_row = self._values.flags.c_contiguous
        return self._values if is_by_row else self._values.T, self._start, is_by_row

    def _is_ready(self) -> bool:
        return self._values.dtype == np.float64 and not self.shift.any()

    def _strips(self) -> Iterator[tuple[slice, Array]]:
        """`shifted`, a few columns at a time if it is wide and has to be converted."""
        if self._is_ready() or self.n_columns <= _WIDEST_STRIP:
            yield slice(-1), self.shifted()
            return
        for span in spans(self.n_columns - 1, _WIDEST_STRIP // 4):
            yield slice(*span), self._rows[:, slice(*span)] - self.shift[slice(*span)]

    def shifted(self) -> Array:
        """As float64, without the constant. It may be the user's own array."""
        return self._rows if self._is_ready() else self._rows - self.shift[:-1]


def dense_cost(width: int) -> float:
    """Of a Gram matrix, per row."""
    return width * (1.2 + width / 30)


def dense_rows(design: Design) -> Array:
    """Any storage as a new float64 array: the shifted columns and the constant."""
    if isinstance(design, Dense):
        return design.tile(np.ones(design.n_rows))
    if design.n_columns <= 64:
        return design.matvec(np.eye(design.n_columns))
    return design.unshifted().toarray() - design.shift


def _is_native(values: Array) -> bool:
    return values.flags.forc and values.flags.aligned and values.dtype in (np.float64, np.float32)


def _gather(values: Array, indices: Array, axis: int) -> Array:
    """`take`, which would otherwise first copy all of an array that is not in C order."""
    if values.flags.c_contiguous:
        return values.take(indices, axis)
    if values.flags.f_contiguous:
        return values.T.take(indices, 1 - axis).T
    return values[indices] if axis == 0 else values[:, indices]
