"""Files, lazy frames and Dask collections as parts, with whatever else there is one of per row."""

import functools
import math
import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.arrays import check_length, check_shape, is_sparse
from lineal.sources.partitioned import LocalParts, Partitioned, same
from lineal.sources.subsets import Subset

_files_on_cluster = ContextVar("files_on_cluster", default=False)


class NeedsAllRows(Exception):
    """What was asked is no sum over parts. The rows get loaded, and it is asked again."""


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.") and hasattr(value, "to_delayed")


def is_outside(X: Any) -> bool:
    """Whether this stands for rows that have yet to be read or computed."""
    if type(X) in (list, tuple):  # Of paths.
        return bool(X) and all(isinstance(each, str | os.PathLike) for each in X)
    return _is_outside_type(type(X))  # type: ignore[arg-type]


@functools.lru_cache(256)
def _is_outside_type(kind: type) -> bool:
    library = kind.__module__.partition(".")[0]
    is_lazy = (library, kind.__name__) in (("polars", "LazyFrame"), ("lineal", "Parts"))
    is_collection = library == "dask" and hasattr(kind, "to_delayed")
    return is_lazy or is_collection or issubclass(kind, str | os.PathLike | Partitioned)


@contextmanager
def files_on_cluster() -> Iterator[None]:
    """Within this, Dask's workers read large files. They must see them under the same paths."""
    token = _files_on_cluster.set(True)
    try:
        yield
    finally:
        _files_on_cluster.reset(token)


def opened(X: Any, words: Collection[str] | None = None, names_all: bool = False, types: Any = None) -> Any:
    """A `Partitioned`, or a Polars frame for a small table. Only the columns among `words` are read.

    With `names_all`, a file's other columns are there but empty: a misspelt name may have meant one.
    Text files are read as `types` say, which are a model's `column_types`.
    """
    if isinstance(X, Partitioned):
        return X
    if is_dask(X):
        return from_dask(X, words, is_alone=True)
    import polars

    from lineal.tables.parts import Parts, open_parts

    table = X if isinstance(X, Parts) else open_parts(X, columns=words, types=types)
    table = table.select([name for name in table.head.columns if name in (words or ())] or table.head.columns)
    unread = [polars.lit(None).alias(name) for name in table.unread] if names_all else []
    if table.is_small:
        return table.collect().with_columns(unread)
    parts: Partitioned = LocalParts(table.pieces)
    if _files_on_cluster.get():
        from lineal.sources.cluster import DaskParts

        parts = DaskParts.of_pieces(table.pieces)
    return parts.map(lambda frame: frame.with_columns(unread))


def from_dask(X: Any, words: Collection[str] | None = None, is_alone: bool = False) -> Partitioned:
    """A frame is optimised only if it `is_alone`. Else X and y could end up cut or shuffled differently."""
    from lineal.sources.cluster import DaskParts

    if hasattr(X, "chunks"):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        parts = DaskParts.of_delayed(X.to_delayed().ravel().tolist())
        if not np.isnan(X.shape[0]):
            parts.sizes = list(X.chunks[0])
        return parts
    used = [name for name in X.columns if name in words] if words and X.ndim == 2 else []
    return DaskParts.of_delayed((X[used] if used else X).to_delayed(optimize_graph=is_alone))


def aligned(values: Any, X: Partitioned, name: str) -> Partitioned:
    """In the same parts as X. Dask frames with as many partitions are taken to match, as Dask takes them."""
    if isinstance(values, Partitioned):
        return values
    if is_dask(values) and not isinstance(X, LocalParts):
        own: Any = from_dask(values)
        if own.count == X.count and not (own.knows_sizes and own.sizes != X.sizes):
            return own
        check_length(sum(own.sizes), sum(X.sizes), name)
        return own.recut(X.sizes, take_rows, joined)
    values = values.compute() if is_dask(values) else values
    values = values if hasattr(values, "shape") else _as_array(values)
    check_length(values.shape[0], sum(X.sizes), name)
    return X.beside([take_rows(values, slice(*span)) for span in pairwise([0, *accumulate(X.sizes)])])


def _as_array(values: Any) -> Array:
    array = np.asarray(values)
    return np.asarray(values, object) if array.dtype.kind == "U" else array  # NumPy would spell out a NaN.


def kept_together(arguments: dict[str, Any]) -> dict[str, Any]:
    """Computed once. After a shuffle or a join, Dask's rows may come in another order every time."""
    names = [
        "X",
        *(name for name, each in arguments.items() if isinstance(each, Partitioned) and name != "X"),
    ]
    kept = in_step(arguments["X"], [arguments[name] for name in names[1:]]).keep()
    return {name: kept.map(itemgetter(place)) for place, name in enumerate(names)}


def in_step(X: Partitioned, others: Sequence[Any]) -> Partitioned:
    """Each part of X that has rows, in a list with the `others`: their own parts, if they have any."""
    places = [place for place, each in enumerate(others) if isinstance(each, Partitioned)]
    constants = [None if place in places else each for place, each in enumerate(others)]

    def join(part: Any, *parts: Any) -> list[Any] | None:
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
