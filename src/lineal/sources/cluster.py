"""Parts that Dask holds and schedules: on the user's `distributed` client, or else on threads."""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise, starmap
from typing import Any, Self
from uuid import uuid4

import cloudpickle
import dask
import dask.bag
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof

from lineal.runtime.arrays import Array
from lineal.runtime.progress import one_pass
from lineal.runtime.threads import own_threads
from lineal.sources.partitioned import Combine, Partitioned, same

_FAN_IN = 8  # Of the tree of sums.


class DaskParts(Partitioned):
    """A bag with one part in each partition. A lost worker's parts are computed again by Dask."""

    def __init__(self, bag: Any, origin: Any = None, is_kept: bool = False) -> None:
        """`origin` must live as long as Dask may compute a part again: it may own a temporary file."""
        self._bag, self._origin, self.count = bag, origin, bag.npartitions
        self._is_kept = is_kept  # Or made from parts that are.

    @classmethod
    def of_delayed(cls, parts: Sequence[Any]) -> Self:
        return cls(dask.bag.from_delayed([dask.delayed(_listed)(part) for part in parts]))

    @classmethod
    def of_pieces(cls, pieces: Sequence[Callable[[], Any]]) -> Self:
        """From functions that return the parts."""
        return cls(dask.bag.from_delayed([dask.delayed(_Job(piece))() for piece in pieces]), pieces)

    def _map(self, function: Callable[..., Any], others: Sequence[Any]) -> "DaskParts":
        bag = self._bag.map_partitions(_Job(function), *(other._bag for other in others))
        return DaskParts(bag, self._origin, all(each._is_kept for each in (self, *others)))

    def _fold(self, function: Callable[[Any], Any], combine: Combine) -> Any:
        tree = self._bag.reduction(_Job(function), functools.partial(_combined, combine), _FAN_IN)
        with one_pass(None):
            return self._computed(tree)[0]

    def _collect(self, function: Callable[[Any], Any]) -> list[Any]:
        with one_pass(None):
            return self._computed(self._bag.map_partitions(_Job(function)))

    def _computed(self, result: Any) -> Any:
        """A bag's optimiser is for our own tasks only: it breaks the graphs of frames."""
        return result.compute(scheduler=_client() or "threads", optimize_graph=self._is_kept)

    def beside(self, values: Sequence[Any]) -> "DaskParts":
        return DaskParts(
            self.of_pieces([functools.partial(same, value) for value in values])._bag, None, True
        )

    def only(self, indices: Sequence[int]) -> "DaskParts":
        parts = self._bag.to_delayed(optimize_graph=False)
        return DaskParts(
            dask.bag.from_delayed([parts[index] for index in indices]), self._origin, self._is_kept
        )

    def recut(
        self, sizes: Sequence[int], cut: Callable[[Any, slice], Any], join: Callable[[Any], Any]
    ) -> Self:
        """The same rows in parts of other sizes."""
        old, edges = self._bag.to_delayed(optimize_graph=False), np.cumsum([0, *self.sizes]).tolist()

        def part(start: int, stop: int) -> Any:
            first, last = bisect_right(edges, start) - 1, bisect_left(edges, stop)
            spans = [slice(max(0, start - edge), stop - edge) for edge in edges[first:last]]
            job = _Job(lambda *parts: join(list(map(cut, parts, spans))) if start < stop else None)
            return dask.delayed(job)(*old[first:last])

        return type(self)(
            dask.bag.from_delayed(list(starmap(part, pairwise(np.cumsum([0, *sizes]).tolist()))))
        )

    def keep(self) -> Partitioned:
        if client := _client():
            return DaskParts(
                client.persist(self._bag, optimize_graph=self._is_kept), self._origin, is_kept=True
            )
        parts = self._bag.to_delayed(optimize_graph=False)
        return self._spilled([functools.partial(_part_of, part) for part in parts])

    def keep_if_free(self) -> Partitioned:
        return self.keep() if _client() and not self._is_kept else self

    def to_array(self, empty: Array, sizes: Sequence[int] | None) -> Any:
        """Of parts that are arrays like `empty`. Nothing is computed yet."""
        import dask.array

        def filled(partition: list[Any]) -> Array:
            return empty if partition[0] is None else partition[0].astype(empty.dtype, copy=False)

        name, tail = f"lineal-{uuid4().hex}", (0,) * (empty.ndim - 1)
        layer: Any = {
            (name, index, *tail): (filled, key) for index, key in enumerate(self._bag.__dask_keys__())
        }
        graph = HighLevelGraph.from_collections(name, layer, [self._bag])
        chunks = tuple(sizes or [float("nan")] * self.count), *((length,) for length in empty.shape[1:])
        return dask.array.Array(graph, name, chunks, meta=empty)


class _Job:
    """A function of the parts in some partitions. It is pickled once, however many tasks it serves.

    It runs on one thread, since Dask runs as many tasks at once as a worker has cores.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Any = function
        self.__name__ = "lineal"

    def __call__(self, *partitions: Any) -> list[Any]:
        function = cloudpickle.loads(self._function) if isinstance(self._function, bytes) else self._function
        with own_threads(1):
            return _Partition([function(*(part for (part,) in partitions))])

    @functools.cached_property
    def _pickled(self) -> bytes:
        return self._function if isinstance(self._function, bytes) else cloudpickle.dumps(self._function)

    def __getstate__(self) -> dict[str, Any]:
        return {"_function": self._pickled, "__name__": self.__name__}

    def __dask_tokenize__(self) -> str:
        return uuid4().hex


class _Partition(list[Any]):
    """It tells Dask its size. Dask would take it for tiny, and move the rows to any idle worker."""


@sizeof.register(_Partition)
def _size(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    is_ours = type(value).__module__.startswith("lineal.") and hasattr(value, "__dict__")
    return _size(list(vars(value).values())) if is_ours else sizeof(value)


def _client() -> Any:
    """The `distributed` client that Dask would use, if any."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "persist") else None


def _listed(part: Any) -> list[Any]:
    return [part]


def _part_of(partition: Any) -> Any:
    return partition.compute(scheduler="synchronous", optimize_graph=False)[0]


def _combined(combine: Combine, results: Any) -> list[Any]:
    return [functools.reduce(combine, (result for (result,) in results))]
