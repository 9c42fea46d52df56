"""Columns that would only mislead a model: row numbers, identifiers, constants and free text."""

import re

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.tables.cells import holds_labels
from lineal.tables.column import Column

_MAX_LEVELS = 1_000_000  # Different values are counted no further.
_WORDS = re.compile(r"[A-Z]{2,}|[A-Z]?[a-z]+|[^\W\d_]+")
_IDENTIFIER = {"id", "uuid", "guid", "编号", "序号", "編號"}
# These also name counts and measures, so they only mark a column in which no value repeats.
_NUMBERING = {"no", "nr", "number", "index", "idx", "row", "rownames", "key", "code", "unnamed", "serial"}


def unsuitable(sample: pl.Series, may_be_sparse: bool = False, whole: Column | None = None) -> str | None:
    """Why the column is no predictor, if so. Unless it `may_be_sparse`, its gaps would cost most rows.

    The `whole` column, if this is a random sample of it, is read only where the sample leaves a doubt.
    """
    name, sample, dtype = sample.name, sample.alias(""), sample.dtype  # Polars takes some names for patterns.
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return "not numbers, labels or dates"
    if dtype.is_float() and len(sample) and not sample.null_count() and _is_measured(sample.to_numpy()):
        return None
    values, column = _present(sample), whole or Column.of(sample)
    if values.head(100).n_unique() < 2 and (n_different := len(column.map(_present).tally(1))) < 2:
        return "constant" if n_different else "empty"
    if 2 * len(values) < len(sample) and not may_be_sparse:
        return "mostly empty"
    if holds_labels(sample):
        return _unsuitable_labels(values, column)
    if dtype.is_integer() or (dtype.is_float() and (values == values.floor()).head(100).all()):
        return _unsuitable_integers(name, values, column)
    return None


def _present(values: pl.Series) -> pl.Series:
    return (values.drop_nans() if values.dtype.is_float() else values).drop_nulls()


def _is_measured(values: Array) -> bool:
    """Varied fractions without gaps: the usual case, and a quick test for tables of many columns."""
    top = values[:100]
    return bool(top.min() < top.max() and (top != np.floor(top)).any() and not np.isnan(values).any())


def _is_mostly_different(n_labels: int, n_values: int) -> bool:
    return n_labels > _MAX_LEVELS or (2 * n_labels > n_values and (n_labels > 10 or n_labels == n_values > 4))


def _unsuitable_labels(values: pl.Series, column: Column) -> str | None:
    labels = values.unique().cast(pl.String)
    is_unique = _is_mostly_different(len(labels), len(values))
    if not is_unique and len(labels) <= 100:
        return None
    shown = labels.sort().gather_every(len(labels) // 1000 + 1)
    if shown.str.count_matches(r"\S+").sum() >= 6 * len(shown) or shown.str.len_bytes().sum() > 60 * len(
        shown
    ):
        return "free text"
    is_unique = is_unique and _is_mostly_different(len(column.tally(_MAX_LEVELS)), column.n_values)
    return "identifier" if is_unique else None


def _unsuitable_integers(name: str, values: pl.Series, column: Column) -> str | None:
    words = [word.lower() for word in _WORDS.findall(name)]
    ends = {*words[:1], *words[-1:]}
    if ends & _IDENTIFIER or name.endswith(("编号", "序号")):
        return "identifier" if values.n_unique() > 2 else None
    if len(values) < 5 or not values.head(1000).is_unique().all():
        return None
    column = column.map(_present)
    if (column.tally(_MAX_LEVELS)["count"] > 1).any():
        return None
    ranges = np.array([[each.min(), each.max()] for each in column if len(each)], np.float64)
    low, high, n_values = ranges.min(), ranges.max(), column.n_values
    is_year = low >= 1500 and high <= 2200
    is_counter = (low in (0, 1) and values.is_sorted() and n_values >= 8) or n_values >= 100
    if high - low + 1 == n_values and is_counter and not is_year:
        return "row number"
    is_unnamed = name == "column_1" and values.is_sorted()
    return "identifier" if is_unnamed or (words and words[-1] in _NUMBERING and _is_plain(words)) else None


def _is_plain(words: list[str]) -> bool:
    """`Row No` is a numbering, and `Price Index` a measure."""
    return words[-1] != "index" or len(words) == 1 or words[0] in _NUMBERING
