"""Frames, one after the other, as CSV, TSV, Parquet or xlsx. Text stays text in a spreadsheet."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from lineal.runtime.errors import counted, warn
from lineal.runtime.files import atomic_writer
from lineal.tables.cells import holds_labels

# A sign alone starts no harm: -5, +44 20 7946 and -Andy can call no function and name no other file.
_FORMULA = r"(?s)^\s*(=.|[-+@].*[(|!])"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_TOO_LARGE = "The table, or a cell of it, is larger than a sheet allows. Write .csv or .parquet."


def check_ending(path: Path) -> None:
    if (ending := path.suffix.lower()) in (".xls", ".ods", ".json", ".gz"):
        raise ValueError(
            f"Cannot write {ending} files. Choose a name ending in .csv, .tsv, .parquet or .xlsx."
        )


def write_table(frames: Iterator[pl.DataFrame], path: Path, verbatim: bool = False) -> None:
    """In the format that the name's ending asks for, and otherwise as CSV."""
    ending = path.suffix.lower()
    with atomic_writer(path) as file:
        if ending == ".parquet":
            _write_parquet(frames, file)
        elif ending == ".xlsx":
            _write_workbook(_as_sheet(frames), file)
        else:
            write_delimited(frames, file.write, "\t" if ending == ".tsv" else ",", verbatim)


def write_delimited(
    frames: Iterable[pl.DataFrame], write: Callable[[bytes], object], separator: str, verbatim: bool
) -> None:
    """Unless `verbatim`, an apostrophe goes before what a spreadsheet would run as a formula."""
    n_defused = 0
    for number, frame in enumerate(frames):
        flat, has_names = pl.DataFrame(list(map(_flat, frame))), number == 0
        content = _as_csv(flat, separator, has_names)
        if not verbatim and any(sign in content for sign in b"=(|!"):  # Most tables need no closer look.
            names = pl.Series(flat.columns)
            texts = [names] * has_names + [column for column in flat if column.dtype == pl.String]
            if count := sum(int(text.str.contains(_FORMULA).sum()) for text in texts):
                safe = [
                    _defused(column).alias(name) for column, name in zip(flat, _defused(names), strict=True)
                ]
                content, n_defused = _as_csv(pl.DataFrame(safe), separator, has_names), n_defused + count
        write(content)
    if n_defused:
        warn(
            f"Put an apostrophe before {counted(n_defused, 'cell')} that a spreadsheet would run as a "
            "formula. For the exact text, pass --verbatim or write .xlsx or .parquet."
        )


def _as_csv(frame: pl.DataFrame, separator: str, has_names: bool) -> bytes:
    frame.write_csv(content := io.BytesIO(), separator=separator, include_header=has_names)
    return content.getvalue()


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet  # Polars cannot add rows to a file.

    first = next(frames).to_arrow()
    with pyarrow.parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], (frame.to_arrow() for frame in frames)):
            writer.write_table(table)


def _as_sheet(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    table = next(frames)
    while table.height < _SHEET_ROWS and table.width <= _SHEET_COLUMNS:
        if (frame := next(frames, None)) is None:
            return table
        table = table.vstack(frame)
    raise ValueError(_TOO_LARGE)


def _defused(column: pl.Series) -> pl.Series:
    return column.str.replace(_FORMULA, "'$0") if column.dtype == pl.String else column


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise ValueError(
            f"Column {column.name!r} holds {column.dtype}, which only Parquet can. Use -o OUT.parquet."
        )
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String) if holds_labels(column) else column


def _write_workbook(table: pl.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    columns = [_for_sheet(_flat(column)) for column in table]
    if any((c.str.len_chars() > _CELL_LENGTH).any() for c in columns if c.dtype == pl.String):
        raise ValueError(_TOO_LARGE)
    options = {"nan_inf_to_errors": True, "remove_timezone": True, "constant_memory": True}
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        formats = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        styles = [
            book.add_format({"num_format": formats.get(c.dtype.base_type(), "General")}) for c in columns
        ]
        for i, row in enumerate([table.columns, *pl.DataFrame(columns).iter_rows()]):
            for j, cell in enumerate(row):
                if cell is not None:
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(i, j, cell, styles[j])


def _for_sheet(column: pl.Series) -> pl.Series:
    """Text becomes numbers only where that loses nothing: not 007, nor sixteen digits."""
    if column.dtype == pl.String and column.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$").all():
        return column.cast(pl.Float64)
    return column
