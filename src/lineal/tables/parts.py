"""A table as pieces that are read one at a time, so that it may be larger than memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from lineal.tables.options import ReadOptions

PIECE_BYTES = 48 << 20
SMALL_BYTES = 256 << 20  # Less is simply loaded.


@dataclass(frozen=True)
class Piece:
    """Some rows. `read` takes the names of the columns to read."""

    read: Callable[[list[str]], pl.DataFrame]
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
    n_bytes : int
        The rough size of all pieces in memory.
    unread : tuple of str
        The names of the other columns, which a misspelt name may have meant.
    """

    head: pl.DataFrame
    pieces: tuple[Callable[[], pl.DataFrame], ...]
    n_bytes: int
    unread: tuple[str, ...] = ()

    @property
    def is_small(self) -> bool:
        return self.n_bytes < SMALL_BYTES

    def frames(self) -> Iterator[pl.DataFrame]:
        return (piece() for piece in self.pieces)

    def select(self, columns: Iterable[str]) -> "Parts":
        """Only these columns are then read."""
        names = tuple(dict.fromkeys(columns))
        pieces = tuple(
            replace(piece, columns=names) if isinstance(piece, Piece) else Piece(_Whole(piece), names)
            for piece in self.pieces
        )
        others = [name for name in self.head.columns if name not in set(names)]
        n_bytes = self.n_bytes * len(names) // max(1, self.head.width)
        return Parts(only(self.head, names), pieces, n_bytes, (*self.unread, *others))

    def collect(self) -> pl.DataFrame:
        return pl.concat([self.head, *self.frames()], rechunk=len(self.pieces) > 1)


@dataclass(frozen=True)
class _Whole:
    read: Callable[[], pl.DataFrame]

    def __call__(self, columns: list[str]) -> pl.DataFrame:
        return only(self.read(), columns)


def only(frame: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """`select` would take some names for patterns."""
    return pl.DataFrame([frame.get_column(name) for name in columns])


def open_parts(
    source: Any, options: ReadOptions | None = None, columns: Collection[str] | None = None
) -> Parts:
    """Open a path, glob, folder, list of those, binary file or Polars lazy frame.

    Of the table's columns, only those among `columns` are read and checked; all, if none is.
    """
    import glob
    import os
    from functools import partial

    if isinstance(source, pl.LazyFrame):
        frame = source.collect()
        parts = Parts(frame.clear(), (partial(pl.DataFrame, frame),), int(frame.estimated_size()))
    else:
        paths = []
        for each in map(os.fspath, source if isinstance(source, list | tuple) else [source]):
            pattern = os.path.join(glob.escape(each), "**/*.parquet") if os.path.isdir(each) else each
            paths += [each] if os.path.isfile(each) else sorted(glob.glob(pattern, recursive=True)) or [each]
        if all(path.endswith(".parquet") for path in paths):
            head, pieces, n_bytes = pl.scan_parquet(paths[0], glob=False).head(0).collect(), [], 0
            step = max(1, PIECE_BYTES // (8 * head.width))
            for path in map(os.path.abspath, paths):
                height = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
                n_bytes += 8 * head.width * height
                for start in range(0, max(1, height), step):
                    pieces.append(Piece(partial(_read, path, start, step), tuple(head.columns)))
            parts = Parts(head, tuple(pieces), n_bytes)
        else:
            from lineal.tables.read import Table

            tables = [Table(path, options or ReadOptions()) for path in paths]
            frames = [table.typed(table.mentioned(columns)) for table in tables]
            unread = tuple(name for name in tables[0].names if name not in frames[0].columns)
            n_bytes = int(sum(frame.estimated_size() for frame in frames))
            parts = Parts(frames[0].clear(), tuple(partial(pl.DataFrame, f) for f in frames), n_bytes, unread)
    return parts.select(
        [name for name in parts.head.columns if name in (columns or ())] or parts.head.columns
    )


def _read(path: str, start: int, length: int, columns: list[str]) -> pl.DataFrame:
    return pl.scan_parquet(path, glob=False).select(columns).slice(start, length).collect()
