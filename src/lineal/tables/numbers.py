"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `12%`, `$5`, `(5)`, `8.5 km`."""

from typing import NamedTuple

import polars as pl

from lineal.tables.column import Column

_CURRENCY = r"(?:R\$|US\$|\p{Sc})"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<currency>{_CURRENCY})? ?(?<late_sign>-)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    rf"(?<gap> )?(?:(?<late_currency>{_CURRENCY})|(?<unit>%|[\p{{L}}°][\p{{L}}/]{{0,9}}[23]?))?(?<close>\))?$"
)
_DIGITS = pl.col("digits")
_MAX_UNITS = 1000  # With more, the column holds no numbers.


def _spelling(point: str, group: str) -> str:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else thousands
    return rf"^(?:[0-9]*|{thousands}|{lakhs})(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Readings(NamedTuple):
    """A column read with each decimal mark; null where a cell is no such number."""

    point: Column
    comma: Column
    unit: str

    @property
    def mark(self) -> str | None:
        """The decimal mark that more of the cells allow."""
        lead = self.point.n_values - self.comma.n_values
        return None if not lead else "." if lead > 0 else ","

    def given(self, mark: str) -> Column:
        return self.point if mark == "." else self.comma


def read_numbers(text: Column) -> Readings:
    """All cells must have the same unit and no two another currency, since neither is converted."""
    parts = text.map(_taken_apart)

    def found(part: pl.Expr) -> Column:
        return parts.map(
            lambda each: each.struct.unnest().select(part.filter(_DIGITS.is_not_null())).to_series()
        )

    units, currencies = pl.col("unit").fill_null(""), pl.coalesce("currency", "late_currency")
    unit, currency = _commonest(found(units)), _commonest(found(currencies))
    if unit not in ("", "%") and not found(pl.col("gap")).n_values and len(found(_DIGITS).tally(10)) <= 10:
        unit = ""  # "4wd" and "2B" are codes.
    is_valid = (
        (units == unit)
        & (currencies == currency).fill_null(True)
        & (pl.col("open").is_null() == pl.col("close").is_null())
    )
    is_negative = (pl.col("sign") == "-") | pl.col("late_sign").is_not_null() | pl.col("open").is_not_null()
    scale = pl.when(is_negative).then(-1.0).otherwise(1.0)

    def read(each: pl.Series, point: str, group: str) -> pl.Series:
        digits = _DIGITS.str.replace_many([group, "'", " ", point], ["", "", "", "."])
        value = digits.cast(pl.Float64, strict=False) * scale
        is_number = is_valid & _DIGITS.str.contains(_SPELLINGS[point])
        values = each.struct.unnest().select(pl.when(is_number).then(value)).to_series()
        # Polars would multiply by 0.01, which is not the nearest number to a hundredth of the value.
        return pl.Series(values.to_numpy() / 100).fill_nan(None) if unit == "%" else values

    point, comma = parts.split(lambda each: [read(each, ".", ","), read(each, ",", ".")])
    return Readings(point, comma, unit)


def _taken_apart(text: pl.Series) -> pl.Series:
    plain = text.str.normalize("NFKC").str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
    return plain.str.extract_groups(_PARTS)


def _commonest(text: Column) -> str:
    counts = text.tally(_MAX_UNITS).rows()
    return min(counts, key=lambda each: (-each[1], each[0]))[0] if counts else ""


def narrowed(values: Column) -> Column:
    """Integers where all are whole, so that `12` and `12.0` give the same column."""
    if values.any(lambda each: (each != each.floor()) | (each.abs() >= 2**53)):
        return values
    return values.map(lambda each: each.cast(pl.Int64))
