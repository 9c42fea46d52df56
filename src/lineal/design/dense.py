"""Dense rows, read where they lie."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lineal.design.base import Design
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.elementwise import prefetch
from lineal.runtime.jit import exact_helper, kernel
from lineal.runtime.threads import parallel_map, parallel_sum, spans

_TILE_ENTRIES = 200_000  # A converted tile stays in cache, and BLAS still runs at full speed on it.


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
        self.row_cost = 0.9 * self.n_columns

    @property
    def _rows(self) -> Array:
        return self._values[self._start : self._stop]

    def _like(self, values: Array, shift: Array, span: tuple[int, int] | None = None) -> Self:
        if span is None and not _is_native(values):
            values = values.astype(np.float64)
        return type(self)(values, shift, self.constant, span)

    def block(self, start: int, stop: int) -> Self:
        if _is_native(self._values):
            return self._like(self._values, self.shift, (self._start + start, self._start + stop))
        return self._like(self._rows[start:stop], self.shift)

    def take(self, rows: Array) -> Self:
        return self._like(_gather(self._rows, rows, axis=0), self.shift)

    def above(self, others: Sequence[Any]) -> Self:
        return self._like(np.concatenate([each._rows for each in (self, *others)]), self.shift)

    def select(self, columns: Array) -> Self:
        shift = np.append(self.shift[columns], 0.0)
        if not (_is_native(self._values) and self._values.flags.c_contiguous):
            return self._like(_gather(self._rows, columns, axis=1), shift)
        chosen, columns = np.empty((self.n_rows, len(columns)), self._values.dtype), columns.astype(np.uint64)
        pieces = spans(self.n_rows, 1 + 200_000 // (1 + len(columns)))
        parallel_map(
            lambda span: _gather_columns(self._rows[slice(*span)], columns, chosen[slice(*span)]), pieces
        )
        return self._like(chosen, shift)

    def matvec_on(self, columns: Array, coef: Array) -> Array:
        return self.select(columns).matvec(coef)

    def matvec(self, coef: Array) -> Array:
        if coef.ndim == 2:
            result = np.dot(coef[:-1].T, self.shifted().T)  # Outputs are contiguous, for the loss.
            result += self.constant * coef[-1][:, None]
            return result.T
        result = np.empty(self.n_rows)
        if self._values.flags.c_contiguous:
            _row_matvec(self._rows, self.shift, self.constant, coef, result)
        else:
            _column_matvec(self._values.T, self._start, self.shift, self.constant, coef, result)
        return result

    def rmatvec(self, values: Array) -> Array:
        if values.ndim == 2:
            sums = self.constant * values.sum(axis=0)
            return np.column_stack([np.dot(values.T, self.shifted()), sums]).T
        result = np.zeros(self.n_columns)
        if self._values.flags.c_contiguous:
            _row_rmatvec(self._rows, self.shift, self.constant, values, result)
        else:
            _column_rmatvec(self._values.T, self._start, self.shift, self.constant, values, result)
        return result

    def gram(self, weights: Array | None, skip: int = 0) -> tuple[Array, Array]:
        if skip:
            weights = np.ones(self.n_rows) if weights is None else weights
            return self.rmatvec(weights)[:, None] * self.constant, np.dot(weights, np.square(self.shifted()))
        if weights is None and self._values.flags.c_contiguous and self._is_ready():
            gram = np.empty((self.n_columns, self.n_columns))
            gram[:-1, :-1] = np.dot(self._rows.T, self._rows)
            gram[-1] = gram[:, -1] = self.rmatvec(np.full(self.n_rows, self.constant))
            return gram, np.empty(0)
        roots = np.ones(self.n_rows) if weights is None else np.sqrt(weights)
        pieces = spans(self.n_rows, max(1024, _TILE_ENTRIES // self.n_columns))
        tiles = (self.tile(roots[start:stop], start) for start, stop in pieces)
        return functools.reduce(operator.iadd, (np.dot(tile.T, tile) for tile in tiles)), np.empty(0)

    def grams(self, weights: Array, skip: int = 0) -> tuple[Array, Array]:
        width, count = self.n_columns, weights.shape[1]
        if skip:
            return self.rmatvec(weights).T[:, :, None] * self.constant, weights.T @ np.square(self.shifted())
        if count < 6 or width > 6 * count:
            return super().grams(weights, skip)
        # Many weightings of few columns: form each row's products once, and take one matrix product.
        first, second = np.triu_indices(width)
        packed = np.zeros((count, len(first)))
        for start, stop in spans(self.n_rows, 256):
            products = np.empty((len(first), stop - start))
            pair_products(np.ascontiguousarray(self.tile(np.ones(stop - start), start).T), products)
            packed += np.dot(weights[start:stop].T, products.T)
        grams = np.empty((count, width, width))
        grams[:, first, second] = grams[:, second, first] = packed
        return grams, np.empty((count, 0))

    def gram_cost(self, skip: int = 0) -> float:
        return 2.0 * self.n_columns if skip else dense_cost(self.n_columns)

    def row_gram(self, column_weights: Array) -> Array:
        def product(span: tuple[int, int]) -> tuple[Array]:
            columns = slice(*span)
            tile = self._rows[:, columns] - self.shift[columns]
            tile *= np.sqrt(column_weights[columns])
            return (np.dot(tile, tile.T),)

        return parallel_sum(product, spans(self.n_columns - 1, max(1024, self.n_rows)))[0]

    def unshifted(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self.unshifted_arrays()[::-1], shape=(self.n_rows, self.n_columns))

    def unshifted_arrays(self) -> tuple[Array, Array, Array]:
        values = np.empty((self.n_rows, self.n_columns))
        values[:, :-1], values[:, -1] = self._rows, self.constant
        columns = np.tile(np.arange(self.n_columns, dtype=np.int32), self.n_rows)
        starts = np.arange(0, values.size + 1, self.n_columns, dtype=np.int32)
        return starts, columns, values.ravel()

    def tile(self, factors: Array, start: int = 0) -> Array:
        """Rows from `start` on as float64, shifted, with the constant, each times its factor."""
        start += self._start
        if self._values.flags.c_contiguous:
            tile = np.empty((len(factors), self.n_columns))
            _row_tile(self._values[start:], self.shift, self.constant, factors, tile)
            return tile
        tile = np.empty((self.n_columns, len(factors)))
        _column_tile(self._values.T, start, self.shift, self.constant, factors, tile)
        return tile.T

    def _is_ready(self) -> bool:
        return self._values.dtype == np.float64 and not self.shift.any()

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


@exact_helper
def _less(value: float, shift: float) -> float:
    """A subtraction that the compiler may not distribute over the product that follows."""
    return value - shift


@kernel
def _row_matvec(rows: Array, shift: Array, constant: float, coef: Array, out: Array) -> None:
    count, width = rows.shape
    base = constant * coef[width]
    quarter = (count + 3) // 4
    for i in range(quarter):  # Four distant rows at a time: four streams from memory are faster than one.
        i1, i2, i3 = (
            min(i + quarter, count - 1),
            min(i + 2 * quarter, count - 1),
            min(i + 3 * quarter, count - 1),
        )
        a = b = c = d = 0.0
        for j in range(width):
            a += _less(rows[i, j], shift[j]) * coef[j]
            b += _less(rows[i1, j], shift[j]) * coef[j]
            c += _less(rows[i2, j], shift[j]) * coef[j]
            d += _less(rows[i3, j], shift[j]) * coef[j]
        out[i], out[i1], out[i2], out[i3] = a + base, b + base, c + base, d + base


@kernel
def _row_rmatvec(rows: Array, shift: Array, constant: float, values: Array, out: Array) -> None:
    count, width = rows.shape
    quarter = count // 4
    total = 0.0
    for i in range(quarter):
        i1, i2, i3 = i + quarter, i + 2 * quarter, i + 3 * quarter
        a, b, c, d = values[i], values[i1], values[i2], values[i3]
        total += a + b + c + d
        for j in range(width):
            out[j] += (
                _less(rows[i, j], shift[j]) * a
                + _less(rows[i1, j], shift[j]) * b
                + _less(rows[i2, j], shift[j]) * c
                + _less(rows[i3, j], shift[j]) * d
            )
    for i in range(4 * quarter, count):
        total += values[i]
        for j in range(width):
            out[j] += _less(rows[i, j], shift[j]) * values[i]
    out[width] = constant * total


@kernel
def _gather_columns(rows: Array, columns: Array, out: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            prefetch(rows, (i + 1) * rows.shape[1] + np.int64(columns[j]))
            out[i, j] = rows[i, columns[j]]


@kernel
def _row_tile(rows: Array, shift: Array, constant: float, factors: Array, out: Array) -> None:
    width = rows.shape[1]
    for i in range(len(factors)):
        factor = factors[i]
        for j in range(width):
            out[i, j] = _less(rows[i, j], shift[j]) * factor
        out[i, width] = constant * factor


@kernel
def _column_matvec(
    columns: Array, start: int, shift: Array, constant: float, coef: Array, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = constant * coef[len(columns)]
    for j in range(len(columns)):
        column, centre, weight = columns[j, start:], shift[j], coef[j]
        for i in range(len(out)):
            out[i] += _less(column[i], centre) * weight


@kernel
def _column_rmatvec(
    columns: Array, start: int, shift: Array, constant: float, values: Array, out: Array
) -> None:
    for j in range(len(columns)):
        column, centre, total = columns[j, start:], shift[j], 0.0
        for i in range(len(values)):
            total += _less(column[i], centre) * values[i]
        out[j] = total
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    out[len(columns)] = constant * total


@kernel
def _column_tile(
    columns: Array, start: int, shift: Array, constant: float, factors: Array, out: Array
) -> None:
    for j in range(len(columns)):
        column, centre = columns[j, start:], shift[j]
        for i in range(len(factors)):
            out[j, i] = _less(column[i], centre) * factors[i]
    for i in range(len(factors)):
        out[len(columns), i] = constant * factors[i]


@kernel
def pair_products(columns: Array, out: Array) -> None:
    pair = 0
    for first in range(len(columns)):
        for second in range(first, len(columns)):
            for i in range(columns.shape[1]):
                out[pair, i] = columns[first, i] * columns[second, i]
            pair += 1
