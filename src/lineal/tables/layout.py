"""Where the table is in a grid: its header, and which lines are titles, notes and totals instead of rows."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.tables.cells import NO_VALUE, PADDING, Grid, quoted, trimmed
from lineal.tables.labels import tidy
from lineal.tables.notes import note
from lineal.tables.options import TableError

_SAMPLE_CELLS, _SAMPLE_ROWS, _MAX_TITLES = 50_000, 500, 60
_VALUE = re.compile(r"[-+\u2212(]?[$€£¥]? ?[.,]?\d[\d\s.,:/'+\-eETZ]*[%)€]?|(?i:true|false|-?inf)")
_NOTE = re.compile(r"(?i)[#*©`(]|(sources?|notes?|end)\b|.*[:\uff1a](\s|$)|(\S+\s+){4}|注|备注|来源|数据来源")
_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|totale|合计|总计|合計|итого):?")

Row = list[str]


class Body(NamedTuple):
    """The data rows, as the file spells them, under their names."""

    cells: pl.DataFrame
    lines: Array


def find_table(grid: Grid, header: bool | None, expected: Collection[str], keep_empty: bool) -> Body:
    """Names that are `expected` mark a header. `keep_empty` keeps empty rows inside the table."""
    filled = _count_filled(grid.cells)
    used = np.flatnonzero(filled)
    if not len(used):
        raise TableError("The file is empty.")
    top = _Top(grid, used)
    first, names_row = top.find_header(header, expected)
    names = None if names_row is None else top.rows[names_row]
    is_data = filled > 0
    is_data[: used[first] if first < len(used) else None] = False
    repeats = np.zeros(0, np.intp) if names is None else _repeats(grid.cells, names)
    is_data[repeats] = False
    width = top.width if names_row is None else int(grid.n_fields[used[names_row]])
    _drop_notes(grid, is_data, filled, repeats, width, top)
    if not is_data.any():
        raise TableError("The file has column names but no rows." if names else "The file has no rows.")

    if names is not None and _lacks_first_name(grid, is_data, width):
        names, width = ["", *names[:-1]], width + 1
    columns = _used_columns(grid, is_data, names, width)
    skipped = used[~is_data[used]]
    _report(grid, skipped if names_row is None else skipped[skipped != used[names_row]])
    if keep_empty and not len(repeats[repeats > used[first]]):
        inside = slice(*np.flatnonzero(is_data)[[0, -1]])
        is_data[inside] |= (filled[inside] == 0) & (grid.n_fields[inside] >= width)
    cells = _take(grid.cells[:, columns], np.flatnonzero(is_data))
    cells.columns = _unique([tidy(names[j]) if names else "" for j in columns])
    if names is None and header is None:
        note(
            f"The first row looks like data, so the columns are called column_1 to column_{cells.width}. "
            "If it holds their names, pass --header."
        )
    return Body(cells, grid.lines[is_data])


class _Top:
    """The first lines that have anything in them."""

    def __init__(self, grid: Grid, used: Array) -> None:
        self.grid = grid
        self.places = used[: max(10, min(_SAMPLE_ROWS, _SAMPLE_CELLS // grid.cells.width))]
        self.rows = [_stripped(row) for row in grid.cells[self.places].rows()]
        self.filled = [sum(map(bool, row)) for row in self.rows]
        self.typical = median_low([count for count in self.filled if count > 1] or [1])
        full = [i for i, count in enumerate(self.filled) if 2 * count > self.typical]
        self.first_full, self.width = full[0], median_low(grid.n_fields[self.places[full]].tolist())
        first, *body = (self.rows[i] for i in full)
        if body.count(first) < 5:  # Then those may be the header again.
            body = [row for row in body if row != first] or [first]
        self.columns = [
            [cell for cell in column if cell not in NO_VALUE] for column in zip(*body, strict=True)
        ]
        self.valued = {
            j
            for j, cells in enumerate(self.columns)
            if cells and 2 * sum(map(_is_value, cells)) >= len(cells)
        }

    def find_header(self, header: bool | None, expected: Collection[str]) -> tuple[int, int | None]:
        """The first data row, and the row of names if there is one."""
        if header is False:
            return self.first_full, None
        at = self._first_of_table()
        is_expected = bool(expected) and set(expected) <= set(self.rows[at])
        if not (header or is_expected) and self._is_data(at):
            self._check_nothing_above(at)
            return at, None
        return at + 1 + (at + 2 < len(self.rows) and self._is_units(self.rows[at + 1])), at

    def _first_of_table(self) -> int:
        """Details of the export and names of column groups are narrower than the header, or set apart."""
        for i in range(min(_MAX_TITLES, len(self.rows) - 2), 0, -1):
            row, above = self.rows[i], self.rows[:i]
            if not self.valued or row in above or not all(_is_word(row[j]) for j in self.valued):
                continue
            widest = max(map(_breadth, above))
            is_apart = self.places[i] > self.places[i - 1] + 1 and widest <= 2
            if self.filled[i] >= self.typical and (widest < self.filled[i] or is_apart):
                return i
        return self.first_full

    def _is_data(self, at: int) -> bool:
        row = self.rows[at]
        if any(_is_word(row[j]) for j in self.valued) or self._has_numbers_as_names(row):
            return False
        recurs = [
            row[j] in cells
            for j, cells in enumerate(self.columns)
            if j not in self.valued and row[j] not in NO_VALUE and len(cells) >= max(8, 3 * len(set(cells)))
        ]
        return 2 * sum(recurs) >= len(recurs) if recurs else bool(self.valued)

    def _has_numbers_as_names(self, row: Row) -> bool:
        """pandas numbers its columns from 0, and statistical offices name theirs after years."""
        cells = {j: row[j] for j in sorted(self.valued) if row[j]}
        if not cells or not all(re.fullmatch(r"[0-9]{1,5}", cell) for cell in cells.values()):
            return False
        numbers = [int(cell) for cell in cells.values()]
        if len(numbers) > 2 and numbers == list(range(len(numbers))):
            return True
        return all(a < b for a, b in pairwise(numbers)) and all(
            _is_year(cell) and not all(map(_is_year, self.columns[j])) for j, cell in cells.items()
        )

    def _is_units(self, row: Row) -> bool:
        labels = [cell for j, cell in enumerate(row) if j not in self.valued and cell not in NO_VALUE]
        return (
            len(row) > 1
            and any(_is_word(row[j]) and row[j] not in self.columns[j][1:] for j in self.valued)
            and not any(_is_value(row[j]) for j in self.valued)
            and all(cell[0] in "([" for cell in labels)
        )

    def _check_nothing_above(self, at: int) -> None:
        """`x` above `1,5` may be the name of a column of decimal commas."""
        if at and self.places[at - 1] + 1 == self.places[at] and not _NOTE.match("".join(self.rows[at - 1])):
            above, first = self.grid.lines[self.places[at - 1 : at + 1]]
            raise TableError(
                f"Line {above:,} has fewer names than line {first:,} has values. If it is a title, pass "
                "--no-header or --header; if the separator was mistaken, name the --separator."
            )


def _breadth(row: Row) -> int:
    if row[0].startswith("# "):
        return 0
    return len(row) if all(row[1:]) else sum(map(bool, row))  # R and pandas give row labels no name.


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell not in NO_VALUE and not _is_value(cell)


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and "1900" <= cell <= "2100"


def _stripped(row: tuple[str | None, ...]) -> Row:
    return [(cell or "").strip(PADDING) for cell in row]


def _is_filled(column: pl.Series) -> Array:
    # Most cells start with a visible ASCII character, and comparing is quicker than trimming.
    is_filled = ((column >= "!") & (column < "\x7f")).fill_null(False).to_numpy(writable=True)
    rest = np.flatnonzero(~is_filled)
    is_filled[rest] = (trimmed(column[rest]) != "").fill_null(False).to_numpy()
    return is_filled


def _take(cells: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return cells.slice(int(rows[0]), len(rows)) if rows[-1] - rows[0] + 1 == len(rows) else cells[rows]


def _count_filled(cells: pl.DataFrame) -> Array:
    """Of each row's cells, up to three: most rows are settled by their first columns."""
    counts = np.zeros(cells.height, np.int8)
    for j in range(cells.width):
        open_rows = np.flatnonzero(counts < 3)
        if len(open_rows) <= 100:  # Then going by rows is quicker.
            counts[open_rows] = [min(3, sum(map(bool, _stripped(row)))) for row in cells[open_rows].rows()]
            break
        counts[open_rows] += _is_filled(
            cells[:, j] if len(open_rows) == len(counts) else cells[:, j][open_rows]
        )
    return counts


def _repeats(cells: pl.DataFrame, names: Row) -> Array:
    """The rows that hold the names again, as where files were joined."""
    if sum(map(bool, names)) < 2:  # A lone name may be a value as well.
        return np.zeros(0, np.intp)
    j = names.index(max(names, key=len))
    rows = cells[:, j].str.contains(names[j], literal=True).arg_true().to_numpy().astype(np.intp)
    return rows[np.array([_stripped(row) == names for row in cells[rows].iter_rows()], bool)]


def _drop_notes(grid: Grid, is_data: Array, filled: Array, repeats: Array, width: int, top: _Top) -> None:
    """Comment lines, and the notes and totals that end a table or stand above the next."""
    if width > 1:
        lone = np.flatnonzero(is_data & (grid.n_fields < width))
        is_data[lone[grid.cells[:, 0][lone].str.starts_with("#").fill_null(False).to_numpy()]] = False
    for end in [*repeats[1:][:1000].tolist(), len(is_data)]:
        tail = np.flatnonzero(is_data[:end])[1:][-_MAX_TITLES:].tolist()
        for place in reversed(tail):
            row = _stripped(grid.cells.row(place))
            at, text = next((j, cell) for j, cell in enumerate(row) if cell)
            is_lone = width > 1 and filled[place] == 1 and _is_word(text)
            is_brief = filled[place] <= 2 and 2 * filled[place] <= width and _is_word(text)
            is_apart = not filled[max(0, place - 3) : place].all() and (is_lone or at in top.valued)
            # In a short table, "average" may well be a level with one row.
            is_mean = text.lower() in ("average", "mean") and (len(tail) > 10 or at in top.valued)
            if top.valued and (is_mean or _TOTAL.fullmatch(text)):
                is_note = (trimmed(grid.cells[:, at]) == text).sum() <= max(1, len(repeats))
            elif is_lone and (end < len(is_data) or grid.n_fields[place] < width):
                is_note = True
            else:
                is_note = is_brief and (is_apart or _NOTE.match(text) is not None)
            if not is_note:
                break
            is_data[place] = False


def _lacks_first_name(grid: Grid, is_data: Array, width: int) -> bool:
    """R's `write.table` gives the row labels no place in the header."""
    return (
        grid.separator in (" ", "\t")
        and bool((grid.n_fields[is_data] == width + 1).all())
        and bool(_is_filled(grid.cells[:, width])[is_data].any())
    )


def _used_columns(grid: Grid, is_data: Array, names: Row | None, width: int) -> list[int]:
    """Those with a name or a value. Too many or too few fields in a row may be in the wrong places."""
    first = _stripped(grid.cells.row(int(is_data.argmax())))
    columns = [
        j
        for j, column in enumerate(grid.cells)
        if (names and names[j]) or first[j] or _is_filled(column)[is_data].any()
    ]
    is_ragged = is_data & (grid.n_fields <= max((j for j in columns if j < width), default=0))
    for j in columns:
        if j >= width:
            is_ragged |= is_data & _is_filled(grid.cells[:, j])
    if is_ragged.any():
        at, count = int(is_ragged.argmax()), int(is_ragged.sum())
        others = f" {counted(count - 1, 'more line')} will need the same." if count > 1 else ""
        raise TableError(
            f"Line {grid.lines[at]:,} has {counted(int(grid.n_fields[at]), 'field')} where the table "
            f"has {width:,}, with {grid.separator!r} as the separator. Complete the line, quote values that "
            f"hold the separator, or name another --separator.{others}"
        )
    return columns


def _report(grid: Grid, skipped: Array) -> None:
    if len(skipped):
        shown = [
            f"line {grid.lines[place]:,} ({quoted(' '.join(filter(None, _stripped(grid.cells.row(place)))))})"
            for place in skipped[:4].tolist()
        ]
        more = f" and {len(skipped) - 4:,} more" if len(skipped) > 4 else ""
        note(f"Skipped as titles, notes or totals: {', '.join(shown)}{more}.")


def _unique(names: Row) -> Row:
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    # Polars takes these two kinds of name for patterns.
    names = [name + "_" * bool(re.fullmatch(r"\*|\^.*\$", name)) for name in names]
    taken, counts, result, renamed = set(names), Counter[str](), [], []
    for name in names:
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            taken.add(name := f"{name}_{counts[name]}")
            renamed.append(name)
        result.append(name)
    if renamed:
        note(f"Some columns share a name, so the later ones are called {listing(renamed)}.")
    return result
