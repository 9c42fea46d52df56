"""Anything that comes in parts, each of which fits in memory, and the parts that live on this machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.progress import one_pass
from lineal.runtime.threads import for_each, thread_count
from lineal.sources.scratch import Scratch
from lineal.sources.subsets import Dealt, Subset

Combine = Callable[[Any, Any], Any]


class Partitioned(ABC):
    """Parts in a fixed order. They are computed only when a sum needs them, unless they are kept.

    A part that is None is empty: no function sees it.
    """

    count: int

    @abstractmethod
    def _map(self, function: Callable[..., Any], others: Sequence[Any]) -> "Partitioned": ...

    @abstractmethod
    def _fold(self, function: Callable[[Any], Any], combine: Combine) -> Any: ...

    @abstractmethod
    def _collect(self, function: Callable[[Any], Any]) -> list[Any]: ...

    @abstractmethod
    def beside(self, values: Sequence[Any]) -> "Partitioned":
        """One value for each part, ready for `map`."""

    @abstractmethod
    def only(self, indices: Sequence[int]) -> "Partitioned":
        """Some of the parts."""

    @abstractmethod
    def keep(self) -> "Partitioned":
        """Compute the parts once, and hold them where they take none of this process's memory."""

    def keep_if_free(self) -> "Partitioned":
        """The same, but only where keeping needs no copy."""
        return self

    def map(self, function: Callable[..., Any], *others: "Partitioned") -> "Partitioned":
        """`function` gets a part, and the matching part of each of the `others`."""
        return self._map(partial(_unless_empty, function), others)

    def sum(self, task: Callable[[Any], Sequence[Any]]) -> list[Any]:
        """Add up, in a fixed order, the tuple that `task` returns for each part. None counts as nothing."""
        return list(self._fold(partial(_unless_empty, task), _added) or ())

    def gather(self, function: Callable[[Any], Any]) -> list[Any]:
        """One small result for each part."""
        return self._collect(partial(_unless_empty, function))

    @cached_property
    def sizes(self) -> list[int]:
        """The rows of each part. Whoever knows them already may set this, which saves a pass."""
        return [size or 0 for size in self.gather(lambda part: int(part.shape[0]))]

    @property
    def knows_sizes(self) -> bool:
        return "sizes" in vars(self)

    def places(self, rows: Subset) -> "Partitioned":
        """For each part, the places of those of `rows` that it holds."""
        edges = [0, *accumulate(self.sizes)]
        if isinstance(rows, Dealt):
            return self.beside(list(pairwise(edges))).map(lambda span: rows.within(*span))
        ordered = np.sort(rows)
        pieces = np.split(ordered, np.searchsorted(ordered, edges[1:-1]))
        return self.beside(
            [(piece - first).astype(np.uint32) for piece, first in zip(pieces, edges, strict=False)]
        )

    def take(self, rows: Subset, take: Callable[[Any, Array], Any]) -> "Partitioned":
        """`rows` are numbered through all parts, and `take` picks rows from one."""
        return self.map(
            lambda part, places: take(part, places.astype(np.intp)) if len(places) else None,
            self.places(rows),
        )

    def _spilled(self, pieces: Sequence[Callable[[], Any]]) -> "LocalParts":
        """In a scratch file. If the disk has no room for a part, its piece computes it every time."""
        stored = self._collect(Scratch().store)
        return LocalParts([kept or piece for kept, piece in zip(stored, pieces, strict=True)])

    def __getstate__(self) -> dict[str, Any]:
        """A task may refer to its own source in passing. The rows do not travel with it."""
        return {"count": self.count}


class LocalParts(Partitioned):
    """Each piece is a function that returns a part. They run on this process's threads."""

    def __init__(self, pieces: Sequence[Callable[[], Any]]) -> None:
        self._pieces, self.count = pieces, len(pieces)

    def _map(self, function: Callable[..., Any], others: Sequence[Any]) -> "LocalParts":
        groups = zip(self._pieces, *(other._pieces for other in others), strict=True)
        return LocalParts([partial(_call, function, group) for group in groups])

    def _fold(self, function: Callable[[Any], Any], combine: Combine) -> Any:
        total: list[Any] = []
        with one_pass(self.count) as bar:

            def collect(result: Any) -> None:
                total[:] = [combine(total[0], result) if total else result]
                bar.advance()

            if self.count >= thread_count():
                for_each(lambda piece: function(piece()), self._pieces, collect)
            else:  # Each part then has all the threads.
                for piece in self._pieces:
                    collect(function(piece()))
        return total[0]

    def _collect(self, function: Callable[[Any], Any]) -> list[Any]:
        return self._fold(lambda part: [function(part)], list.__iadd__)

    def beside(self, values: Sequence[Any]) -> "LocalParts":
        return LocalParts([partial(same, value) for value in values])

    def only(self, indices: Sequence[int]) -> "LocalParts":
        return LocalParts([self._pieces[index] for index in indices])

    def keep(self) -> "LocalParts":
        return self._spilled(self._pieces)


def same(value: Any) -> Any:
    return value


def _call(function: Callable[..., Any], pieces: Sequence[Callable[[], Any]]) -> Any:
    return function(*(piece() for piece in pieces))


def _unless_empty(function: Callable[..., Any], part: Any, *others: Any) -> Any:
    return None if part is None else function(part, *others)


def _added(first: Any, second: Any) -> Any:
    """Neither is changed: a cluster may use a result again after it has lost a worker."""
    if first is None or second is None:
        return second if first is None else first
    return [b if a is None else a if b is None else a + b for a, b in zip(first, second, strict=True)]
