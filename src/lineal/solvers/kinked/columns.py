"""Dense columns of few rows, copied side by side as they join a working set."""

import numpy as np

from lineal.design.dense import Dense, dense_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.jit import helper, kernel
from lineal.runtime.threads import parallel_map, parallel_sum, spans
from lineal.sources.base import Source
from lineal.sources.memory import MemorySource

_FIRST_ROOM = 4_000_000  # Entries. Pages that are never written cost nothing.
_SMALL = 500_000  # Up to this many entries, a design of any storage is converted, once.
_WORTH_FETCHING = 30_000_000  # From files or a device.


class Columns:
    """`values` has a row for each of `indices`, and then one for the constant."""

    def __init__(self, source: Source) -> None:
        self.block = source.load()
        design, n_rows = self.block.design, source.n_rows
        self._spans = spans(n_rows, min(512, max(32, n_rows // 2 + 1)))
        if n_rows * design.n_columns <= _SMALL or not isinstance(design, Dense):
            shifted = np.ascontiguousarray(dense_rows(design)[:, :-1])
            design, self._spans = Dense(shifted, np.zeros(design.n_columns), design.constant), [(0, n_rows)]
        self._design = design
        self.indices = np.empty(0, np.intp)
        self._room = self.values = np.full((1, n_rows), design.constant)

    @staticmethod
    def suits(source: Source) -> bool:
        """Whether the rows are at hand, and so few that one core should take a working set."""
        design, entries = source.design, source.n_rows * source.design.n_columns
        is_in_place = isinstance(source, MemorySource) and isinstance(design, Dense)
        is_wide_and_full = source.n_rows < 4 * design.n_columns and design.row_cost > design.n_columns / 4
        return entries <= _SMALL or (is_wide_and_full and (is_in_place or entries <= _WORTH_FETCHING))

    def add(self, new: Array) -> Array:
        """Return the new rows of `values`."""
        old, size = len(self.indices), len(self.indices) + len(new)
        self._room = with_room(self._room, old, size + 1)
        self.indices, self.values = np.append(self.indices, new), self._room[: size + 1]

        def copy(span: tuple[int, int]) -> None:
            for start, stop in span[0] + np.array(spans(span[1] - span[0], 64 + 50_000 // len(new))):
                chosen = self._design.block(int(start), int(stop)).select(new)
                self.values[old:, start:stop] = dense_rows(chosen).T

        parallel_map(copy, self._spans)
        if not np.isfinite(np.vdot(self.values[old:], self.values[old:])):
            raise NonFiniteError
        return self.values[old:size]

    def gradients(self, slopes: Array) -> Array:
        """For each row of `slopes`, its products with all columns of the design."""

        def product(span: tuple[int, int]) -> tuple[Array]:
            part = slopes[:, slice(*span)]
            return (self._design.block(*span).rmatvec(part.T if len(part) > 1 else part[0]),)

        return np.ascontiguousarray(parallel_sum(product, self._spans)[0].T).reshape(len(slopes), -1)


def with_room(rows: Array, used: int, needed: int) -> Array:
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
    """Add `x @ columns`, reading only the rows that take part."""
    for j in range(len(x)):
        if x[j] != 0:
            coef = x[j]
            for i in range(len(out)):
                out[i] += coef * columns[j, i]


_add_combination = kernel(add_combination)


def combine(columns: Array, x: Array) -> Array:
    result = np.zeros(columns.shape[1], columns.dtype)
    _add_combination(columns, x, result)
    return result
