"""Files, lazy frames and Dask collections as parts, with whatever else there is one of per row."""

import functools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from lineal.fitting.partitioning import in_step, joined, take_rows
from lineal.schema.arrays import check_length
from lineal.sources.partitioned import LocalParts, Partitioned

# Tasks of the shuffles that leave the rows of a partition in no fixed order.
_SHUFFLES = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")

_files_on_cluster = ContextVar("files_on_cluster", default=False)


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


def opened(
    X: Any,
    others: dict[str, Any],
    words: Collection[str] | None = None,
    types: Any = None,
    names_all: bool = False,
    is_read_again: bool = True,
) -> dict[str, Any]:
    """X, and the `others` that have a value per row, in the same parts. A small table is simply loaded.

    Only the columns among `words` are read. With `names_all`, a file's other columns are there but empty:
    a misspelt name may have meant one. Text files are read as a model's column `types` say.
    """
    if isinstance(X, Partitioned):
        parts = {"X": X}
    elif is_dask(X):
        parts = _from_dask(X, others, words)
    elif isinstance(table := _from_files(X, words, types, names_all), Partitioned):
        parts = {"X": table}
    else:
        return others | {"X": table}
    for name, values in others.items():
        parts[name] = parts[name] if name in parts else _aligned(values, parts["X"], name)
    if is_read_again and is_dask(X) and not _is_array(X):
        # After a shuffle or a join, Dask's rows may come in another order every time.
        kept = in_step(parts["X"], list(parts.values())[1:]).keep()
        return {name: kept.map(itemgetter(place)) for place, name in enumerate(parts)}
    return parts


def _from_files(X: Any, words: Collection[str] | None, types: Any, names_all: bool) -> Any:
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


def _from_dask(X: Any, others: dict[str, Any], words: Collection[str] | None) -> dict[str, Partitioned]:
    """Dask would optimise X and y apart, and so cut or shuffle them differently."""
    beside = {name: each for name, each in others.items() if is_dask(each)}
    if not _is_array(X) and X.ndim == 2 and words:
        texts = [name for name in X.columns if isinstance(name, str)]
        near = {name for word in words if word not in texts for name in get_close_matches(word, texts, 1)}
        X = X[[name for name in X.columns if name in words or name in near] or list(X.columns)]
    if not beside:
        return {"X": _split(X, optimise=True)}
    if not any(map(_is_array, (X, *beside.values()))) and {each.ndim for each in beside.values()} == {1}:
        labels = {name: f"{name} of lineal" for name in beside}
        joint = X.assign(**{labels[name]: each for name, each in beside.items()})
        if type(joint.expr).__name__ == "Assign":  # They stem from one frame. Else Dask joins by index.
            parts, added = _split(joint, optimise=True), list(labels.values())
            columns = {name: parts.map(_column(labels[name], beside[name].name)) for name in beside}
            return {"X": parts.map(lambda frame: frame.drop(columns=added))} | columns
    if len({found for each in (X, *beside.values()) if (found := _shuffles(each))}) > 1:
        raise ValueError(
            f"X and {', '.join(beside)} were shuffled separately, so their rows may not match. "
            "Call persist() on the frame before you take them from it, or use a formula."
        )
    return {"X": _split(X)}


def _column(label: str, name: Any) -> Any:
    return lambda frame: frame[label].rename(name)


def _shuffles(collection: Any) -> frozenset[str]:
    names = (key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__())
    return frozenset(name for name in names if isinstance(name, str) and name.startswith(_SHUFFLES))


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")


def _split(collection: Any, optimise: bool = False) -> Any:
    from lineal.sources.cluster import DaskParts

    if not _is_array(collection):
        return DaskParts.of_delayed(collection.to_delayed(optimize_graph=optimise))
    array = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    parts = DaskParts.of_delayed(array.to_delayed().ravel().tolist())
    if not np.isnan(array.shape[0]):
        parts.sizes = list(array.chunks[0])
    return parts


def _aligned(values: Any, X: Partitioned, name: str) -> Partitioned:
    if isinstance(values, Partitioned):
        return values
    if is_dask(values) and not isinstance(X, LocalParts):
        own = _split(values)
        if own.count == X.count and not (own.knows_sizes and own.sizes != X.sizes):
            return own  # Counting the rows would take a pass. `in_step` checks them.
        check_length(sum(own.sizes), sum(X.sizes), name)
        return own.recut(X.sizes, take_rows, joined)
    values = values.compute() if is_dask(values) else values
    if not hasattr(values, "shape"):  # Among text, NumPy would spell out a NaN.
        values = array if (array := np.asarray(values)).dtype.kind != "U" else np.asarray(values, object)
    check_length(values.shape[0], sum(X.sizes), name)
    return X.beside([take_rows(values, slice(*span)) for span in pairwise([0, *accumulate(X.sizes)])])
