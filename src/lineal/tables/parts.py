"""A table as pieces that are read one at a time, so that it may be larger than memory."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from lineal.tables.options import ReadOptions

PIECE_BYTES = 48 << 20
SMALL_BYTES = 256 << 20  # Less is simply loaded.

Reader = Callable[[list[str]], pl.DataFrame]  # Of these columns, in some rows.


@dataclass(frozen=True)
class Piece:
    read: Reader
    columns: tuple[str, ...]

    def __call__(self) -> pl.DataFrame:
        return self.read(list(self.columns))


@dataclass(frozen=True, eq=False)
class Parts:
    """The rows of files or of a lazy query.

    Attributes
    ----------
    head : DataFrame
        No rows: the names and types that every piece has.
    pieces : tuple of callables
        Each returns the next rows, and may be pickled and called again. There is at least one.
        A pickled copy may depend on a temporary file, which lasts as long as the original.
    n_bytes : int
        The rough size of all pieces in memory.
    unread : tuple of str
        The names of the other columns, which a misspelt name may have meant.
    """

    head: pl.DataFrame
    pieces: tuple[Callable[[], pl.DataFrame], ...]
    n_bytes: int
    unread: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, head: pl.DataFrame, readers: Iterable[Reader], n_bytes: int, unread: Iterable[str] = ()
    ) -> "Parts":
        names = tuple(head.columns)
        return cls(head, tuple(Piece(read, names) for read in readers), n_bytes, tuple(unread))

    @classmethod
    def holding(cls, frame: pl.DataFrame, unread: Iterable[str] = ()) -> "Parts":
        """It is loaded already, so it counts as small."""
        return cls.of(frame.clear(), [partial(only, frame)], 0, unread)

    @property
    def is_small(self) -> bool:
        return self.n_bytes < SMALL_BYTES

    @property
    def readers(self) -> list[Reader]:
        return [piece.read if isinstance(piece, Piece) else _Whole(piece) for piece in self.pieces]

    def frames(self) -> Iterator[pl.DataFrame]:
        return (piece() for piece in self.pieces)

    def select(self, columns: Iterable[str]) -> "Parts":
        """Only these columns are then read."""
        names = dict.fromkeys(columns)
        others = [name for name in self.head.columns if name not in names]
        n_bytes = self.n_bytes * len(names) // max(1, self.head.width)
        return Parts.of(only(self.head, names), self.readers, n_bytes, [*self.unread, *others])

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.frames(), rechunk=True)


@dataclass(frozen=True)
class _Whole:
    read: Callable[[], pl.DataFrame]

    def __call__(self, columns: list[str]) -> pl.DataFrame:
        return only(self.read(), columns)


def open_parts(
    source: Any,
    options: ReadOptions | None = None,
    columns: Collection[str] | None = None,
    types: Mapping[str, Any] | None = None,
) -> Parts:
    """Open a path, glob, folder, binary file, list of those, or Polars lazy frame.

    Of the table's columns, only those among `columns` are read and checked; all, if none is.
    Those of files that have `types`, from a model's `column_types`, are read as they were in training.
    """
    if isinstance(source, pl.LazyFrame):
        return _run(source, columns)
    from lineal.tables.read import Table

    table = Table(source, options or ReadOptions(), asked={*(columns or ()), *(types or ())})
    return table.typed_as({name: (types or {}).get(name) for name in mentioned(table.names, columns)})


def _run(query: pl.LazyFrame, columns: Collection[str] | None) -> Parts:
    """Once, since a slice of a query may cost as much as all of it, and may not give the same rows twice."""
    from lineal.tables.spool import Spool

    places = {name: place for place, name in enumerate(query.collect_schema().names())}
    query = query.select(pl.nth([places.pop(name) for name in mentioned(list(places), columns)]))
    head, spool = pl.DataFrame(schema=query.collect_schema()), Spool()
    frames = query.collect_batches(chunk_size=max(1, PIECE_BYTES // (64 * max(1, head.width))))
    kept = [spool.keep(pl.concat(each)) for each in grouped(frames, size_of)] or [spool.keep(head)]
    return Parts.of(head, kept, sum(each.n_bytes for each in kept), unread=places)


def mentioned(names: list[str], words: Collection[str] | None) -> list[str]:
    """All names if none is among the `words`, so that an error can list them."""
    return [name for name in names if words is not None and name in words] or names


def only(frame: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """`select` would take some names for patterns."""
    names = list(columns)
    return frame if names == frame.columns else pl.DataFrame([frame.get_column(name) for name in names])


def size_of(values: pl.DataFrame | pl.Series) -> int:
    """Polars' own estimate leaves out the 16 bytes that each cell of text takes, with up to 12 of its own."""
    if isinstance(values, pl.DataFrame):
        return sum(map(size_of, values))
    size, n_rows = int(values.estimated_size()), len(values)
    return size if values.dtype != pl.String else 16 * n_rows + size * (size > 12 * n_rows)


def grouped[Item](items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Consecutive items that together make a piece."""
    group: list[Item] = []
    n_bytes = 0
    for item in items:
        n_more = size(item)
        if group and n_bytes + n_more > PIECE_BYTES:
            yield group
            group, n_bytes = [], 0
        group.append(item)
        n_bytes += n_more
    if group:
        yield group
