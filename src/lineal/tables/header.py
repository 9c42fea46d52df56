"""Where a table starts: which of its first lines are titles, which holds the names, and which are data."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from itertools import pairwise
from statistics import median_low

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.tables.cells import NO_VALUE, Grid, stripped
from lineal.tables.options import TableError

MAX_TITLES = 60
NOTE = re.compile(r"(?i)[#*©`(]|(sources?|notes?|end)\b|.*[:\uff1a](\s|$)|(\S+\s+){4}|注|备注|来源|数据来源")
_SAMPLE_CELLS, _SAMPLE_ROWS = 50_000, 500
_VALUE = re.compile(r"[-+\u2212(]?[$€£¥]? ?[.,]?\d[\d\s.,:/'+\-eETZ]*[%)€]?|(?i:true|false|-?inf)")

Row = list[str]


def rows_at_top(grid: Grid) -> int:
    """How many lines with anything in them `Top` wants to see."""
    return max(10, min(_SAMPLE_ROWS, _SAMPLE_CELLS // grid.cells.width))


class Top:
    """The first lines that have anything in them."""

    def __init__(self, grid: Grid, used: Array) -> None:
        self.grid = grid
        self.places = used[: rows_at_top(grid)]
        self.rows = [stripped(row) for row in grid.cells[self.places].rows()]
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
        for i in range(min(MAX_TITLES, len(self.rows) - 2), 0, -1):
            row, above = self.rows[i], self.rows[:i]
            if not self.valued or row in above or not all(is_word(row[j]) for j in self.valued):
                continue
            widest = max(map(_breadth, above))
            is_apart = self.places[i] > self.places[i - 1] + 1 and widest <= 2
            if self.filled[i] >= self.typical and (widest < self.filled[i] or is_apart):
                return i
        return self.first_full

    def _is_data(self, at: int) -> bool:
        row = self.rows[at]
        if any(is_word(row[j]) for j in self.valued) or self._has_numbers_as_names(row):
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
            and any(is_word(row[j]) and row[j] not in self.columns[j][1:] for j in self.valued)
            and not any(_is_value(row[j]) for j in self.valued)
            and all(cell[0] in "([" for cell in labels)
        )

    def _check_nothing_above(self, at: int) -> None:
        """`x` above `1,5` may be the name of a column of decimal commas."""
        if at and self.places[at - 1] + 1 == self.places[at] and not NOTE.match("".join(self.rows[at - 1])):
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


def is_word(cell: str) -> bool:
    return cell not in NO_VALUE and not _is_value(cell)


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and "1900" <= cell <= "2100"


def unique_names(names: Row, tell: Callable[[str], None]) -> Row:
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
        tell(f"Some columns share a name, so the later ones are called {listing(renamed)}.")
    return result
