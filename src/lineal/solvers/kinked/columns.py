"""The columns of a design whose rows are at hand, copied side by side as they join a working set."""

from typing import Any

import numpy as np

from lineal.design.dense import Dense, dense_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.jit import helper, kernel
from lineal.runtime.threads import parallel_map, parallel_sum, spans
from lineal.sources.base import Source
from lineal.sources.memory import MemorySource

_FIRST_ROOM = 3_500_000  # Entries. Pages that are never written cost nothing.
_SMALL = 500_000  # Up to this many entries, a design of any storage is converted, once.
_PIECE = 1_500_000  # Entries that one core reads before a second is worth waking.
_WORTH_FETCHING = 30_000_000  # From files or a device.
_SPARSE_PASS = 1_000_000  # Up to this cost, a pass over sparse rows has no use for a second core.


class Columns:
    """`values` has a row for each of `indices`, and then one for the constant."""

    def __init__(self, source: Source, whole_up_to: float = 0) -> None:
        """A small design of up to that many entries has all its columns here from the outset."""
        self.block = source.load()
        design, n_rows = self.block.design, source.n_rows
        self.is_small = n_rows * design.n_columns <= _SMALL
        self._all: Array | None = None
        if self.is_small or not isinstance(design, Dense):
            self._all = np.ascontiguousarray(dense_rows(design).T)
            _check_squares(self._all)
        self._spans = spans(n_rows, max(min(512, n_rows // 2 + 1), 32, n_rows // 16))
        self.indices = np.empty(0, np.intp)
        self._room = self.values = np.full((1, n_rows), design.constant)
        if self._all is not None and self._all.size <= min(whole_up_to, _SMALL):
            self.indices, self.values = np.arange(design.n_columns - 1), self._all

    @staticmethod
    def suits(source: Source, tallest: float = 4) -> bool:
        """Whether the rows are at hand, and so few that one core should take a working set."""
        design, entries = source.design, source.n_rows * source.design.n_columns
        is_in_place = isinstance(source, MemorySource) and isinstance(design, Dense)
        is_full = source.n_rows < tallest * design.n_columns and design.row_cost > design.n_columns / 4
        return entries <= _SMALL or (is_full and (is_in_place or entries <= _WORTH_FETCHING))

    def add(self, new: Array) -> Array:
        """Return the new rows of `values`."""
        old, size = len(self.indices), len(self.indices) + len(new)
        self._room = _with_room(self._room, old, size + 1)
        self.indices, self.values = np.concatenate([self.indices, new]), self._room[: size + 1]

        def copy(span: tuple[int, int]) -> None:
            for start, stop in span[0] + np.array(spans(span[1] - span[0], 64 + 50_000 // len(new))):
                tile = dense_rows(self.block.design.block(int(start), int(stop)).select(new))
                _check_squares(tile)
                self.values[old:, start:stop] = tile.T

        if self._all is None:
            parallel_map(copy, self._spans)
        else:
            self._all.take(np.append(new, -1), 0, self.values[old:], "wrap")
        return self.values[old:size]

    def gradients(self, slopes: Array) -> Array:
        """For each row of `slopes`, its products with all columns of the design."""
        if (every := self._all) is not None:
            pieces = spans(len(every), 32 + 3_000_000 // slopes.size)
            return np.hstack(parallel_map(lambda span: np.dot(slopes, every[slice(*span)].T), pieces))

        def product(span: tuple[int, int]) -> tuple[Array]:
            part = slopes[:, slice(*span)]
            return (self.block.design.block(*span).rmatvec(part.T if len(part) > 1 else part[0]),)

        return np.ascontiguousarray(parallel_sum(product, self._spans)[0].T).reshape(len(slopes), -1)

    def products(self, slope: Array) -> Array:
        if len(pieces := self._pieces()) == 1:
            return np.dot(self.values, slope)
        return np.concatenate(parallel_map(lambda piece: np.dot(self.values[piece], slope), pieces))

    def combine(self, x: Array) -> Array:
        def part(piece: slice) -> tuple[Array]:
            result = np.zeros(self.values.shape[1])
            _add_combination(self.values[piece], x[piece], result)
            return (result,)

        return parallel_sum(part, self._pieces())[0]

    def _pieces(self) -> list[slice]:
        return [slice(*span) for span in spans(len(self.values), 1 + _PIECE // self.values.shape[1])]

    def compressed(self) -> tuple[Array, Array, Array | None]:
        """As in the CSC format: values, where each column starts, and rows. None stands for every row."""
        starts = np.arange(0, self.values.size + 1, self.values.shape[1], dtype=np.uint64)
        return self.values.ravel(), starts, None


class SparseColumns:
    """The same for all columns of a small sparse design."""

    is_small = True

    def __init__(self, source: Source) -> None:
        self.block = source.load()
        design: Any = self.block.design
        self.indices = np.arange(design.n_columns - 1)
        self.products, self.combine = design.rmatvec, design.matvec
        rows = design.rows
        by_row = rows.indptr.astype(np.uint64), rows.indices[: rows.nnz].astype(np.uint32)
        self._compressed = _transposed(*by_row, rows.data.astype(np.float64), design.n_columns)
        _check_squares(self._compressed[0])

    @staticmethod
    def suits(source: Source) -> bool:
        design = source.design
        is_sparse = (
            not (design.is_dense or design.factor_widths) and design.row_cost < 10 + design.n_columns / 2
        )
        return is_sparse and source.n_rows * design.row_cost <= _SPARSE_PASS

    def compressed(self) -> tuple[Array, Array, Array | None]:
        return self._compressed


def _check_squares(values: Array) -> None:
    flat = values.ravel("K")
    if not np.isfinite(np.dot(flat, flat)):
        raise NonFiniteError


@kernel
def _transposed(starts: Array, columns: Array, data: Array, width: int) -> tuple[Array, Array, Array]:
    """Entries at the same place are added up."""
    one, latest, ends = np.uint64(1), np.zeros(width, np.uint32), np.zeros(width + 1, np.uint64)
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            ends[j + 1] += np.uint64(latest[j] != i + 1)
            latest[j] = i + 1
    total = np.uint64(0)
    for j in range(width):
        latest[j], ends[j + 1], total = 0, total, total + ends[j + 1]
    values, rows = np.zeros(len(columns)), np.zeros(len(columns), np.uint32)
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            ends[j + 1] += np.uint64(latest[j] != i + 1)
            latest[j] = i + 1
            rows[ends[j + 1] - one] = i
            values[ends[j + 1] - one] += data[entry]
    return values, ends, rows


def _with_room(rows: Array, used: int, needed: int) -> Array:
    """`rows`, or a longer array that starts with the same `used` rows."""
    if needed <= len(rows):
        return rows
    longer = np.empty(
        (min(max(2 * needed, _FIRST_ROOM // rows.shape[1]), 32 * needed + 256), rows.shape[1]), rows.dtype
    )
    longer[:used] = rows[:used]
    return longer


@helper
def add_combination(columns: Array, x: Array, out: Array) -> None:
    """Add `x @ columns`, reading only the rows that take part, four at a time."""
    a = b = c = count = 0
    for j in range(len(x)):
        if x[j] == 0:
            continue
        if count == 3:
            p, q, r, s = x[a], x[b], x[c], x[j]
            for i in range(len(out)):
                out[i] += p * columns[a, i] + q * columns[b, i] + r * columns[c, i] + s * columns[j, i]
        a, b, c, count = j, a, b, (count + 1) % 4
    if count:
        p, q, r = x[a], x[b] * (count > 1), x[c] * (count > 2)
        for i in range(len(out)):
            out[i] += p * columns[a, i] + q * columns[b, i] + r * columns[c, i]


_add_combination = kernel(add_combination)
