"""CSV, TSV and their kin: from bytes to a grid of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import chardet
import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.tables.cells import Grid
from lineal.tables.notes import note
from lineal.tables.options import MAX_COLUMNS, ReadOptions, TableError

_SEPARATORS = "\t;|,"  # The rarer in ordinary text, the earlier: a tie goes to the first.
_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 21, 200
_BLOCK = 1 << 20
_NEWLINE, _QUOTE = b'\n"'


def read_delimited(content: bytes, options: ReadOptions) -> Grid:
    text = _as_utf8(content, options.encoding)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text.endswith(b"\n"):
        text += b"\n"
    if declared := re.match(rb'"?sep=([ -!#-~\t])"?[,;\t]*(?=\n)', text):  # Excel's convention.
        text = text[declared.end() :]
    separator = options.separator or (declared[1].decode() if declared else _find_separator(text))
    records = None if separator == " " else _records(text, separator)
    if records is None:
        text = _in_standard_form(text, separator)
        records = _records(text, separator)
    assert records is not None
    lines, n_fields = records
    width = int(n_fields.max())
    if width > MAX_COLUMNS or width * len(lines) > 4 * len(text) + 10_000_000:
        raise TableError(
            f"Line {lines[n_fields.argmax()]:,} has {width:,} fields, which is far more than the other lines "
            f"or over the limit of {MAX_COLUMNS:,} columns."
        )
    if n_fields[0] < width:  # Polars takes the width from the first line.
        text = (separator * (width - 1) + "\n").encode() + text
    cells = pl.read_csv(text, has_header=False, separator=separator, infer_schema=False)
    return Grid(cells.tail(len(lines)), lines, n_fields, separator)


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding is None and content.isascii() and b"\0" not in content:  # There is nothing to decode.
        return content
    scope: dict[str, Any] = {"max_bytes": len(content), "encoding_era": chardet.EncodingEra.MODERN_WEB}
    name = encoding or chardet.detect(content, prefer_superset=True, **scope)["encoding"]
    if name is None:
        raise TableError("This is not a CSV, Parquet or Excel file. If it is text, name its --encoding.")
    try:
        text = content.decode(name).lstrip("\ufeff").encode()
    except LookupError:
        raise TableError(f"There is no text encoding called {name!r}.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise TableError(f"Line {line:,} is not valid {name}. Name the file's --encoding.") from None
    if not encoding and not name.lower().startswith("utf"):
        note(f"The file was read as {name}. If its text looks wrong, name its --encoding.")
    return text


def _find_separator(text: bytes) -> str:
    """The one that splits most of the first lines into equally many fields."""
    sample = [line for line in text[:_SAMPLE_BYTES].decode(errors="ignore").split("\n") if line.strip()]
    sample = [line for line in sample if not line.startswith("#")] or sample

    def regularity(separator: str) -> float:
        try:
            widths = [len(row) for row in islice(_reader(sample, separator), _SAMPLE_ROWS)]
        except csv.Error:
            widths = [line.count(separator) + 1 for line in sample[:_SAMPLE_ROWS]]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(1, len(widths))

    shares = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.5 or not sample or (best in sample[0] and shares[best]):
        return best
    has_numbers = re.search(r"(^| )-?[\d.]+( |$)", sample[min(len(sample), _SAMPLE_ROWS) // 2])
    if has_numbers and " " in sample[0].strip() and regularity(" ") > 0.8:
        return " "
    # A short table under a long title has few regular lines; a single column has next to none.
    return best if shares[best] > 0.2 else min(shares, key=lambda separator: text.count(separator.encode()))


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(text: bytes, separator: str) -> tuple[Array, Array] | None:
    """Each record's line and number of fields, which Polars does not tell. None for a misplaced quote."""
    characters = np.frombuffer(text, np.uint8)
    last_lines, totals = [], []
    n_lines = n_separators = n_quotes = 0
    for start in range(0, len(text), _BLOCK):
        block = characters[start : start + _BLOCK]
        newlines, separators = np.flatnonzero(block == _NEWLINE), np.flatnonzero(block == ord(separator))
        ends, is_inside = np.arange(len(newlines)), n_quotes % 2
        if is_inside or text.find(_QUOTE, start, start + _BLOCK) >= 0:
            quotes = np.flatnonzero(block == _QUOTE)
            n_quotes += len(quotes)
            outer = np.concatenate([quotes[is_inside::2] - 1, quotes[1 - is_inside :: 2] + 1])
            if not np.isin(characters[start + outer], [_NEWLINE, _QUOTE, ord(separator)]).all():
                return None
            ends = ends[np.searchsorted(quotes, newlines) % 2 == is_inside]
            separators = separators[np.searchsorted(quotes, separators) % 2 == is_inside]
        last_lines.append(n_lines + ends)
        totals.append(n_separators + np.searchsorted(separators, newlines[ends]))
        n_lines, n_separators = n_lines + len(newlines), n_separators + len(separators)
    if n_quotes % 2:
        return None
    return np.append(1, np.concatenate(last_lines)[:-1] + 2), np.diff(np.concatenate(totals), prepend=0) + 1


def _in_standard_form(text: bytes, separator: str) -> bytes:
    """Polars needs RFC 4180. Python's slower parser also takes `5" pipe`, `a, "b"` and aligned columns."""
    lines, output = io.StringIO(text.decode()).readlines(), io.StringIO()
    reader, start = _reader(lines, separator), 0
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    try:
        for row in reader:
            if any("\n" in cell for cell in row):  # A stray quote must not swallow the lines after it.
                list(_reader(lines[start : reader.line_num], separator, strict=True))
            writer.writerow(row)
            start = reader.line_num
    except csv.Error:
        raise TableError(
            f"Line {start + 1:,} opens a quote that is not closed, or has too long a field. Correct it."
        ) from None
    return output.getvalue().encode()
