"""Rows on a device, such as a GPU.

Coefficients come from the host and sums go back to it. Whatever has an entry per row stays on the device.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from lineal.design.base import Design
from lineal.design.dense import Dense
from lineal.design.table import Table
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.devices import Device, add_by_code, to_host


class DeviceDesign(Design):
    """It reports the costs of its twin on the host, so a fit takes the same route and the same steps."""

    device: Device
    n_numbers: int  # Per row, as stored.

    def _describe(self, twin: Design) -> None:
        self._twin, self.n_columns, self.constant = twin, twin.n_columns, twin.constant
        self.row_cost, self.is_dense, self.factor_widths = twin.row_cost, twin.is_dense, twin.factor_widths
        self.shift = twin.shift

    @abstractmethod
    def on_host(self) -> Design:
        """A copy of these rows."""

    def gram_cost(self, skip: int = 0) -> float:
        return self._twin.gram_cost(skip)

    def unshifted(self) -> Any:
        return self.on_host().unshifted()

    def grams(self, weights: Any, skip: int = 0) -> tuple[Array, Array]:
        parts = (self.gram(weights[:, index], skip) for index in range(weights.shape[1]))
        crosses, diagonals = zip(*parts, strict=True)
        return np.stack(crosses), np.stack(diagonals)

    def _ones(self) -> Any:
        return self.device.xp.ones(self.n_rows, dtype=self.device.xp.float64, device=self.device.handle)


class DeviceDense(DeviceDesign):
    """Any real dtype. What is not float64, or has to be shifted, is converted one tile at a time."""

    def __init__(self, values: DeviceMatrix, shift: Array, constant: float) -> None:
        self._values, self.device = values, values.device
        self.n_rows, self.n_numbers = values.shape
        self._describe(Dense(np.empty((0, self.n_numbers)), shift, constant))

    def on_host(self) -> Dense:
        return Dense(np.asarray(self._values), self.shift, self.constant).block(0, self.n_rows)

    def block(self, start: int, stop: int) -> Self:
        return type(self)(self._values[start:stop], self.shift, self.constant)

    def take(self, rows: Any) -> Self:
        return type(self)(self._values[rows], self.shift, self.constant)

    def select(self, columns: Array) -> Self:
        return type(self)(self._values.take(columns, 1), np.append(self.shift[columns], 0.0), self.constant)

    def matvec(self, coef: Array) -> Any:
        coef = self.device.floats(coef)
        return self._values.times(coef[:-1, ...], self._shift()) + self.constant * coef[-1, ...]

    def rmatvec(self, values: Any) -> Array:
        xp = self.device.xp
        sums = sum(tile.T @ values[rows, ...] for rows, tile in self._values.tiles(self._shift()))
        return to_host(xp.concat([sums, self.constant * xp.sum(values, axis=0, keepdims=True)]))

    def gram(self, weights: Any, skip: int = 0) -> tuple[Array, Array]:
        row_weights = self._ones() if weights is None else weights
        edge = self.rmatvec(row_weights) * self.constant
        if skip:
            return edge[:, None], self._squares(row_weights)
        inner: Any = 0.0
        for rows, tile in self._values.tiles(self._shift(), whole=weights is None):
            inner = inner + tile.T @ (tile if weights is None else scale_rows(tile, weights[rows]))
        gram, inner = np.empty((self.n_columns, self.n_columns)), to_host(inner)
        gram[:-1, :-1] = (inner + inner.T) / 2
        gram[-1] = gram[:, -1] = edge
        return gram, np.empty(0)

    def grams(self, weights: Any, skip: int = 0) -> tuple[Array, Array]:
        if not skip:
            return super().grams(weights)
        return self.rmatvec(weights).T[:, :, None] * self.constant, self._squares(weights).T.copy()

    def entry_sums(self) -> tuple[Array, Array]:
        xp, tiles = self.device.xp, self._values.tiles(whole=False)
        sums = sum(xp.stack([xp.sum(tile * tile, axis=0), xp.sum(abs(tile), axis=0)]) for _, tile in tiles)
        squares, magnitudes = np.column_stack([to_host(sums), np.full(2, self.constant * self.n_rows)])
        return squares, magnitudes

    def weighted_tiles(self, weights: Any) -> Iterator[tuple[slice, Any]]:
        """The shifted rows with the constant, each times its weight."""
        for rows, tile in self._values.tiles(self._shift(), whole=False):
            parts = [scale_rows(tile, weights[rows]), self.constant * weights[rows][:, None]]
            yield rows, self.device.xp.concat(parts, axis=1)

    def _squares(self, weights: Any) -> Array:
        tiles = self._values.tiles(self._shift(), whole=False)
        return to_host(sum((tile * tile).T @ weights[rows, ...] for rows, tile in tiles))

    def _shift(self) -> Any:
        return self.device.put(self.shift[:-1]) if self.shift.any() else None


class _Factor(NamedTuple):
    """A level without a column has the code `width`. Entries are `values`, or else ones."""

    codes: Any
    values: Any
    width: int

    @property
    def lookup(self) -> Array:
        return np.append(np.arange(self.width), -1)

    def map(self, function: Any) -> "_Factor":
        return _Factor(
            function(self.codes), None if self.values is None else function(self.values), self.width
        )

    def add_up(self, rows: Any) -> Array:
        """The transposed product with a vector or a matrix."""
        return add_by_code(scale_rows(rows, self.values), self.codes, self.width + 1)[:-1]


class DeviceTable(DeviceDesign):
    """Factors as codes, widest first, and then numbers: see `Table`."""

    def __init__(self, factors: Sequence[_Factor], numbers: DeviceDense) -> None:
        self._factors, self._numbers, self.device = factors, numbers, numbers.device
        self.n_rows, self.n_numbers = numbers.n_rows, numbers.n_numbers + 2 * len(factors)
        self._edges = np.cumsum([0, *(factor.width for factor in factors)]).tolist()
        self._columns = [slice(*span) for span in zip(self._edges, self._edges[1:], strict=False)]
        empty = [_Factor(np.empty(0, np.int64), None, factor.width) for factor in factors]
        self._describe(Table.of(empty, numbers._twin))  # type: ignore[arg-type]

    @classmethod
    def of(cls, factors: Sequence[Any], numbers: DeviceDense) -> Self:
        """From `schema.encoded.Codes`, widest first."""
        moved = []
        for factor in factors:
            columns = np.where(factor.lookup >= 0, factor.lookup, factor.width).astype(np.int64)
            values = None if factor.values is None else np.asarray(factor.values, np.float64)
            moved.append(_Factor(columns[factor.codes], values, factor.width).map(numbers.device.put))
        return cls(moved, numbers)

    def on_host(self) -> Table:
        return Table.of([factor.map(to_host) for factor in self._factors], self._numbers.on_host())

    def block(self, start: int, stop: int) -> Self:
        factors = [factor.map(lambda each: each[start:stop]) for factor in self._factors]
        return type(self)(factors, self._numbers.block(start, stop))

    def take(self, rows: Any) -> Self:
        xp, rows = self.device.xp, self.device.put(rows)
        with self.device.current():
            factors = [factor.map(lambda each: xp.take(each, rows)) for factor in self._factors]
        return type(self)(factors, self._numbers.take(rows))

    def select(self, columns: Array) -> Self:
        factors, levels = [], self._edges[-1]
        for factor, own in zip(self._factors, self._columns, strict=True):
            kept = columns[(columns >= own.start) & (columns < own.stop)] - own.start
            recoded = np.full(factor.width + 1, len(kept), np.int64)
            recoded[kept] = np.arange(len(kept))
            with self.device.current():
                codes = self.device.xp.take(self.device.put(recoded), factor.codes)
            factors.append(_Factor(codes, factor.values, len(kept)))
        return type(self)(factors, self._numbers.select(columns[columns >= levels] - levels))

    def matvec(self, coef: Array) -> Any:
        result = self._numbers.matvec(coef[self._edges[-1] :])
        for factor, own in zip(self._factors, self._columns, strict=True):
            effects = self.device.put(np.concatenate([coef[own], np.zeros((1, *coef.shape[1:]))]))
            result += scale_rows(self.device.xp.take(effects, factor.codes, axis=0), factor.values)
        return result

    def rmatvec(self, values: Any) -> Array:
        sums = [factor.add_up(values) for factor in self._factors]
        return np.concatenate([*sums, self._numbers.rmatvec(values)])

    def entry_sums(self) -> tuple[Array, Array]:
        xp, ones, (squares, magnitudes) = self.device.xp, self._ones(), self._numbers.entry_sums()
        signs = [ones if each.values is None else xp.sign(each.values) for each in self._factors]
        levels = [each.add_up(sign) for each, sign in zip(self._factors, signs, strict=True)]
        return np.concatenate([self._level_squares(ones), squares]), np.concatenate([*levels, magnitudes])

    def _level_squares(self, weights: Any) -> Array:
        return np.concatenate([each.add_up(scale_rows(weights, each.values)) for each in self._factors])

    def gram(self, weights: Any, skip: int = 0) -> tuple[Array, Array]:
        weights, levels = self._ones() if weights is None else weights, self._edges[-1]
        squares = self._level_squares(weights)
        if skip > levels:
            diagonal = np.concatenate([squares, self._numbers.gram(weights, skip - levels)[1]])
            return self.rmatvec(weights)[:, None] * self.constant, diagonal
        cross, kept = np.zeros((self.n_columns, self.n_columns - skip)), levels - skip
        factors = list(zip(self._factors, self._columns, strict=True))
        for (first, above), (second, below) in combinations(factors, 2):
            if below.start >= skip:
                shape = first.width + 1, second.width + 1
                entries = scale_rows(scale_rows(weights, first.values), second.values)
                pairs = add_by_code(entries, first.codes * shape[1] + second.codes, shape[0] * shape[1])
                cross[above, below.start - skip : below.stop - skip] = pairs.reshape(shape)[:-1, :-1]
        for rows, tile in self._numbers.weighted_tiles(weights):
            for factor, own in factors:
                cross[own, kept:] += factor.map(lambda each, rows=rows: each[rows]).add_up(tile)
        square = cross[skip:]
        square += square.T.copy()
        square[np.arange(kept), np.arange(kept)] = squares[skip:]
        square[kept:, kept:] = self._numbers.gram(weights)[0]
        return cross, squares[:skip]
