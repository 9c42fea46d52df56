"""What each column of text holds, and the error for a cell that does not fit in."""

from functools import cached_property
from typing import Literal

import polars as pl

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.tables import dates, numbers
from lineal.tables.cells import NO_VALUE, quoted, trimmed, without
from lineal.tables.labels import match_levels, read_labels
from lineal.tables.notes import note
from lineal.tables.options import ReadOptions, TableError
from lineal.tables.plain import plain_numbers

# What a column must be read as: numbers, dates, times of day, or labels with these levels.
Type = Literal["numbers", "dates", "durations"] | tuple[str | int | float | bool, ...]

_SAMPLE, _SAMPLE_COLUMNS = 1000, 100
_TRUTH = {"true": True, "false": False}
_PADDED_CODE = r"^(0[0-9]+|[0-9]{16,})$"  # Postcodes, and account numbers that a float would round.


class Typist:
    """Types the columns of one table. Where a column is ambiguous, the others may settle it."""

    def __init__(
        self, cells: pl.DataFrame, lines: Array, separator: str | None, options: ReadOptions
    ) -> None:
        self._cells, self._lines, self._separator, self._options = cells, lines, separator, options
        self._markers = [*NO_VALUE, *options.na]

    def plain(self, names: list[str]) -> dict[str, pl.Series]:
        """Those of the columns that are plainly numbers."""
        cells, given = self._cells.select(names), self._options.decimal if self._separator else "."
        found = plain_numbers(cells, self._markers, given or ".", self._points_may_group)
        if given is None and len(found) < len(names) and self._file_mark == ",":
            found |= plain_numbers(cells.drop(list(found)), self._markers, ",", self._points_may_group)
        return found

    def infer(self, raw: pl.Series) -> pl.Series:
        sample = self._values(_spread(raw.drop_nulls())).drop_nulls()
        if sample.is_empty() and (sample := _spread(self._values(raw).drop_nulls())).is_empty():
            return pl.Series(raw.name, [None] * len(raw), pl.Float64)
        if sample.str.to_lowercase().is_in(list(_TRUTH)).all():
            text = self._values(raw)
            if (truth := _truth(text)).count() == text.count():
                return truth
        sample = sample.filter(~sample.str.contains("(?i)^[-+]?inf(inity)?$"))  # No evidence of labels.
        if sample.str.contains(r"\d").sum() * 2 > len(sample):
            readings, days = numbers.read_numbers(sample), dates.read_dates(sample)
            if max(readings.point.count(), readings.comma.count()) * 2 > len(sample):
                return self._mostly_numbers(raw)
            if max(days.day_first.count(), days.month_first.count()) * 2 > len(sample):
                return self.convert(raw, "dates")
            if dates.read_times(sample).count() == len(sample):
                text = self._values(raw)
                if (times := dates.read_times(text)).count() == text.count():
                    return times
        return read_labels(raw, self._options.na)

    def as_labels(self, raw: pl.Series) -> pl.Series:
        """Labels that are all numbers get that order, so that 2 comes before 10."""
        labels = read_labels(raw, self._options.na, exact=True)
        levels = labels.drop_nulls().unique().sort()
        values = levels.cast(pl.Float64, strict=False)
        return labels if values.null_count() else labels.cast(pl.Enum(levels[values.arg_sort()]))

    def convert(self, raw: pl.Series, wanted: Type) -> pl.Series:
        if isinstance(wanted, tuple) and all(isinstance(level, str) for level in wanted):
            return match_levels(raw, [str(level) for level in wanted], self._options.na)
        text = self._values(raw)
        if wanted == "dates":
            return dates.narrowed(self._complete(text, self._dates(text), "dates"))
        if wanted == "durations":
            return self._complete(text, dates.read_times(text), "times of day")
        if (truth := _truth(text)).count() == text.count() > 0:
            return truth
        return self._finite(text, self._complete(text, self._numbers(text), "numbers"))

    def _values(self, raw: pl.Series) -> pl.Series:
        return without(trimmed(raw), self._markers)

    def _points_may_group(self) -> bool:
        """Whether `25.461` may be a whole number. A sheet stores its numbers as numbers."""
        if self._separator is None or self._options.decimal:
            return False
        return self._file_mark == "," or (self._file_mark is None and self._separator == ";")

    def _mostly_numbers(self, raw: pl.Series) -> pl.Series:
        text = self._values(raw)
        if text.str.contains("^[0-9]+$").all() and len(codes := text.filter(text.str.contains(_PADDED_CODE))):
            note(
                f"Column {raw.name!r} holds codes such as {quoted(codes[0])}, so it was read as labels. "
                f"If they are numbers, pass --numeric {raw.name!r}."
            )
            return read_labels(text, (), exact=True)
        values = self._numbers(text)
        is_stray = values.is_null() & text.is_not_null()
        if is_stray.any() and _are_labels(text, text.filter(is_stray)):
            note(
                f"{self._describe(text, is_stray, 'numbers')} So it was read as labels. If that value means "
                "missing, name it with --na."
            )
            return read_labels(raw, self._options.na)
        return self._finite(text, self._complete(text, values, "numbers"))

    def _numbers(self, text: pl.Series) -> pl.Series:
        readings = numbers.read_numbers(text)
        if readings.unit not in ("", "%"):
            note(f"Column {text.name!r} was read as numbers, without the unit {readings.unit!r}.")
        if self._separator is None and not text.str.contains(",", literal=True).any():
            return readings.point
        mark = self._options.decimal or readings.mark
        if mark or not (differs := readings.point != readings.comma).any():
            return readings.given(mark or ".")
        at = int(differs.arg_true()[0])
        place = f"Column {text.name!r} has {quoted(text[at])} on line {self._lines[at]:,}"
        has_points = "." in text[at]
        mark = self._file_mark or ("." if has_points or self._separator == "," else None)
        if mark is None:
            raise TableError(
                f"{place}, which is {readings.point[at]:.15g} with --decimal . and {readings.comma[at]:.15g} "
                "with --decimal , and nothing in the file says which. Pass one of those."
            )
        if not self._file_mark or (mark == ",") == has_points:  # A guess, or a mark taken for thousands.
            other = "," if mark == "." else "."
            reason = " to agree with the other columns" if self._file_mark else ""
            note(
                f"{place}, which was read as {readings.given(mark)[at]:.15g}{reason}. "
                f"If it is {readings.given(other)[at]:.15g}, pass --decimal {other}"
            )
        return readings.given(mark)

    def _dates(self, text: pl.Series) -> pl.Series:
        readings = dates.read_dates(text)
        differs = readings.day_first != readings.month_first
        order = self._options.dates or readings.order or (self._file_order if differs.any() else "day-first")
        if order is None:
            at = int(differs.arg_true()[0])
            raise TableError(
                f"Column {text.name!r} has the date {quoted(text[at])} on line {self._lines[at]:,}, and "
                "nothing in the file says which number is the month. Pass --dates day-first or month-first."
            )
        return readings.given(order)

    def _samples(self, pattern: str) -> list[pl.Series]:
        texts = (column for column in self._cells[:_SAMPLE, :_SAMPLE_COLUMNS] if column.dtype == pl.String)
        return [self._values(text) for text in texts if text.str.contains(pattern).any()]

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark of the columns that leave no doubt, if they agree."""
        if not self._samples(r"[0-9],[0-9]") and self._separator != ";":
            return "."
        readings = ((text, numbers.read_numbers(text)) for text in self._samples(r"[0-9][.,][0-9]"))
        marks = {
            each.mark
            for text, each in readings
            if each.mark and each.given(each.mark).count() == text.count()
        }
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _file_order(self) -> str | None:
        orders = {dates.read_dates(text).order for text in self._samples(r"[0-9][-/][0-9]")} - {None}
        return orders.pop() if len(orders) == 1 else None

    def _complete(self, text: pl.Series, values: pl.Series, kind: str) -> pl.Series:
        if values.count() < text.count():
            is_stray = values.is_null() & text.is_not_null()
            first = quoted(text.filter(is_stray)[0])
            raise TableError(
                f"{self._describe(text, is_stray, kind)} Correct it, or pass --na {first} "
                f"if it means missing, or --categorical {text.name!r} if the column holds labels."
            )
        return values

    def _describe(self, text: pl.Series, is_stray: pl.Series, kind: str) -> str:
        at, count = int(is_stray.arg_true()[0]), int(is_stray.sum())
        others = f" ({counted(count, 'such cell')} in all)" if count > 1 else ""
        return (
            f"Column {text.name!r} holds {kind}, but line {self._lines[at]:,} has {quoted(text[at])}{others}."
        )

    def _finite(self, text: pl.Series, values: pl.Series) -> pl.Series:
        is_infinite = values.is_infinite().fill_null(False)
        if is_infinite.any():
            self._complete(text.set(values.is_null(), None), values.set(is_infinite, None), "finite numbers")
        return numbers.narrowed(values)


def note_if_values(stored: pl.Series) -> None:
    """Parquet's types are kept, but one `?` among numbers makes pandas store them all as text."""
    sample = _spread(stored).drop_nulls().unique()
    if len(sample) <= 20:
        return
    if 2 * sample.cast(pl.Float64, strict=False).count() > len(sample):
        note(
            f"Column {stored.name!r} is stored as text, so its numbers were read as labels. "
            f"If they are not, pass --numeric {stored.name!r}."
        )
    elif 2 * dates.read_dates(sample).day_first.count() > len(sample):
        note(f"Column {stored.name!r} is stored as text, so each of its dates was read as a label.")


def _are_labels(text: pl.Series, strays: pl.Series) -> bool:
    """Whether words among numbers are part of a code, as in 2, 4, more or 007, 012, X15, and no slip."""
    if len(strays) < 3 or 10 * len(strays) <= text.count() or not strays.str.contains(r"[\p{L}+<>]").all():
        return False
    return text.n_unique() <= 12 or strays.n_unique() > 20 or bool(text.str.contains(_PADDED_CODE).any())


def _spread(column: pl.Series) -> pl.Series:
    return column.gather_every(len(column) // _SAMPLE + 1)


def _truth(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
