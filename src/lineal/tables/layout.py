"""Which records are rows of the table, and which are comments, notes, totals or the header again."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.tables.cells import Grid, quoted, stripped, trimmed
from lineal.tables.header import MAX_TITLES, NOTE, Row, Top, is_word, rows_at_top, unique_names
from lineal.tables.labels import tidy
from lineal.tables.options import NoRowsError, TableError

_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|totale|合计|总计|合計|итого):?")
_MAX_TABLES = 1000  # Past so many headers, notes are no longer looked for above each.
_HELD_ROWS = MAX_TITLES + 4  # These wait for the next grid, which may show that they are notes.


class Body(NamedTuple):
    """Data rows, as the file spells them, under their names."""

    cells: pl.DataFrame
    lines: Array


class _Window(NamedTuple):
    """Records, how many of each one's cells are filled (up to three), and which are data so far."""

    grid: Grid
    filled: Array
    is_data: Array

    @classmethod
    def of(cls, grid: Grid) -> "_Window":
        filled = _count_filled(grid.cells)
        return cls(grid, filled, filled > 0)

    def part(self, rows: slice) -> "_Window":
        cells, lines, n_fields, *_ = self.grid
        grid = self.grid._replace(cells=cells[rows], lines=lines[rows], n_fields=n_fields[rows])
        return _Window(grid, self.filled[rows], self.is_data[rows])

    def then(self, grid: Grid) -> "_Window":
        before, after = self.grid, _Window.of(grid)
        grid = grid._replace(
            cells=pl.concat([before.cells, grid.cells], how="diagonal"),
            lines=np.append(before.lines, grid.lines),
            n_fields=np.append(before.n_fields, grid.n_fields),
        )
        return _Window(grid, np.append(self.filled, after.filled), np.append(self.is_data, after.is_data))

    def has_value(self, column: int) -> Array:
        """Which rows of data have."""
        if column >= self.grid.cells.width:
            return np.zeros_like(self.is_data)
        return self.is_data & _is_filled(self.grid.cells[:, column])


class Layout:
    """`read` starts the file anew. The few questions that the top cannot settle take another pass."""

    def __init__(
        self,
        read: Callable[[], Iterator[Grid]],
        header: bool | None,
        expected: Collection[str],
        tell: Callable[[str], None],
    ) -> None:
        self._read, self._tell, self._counts = read, tell, dict[tuple[int, str], int]()
        grids = read()
        start, self._n_grids = _Window.of(next(grids)), 1
        while not start.grid.is_last and start.is_data.sum() < rows_at_top(start.grid):
            start, self._n_grids = start.then(next(grids)), self._n_grids + 1
        self._start, self.separator = start, start.grid.separator
        self._unread: Iterator[Grid] | None = grids
        if not len(used := np.flatnonzero(start.filled)):
            raise NoRowsError("The file is empty.")
        top = Top(start.grid, used)
        first, names_row = top.find_header(header, expected)
        self._valued, self.has_header = top.valued, names_row is not None
        self._header = [] if names_row is None else top.rows[names_row]
        self._header_line = 0 if names_row is None else start.grid.lines[used[names_row]]
        self._n_fields = top.width if names_row is None else int(start.grid.n_fields[used[names_row]])
        start.is_data[: used[first] if first < len(used) else None] = False
        headers = self._mark(start, 0, 0)
        self._n_seen = len(headers)
        self._n_above = np.count_nonzero(headers < used[min(first, len(used) - 1)])
        if not any(window.is_data.any() for window in self._windows()):
            raise NoRowsError(
                "The file has column names but no rows." if self._header else "The file has no rows."
            )

        names, self._width = self._header, self._n_fields
        if names and self._lacks_first_name():
            names, self._width = ["", *names], self._width + 1
        self._columns = self._used_columns(names)
        self.names = unique_names([tidy(names[j]) if names else "" for j in self._columns], tell)
        if not names and header is None:
            tell(
                f"The first row looks like data, so the columns are called column_1 to "
                f"column_{len(self.names)}. If it holds their names, pass --header."
            )

    def bodies(self, keep_empty: bool = False) -> Iterator[Body]:
        """`keep_empty` keeps the empty rows inside a table, unless they set several tables apart."""
        windows, shown, n_skipped, has_begun = self._windows(), list[str](), 0, False
        for window in windows:
            grid, filled, is_data = window
            if (is_ragged := self._find_ragged(window)).any():
                n_more = is_ragged.sum() - 1 + sum(self._find_ragged(each).sum() for each in windows)
                raise self._ragged_error(grid, int(is_ragged.argmax()), int(n_more))
            skipped = np.flatnonzero((filled > 0) & ~is_data & (grid.lines != self._header_line))
            shown += [_describe(grid, place) for place in skipped[: 4 - len(shown)].tolist()]
            n_skipped += len(skipped)
            if not len(rows := np.flatnonzero(is_data)):
                continue
            if keep_empty:
                is_empty = (filled == 0) & (grid.n_fields >= self._width)
                is_empty[: 0 if has_begun else rows[0]] = False
                is_empty[rows[-1] if grid.is_last else len(is_empty) :] = False
                if is_empty.any() and self._n_headers == self._n_above:
                    rows = np.flatnonzero(is_data | is_empty)
            cells, has_begun = _take(grid.cells[:, self._columns], rows), True
            cells.columns = self.names
            yield Body(cells, grid.lines[rows])
        if shown:
            more = f" and {n_skipped - 4:,} more" if n_skipped > 4 else ""
            self._tell(f"Skipped as titles, notes or totals: {', '.join(shown)}{more}.")

    def _windows(self) -> Iterator[_Window]:
        """All records, each once."""
        window, n_seen, grids = self._start, self._n_seen, None
        while not window.grid.is_last:
            rows = np.flatnonzero(window.is_data)
            cut = int(rows[-_HELD_ROWS]) if len(rows) > _HELD_ROWS else 0
            if cut:
                yield window.part(slice(cut))
            if grids is None:  # The first pass goes on where reading the top has stopped.
                grids, self._unread = self._unread or islice(self._read(), self._n_grids, None), None
            held = window.part(slice(cut, None))
            window = held.then(next(grids))
            n_seen += len(self._mark(window, len(held.filled), n_seen))
        yield window

    def _mark(self, window: _Window, start: int, n_seen: int) -> Array:
        """Strike out what is not data from `start` on, and the notes above that. Returns the headers."""
        grid, is_data = window.grid, window.is_data
        headers = start + _repeats(grid.cells[start:], self._header)
        is_data[headers] = False
        if self._n_fields > 1:
            lone = np.flatnonzero(is_data & (grid.n_fields < self._n_fields))
            is_data[lone[grid.cells[:, 0][lone].str.starts_with("#").fill_null(False).to_numpy()]] = False
        ends = headers[max(0, 1 - n_seen) : max(0, 1 + _MAX_TABLES - n_seen)].tolist()
        for end in ends + [len(is_data)] * grid.is_last:
            tail = np.flatnonzero(is_data[:end])[1:][-MAX_TITLES:].tolist()
            for place in reversed(tail):
                if not self._is_note(window, place, len(tail), end < len(is_data)):
                    break
                is_data[place] = False
        return headers

    def _is_note(self, window: _Window, place: int, n_rows: int, is_above_header: bool) -> bool:
        """Whether the last row of a table is rather a note or a total."""
        grid, filled, width = window.grid, window.filled, self._n_fields
        at, text = next((j, cell) for j, cell in enumerate(stripped(grid.cells.row(place))) if cell)
        # In a short table, "average" may well be a level with one row.
        is_mean = text.lower() in ("average", "mean") and (n_rows > 10 or at in self._valued)
        if self._valued and (is_mean or _TOTAL.fullmatch(text)):
            return (count := self._count(at, text)) == 1 or count <= self._n_headers
        is_lone = width > 1 and filled[place] == 1 and is_word(text)
        if is_lone and (is_above_header or grid.n_fields[place] < width):
            return True
        is_brief = filled[place] <= 2 and 2 * filled[place] <= width and is_word(text)
        is_apart = not filled[max(0, place - 3) : place].all() and (is_lone or at in self._valued)
        return bool(is_brief and (is_apart or NOTE.match(text)))

    def _all_cells(self) -> Iterator[pl.DataFrame]:
        return (grid.cells for grid in ([self._start.grid] if self._start.grid.is_last else self._read()))

    def _count(self, column: int, text: str) -> int:
        if (column, text) not in self._counts:
            wide = (cells for cells in self._all_cells() if column < cells.width)
            self._counts[column, text] = sum(int((trimmed(cells[:, column]) == text).sum()) for cells in wide)
        return self._counts[column, text]

    @cached_property
    def _n_headers(self) -> int:
        return sum(len(_repeats(cells, self._header)) for cells in self._all_cells())

    def _lacks_first_name(self) -> bool:
        """R's `write.table` gives the row labels no place in the header."""
        return (
            self.separator in (" ", "\t")
            and all((each.grid.n_fields[each.is_data] == self._width + 1).all() for each in self._windows())
            and any(each.has_value(self._width).any() for each in self._windows())
        )

    def _used_columns(self, names: Row) -> list[int]:
        """Those with a name or a value."""
        unused, windows = [j for j in range(self._width) if not (names and names[j])], self._windows()
        while unused and (window := next(windows, None)):
            if window.is_data.any():
                first = stripped(window.grid.cells.row(int(window.is_data.argmax())))
                unused = [j for j in unused if not any(first[j : j + 1]) and not window.has_value(j).any()]
        return sorted(set(range(self._width)).difference(unused))

    def _find_ragged(self, window: _Window) -> Array:
        """With too many or too few fields, a row's values may be in the wrong places."""
        is_ragged = window.is_data & (window.grid.n_fields <= max(self._columns, default=0))
        for column in range(self._width, window.grid.cells.width):
            is_ragged |= window.has_value(column)
        return is_ragged

    def _ragged_error(self, grid: Grid, at: int, n_more: int) -> TableError:
        others = f" {counted(n_more, 'more line')} will need the same." if n_more else ""
        return TableError(
            f"Line {grid.lines[at]:,} has {counted(int(grid.n_fields[at]), 'field')} where the table "
            f"has {self._width:,}, with {grid.separator!r} as the separator. Complete the line, quote values "
            f"that hold the separator, or name another --separator.{others}"
        )


def _describe(grid: Grid, place: int) -> str:
    return f"line {grid.lines[place]:,} ({quoted(' '.join(filter(None, stripped(grid.cells.row(place)))))})"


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
            counts[open_rows] = [min(3, sum(map(bool, stripped(row)))) for row in cells[open_rows].rows()]
            break
        counts[open_rows] += _is_filled(
            cells[:, j] if len(open_rows) == len(counts) else cells[:, j][open_rows]
        )
    return counts


def _repeats(cells: pl.DataFrame, names: Row) -> Array:
    """The rows that hold the names, as they do again where files were joined."""
    named = {j: name for j, name in enumerate(names) if name}
    if len(named) < 2 or max(named) >= cells.width:  # A lone name may be a value as well.
        return np.zeros(0, np.intp)
    j = max(named, key=lambda j: len(names[j]))
    rows = cells[:, j].str.contains(names[j], literal=True).arg_true().to_numpy().astype(np.intp)
    found = ({j: cell for j, cell in enumerate(stripped(row)) if cell} for row in cells[rows].iter_rows())
    return rows[np.array([each == named for each in found], bool)]
