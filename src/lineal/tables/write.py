"""A frame as CSV, TSV, Parquet or xlsx. Text stays text when a spreadsheet opens it."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

from lineal.runtime.errors import counted, warn
from lineal.runtime.files import atomic_writer
from lineal.tables.cells import holds_labels

# A sign alone starts no harm: -5, +44 20 7946 and -Andy can call no function and name no other file.
_FORMULA = r"^\s*(=.|[-+@].*[(|!])"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def write_table(table: pl.DataFrame, path: Path, verbatim: bool = False) -> None:
    """In the format that the name's ending asks for, and otherwise as CSV."""
    ending = path.suffix.lower()
    if ending in (".xls", ".ods", ".json", ".gz"):
        raise ValueError(
            f"Cannot write {ending} files. Choose a name ending in .csv, .tsv, .parquet or .xlsx."
        )
    with atomic_writer(path) as file:
        if ending == ".parquet":
            table.write_parquet(file)
        elif ending == ".xlsx":
            _write_workbook(table, file)
        else:
            file.write(as_delimited(table, "\t" if ending == ".tsv" else ",", verbatim).encode())


def as_delimited(table: pl.DataFrame, separator: str = ",", verbatim: bool = False) -> str:
    """Unless `verbatim`, an apostrophe goes before what a spreadsheet would run as a formula."""
    columns = [_flat(column) for column in table]
    names, *texts = pl.Series(table.columns), *(column for column in columns if column.dtype == pl.String)
    count = (
        0 if verbatim else sum(int(text.str.contains(f"(?s){_FORMULA}").sum()) for text in (names, *texts))
    )
    if count:
        warn(
            f"Put an apostrophe before {counted(count, 'cell')} that a spreadsheet would run as a formula. "
            "For the exact text, pass --verbatim or write .xlsx or .parquet."
        )
        columns = [
            _defused(column).alias(name) for column, name in zip(columns, _defused(names), strict=True)
        ]
    return pl.DataFrame(columns).write_csv(separator=separator)


def _defused(column: pl.Series) -> pl.Series:
    return column.str.replace(f"(?s){_FORMULA}", "'$0") if column.dtype == pl.String else column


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
    is_long = any((c.str.len_chars() > _CELL_LENGTH).any() for c in columns if c.dtype == pl.String)
    if table.height >= _SHEET_ROWS or table.width > _SHEET_COLUMNS or is_long:
        raise ValueError("The table, or a cell of it, is larger than a sheet allows. Write .csv or .parquet.")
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
