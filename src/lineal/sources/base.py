"""What a solver may ask of the rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lineal.design.base import Design
from lineal.runtime.arrays import Array
from lineal.sources.subsets import Subset


class Block(NamedTuple):
    """Some rows. `y` is float64; `weights` are positive, and None stands for ones.

    `tags` are whole numbers that travel with the rows, such as their clusters.
    """

    design: Design
    y: Array
    weights: Array | None
    offset: Array | None
    tags: Array | None = None

    def predictor(self, coef: Array) -> Array:
        return self.with_offset(self.design.matvec(coef))

    def with_offset(self, eta: Array) -> Array:
        if self.offset is not None:
            eta += self.offset if eta.ndim == self.offset.ndim else self.offset[:, None]
        return eta


Task = Callable[[Block], Sequence[Any]]


def tiled[Function: Task](task: Function) -> Function:
    """Mark a task that cuts a block into cache-sized tiles itself, so that blocks may be long."""
    task.is_tiled = True  # type: ignore[attr-defined]
    return task


class Source(Protocol):
    n_rows: int
    n_targets: int
    has_offset: bool
    total_weight: float
    design: Design  # Some rows or all: it stands for every block's columns, shift and costs.

    def reduce(self, task: Task, result_size: int = 0, row_cost: float = 0.0) -> list[Any]:
        """Add up, in a fixed order, the tuple that `task` returns for each block.

        The size of that tuple and the task's cost per row let the source choose the size of blocks.
        """

    def over_subsets(self, subsets: Sequence[Subset], function: Callable[["Source"], Any]) -> list[Any]:
        """`function` of each subset, in one pass. Its results for disjoint rows must add up."""

    def take(self, rows: Subset) -> Self:
        """Some of the rows, as for a fold."""

    def changed(self, change: Callable[[Any], Any]) -> Self:
        """`change` takes any rows as a `MemorySource`, and returns those that stay, or None."""

    def tagged(self, tags: Any) -> Self:
        """With a row of `tags` for each row. They come in parts if the rows do."""

    def sample(self, n_rows: int) -> "Source":
        """About `n_rows` rows from all over the data, the same ones every time."""

    def select(self, columns: Array) -> Self:
        """The same rows with fewer columns: see `Design.select`."""

    def without_columns(self) -> "Source":
        """The same rows, for a task that does not look at the design: X is then not read."""

    def target(self, index: int) -> Self:
        """The same rows with one of several targets."""

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Block]:
        """Every row once, shuffled."""

    def load(self) -> Block:
        """All rows at once. Only routes for few rows ask for this."""
