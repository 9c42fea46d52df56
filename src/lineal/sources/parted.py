"""Rows in files or on a cluster: each part is a source in memory, and their sums are added up."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.sources.base import Block, Source, Task
from lineal.sources.memory import MemorySource
from lineal.sources.partitioned import Partitioned, same
from lineal.sources.subsets import Dealt, Subset

_FETCHED_COST = 4e6  # Rows are brought here up to this cost of a pass over them: about 35 MB.
_ROWS_PER_COLUMN = 300  # In a sample. Its Hessian is then good to a few percent.


class PartedSource:
    """`like` is a few rows that stand for all. `parts.sizes` must be set."""

    def __init__(self, parts: Partitioned, like: MemorySource, total_weight: float) -> None:
        self._parts, self._like, self.total_weight = parts, like, total_weight
        self.n_rows, self.design = sum(parts.sizes), like.design
        self.n_targets, self.has_offset = like.n_targets, like.has_offset

    def reduce(self, task: Task, result_size: int = 0, row_cost: float = 0.0) -> list[Any]:
        return self._parts.sum(lambda part: part.reduce(task, result_size, row_cost))

    def over_subsets(self, subsets: Sequence[Subset], function: Callable[[Source], Any]) -> list[Any]:
        def task(part: MemorySource, *places: Array) -> list[Any]:
            return [function(part.take(each.astype(np.intp))) if len(each) else None for each in places]

        return self._parts.map(task, *map(self._parts.places, subsets)).sum(list)

    def take(self, rows: Subset) -> "PartedSource":
        return self._counted(self._parts.take(rows, MemorySource.take))

    def changed(self, change: Callable[[MemorySource], MemorySource | None]) -> "PartedSource":
        return self._counted(self._parts.map(change))

    def tagged(self, tags: Partitioned) -> "PartedSource":
        return self._same_rows(self._parts.map(MemorySource.tagged, tags), self._like)

    def sample(self, n_rows: int) -> Source:
        """A small one is brought here, where passes over it cost next to nothing."""
        affordable = self._affordable_rows
        wanted = min(n_rows, max(affordable, _ROWS_PER_COLUMN * self.design.n_columns))
        rows = Dealt(self.n_rows, -(-self.n_rows // wanted), 0, seed=0)
        parts = self._parts.take(rows, lambda part, places: part.take(places, copy=True))
        return _stacked(parts) if wanted <= affordable else self._counted(parts.keep())

    def select(self, columns: Array) -> "PartedSource":
        return self._each(lambda part: part.select(columns))

    def without_columns(self) -> "PartedSource":
        return self._each(MemorySource.without_columns)

    def target(self, index: int) -> "PartedSource":
        return self._each(lambda part: part.target(index))

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Block]:
        """Rows are shuffled among as many parts, drawn at random, as are worth holding at once."""
        order = random.permutation(np.flatnonzero(self._parts.sizes))
        ends = np.array(list(accumulate(self._parts.sizes[index] for index in order)))
        for group in np.split(order, 1 + np.flatnonzero(np.diff(ends // (4 * self._affordable_rows)))):
            yield from _fetched(self._parts.only(sorted(group))).batches(size, random)

    def load(self) -> Block:
        return _fetched(self._parts).load()

    @property
    def _affordable_rows(self) -> int:
        return max(1, int(_FETCHED_COST / self.design.row_cost))

    def _each(self, change: Callable[[MemorySource], MemorySource]) -> "PartedSource":
        return self._same_rows(self._parts.map(change), change(self._like))

    def _same_rows(self, parts: Partitioned, like: MemorySource) -> "PartedSource":
        parts.sizes = self._parts.sizes
        return PartedSource(parts, like, self.total_weight)

    def _counted(self, parts: Partitioned) -> "PartedSource":
        counts = [each or (0, 0.0) for each in parts.gather(lambda part: (part.n_rows, part.total_weight))]
        parts.sizes = [size for size, _ in counts]
        return PartedSource(parts, self._like, sum(weight for _, weight in counts))


def _fetched(parts: Partitioned) -> MemorySource:
    return _stacked(parts.map(lambda part: part.take(np.arange(part.n_rows), copy=True)))


def _stacked(copies: Partitioned) -> MemorySource:
    return MemorySource.stacked([each for each in copies.gather(same) if each is not None])
