"""Dates and times as people write them."""

import re
from typing import NamedTuple

import polars as pl

from lineal.tables.column import Column

# A pattern, and its format with the day first and with the month first.
_DAYS = [
    (r"\d{4}([-/.])\d\d?\1\d\d?", "%Y{0}%m{0}%d", None),
    (r"\d{4}()年\d\d?月\d\d?日", "%Y年%m月%d日", None),
    (r"\d\d?(\.)\d\d?\.\d{4}", "%d.%m.%Y", None),
    (r"\d\d(\.)\d\d\.\d\d", "%d.%m.%y", None),
    (r"\d\d?([-/])\d\d?\1\d{4}", "%d{0}%m{0}%Y", "%m{0}%d{0}%Y"),
    (r"\d\d?([-/])\d\d?\1\d\d", "%d{0}%m{0}%y", "%m{0}%d{0}%y"),
    (r"\d\d?([- /])[A-Za-z]{3,9}\1\d{4}", "%d{0}%B{0}%Y", None),
    (r"\d\d?([- /])[A-Za-z]{3,9}\1\d\d", "%d{0}%B{0}%y", None),
    (r"[A-Za-z]{3,9} \d\d?(,?) \d{4}", "%B %d{0} %Y", None),
]
_CLOCK = re.compile(
    r"(?P<lead>T|,? |)\d\d?:\d\d(?P<seconds>:\d\d(\.\d+)?)?(?P<half> ?[AaPp][Mm])?"
    r"((?P<utc>Z| UTC| GMT)|(?P<gap> ?)(?P<offset>[-+]\d\d(:?\d\d)?))?",
    re.ASCII,
)
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha)(?![a-z]))|(?<=[a-z])Date$|日期")
_SERIAL_OF_1970 = 25_569
_TRIES = 12  # Different spellings in one column, and stray words among them.


class Readings(NamedTuple):
    """A column read in each order; null where a cell is no such date."""

    day_first: Column
    month_first: Column

    @property
    def order(self) -> str | None:
        """The order that more of the cells allow."""
        lead = self.day_first.n_values - self.month_first.n_values
        return None if not lead else "day-first" if lead > 0 else "month-first"

    def given(self, order: str) -> Column:
        return self.day_first if order == "day-first" else self.month_first


def read_dates(text: Column) -> Readings:
    """Times with a zone become UTC."""
    return Readings(*text.split(_in_each_order))


def _in_each_order(text: pl.Series) -> list[pl.Series]:
    readings = [pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)] * 2
    rest = text
    for _ in range(_TRIES):
        formats = next(filter(None, map(_formats, rest.drop_nulls().head(50))), None)
        if formats is None:
            break
        parsed = {each: _parse(rest, each) for each in set(formats)}
        readings = [reading.fill_null(parsed[each]) for reading, each in zip(readings, formats, strict=True)]
        is_done = readings[0].is_not_null() | readings[1].is_not_null()
        if is_done.sum() == text.count() - rest.count():  # The cell only looked like a date: 2024-02-30.
            is_done |= rest == next(cell for cell in rest.drop_nulls().head(50) if _formats(cell))
        rest = rest.set(is_done.fill_null(False), None)
    return readings


def read_times(text: pl.Series) -> pl.Series:
    """Times of day; null where a cell is none."""
    formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
    times = [pl.first().str.to_time(each, strict=False) for each in formats]
    return text.to_frame("time").select(pl.coalesce(times)).to_series()


def may_be_serial(name: str) -> bool:
    """Whether numbers under this name may be dates that lost their format in a spreadsheet."""
    return _DATE_NAME.search(name) is not None


def read_serials(text: Column) -> Column | None:
    """Days since 30 December 1899, if every cell is such a date from 1954 to 2091."""
    if not text.n_values or text.any(lambda cells: ~cells.str.contains(r"^[2-6][0-9]{4}([.,][0-9]+)?$")):
        return None

    def read(cells: pl.Series) -> pl.Series:
        days = cells.str.replace(",", ".").cast(pl.Float64) - _SERIAL_OF_1970
        return ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))

    return text.map(read)


def narrowed(moments: Column) -> Column:
    """Dates where all are at midnight."""
    has_times = moments.any(lambda each: each != each.dt.truncate("1d"))
    return moments if has_times else moments.map(lambda each: each.dt.date())


def _formats(cell: str) -> tuple[str, str] | None:
    for pattern, day_first, month_first in _DAYS:
        day = re.match(pattern + r"(?!\d)", cell, re.ASCII)
        if day and (clock := _clock_format(cell[day.end() :])) is not None:
            return day_first.format(day[1]) + clock, (month_first or day_first).format(day[1]) + clock
    return None


def _clock_format(text: str) -> str | None:
    if not (clock := _CLOCK.fullmatch(text)):
        return None if text else ""
    half = clock["half"][:-2] + "%p" if clock["half"] else ""
    zone = clock["gap"] + "%#z" if clock["offset"] else clock["utc"] or ""
    return f"{clock['lead']}{'%I' if half else '%H'}:%M{':%S%.f' if clock['seconds'] else ''}{half}{zone}"


def _parse(text: pl.Series, format: str) -> pl.Series:
    moments = text.str.to_datetime(format, time_unit="us", strict=False).dt.replace_time_zone(None)
    # %Y also takes the 24 of 1/2/24, or the 1, for a year of the first century.
    return moments.set((moments.dt.year() < 100).fill_null(False), None)
