"""CSV, TSV and their kin: from text to grids of cells, a block of whole records at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.tables.cells import Grid
from lineal.tables.options import TableError

MAX_COLUMNS, MAX_RECORD_BYTES = 100_000, 64 << 20
_SEPARATORS = "\t;|,"  # The rarer in ordinary text, the earlier: a tie goes to the first.
_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 21, 200
_BLOCK = 1 << 20
_NEWLINE, _QUOTE = b'\n"'


class _Records(NamedTuple):
    """Whole records in RFC 4180's form. Polars tells neither their lines nor their numbers of fields."""

    text: bytes
    last_lines: Array  # Counted from 1.
    n_fields: Array
    rest: bytes  # The start of one more.


def read_grids(blocks: Iterator[bytes], separator: str | None) -> Iterator[Grid]:
    """From blocks of UTF-8 that are cut anywhere. The last grid has at least one record."""
    start: list[bytes] = []
    n_bytes = 0
    while n_bytes < _SAMPLE_BYTES and (block := next(blocks, None)) is not None:
        start.append(block)
        n_bytes += len(block)
    sample = b"".join(start)
    if declared := re.match(rb'"?sep=([ -!#-~\t])"?[,;\t]*(?=\n|$)', sample):  # Excel's convention.
        start = [sample[declared.end() :]]
    separator = separator or (declared[1].decode() if declared else _find_separator(sample))
    text, n_lines, blocks = b"", 0, filter(None, chain(start, blocks))
    block = next(blocks, b"")
    while block is not None:
        text, block = text + block, next(blocks, None)
        if block is None and not text.endswith(b"\n"):
            text += b"\n"
        records = _records(text, separator) if separator != " " else None
        if records is None or (block is None and records.rest):
            records = _in_standard_form(text, separator, n_lines, block is None)
        if len(records.n_fields):
            yield _grid(records, separator, n_lines, block is None)
            n_lines += int(records.last_lines[-1])
        if len(text := records.rest) > MAX_RECORD_BYTES:
            raise _unclosed(n_lines + 1)


def _grid(records: _Records, separator: str, n_lines: int, is_last: bool) -> Grid:
    lines, n_fields = n_lines + 1 + np.append(0, records.last_lines[:-1]), records.n_fields
    width = int(n_fields.max())
    if width > MAX_COLUMNS or width * len(lines) > 4 * len(records.text) + 10_000_000:
        raise TableError(
            f"Line {lines[n_fields.argmax()]:,} has {width:,} fields, which is far more than the other lines "
            f"or over the limit of {MAX_COLUMNS:,} columns."
        )
    # Polars takes the width from the first line, and looks for signs of compression there.
    text = ('""' + separator * (width - 1) + "\n").encode() + records.text
    cells = pl.read_csv(text, has_header=False, separator=separator, infer_schema=False)
    return Grid(cells.tail(len(lines)), lines, n_fields, separator, is_last)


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


def _records(text: bytes, separator: str) -> _Records | None:
    """None for a misplaced quote."""
    characters = np.frombuffer(text, np.uint8)[: text.rfind(b"\n") + 1]
    last_lines, totals = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    n_lines = n_separators = n_quotes = n_bytes = 0
    for start in range(0, len(characters), _BLOCK):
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
        last_lines.append(n_lines + 1 + ends)
        totals.append(n_separators + np.searchsorted(separators, newlines[ends]))
        n_lines, n_separators = n_lines + len(newlines), n_separators + len(separators)
        n_bytes = start + int(newlines[ends[-1]]) + 1 if len(ends) else n_bytes
    n_fields = np.diff(np.concatenate(totals), prepend=0) + 1
    return _Records(text[:n_bytes], np.concatenate(last_lines), n_fields, text[n_bytes:])


def _in_standard_form(text: bytes, separator: str, n_lines: int, is_last: bool) -> _Records:
    """Polars needs RFC 4180. Python's slower parser also takes `5" pipe`, `a, "b"` and aligned columns."""
    n_bytes = text.rfind(b"\n") + 1
    lines, output = io.StringIO(text[:n_bytes].decode()).readlines(), io.StringIO()
    reader, start = _reader(lines, separator), 0
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    try:
        for row in reader:
            if any("\n" in cell for cell in row):  # A stray quote must not swallow the lines after it.
                list(_reader(lines[start : reader.line_num], separator, strict=True))
            writer.writerow(row)
            start = reader.line_num
    except csv.Error:
        if is_last or reader.line_num < len(lines):
            raise _unclosed(n_lines + start + 1) from None
    records = _records(output.getvalue().encode(), separator)
    assert records is not None
    return records._replace(rest="".join(lines[start:]).encode() + text[n_bytes:])


def _unclosed(line: int) -> TableError:
    return TableError(f"Line {line:,} opens a quote that is not closed, or has too long a field. Correct it.")
