"""Files as one table of numbers, dates and labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from lineal.runtime.errors import listing
from lineal.tables.cells import LABEL_TYPES
from lineal.tables.column import Column
from lineal.tables.dates import may_be_serial
from lineal.tables.files import Location, open_files
from lineal.tables.labels import loose
from lineal.tables.options import ReadOptions, TableError, as_texts
from lineal.tables.parquet import ParquetFiles, as_type
from lineal.tables.parts import Parts, Reader
from lineal.tables.scan import Scan, scan_parquet, scan_text
from lineal.tables.spool import Spool
from lineal.tables.text_files import TextFiles
from lineal.tables.typist import Type, note_if_values


def read_table(
    source: Location | Sequence[Location],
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
    source : path, glob, folder, binary file, or list of those
        Several files must have the same columns.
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
    labels, numbers = as_texts(categorical), as_texts(numeric)
    table = Table(source, ReadOptions(**options), names or (), [*labels, *numbers], in_memory=True)
    table.declare(labels, numbers)
    return table.typed(names).collect()


class Table:
    """The data rows of files. `cells` are as the files have them; `typed` gives numbers, dates and labels.

    Names that are `expected` mark a header. Those, and any that are `asked` for, may come from a folder
    that all files are in. `keep_empty` keeps the empty rows inside a table.
    """

    def __init__(
        self,
        source: Location | Sequence[Location],
        options: ReadOptions,
        expected: Collection[str] = (),
        asked: Collection[str] = (),
        keep_empty: bool = False,
        in_memory: bool = False,
    ) -> None:
        first, *others = files = open_files(source)
        kind, asked = first.kind, {*expected, *asked}
        if odd := next((file for file in others if file.kind != kind), None):
            raise TableError(
                f"{odd.name!r} is {odd.kind}, but {first.name!r} is {kind}. Give files of one format."
            )
        self._files = (
            ParquetFiles(files, asked) if kind == "Parquet" else TextFiles(files, options, expected, asked)
        )
        self.names, self._options, self._keep_empty = self._files.names, options, keep_empty
        self._spool = Spool(in_memory)
        self._spool.expect(sum(file.size for file in files))
        self._categorical: set[str] = set()
        self._numeric: set[str] = set()

    def declare(self, categorical: Iterable[str], numeric: Iterable[str]) -> None:
        """These columns are labels, and these numbers, whatever they look like."""
        self._categorical, self._numeric = set(map(self.find, categorical)), set(map(self.find, numeric))

    def find(self, name: str) -> str:
        """The column that `name` stands for: `unit_price` finds `Unit Price`, if nothing else is as near."""
        matches = self._by_key.get(_key(name), [])
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        near = matches or get_close_matches(name[:100], self.names[:2000], 1)
        hint = f"Did you mean {near[0]!r}? " if near else ""
        raise TableError(f"There is no column {name!r}. {hint}The columns are {listing(self.names, 30)}.")

    def cells(self) -> Iterator[pl.DataFrame]:
        if isinstance(self._files, TextFiles):
            return (body.cells for body in self._files.bodies(self._keep_empty))
        return (read(self.names) for read in self._files.read(self.names, self._spool)[1])

    def typed(self, columns: Sequence[str] | None = None) -> Parts:
        """Each column as what its cells look like."""
        return self.typed_as(dict.fromkeys(self.names if columns is None else columns))

    def typed_as(self, wanted: Mapping[str, Type | None]) -> Parts:
        """Each column as what it was in training; for None, as what its cells look like."""
        found = {name: self.find(name) for name in wanted}
        plans = {
            name: self._plan(own) if wanted[name] is None else wanted[name] for name, own in found.items()
        }
        names = list(dict.fromkeys(found.values()))
        if isinstance(self._files, TextFiles):
            others = {found[name] for name, plan in plans.items() if plan not in (None, "numbers")}
            others |= {own for name, own in found.items() if plans[name] is None and may_be_serial(own)}
            scan = scan_text(self._files, names, others, self._options, self._keep_empty, self._spool)
        else:
            scan = scan_parquet(self._files, names, self._options, self._spool)
        columns, n_bytes = {}, scan.n_bytes
        for name, own in found.items():
            if (column := _converted(scan, own, plans[name])) is None:
                columns[name] = _Stored(own, scan.types[own], scan.readers)
            else:
                columns[name] = _Stored(own, column.dtype, column.pieces)
                n_bytes += column.n_bytes
        readers = (
            _Beside({name: (own, dtype, pieces[number]) for name, (own, dtype, pieces) in columns.items()})
            for number in range(len(scan.readers))
        )
        head, read = pl.DataFrame(schema={name: each.dtype for name, each in columns.items()}), set(names)
        return Parts.of(head, readers, n_bytes, (name for name in self.names if name not in read))

    def _plan(self, name: str) -> Type | None:
        return "labels" if name in self._categorical else "numbers" if name in self._numeric else None

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[_key(name)].append(name)
        return names


class _Stored(NamedTuple):
    """A column's name in the file, its type over all pieces, and what reads each of them."""

    name: str
    dtype: pl.DataType
    pieces: Sequence[Reader]


@dataclass(frozen=True)
class _Beside:
    """A piece whose columns were stored in several frames. Each of those is read once."""

    columns: dict[str, tuple[str, pl.DataType, Reader]]

    def __call__(self, names: list[str]) -> pl.DataFrame:
        wanted = {name: self.columns[name] for name in names}
        needs: dict[Reader, dict[str, None]] = defaultdict(dict)
        for own, _, read in wanted.values():
            needs[read][own] = None
        found = {read: read(list(owns)).to_dict() for read, owns in needs.items()}
        return pl.DataFrame(
            {name: as_type(found[read][own], dtype) for name, (own, dtype, read) in wanted.items()}
        )


def _converted(scan: Scan, name: str, plan: Type | None) -> Column | None:
    """None if the column is right as it is."""
    if (text := scan.text.get(name)) is not None:
        return scan.typist.infer(text) if plan is None else scan.typist.convert(text, plan)
    dtype = scan.types[name]
    if plan is None and dtype == pl.String:
        note_if_values(scan.readers[0]([name]).to_series())
    wants_text = plan == "labels" or (
        isinstance(plan, tuple) and all(isinstance(level, str) for level in plan)
    )
    is_right = plan == "labels" if dtype in LABEL_TYPES else not wants_text
    if plan in (None, "text") or is_right:
        return None
    return scan.typist.convert(Column(name, scan.readers, scan.spool).map(_as_text), plan)


def _key(name: str) -> str:
    return re.sub(r"[\s_]", "", loose(name))


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise TableError(f"Column {column.name!r} holds {column.dtype}, which cannot be labels.") from None
