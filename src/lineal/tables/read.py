"""A file as a Polars frame."""

import gzip
import io
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from lineal.runtime.errors import listing
from lineal.tables.cells import holds_labels
from lineal.tables.columns import Type, Typist, note_if_values
from lineal.tables.delimited import read_delimited
from lineal.tables.labels import loose
from lineal.tables.layout import find_table
from lineal.tables.options import MAX_BYTES, ReadOptions, TableError, as_texts, check_size

Source = str | os.PathLike[str] | BinaryIO


def read_table(
    source: Source,
    columns: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    **options: Any,
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file as people save it. See `docs/reading-files.md`.

    What is skipped or guessed is told in a warning. What is ambiguous or damaged is a `ValueError` that
    names the line. Messages give options as the command line spells them: `--decimal ,` is `decimal=","`.

    Parameters
    ----------
    source : path or binary file
    columns : list of str, optional
        Only these are returned, so that a fault in another column does not matter.
    encoding, separator, sheet : str, optional
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
    header : bool, optional
        Each is found from the file unless given.
    na : list of str, optional
        More spellings of a missing value.
    categorical, numeric : list of str, optional
        Columns to read as labels, and as numbers, whatever they look like.

    Examples
    --------
    >>> import io
    >>> read_table(io.BytesIO(b"price;share\\n1.234,5;12%\\nn/a;7,5%\\n")).rows()
    [(1234.5, 0.12), (None, 0.075)]
    """
    names = None if columns is None else as_texts(columns)
    table = Table(source, ReadOptions(**options), names or ())
    table.declare(as_texts(categorical), as_texts(numeric))
    return table.typed(names)


class Table:
    """A file's data rows. `cells` are as the file has them; `typed` gives numbers, dates and labels."""

    def __init__(
        self, source: Source, options: ReadOptions, expected: Collection[str] = (), keep_empty: bool = False
    ) -> None:
        content = _content(source)
        self._is_text, separator = not content.startswith(b"PAR1"), None
        if self._is_text:
            if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                from lineal.tables.workbook import read_workbook

                grid = read_workbook(content, options.sheet)
            else:
                grid = read_delimited(content, options)
            self.cells, lines = find_table(grid, options.header, expected, keep_empty)
            separator = grid.separator
        else:
            self.cells = _read_parquet(content)
            lines = np.arange(1, self.cells.height + 1)
        self._typist = Typist(self.cells, lines, separator, options)
        self._categorical: set[str] = set()
        self._numeric: set[str] = set()

    def declare(self, categorical: Iterable[str], numeric: Iterable[str]) -> None:
        """These columns are labels, and these numbers, whatever they look like."""
        self._categorical, self._numeric = set(map(self.find, categorical)), set(map(self.find, numeric))

    @cached_property
    def names(self) -> list[str]:
        return self.cells.columns

    def find(self, name: str) -> str:
        """The column that `name` stands for: `unit_price` finds `Unit Price`, if nothing else is as near."""
        matches = self._by_key.get(_key(name), [])
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        near = matches or get_close_matches(name[:100], self.names[:2000], 1)
        hint = f"Did you mean {near[0]!r}? " if near else ""
        raise TableError(f"There is no column {name!r}. {hint}The columns are {listing(self.names, 30)}.")

    def mentioned(self, words: Collection[str] | None) -> list[str]:
        """All names if none is among the `words`, so that an error can list them."""
        return [name for name in self.names if words is not None and name in words] or self.names

    def typed(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Each column as what its cells look like."""
        names = self.names if columns is None else dict.fromkeys(columns)
        found = {name: self.find(name) for name in names}
        plain = self._plain(own for own in found.values() if own not in self._categorical)
        return pl.DataFrame(
            {
                name: plain[own] if own in plain else self._infer(self.cells[own])
                for name, own in found.items()
            }
        )

    def typed_as(self, types: Mapping[str, Type]) -> pl.DataFrame:
        """Each column as what it was in training."""
        found = {name: self.find(name) for name in types}
        plain = self._plain(own for name, own in found.items() if types[name] == "numbers")
        return pl.DataFrame(
            {
                name: plain[own] if own in plain else self._convert(self.cells[own], types[name])
                for name, own in found.items()
            }
        )

    def _plain(self, names: Iterable[str]) -> dict[str, pl.Series]:
        return self._typist.plain(list(dict.fromkeys(names))) if self._is_text else {}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[_key(name)].append(name)
        return names

    def _infer(self, column: pl.Series) -> pl.Series:
        if column.name in self._categorical and (self._is_text or not holds_labels(column)):
            return self._typist.as_labels(_as_text(column))
        if column.name in self._numeric:
            return self._convert(column, "numbers")
        if self._is_text:
            return self._typist.infer(column)
        if column.dtype == pl.String:
            note_if_values(column)
        return column

    def _convert(self, column: pl.Series, wanted: Type) -> pl.Series:
        wants_text = isinstance(wanted, tuple) and all(isinstance(level, str) for level in wanted)
        is_converted = wants_text or holds_labels(column)
        return self._typist.convert(_as_text(column), wanted) if is_converted else column


def _key(name: str) -> str:
    return re.sub(r"[\s_]", "", loose(name))


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise TableError(f"Column {column.name!r} holds {column.dtype}, which cannot be labels.") from None


def _content(source: Source) -> bytes:
    """Formats are told by their first bytes: names mislead, and standard input has none."""
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES and file.peek(4)[:4] != b"PAR1":
                check_size(size)
            return _content(file)
    content = source.read()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise TableError(f"The gzip file is damaged ({error}).") from None
        check_size(len(content))
    if not content:
        raise TableError("The file is empty.")
    return content


def _read_parquet(content: bytes) -> pl.DataFrame:
    try:
        return pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise TableError(f"The Parquet file is damaged ({str(error).splitlines()[0]}).") from None
