"""Excel and OpenDocument workbooks: from one sheet to a grid of cells."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from lineal.runtime.errors import listing
from lineal.tables.cells import Grid
from lineal.tables.options import NoRowsError, TableError

MAX_CELLS, MAX_BYTES = 100_000_000, 4 << 30


def read_workbook(stream: BinaryIO, sheet: str | None, tell: Callable[[str], None]) -> Grid:
    """The named sheet, or else the largest: the others tend to be notes."""
    _check_size(len(content := stream.read(MAX_BYTES + 1)))
    try:
        if content.startswith(b"PK"):
            _check_extent(content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in workbook.sheet_names:
            raise TableError(f"There is no sheet {sheet!r}. The sheets are {listing(workbook.sheet_names)}.")
        names = workbook.sheet_names if sheet is None else [sheet]
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        filled = [each for each in sheets if each.start is not None]
        if not filled:
            raise NoRowsError("The sheet is empty.")
        chosen = max(filled, key=lambda each: each.height * each.width)
        rows = chosen.to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
        raise TableError(f"The workbook is damaged or protected ({error}). Save it again.") from None
    if len(filled) > 1:
        others = listing([each.name for each in filled if each is not chosen])
        tell(f"Read the sheet {chosen.name!r}, and not {others}. Choose another with --sheet.")
    columns = [
        pl.Series(str(j), map(_as_text, cells), pl.String) for j, cells in enumerate(zip(*rows, strict=True))
    ]
    first = 1 + (chosen.start or (0, 0))[0]
    return Grid(pl.DataFrame(columns), first + np.arange(len(rows)), np.full(len(rows), len(columns)), None)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise TableError(f"The workbook holds more than {MAX_BYTES >> 30} GiB. Save it as CSV or Parquet.")


def _check_extent(content: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one value in a far corner would take all memory."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                cells = re.finditer(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(name))
                column, row = b"A", 0
                for cell in cells:
                    row = max(row, int(cell[2]))
                    if (len(cell[1]), cell[1]) > (len(column), column):
                        column = cell[1]
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column)))
                if width * row > MAX_CELLS:
                    raise TableError(
                        f"A sheet reaches column {column.decode()} and row {row:,}, over the limit of "
                        f"{MAX_CELLS:,} cells. Delete what lies outside the table."
                    )


def _as_text(value: Any) -> str | None:
    """Text that reads back as the same value. Sheets then share every rule with CSV files."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return repr(value / datetime.timedelta(days=1))
    return str(value) or None
