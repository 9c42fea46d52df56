"""Rows of a frame: factors as integer codes, beside dense numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lineal.design.base import Design
from lineal.design.dense import Dense
from lineal.runtime.alignment import aligned
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.elementwise import add_four, prefetch
from lineal.runtime.jit import kernel
from lineal.runtime.threads import parallel_map, spans

_TILE_ROWS = 8192


class Table(Design):
    """The levels of each factor, widest factor first, and then the columns of `numbers`.

    `codes[f, i]` is the column that factor f switches on in row i. A level without a column, such as
    the reference, has the code `n_levels`: a spare slot, which keeps the loops free of branches.
    The entry is 1, or `values[f, i]` where a factor interacts with a number.
    """

    def __init__(
        self, codes: Array, values: Array | None, widths: tuple[int, ...], numbers: Dense, start: int = 0
    ) -> None:
        self._codes, self._values, self._numbers, self._start = codes, values, numbers, start
        self.factor_widths, self._n_levels = widths, sum(widths)
        self.n_rows, self.n_columns = numbers.n_rows, self._n_levels + numbers.n_columns
        self.constant = numbers.constant
        self.row_cost = numbers.row_cost + 1.5 * len(codes)

    @property
    def shift(self) -> Array:  # type: ignore[override]
        return np.concatenate([np.zeros(self._n_levels), self._numbers.shift])

    @classmethod
    def of(cls, factors: Sequence[Any], numbers: Dense) -> Self:
        """From `schema.encoded.Codes`, widest first."""
        widths = tuple(factor.width for factor in factors)
        offsets = np.cumsum([0, *widths])
        codes = np.empty((len(factors), numbers.n_rows), np.uint32)

        def fill(index: int) -> None:
            lookup = factors[index].lookup
            columns = np.where(lookup >= 0, lookup + offsets[index], offsets[-1]).astype(np.uint32)
            _recode(frozen(np.ascontiguousarray(factors[index].codes)), columns, codes[index])

        parallel_map(fill, range(len(factors)))
        values = None
        if any(factor.values is not None for factor in factors):
            values = np.ones(codes.shape)
            for row, factor in zip(values, factors, strict=True):
                row[:] = 1.0 if factor.values is None else factor.values
        return cls(codes, values, widths, numbers)

    def block(self, start: int, stop: int) -> Self:
        numbers = self._numbers.block(start, stop)
        return type(self)(self._codes, self._values, self.factor_widths, numbers, self._start + start)

    def take(self, rows: Array) -> Self:
        codes = self._codes.take(self._start + rows, axis=1)
        values = None if self._values is None else self._values.take(self._start + rows, axis=1)
        return type(self)(codes, values, self.factor_widths, self._numbers.take(rows))

    def above(self, others: Sequence[Any]) -> Self:
        tables: list[Any] = [self, *others]
        values = None if self._values is None else np.hstack([each._values for each in tables])
        numbers = self._numbers.above([each._numbers for each in others])
        return type(self)(np.hstack([each._codes for each in tables]), values, self.factor_widths, numbers)

    def select(self, columns: Array) -> Self:
        levels = columns[columns < self._n_levels]
        recoded = np.full(self._n_levels + 1, len(levels), np.uint32)
        recoded[levels] = np.arange(len(levels))
        widths = np.diff(np.searchsorted(levels, np.cumsum([0, *self.factor_widths])))
        rows = slice(self._start, self._start + self.n_rows)
        values = None if self._values is None else np.ascontiguousarray(self._values[:, rows])
        numbers = self._numbers.select(columns[len(levels) :] - self._n_levels)
        return type(self)(recoded.take(self._codes[:, rows]), values, tuple(widths.tolist()), numbers)

    def matvec(self, coef: Array) -> Array:
        result = self._numbers.matvec(coef[self._n_levels :])
        padded = coef[: self._n_levels + 1].copy(order="C")
        padded[-1] = 0
        if self._goes_by_output(coef):
            for effects, out in zip(np.atleast_2d(padded.T), np.atleast_2d(result.T), strict=True):
                _gather(self._codes, self._values, self._start, np.ascontiguousarray(effects), out)
        else:
            result = np.ascontiguousarray(result)
            _gather_outputs(self._codes, self._values, self._start, padded, result)
        return result

    def _goes_by_output(self, matrix: Array) -> bool:
        """A few outputs of a few factors do not repay transposing the numbers' product."""
        return matrix.ndim == 1 or matrix.shape[1] * len(self._codes) <= 24

    def rmatvec(self, values: Array) -> Array:
        if self._goes_by_output(values):
            result = np.zeros((self.n_columns, *values.shape[1:]), order="F")
            for rows, out in zip(np.atleast_2d(values.T), np.atleast_2d(result.T), strict=True):
                _scatter(self._codes, self._values, self._start, np.ascontiguousarray(rows), out)
        else:
            result = np.zeros((self.n_columns, values.shape[1]))
            _scatter_outputs(self._codes, self._values, self._start, np.ascontiguousarray(values), result)
        result[self._n_levels :] = self._numbers.rmatvec(values)  # This overwrites the spare slot.
        return result

    def gram(self, weights: Array | None, skip: int = 0) -> tuple[Array, Array]:
        weights = np.ones(self.n_rows) if weights is None else weights
        levels = self._n_levels
        if skip > levels:
            diagonal = np.concatenate(
                [self._level_squares(weights), self._numbers.gram(weights, skip - levels)[1]]
            )
            return self.rmatvec(weights)[:, None] * self.constant, diagonal
        skipped = int(np.searchsorted(np.cumsum([0, *self.factor_widths]), skip))
        kept, n_numbers = levels - skip, self._numbers.n_columns
        cross = np.zeros((self.n_columns, self.n_columns - skip))  # The numbers overwrite the spare slots.
        width = -(-n_numbers // 4) * 4  # For `add_four`. BLAS, too, is several times faster on 8 than on 7.
        with_numbers, among_numbers = np.zeros((levels + 1, width)), np.zeros((width, width))
        room = np.zeros((min(self.n_rows, _TILE_ROWS), width))
        for start, stop in spans(self.n_rows, _TILE_ROWS):
            part, tile = weights[start:stop], room[: stop - start]
            roots = np.sqrt(part)
            tile[:, :n_numbers] = self._numbers.tile(roots, start)
            among_numbers += np.dot(tile.T, tile)
            _add_numbers(self._codes, self._values, self._start + start, roots, tile, with_numbers)
            _add_pairs(self._codes, self._values, self._start + start, skipped, skip, part, cross)
        is_counted = self._values is None and self.constant
        squares = with_numbers[:levels, n_numbers - 1] if is_counted else self._level_squares(weights)
        cross[skip:levels, :kept] += cross[skip:levels, :kept].T
        np.fill_diagonal(cross[skip:levels, :kept], squares[skip:])
        cross[:levels, kept:] = with_numbers[:levels, :n_numbers]
        cross[levels:, :kept] = cross[skip:levels, kept:].T
        cross[levels:, kept:] = among_numbers[:n_numbers, :n_numbers]
        return cross, squares[:skip].copy()

    def level_product(self, weights: Array | None, directions: Array) -> Array:
        """`L.T @ diag(weights) @ L @ directions`, where L is the columns of some leading factors."""
        levels, count = directions.shape
        codes = self._codes[: np.searchsorted(np.cumsum([0, *self.factor_widths]), levels)]
        width = -(-count // 4) * 4
        padded, result = room = aligned(2 * (self._n_levels + 1) * width).reshape(2, -1, width)
        room.fill(0.0)
        padded[:levels, :count] = directions
        weights = frozen(np.ones(self.n_rows) if weights is None else np.ascontiguousarray(weights))
        _level_product(codes, self._values, self._start, weights, padded, aligned(1024), result)
        return result[:levels, :count]

    def entry_sums(self) -> tuple[Array, Array]:
        ones, numbers = np.ones(self.n_rows), np.abs(self._numbers.tile(np.ones(self.n_rows)))
        squares = self._level_squares(ones)
        sums = squares if self._values is None else self._level_squares(ones, power=1)
        return np.append(squares, np.einsum("ij,ij->j", numbers, numbers)), np.append(sums, ones @ numbers)

    def _level_squares(self, weights: Array, power: int = 2) -> Array:
        squares, rows = np.zeros(self._n_levels + 1), slice(self._start, self._start + self.n_rows)
        values = None if self._values is None else np.abs(self._values[:, rows]) ** power
        _scatter(np.ascontiguousarray(self._codes[:, rows]), values, 0, weights, squares)
        return squares[:-1]

    def gram_cost(self, skip: int = 0) -> float:
        if skip > self._n_levels:
            return 2 * self.row_cost
        count = len(self._codes)
        return self._numbers.gram_cost() + count * (2 + 0.8 * count + 0.4 * self._numbers.n_columns)

    def unshifted(self) -> Any:
        from scipy import sparse

        rows = slice(self._start, self._start + self.n_rows)
        codes = self._codes[:, rows].T.ravel()
        data = np.ones(len(codes)) if self._values is None else self._values[:, rows].T.ravel()
        starts = np.arange(0, len(codes) + 1, len(self._codes), dtype=np.int32)
        levels = sparse.csr_array(
            (data, codes.view(np.int32), starts), shape=(self.n_rows, self._n_levels + 1)
        )
        return sparse.hstack([levels[:, :-1], self._numbers.unshifted()], format="csr")


@kernel
def _recode(codes: Array, columns: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = columns[codes[i]]


@kernel
def _gather(codes: Array, values: Array | None, start: int, coef: Array, out: Array) -> None:
    for f in range(len(codes)):
        column = codes[f, start:]
        for i in range(len(out)):
            out[i] += coef[column[i]] * (1.0 if values is None else values[f, start + i])


@kernel
def _scatter(codes: Array, values: Array | None, start: int, rows: Array, out: Array) -> None:
    for i in range(len(rows)):  # Rows outermost: updates to one slot are then further apart.
        row, value = np.uint64(start + i), rows[i]
        for f in range(len(codes)):
            out[codes[f, row]] += value * (1.0 if values is None else values[f, row])


@kernel
def _gather_outputs(codes: Array, values: Array | None, start: int, coef: Array, out: Array) -> None:
    for i in range(len(out)):
        for f in range(len(codes)):
            code, entry = codes[f, start + i], 1.0 if values is None else values[f, start + i]
            for k in range(coef.shape[1]):
                out[i, k] += coef[code, k] * entry


@kernel
def _scatter_outputs(codes: Array, values: Array | None, start: int, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        for f in range(len(codes)):
            code, entry = codes[f, start + i], 1.0 if values is None else values[f, start + i]
            for k in range(rows.shape[1]):
                out[code, k] += rows[i, k] * entry


@kernel
def _level_product(
    codes: Array, values: Array | None, start: int, weights: Array, coef: Array, sums: Array, out: Array
) -> None:
    """Four directions at a time, on as many rows as `sums` has room for."""
    width, room = coef.shape[1], len(sums) // 4
    for first in range(0, len(weights), room):
        count = min(room, len(weights) - first)
        for k in range(0, width, 4):
            for i in range(4 * count):
                sums[i] = 0.0
            for f in range(len(codes)):
                column = codes[f, start + first :]
                for i in range(count):
                    entry = 1.0 if values is None else values[f, start + first + i]
                    add_four(sums, 4 * i, coef, column[i] * width + k, entry)
            for f in range(len(codes)):
                column, part = codes[f, start + first :], weights[first:]
                for i in range(count):
                    entry = 1.0 if values is None else values[f, start + first + i]
                    add_four(out, column[i] * width + k, sums, 4 * i, entry * part[i])


@kernel
def _add_numbers(
    codes: Array, values: Array | None, start: int, roots: Array, tile: Array, out: Array
) -> None:
    """Add each row of numbers, already times its root of weight, to the rows of its levels."""
    width = out.shape[1]
    for f in range(len(codes)):
        column = codes[f, start:]
        for first in range(0, width, 4):
            for i in range(len(roots)):
                factor = roots[i] * (1.0 if values is None else values[f, start + i])
                add_four(out, column[i] * width + first, tile, i * width + first, factor)


@kernel
def _add_pairs(
    codes: Array, values: Array | None, start: int, skipped: int, skip: int, weights: Array, out: Array
) -> None:
    """Each pair of factors once, leaving out pairs among the first `skipped`."""
    flat, width = out.ravel(), np.uint64(out.shape[1])
    for f in range(len(codes)):
        others = range(np.uint64(max(f + 1, skipped)), np.uint64(len(codes)))
        for i in range(len(weights) if len(others) else 0):
            row, later = np.uint64(start + i), np.uint64(start + min(i + 16, len(weights) - 1))
            first, weight = codes[f, row] * width - np.uint64(skip), weights[i]
            weight *= 1.0 if values is None else values[f, row]
            if f < skipped:  # A long factor's rows are far apart in memory.
                for g in others:
                    prefetch(flat, int(codes[f, later] * width + codes[g, later]) - skip)
            for g in others:  # Innermost: in sorted rows, updates to one slot are then further apart.
                flat[first + codes[g, row]] += weight * (1.0 if values is None else values[g, row])
