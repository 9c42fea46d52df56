"""What each column of text holds, and the error for a cell that does not fit in."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import polars as pl

from lineal.runtime.errors import counted
from lineal.tables import dates, numbers
from lineal.tables.cells import NO_VALUE, quoted, trimmed, without
from lineal.tables.column import Column, Condition
from lineal.tables.labels import match_levels, read_labels
from lineal.tables.notes import note
from lineal.tables.options import ReadOptions, TableError
from lineal.tables.plain import plain_numbers

# How to read a column: as numbers, dates, times of day, any labels, these levels, or as it stands.
Type = Literal["numbers", "dates", "durations", "labels", "text"] | tuple[str | int | float | bool, ...]

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 1000, 100
_TRUTH = {"true": True, "false": False}
_VALUE_START = r"^(?:[^A-Za-z]|(?:R|US)\$|[A-Za-z]{3,9} )"  # Rules out codes such as B12 cheaply.
_PADDED_CODE = r"^(0[0-9]+|[0-9]{16,})$"  # Postcodes, and account numbers that a float would round.


class Typist:
    """Types the columns of one table. Where a column is ambiguous, the others' `first_rows` may settle it.

    `describe` tells where a row is, as in "line 7".
    """

    def __init__(
        self,
        first_rows: Callable[[int], pl.DataFrame],
        describe: Callable[[int], str],
        separator: str | None,
        options: ReadOptions,
    ) -> None:
        self._first_rows, self._describe = first_rows, describe
        self._separator, self._options, self._markers = separator, options, [*NO_VALUE, *options.na]
        self._marks: dict[str, str] = {}

    def plain(self, cells: pl.DataFrame) -> dict[str, pl.Series]:
        """Those columns of the next piece that are plainly numbers, with the mark that they had so far."""
        given = self._options.decimal if self._separator else "."
        found = plain_numbers(cells, self._markers, given or ".", self._points_may_group)
        marks = {name: "." for name, values in found.items() if values.dtype.is_float()}
        if given is None and len(found) < cells.width and self._file_mark == ",":
            with_commas = plain_numbers(cells.drop(list(found)), self._markers, ",", self._points_may_group)
            found, marks = found | with_commas, marks | dict.fromkeys(with_commas, ",")
        self._marks = marks | self._marks
        return {
            name: values for name, values in found.items() if marks.get(name) in (None, self._marks.get(name))
        }

    def infer(self, raw: Column) -> Column:
        if dates.may_be_serial(raw.name) and (days := dates.read_serials(raw.map(self._cleaned))):
            note(
                f"Column {raw.name!r} was read as a spreadsheet's dates, in which 45292 is 1 January 2024. "
                f"If it holds numbers, pass --numeric {raw.name!r}."
            )
            return dates.narrowed(days)
        sample = self._cleaned(raw.sample()).drop_nulls()
        if sample.is_empty() and (sample := raw.map(self._cleaned).sample()).is_empty():
            return raw.map(lambda cells: pl.Series(dtype=pl.Float64).clear(len(cells)))
        if _truth(sample).count() == len(sample):
            text = raw.map(self._cleaned)
            if (truth := text.map(_truth)).n_values == text.n_values:
                return truth
        sample = sample.filter(~sample.str.contains("(?i)^[-+]?inf(inity)?$"))  # No evidence of labels.
        if (sample.str.contains(r"\d") & sample.str.contains(_VALUE_START)).sum() * 2 > len(sample):
            readings = numbers.read_numbers(Column.of(sample))
            if max(readings.point.n_values, readings.comma.n_values) * 2 > len(sample):
                return self._mostly_numbers(raw)
            if max(each.n_values for each in dates.read_dates(Column.of(sample))) * 2 > len(sample):
                return self.convert(raw, "dates")
            if dates.read_times(sample).count() == len(sample):
                text = raw.map(self._cleaned)
                if (times := text.map(dates.read_times)).n_values == text.n_values:
                    return times
        return read_labels(raw, self._options.na)

    def _as_labels(self, raw: Column) -> Column:
        """Labels that are all numbers get that order, so that 2 comes before 10."""
        labels = read_labels(raw, self._options.na, exact=True)
        if labels.any(lambda cells: _is_stray(cells, cells.cast(pl.Float64, strict=False))):
            return labels
        levels = labels.tally()["value"].sort()
        ordered = pl.Enum(levels[levels.cast(pl.Float64).arg_sort()])
        return labels.map(lambda cells: cells.cast(ordered))

    def convert(self, raw: Column, wanted: Type) -> Column:
        if wanted == "text":
            return raw
        if wanted == "labels":
            return self._as_labels(raw)
        if isinstance(wanted, tuple) and all(isinstance(level, str) for level in wanted):
            return match_levels(raw, [str(level) for level in wanted], self._options.na)
        text = raw.map(self._cleaned)
        if wanted == "dates":
            return dates.narrowed(
                dates.read_serials(text) or self._complete(text, self._dates(text), "dates")
            )
        if wanted == "durations":
            return self._complete(text, text.map(dates.read_times), "times of day")
        if text.n_values and not text.any(lambda cells: _is_stray(cells, _truth(cells))):
            return text.map(_truth)
        return self._finite(text, self._numbers(text))

    def _cleaned(self, cells: pl.Series) -> pl.Series:
        return without(trimmed(cells), self._markers)

    def _points_may_group(self) -> bool:
        """Whether `25.461` may be a whole number. A sheet stores its numbers as numbers."""
        if self._separator is None or self._options.decimal:
            return False
        return self._file_mark == "," or (self._file_mark is None and self._separator == ";")

    def _mostly_numbers(self, raw: Column) -> Column:
        text = raw.map(self._cleaned)
        if not text.any(_has("[^0-9]")) and (at := text.find(_has(_PADDED_CODE))) is not None:
            note(
                f"Column {raw.name!r} holds codes such as {quoted(text[at])}, so it was read as labels. "
                f"If they are numbers, pass --numeric {raw.name!r}."
            )
            return read_labels(text, (), exact=True)
        values = self._numbers(text)
        if values.n_values < text.n_values and _are_labels(text, values):
            note(
                f"{self._misfit(text, values, _is_stray, 'numbers')[0]} So it was read as labels. "
                "If that value means missing, name it with --na."
            )
            return read_labels(raw, self._options.na)
        return self._finite(text, values)

    def _numbers(self, text: Column) -> Column:
        readings = numbers.read_numbers(text)
        if readings.unit not in ("", "%"):
            note(f"Column {text.name!r} was read as numbers, without the unit {readings.unit!r}.")
        if self._separator is None and not text.any(_has(",")):
            return readings.point
        mark = self._options.decimal or readings.mark
        if mark or (at := readings.point.find(pl.Series.ne, readings.comma)) is None:
            return readings.given(mark or ".")
        place = f"Column {text.name!r} has {quoted(text[at])} on {self._describe(at)}"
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

    def _dates(self, text: Column) -> Column:
        readings = dates.read_dates(text)
        order = self._options.dates or readings.order
        if order or (at := readings.day_first.find(pl.Series.ne, readings.month_first)) is None:
            return readings.given(order or "day-first")
        if self._file_order is None:
            raise TableError(
                f"Column {text.name!r} has the date {quoted(text[at])} on {self._describe(at)}, and "
                "nothing in the file says which number is the month. Pass --dates day-first or month-first."
            )
        return readings.given(self._file_order)

    @cached_property
    def _top(self) -> list[pl.Series]:
        return [
            cells for cells in self._first_rows(_SAMPLE_ROWS)[:, :_SAMPLE_COLUMNS] if cells.dtype == pl.String
        ]

    def _samples(self, pattern: str) -> list[Column]:
        return [Column.of(self._cleaned(cells)) for cells in self._top if cells.str.contains(pattern).any()]

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark of the columns that leave no doubt, if they agree."""
        if not self._samples(r"[0-9],[0-9]") and self._separator != ";":
            return "."
        readings = ((text, numbers.read_numbers(text)) for text in self._samples(r"[0-9][.,][0-9]"))
        marks = {
            each.mark
            for text, each in readings
            if each.mark and each.given(each.mark).n_values == text.n_values
        }
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _file_order(self) -> str | None:
        orders = {dates.read_dates(text).order for text in self._samples(r"[0-9][-/][0-9]")} - {None}
        return orders.pop() if len(orders) == 1 else None

    def _complete(self, text: Column, values: Column, kind: str) -> Column:
        if values.n_values < text.n_values:
            raise self._refusal(text, values, _is_stray, kind)
        return values

    def _finite(self, text: Column, values: Column) -> Column:
        if self._complete(text, values, "numbers").any(pl.Series.is_infinite):
            raise self._refusal(text, values, lambda _, each: each.is_infinite(), "finite numbers")
        return numbers.narrowed(values)

    def _refusal(self, text: Column, values: Column, is_misfit: Condition, kind: str) -> TableError:
        fault, cell = self._misfit(text, values, is_misfit, kind)
        return TableError(
            f"{fault} Correct it, or pass --na {cell} if it means missing, "
            f"or --categorical {text.name!r} if the column holds labels."
        )

    def _misfit(self, text: Column, values: Column, is_misfit: Condition, kind: str) -> tuple[str, str]:
        """A sentence about the first such cell, and that cell."""
        at, count = text.find(is_misfit, values) or 0, text.count(is_misfit, values)
        cell, others = quoted(text[at]), f" ({counted(count, 'such cell')} in all)" if count > 1 else ""
        return f"Column {text.name!r} holds {kind}, but {self._describe(at)} has {cell}{others}.", cell


def note_if_values(stored: pl.Series) -> None:
    """Parquet's types are kept, but one `?` among numbers makes pandas store them all as text."""
    sample = Column.of(stored).sample().unique()
    if len(sample) <= 20:
        return
    if 2 * sample.cast(pl.Float64, strict=False).count() > len(sample):
        note(
            f"Column {stored.name!r} is stored as text, so its numbers were read as labels. "
            f"If they are not, pass --numeric {stored.name!r}."
        )
    elif 2 * dates.read_dates(Column.of(sample)).day_first.n_values > len(sample):
        note(f"Column {stored.name!r} is stored as text, so each of its dates was read as a label.")


def _are_labels(text: Column, values: Column) -> bool:
    """Whether words among numbers are part of a code, as in 2, 4, more or 007, 012, X15, and no slip."""
    strays = text.map(lambda cells, each: cells.filter(_is_stray(cells, each)), values)
    if strays.n_values < 3 or 10 * strays.n_values <= text.n_values or strays.any(_has(r"^[^\p{L}+<>]*$")):
        return False
    return len(text.tally(12)) <= 12 or len(strays.tally(20)) > 20 or text.any(_has(_PADDED_CODE))


def _has(pattern: str) -> Condition:
    return lambda cells: cells.str.contains(pattern)


def _is_stray(cells: pl.Series, values: pl.Series) -> pl.Series:
    return values.is_null() & cells.is_not_null()


def _truth(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
