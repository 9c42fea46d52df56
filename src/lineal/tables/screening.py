"""Columns that would only mislead a model: row numbers, identifiers, constants and free text."""

import re

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.tables.cells import holds_labels

_WORDS = re.compile(r"[A-Z]{2,}|[A-Z]?[a-z]+|[^\W\d_]+")
_IDENTIFIER = {"id", "uuid", "guid", "编号", "序号", "編號"}
# These also name counts and measures, so they only mark a column in which no value repeats.
_NUMBERING = {"no", "nr", "number", "index", "idx", "row", "rownames", "key", "code", "unnamed", "serial"}


def unsuitable(column: pl.Series, may_be_sparse: bool = False) -> str | None:
    """Why the column is no predictor, if so. Unless it `may_be_sparse`, its gaps would cost most rows."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return "not numbers, labels or dates"
    if dtype.is_float() and not column.null_count() and _is_measured(column.to_numpy()):
        return None
    values = (column.drop_nans() if dtype.is_float() else column).drop_nulls()
    if values.is_empty():
        return "empty"
    if values.head(100).n_unique() == 1 and values.n_unique() == 1:
        return "constant"
    if 2 * len(values) < len(column) and not may_be_sparse:
        return "mostly empty"
    if holds_labels(column):
        return _unsuitable_labels(values)
    if dtype.is_integer() or (dtype.is_float() and (values == values.floor()).head(100).all()):
        return _unsuitable_integers(values)
    return None


def _is_measured(values: Array) -> bool:
    """Varied fractions without gaps: the usual case, and a quick test for tables of many columns."""
    top = values[:100]
    return bool(top.min() < top.max() and (top != np.floor(top)).any() and not np.isnan(values).any())


def _unsuitable_labels(values: pl.Series) -> str | None:
    labels = values.unique().cast(pl.String)
    is_unique = 2 * len(labels) > len(values) and (len(labels) > 10 or len(labels) == len(values) > 4)
    if not is_unique and len(labels) <= 100:
        return None
    sample = labels.sort().gather_every(len(labels) // 1000 + 1)
    if (sample.str.count_matches(r"\S+").sum() >= 6 * len(sample)) or sample.str.len_bytes().sum() > 60 * len(
        sample
    ):
        return "free text"
    return "identifier" if is_unique else None


def _unsuitable_integers(values: pl.Series) -> str | None:
    words = [word.lower() for word in _WORDS.findall(values.name)]
    ends = {*words[:1], *words[-1:]}
    if ends & _IDENTIFIER or values.name.endswith(("编号", "序号")):
        return "identifier" if values.n_unique() > 2 else None
    if len(values) < 5 or not values.head(1000).is_unique().all() or values.n_unique() < len(values):
        return None
    numbers = values.cast(pl.Float64).to_numpy()
    low, high = numbers.min(), numbers.max()
    is_year = low >= 1500 and high <= 2200
    is_counter = (low in (0, 1) and values.is_sorted() and len(values) >= 8) or len(values) >= 100
    if high - low + 1 == len(values) and is_counter and not is_year:
        return "row number"
    is_unnamed = values.name == "column_1" and values.is_sorted()
    return "identifier" if is_unnamed or (words and words[-1] in _NUMBERING and _is_plain(words)) else None


def _is_plain(words: list[str]) -> bool:
    """`Row No` is a numbering, and `Price Index` a measure."""
    return words[-1] != "index" or len(words) == 1 or words[0] in _NUMBERING
