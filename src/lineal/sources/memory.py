"""Rows in this process's memory, summed on its threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from lineal.design.base import Design
from lineal.design.dense import Dense
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import parallel_sum, spans, stop_if_cancelled, thread_count
from lineal.sources.base import Block, Task
from lineal.sources.subsets import Dealt, Subset

_BLOCK_COST = 300_000  # Long enough to hide Python's share, short enough for a block to stay in cache.
_LONGEST_BLOCK = 3_000_000  # A costly task, as with many classes, also has large temporaries.
_MANY_BLOCKS = 48  # They keep many cores evenly busy.
_LOSS_COST = 8
_DRAWS = 4093  # Then they repeat, with a period that is a prime.
_COPY_ENTRIES = 4_000_000  # Up to this size, a subset of dense rows is copied once and not on every pass.


class MemorySource:
    """A design with its responses, weights and offsets.

    `rows`, if given, are the rows of `design` that take part; the other arrays hold those rows only.
    `y` may be small integers, which become float64 block by block.
    """

    def __init__(
        self,
        design: Design,
        y: Array,
        weights: Array | None = None,
        offset: Array | None = None,
        rows: Array | None = None,
        tags: Array | None = None,
    ) -> None:
        if rows is not None and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
            design, rows = design.block(int(rows[0]), int(rows[-1]) + 1), None
        self.design, self.y, self.weights, self.offset, self._rows = design, y, weights, offset, rows
        self.n_rows, self.n_targets = len(y), y.shape[1] if y.ndim == 2 else 1
        self.has_offset, self.tags = offset is not None, tags
        self.total_weight = float(len(y) if weights is None else weights.sum())
        self._whole: Block | None = None

    @classmethod
    def stacked(cls, parts: Sequence["MemorySource"]) -> Self:
        """One after another. They are copies from `take`, with the same columns."""
        y, weights, offset, tags = (
            None
            if getattr(parts[0], name) is None
            else np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "weights", "offset", "tags")
        )
        assert y is not None
        return cls(parts[0].design.above([part.design for part in parts[1:]]), y, weights, offset, None, tags)

    def reduce(self, task: Task, result_size: int = 0, row_cost: float = 0.0) -> list[Any]:
        if self._rows is not None and not (
            self.design.is_dense and self.n_rows * self.design.n_columns > _COPY_ENTRIES
        ):
            self.design, self._rows = self.design.take(self._rows), None
        is_long = getattr(task, "is_tiled", False) and self._rows is None and self.design.is_in_place
        size = self._long_block(row_cost) if is_long else self._cached_block(result_size, row_cost)
        n_results = 2 + min(thread_count(), self.n_rows / size) if result_size > 1_000_000 else 0
        check_memory(8 * result_size * n_results, "The sums over the rows", "Use fewer columns or threads.")
        if self.n_rows <= size:
            stop_if_cancelled()
            return list(task(self.load()))
        return parallel_sum(lambda span: task(self.block(slice(*span))), spans(self.n_rows, int(size)))

    def _cached_block(self, result_size: int, row_cost: float) -> float:
        pass_cost = self.design.row_cost + _LOSS_COST
        # Allocating and adding up a block's result must stay a small part of its work.
        block_cost = _BLOCK_COST if self.design.is_dense else 3 * _BLOCK_COST  # Codes and indices are small.
        size = min(block_cost / pass_cost, _LONGEST_BLOCK / max(row_cost, 1))
        size = max(32, size, 24 * result_size / max(row_cost, pass_cost))
        if self.design.is_dense and row_cost > 8 * pass_cost:
            tall = max(1024, min(2 * self.design.n_columns, self.n_rows / 8))  # Matrix products need that.
            size = max(size, min(tall, self.n_rows / 2))
        if self.design.is_dense and self.design.n_columns > 4096:
            size = max(size, 120)  # A block's result is as large as one of these rows.
        return size

    def _long_block(self, row_cost: float) -> float:
        cost = min(max(self.n_rows * row_cost / _MANY_BLOCKS, _BLOCK_COST), 10 * _LONGEST_BLOCK)
        return max(32, -(-cost // row_cost))

    def block(self, rows: slice | Array) -> Block:
        if self._rows is not None:
            design = self.design.take(self._rows[rows])
        else:
            design = (
                self.design.block(rows.start, rows.stop)
                if isinstance(rows, slice)
                else self.design.take(rows)
            )
        y = frozen(np.ascontiguousarray(self.y[rows], np.float64))
        return Block(design, y, _part(self.weights, rows), _part(self.offset, rows), _part(self.tags, rows))

    def load(self) -> Block:
        self._whole = self._whole or self.block(slice(0, self.n_rows))
        return self._whole

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Block]:
        order = random.permutation(self.n_rows)
        return (self.block(rows) for rows in np.array_split(order, -(-self.n_rows // size)))

    def over_subsets(self, subsets: Sequence[Subset], function: Callable[[Any], Any]) -> list[Any]:
        return [function(self.take(rows)) for rows in subsets]

    def take(self, rows: Subset, copy: bool = False) -> Self:
        rows = rows.within(0, self.n_rows) if isinstance(rows, Dealt) else rows
        indices = rows if self._rows is None else self._rows[rows]
        others = self.y[rows], _part(self.weights, rows), _part(self.offset, rows)
        design = self.design.take(indices) if copy else self.design
        return type(self)(design, *others, None if copy else indices, _part(self.tags, rows))

    def sample(self, n_rows: int) -> Self:
        # One row from each stretch: sorted rows are covered evenly, and periodic ones do not resonate.
        stride = self.n_rows // n_rows
        rows = np.arange(0, self.n_rows - stride + 1, stride)
        rows += np.resize(np.random.default_rng(0).integers(stride, size=min(len(rows), _DRAWS)), len(rows))
        return self.take(rows, copy=True)

    def changed(self, change: Callable[[Self], Any]) -> Self:
        return change(self)

    def tagged(self, tags: Array) -> Self:
        return self._with(tags=tags)

    def select(self, columns: Array) -> Self:
        return self._with(design=self.design.select(columns))

    def without_columns(self) -> Self:
        if self._rows is None and self.n_rows <= 1024:
            return self  # One block, which is already there.
        return self._with(
            design=Dense(np.empty((self.n_rows, 0)), np.zeros(1), self.design.constant), rows=None
        )

    def target(self, index: int) -> Self:
        return self._with(y=np.ascontiguousarray(self.y[:, index]))

    def relabelled(self, y: Array, weights: Array | None) -> Self:
        return self._with(y=y, weights=weights)

    def reweighted(self, factors: Array | None) -> Self | None:
        """With the weights multiplied by `factors`. Rows whose weight becomes zero are left out."""
        if factors is None:
            return self
        weights = factors if self.weights is None else factors * self.weights
        if weights.all():
            return self._with(weights=weights)
        return self._with(weights=weights).take(np.flatnonzero(weights)) if weights.any() else None

    def _with(self, **changes: Any) -> Self:
        own: Any = self.design, self.y, self.weights, self.offset, self._rows, self.tags
        names = "design", "y", "weights", "offset", "rows", "tags"
        return type(self)(**dict(zip(names, own, strict=True)) | changes)


def _part(values: Array | None, rows: slice | Array) -> Array | None:
    return None if values is None else frozen(values[rows])
