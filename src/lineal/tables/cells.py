"""Cells of text: the form in which delimited files and sheets reach the rest of the reader."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from lineal.runtime.arrays import Array

LABEL_TYPES = (pl.String, pl.Categorical, pl.Enum)
PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
MISSING = (
    *("", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# Among labels these can be real: "None" for no garage, "-" for a negative test.
NO_VALUE = (
    *MISSING,
    "-",
    "--",
    "---",
    "\u2013",
    "\u2014",
    ".",
    "..",
    "...",
    "None",
    "none",
    "na",
    "n.a.",
    "NAN",
)


class Grid(NamedTuple):
    """Consecutive records of a file, each with its line number and how many fields it has."""

    cells: pl.DataFrame
    lines: Array
    n_fields: Array
    separator: str | None  # None for a sheet.
    is_last: bool = True


def trimmed[Text: (pl.Series, pl.Expr)](text: Text) -> Text:
    return text.str.strip_chars(PADDING)


def stripped(row: tuple[str | None, ...]) -> list[str]:
    return [(cell or "").strip(PADDING) for cell in row]


def without(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """With nulls in place of the markers."""
    return text.set(text.is_in(list(markers)).fill_null(False), None)


def holds_labels(column: pl.Series) -> bool:
    return column.dtype in LABEL_TYPES


def quoted(value: str) -> str:
    return repr(value if len(value) <= 60 else value[:57] + "...")
