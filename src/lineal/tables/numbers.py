"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `12%`, `$5`, `(5)`, `8.5 km`."""

from typing import NamedTuple

import polars as pl

_CURRENCY = r"(?:R\$|US\$|\p{Sc})"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<currency>{_CURRENCY})? ?(?<late_sign>-)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    rf"(?<gap> )?(?:(?<late_currency>{_CURRENCY})|(?<unit>%|[\p{{L}}°][\p{{L}}/]{{0,9}}[23]?))?(?<close>\))?$"
)


def _spelling(point: str, group: str) -> str:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else thousands
    return rf"^(?:[0-9]*|{thousands}|{lakhs})(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Readings(NamedTuple):
    """A column read with each decimal mark; null where a cell is no such number."""

    point: pl.Series
    comma: pl.Series
    unit: str

    @property
    def mark(self) -> str | None:
        """The decimal mark that more of the cells allow."""
        lead = self.comma.null_count() - self.point.null_count()
        return None if not lead else "." if lead > 0 else ","

    def given(self, mark: str) -> pl.Series:
        return self.point if mark == "." else self.comma


def read_numbers(text: pl.Series) -> Readings:
    """All cells must have the same unit and no two another currency, since neither is converted."""
    plain = text.str.normalize("NFKC").str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
    parts = plain.str.extract_groups(_PARTS).struct.unnest()
    found = parts.filter(pl.col("digits").is_not_null())
    units, currencies = pl.col("unit").fill_null(""), pl.coalesce("currency", "late_currency")
    unit, currency = (_commonest(found.select(each).to_series()) for each in (units, currencies))
    if unit not in ("", "%") and not found["gap"].count() and found["digits"].n_unique() <= 10:
        unit = ""  # "4wd" and "2B" are codes.
    is_valid = (
        (units == unit)
        & (currencies == currency).fill_null(True)
        & (pl.col("open").is_null() == pl.col("close").is_null())
    )
    is_negative = (pl.col("sign") == "-") | pl.col("late_sign").is_not_null() | pl.col("open").is_not_null()
    scale = pl.when(is_negative).then(-1.0).otherwise(1.0)

    def read(point: str, group: str) -> pl.Series:
        digits = pl.col("digits").str.replace_many([group, "'", " ", point], ["", "", "", "."])
        value = digits.cast(pl.Float64, strict=False) * scale
        is_number = is_valid & pl.col("digits").str.contains(_SPELLINGS[point])
        values = parts.select(pl.when(is_number).then(value)).to_series()
        # Polars would multiply by 0.01, which is not the nearest number to a hundredth of the value.
        return pl.Series(values.to_numpy() / 100).fill_nan(None) if unit == "%" else values

    return Readings(read(".", ","), read(",", "."), unit)


def _commonest(text: pl.Series) -> str:
    return str(text.drop_nulls().mode().min() or "")


def narrowed(values: pl.Series) -> pl.Series:
    """Integers where all are whole, so that `12` and `12.0` give the same column."""
    if (values.head(100) != values.head(100).floor()).any() or (values != values.floor()).any():
        return values
    return values if (values.abs() >= 2**53).any() else values.cast(pl.Int64)
