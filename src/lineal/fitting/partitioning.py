"""Working with the arguments of `fit` once they come in parts."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.arrays import check_shape, is_sparse
from lineal.sources.partitioned import Partitioned, same
from lineal.sources.subsets import Subset


class NeedsAllRows(Exception):
    """What was asked is no sum over parts. The rows get loaded, and it is asked again."""


def in_step(X: Partitioned, others: Sequence[Any]) -> Partitioned:
    """Each part of X that has rows, in a list with the `others`: their own parts, if they have any."""
    places = [place for place, each in enumerate(others) if isinstance(each, Partitioned)]
    constants = [None if place in places else each for place, each in enumerate(others)]

    def join(part: Any, *parts: Any) -> list[Any] | None:
        for size in {0 if each is None else each.shape[0] for each in parts} - {part.shape[0]}:
            raise ValueError(
                f"A partition of X has {part.shape[0]:,} rows, and that of y or another argument {size:,}. "
                "Take them from one frame, or give them the same partitions."
            )
        own = dict(zip(places, parts, strict=True))
        return (
            [part, *(own.get(place, each) for place, each in enumerate(constants))] if part.shape[0] else None
        )

    return X.map(join, *(others[place] for place in places))


def first_of(parts: Partitioned, function: Callable[[Any], Any]) -> Any:
    """The first result that is not None, from as few parts as may be."""
    start = 0
    while start < parts.count:
        some = range(start, min(2 * start + 1, parts.count))
        for result in parts.only(some).gather(function):
            if result is not None:
                return result
        start = some.stop
    return None


def take_rows(values: Any, rows: Subset | slice) -> Any:
    """Of an array, a frame, a column or a `Partitioned` of them. A name or a single number stays as it is."""
    if isinstance(values, Partitioned):
        assert not isinstance(rows, slice)
        return values.take(rows, take_rows)
    if not getattr(values, "shape", ()):
        return values
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    return (values.tocsr() if is_sparse(values) else values)[rows]


def loaded(values: Any) -> Any:
    """All rows in memory."""
    if not isinstance(values, Partitioned):
        return values
    return joined([part for part in values.gather(same) if part is not None])


def size_in_memory(part: Any) -> int:
    """Roughly, in bytes."""
    return int(part.data.nbytes * 1.5 if is_sparse(part) else 8 * math.prod(part.shape))


def joined(parts: Sequence[Any]) -> Any:
    check_shape((sum(part.shape[0] for part in parts), 1))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if is_sparse(parts[0]):
        return sys.modules["scipy.sparse"].vstack(parts, format="csr")
    return sys.modules[type(parts[0]).__module__.partition(".")[0]].concat(parts)


def numbered(X: Partitioned, places: Sequence[Array | None]) -> Array:
    """The numbers, through all parts, of the rows at some places in each."""
    found = zip(accumulate([0, *X.sizes]), places, strict=False)
    return np.concatenate([first + each for first, each in found if each is not None])
