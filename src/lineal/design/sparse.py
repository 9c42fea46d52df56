"""Sparse rows, kept in CSR form."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from lineal.design.base import Design
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.elementwise import prefetch
from lineal.runtime.jit import helper, kernel

_AHEAD = 256


class Sparse(Design):
    """A CSR matrix of float32 or float64, with 32- or 64-bit indices in any order.

    `matrix` is already shifted: see `shifted`.
    """

    def __init__(
        self, matrix: Any, shift: Array, constant: float, span: tuple[int, int] | None = None
    ) -> None:
        self._matrix = matrix
        self._start, self._stop = span or (0, int(matrix.shape[0]))
        self.shift, self.constant = shift, constant
        self.n_rows, self.n_columns = self._stop - self._start, len(shift)
        starts = matrix.indptr[self._start : self._stop + 1]
        self._arrays = (
            _unsigned(starts),
            _unsigned(matrix.indices),
            frozen(np.ascontiguousarray(matrix.data)),
        )
        self._row_entries = float(starts[-1] - starts[0]) / max(1, self.n_rows)
        self.row_cost = 10 + 2 * self._row_entries

    @classmethod
    def shifted(cls, matrix: Any, shift: Array, constant: float) -> Self:
        """Subtract `shift` once. Only a column with hardly any zeros has one, so little fills in."""
        if shift.any():
            ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
            matrix = matrix - ones @ sparse.csr_array(shift[None, :-1])
        return cls(matrix, shift, constant)

    @property
    def rows(self) -> Any:
        """As CSR, shifted and without the constant."""
        whole = self.n_rows == self._matrix.shape[0]
        return self._matrix if whole else self._matrix[self._start : self._stop]

    def block(self, start: int, stop: int) -> Self:
        if stop - start == self.n_rows:
            return self
        return type(self)(self._matrix, self.shift, self.constant, (self._start + start, self._start + stop))

    def take(self, rows: Array) -> Self:
        return type(self)(self._matrix[self._start + rows], self.shift, self.constant)

    def above(self, others: Sequence[Any]) -> Self:
        matrix = sparse.vstack([each.rows for each in (self, *others)], format="csr")
        return type(self)(matrix, self.shift, self.constant)

    def select(self, columns: Array) -> Self:
        return type(self)(self.rows[:, columns], np.append(self.shift[columns], 0.0), self.constant)

    def matvec(self, coef: Array) -> Array:
        result = np.empty((self.n_rows, *coef.shape[1:]))
        multiply = _matvec if coef.ndim == 1 else _matmat
        multiply(*self._arrays, self.constant, np.ascontiguousarray(coef), result)
        return result

    def rmatvec(self, values: Array) -> Array:
        result = np.zeros((self.n_columns, *values.shape[1:]))
        multiply = _rmatvec if values.ndim == 1 else _rmatmat
        multiply(*self._arrays, np.ascontiguousarray(values), result)
        result[-1] = self.constant * values.sum(axis=0)
        return result

    def gram(self, weights: Array | None, skip: int = 0) -> tuple[Array, Array]:
        weights = np.ones(self.n_rows) if weights is None else weights
        if skip:
            sums = np.zeros((self.n_columns, 2))
            _column_moments(*self._arrays, weights, np.zeros(self.n_columns), sums)
            sums[-1, 0] = weights.sum()
            return sums[:, :1] * self.constant, sums[:-1, 1].copy()
        half = np.zeros((self.n_columns, self.n_columns))
        _half_gram(*self._arrays, weights, half)
        gram = half + half.T
        gram[-1] = gram[:, -1] = self.constant * self.rmatvec(weights)
        return gram, np.empty(0)

    def grams(self, weights: Array, skip: int = 0) -> tuple[Array, Array]:
        if not skip:
            return super().grams(weights)
        starts, columns, _ = self._arrays
        entries = np.empty(int(starts[-1] - starts[0]))
        _entry_squares(*self._arrays, np.zeros(self.n_columns), entries)
        weights, squares = np.ascontiguousarray(weights), np.zeros((self.n_columns, weights.shape[1]))
        _rmatmat(frozen(starts - starts[0]), columns[starts[0] :], frozen(entries), weights, squares)
        return self.rmatvec(weights).T[:, :, None] * self.constant, squares[:-1].T

    def entry_sums(self) -> tuple[Array, Array]:
        sums = np.zeros((self.n_columns, 2))
        _entry_sums(*self._arrays, sums)
        return sums[:, 0], sums[:, 1]

    def gram_cost(self, skip: int = 0) -> float:
        return self.row_cost if skip else self.row_cost + 1.5 * self._row_entries**2

    def unshifted(self) -> Any:
        rows = Sparse.shifted(self.rows, -self.shift, self.constant)._matrix
        constant = sparse.csr_array(np.full((self.n_rows, 1), self.constant))
        return sparse.hstack([sparse.csr_array(rows), constant], format="csr")


def _unsigned(indices: Array) -> Array:
    """Unsigned indices spare the kernels a test for negative ones."""
    return frozen(np.ascontiguousarray(indices).view(f"u{indices.itemsize}"))


@helper
def _next_four(columns: Array, data: Array, first: Any) -> tuple[Any, Any, Any, Any]:
    """The positions of four entries. Scattered reads confuse the processor's own prefetching."""
    prefetch(columns, first + _AHEAD)
    prefetch(data, first + _AHEAD)
    return np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)


@kernel
def _matvec(starts: Array, columns: Array, data: Array, constant: float, coef: Array, out: Array) -> None:
    for i in range(len(out)):
        entry, stop, total = np.int64(starts[i]), np.int64(starts[i + 1]), constant * coef[-1]
        while entry + 4 <= stop:
            a, b, c, d = _next_four(columns, data, entry)
            first = data[a] * coef[columns[a]] + data[b] * coef[columns[b]]
            total += first + data[c] * coef[columns[c]] + data[d] * coef[columns[d]]
            entry += 4
        for rest in range(np.uint64(entry), np.uint64(stop)):
            total += data[rest] * coef[columns[rest]]
        out[i] = total


@kernel
def _rmatvec(starts: Array, columns: Array, data: Array, values: Array, out: Array) -> None:
    for i in range(len(values)):
        entry, stop, value = np.int64(starts[i]), np.int64(starts[i + 1]), values[i]
        while entry + 4 <= stop:
            a, b, c, d = _next_four(columns, data, entry)
            first, second, third, fourth = columns[a], columns[b], columns[c], columns[d]
            terms = data[a] * value, data[b] * value, data[c] * value, data[d] * value
            out[first] += terms[0]
            out[second] += terms[1]
            out[third] += terms[2]
            out[fourth] += terms[3]
            entry += 4
        for rest in range(np.uint64(entry), np.uint64(stop)):
            out[columns[rest]] += data[rest] * value


@kernel
def _matmat(starts: Array, columns: Array, data: Array, constant: float, coef: Array, out: Array) -> None:
    for i in range(len(out)):
        entry, stop, row = np.int64(starts[i]), np.int64(starts[i + 1]), out[i]
        for k in range(len(row)):
            row[k] = constant * coef[-1, k]
        while entry + 4 <= stop:
            a, b, c, d = _next_four(columns, data, entry)
            p, q, r, s = coef[columns[a]], coef[columns[b]], coef[columns[c]], coef[columns[d]]
            first, second, third, fourth = data[a], data[b], data[c], data[d]
            for k in range(len(row)):
                row[k] += first * p[k] + second * q[k] + third * r[k] + fourth * s[k]
            entry += 4
        for rest in range(np.uint64(entry), np.uint64(stop)):
            value, p = data[rest], coef[columns[rest]]
            for k in range(len(row)):
                row[k] += value * p[k]


@kernel
def _rmatmat(starts: Array, columns: Array, data: Array, values: Array, out: Array) -> None:
    for i in range(len(values)):
        row = values[i]
        for entry in range(starts[i], starts[i + 1]):
            value, target = data[entry], out[columns[entry]]
            for k in range(len(row)):
                target[k] += value * row[k]


@kernel
def _entry_squares(starts: Array, columns: Array, data: Array, row: Array, out: Array) -> None:
    """Each entry times the sum of those at its place, which is its square unless a column appears twice."""
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            row[columns[entry]] += data[entry]
        for entry in range(starts[i], starts[i + 1]):
            out[entry - starts[0]] = data[entry] * row[columns[entry]]
        for entry in range(starts[i], starts[i + 1]):
            row[columns[entry]] = 0.0


@kernel
def _entry_sums(starts: Array, columns: Array, data: Array, out: Array) -> None:
    for entry in range(starts[0], starts[-1]):
        size = abs(np.float64(data[entry]))
        out[columns[entry], 0] += size * size
        out[columns[entry], 1] += size


@kernel
def _column_moments(
    starts: Array, columns: Array, data: Array, weights: Array, row: Array, out: Array
) -> None:
    for i in range(len(weights)):
        weight, entries = weights[i], range(np.uint64(starts[i]), np.uint64(starts[i + 1]))
        for ahead in range(np.int64(starts[i]) + _AHEAD, np.int64(starts[i + 1]) + _AHEAD, 8):
            prefetch(columns, ahead)
            prefetch(data, ahead)
        is_sorted = True
        for entry in range(np.uint64(starts[i] + 1), np.uint64(starts[i + 1])):
            is_sorted &= columns[entry] > columns[entry - np.uint64(1)]
        if not is_sorted:  # A column may then appear twice, and it is the sum that must be squared.
            for entry in entries:
                row[columns[entry]] += data[entry]
        for entry in entries:
            value, column = data[entry], columns[entry]
            out[column, 0] += weight * value
            out[column, 1] += weight * value * (value if is_sorted else row[column])
        if not is_sorted:
            for entry in entries:
                row[columns[entry]] = 0.0


@kernel
def _half_gram(starts: Array, columns: Array, data: Array, weights: Array, out: Array) -> None:
    """Each pair of a row's entries once, so that `out + out.T` is right for unsorted indices."""
    for i in range(len(weights)):
        for entry in range(starts[i], starts[i + 1]):
            weighted, column = weights[i] * data[entry], columns[entry]
            out[column, column] += 0.5 * weighted * data[entry]
            for other in range(starts[i], entry):
                out[column, columns[other]] += weighted * data[other]
