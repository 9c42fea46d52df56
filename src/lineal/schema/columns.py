"""One pandas, Polars or Arrow column as numbers or as codes, each by that library's fastest way."""

import datetime
import sys
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import as_floats, is_any


class Kind(Enum):
    """What a column holds. Dates count days since 1970-01-01 UTC; durations and times of day count days."""

    NUMBER = "numbers"
    DATE = "dates"
    DURATION = "durations"
    LABEL = "labels"


class Labelled(NamedTuple):
    """`labels[codes]` is the column, with -1 for a missing value. Some labels may have no rows."""

    codes: Array
    labels: list[Any]
    is_ordered: bool = False


_PANDAS_OBJECTS = {
    **dict.fromkeys(
        ["integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"], Kind.NUMBER
    ),
    **dict.fromkeys(["date", "datetime", "datetime64"], Kind.DATE),
    **dict.fromkeys(["timedelta", "timedelta64", "time"], Kind.DURATION),
    **dict.fromkeys(["string", "bytes"], Kind.LABEL),
}


# By the name of a type. Asking narwhals every time would be most of a one-row prediction.
_KINDS = {"date64[ms]": Kind.DATE}
_FEW_ROWS = 256  # Up to here, a Python loop is faster than a Polars query.
_WORTH_AN_IMPORT = 50_000  # Rows, for pyarrow.


def is_column(y: Any) -> bool:
    return is_any(y, pandas="Series", polars="Series", pyarrow="ChunkedArray")


def is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def kind_of(series: Any, name: Any) -> Kind:
    if is_any(series, pandas="Series"):
        pandas = sys.modules["pandas"]
        if series.dtype == object:
            if (found := pandas.api.types.infer_dtype(series)) in _PANDAS_OBJECTS:
                return _PANDAS_OBJECTS[found]
            raise ValueError(
                f"Column {listing([name])} holds values of {found} types. Convert it to numbers or to text."
            )
        if series.dtype.kind in "fiub":
            return Kind.NUMBER
        if isinstance(series.dtype, pandas.CategoricalDtype | pandas.StringDtype):
            return Kind.LABEL
        if series.dtype.kind == "M" or isinstance(series.dtype, pandas.PeriodDtype):
            return Kind.DATE
    dtype = str(series.type if is_any(series, pyarrow="ChunkedArray") else series.dtype)
    if (kind := _KINDS.get(dtype) or _ask_narwhals(series)) is None:
        if missing_in_column(series).all():
            return Kind.NUMBER  # A column of nulls has no type, and is reported as missing.
        raise ValueError(
            f"Column {listing([name])} is not of numbers, text, categories or times. Convert it or drop it."
        )
    if not dtype.startswith("Enum"):  # Its name lists its levels.
        _KINDS[dtype] = kind
    return kind


def _ask_narwhals(series: Any) -> Kind | None:
    import narwhals as nw

    dtype = nw.from_native(series, series_only=True).dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Kind.NUMBER
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return Kind.LABEL
    if dtype.is_temporal():
        return Kind.DATE if dtype in (nw.Date, nw.Datetime) else Kind.DURATION
    return None


def column_as_numbers(series: Any, kind: Kind, name: str = "X") -> Array:
    """As float64, with NaN for missing values."""
    is_pandas = is_any(series, pandas="Series")
    if kind is Kind.NUMBER and not is_pandas:
        if is_any(series, polars="Series"):
            return (
                (series if series.dtype.is_float() else series.cast(float))
                .to_numpy()
                .astype(np.float64, copy=False)
            )
        return series.cast("float64", safe=False).to_numpy()  # "Safe" refuses to round large integers.
    if kind is Kind.NUMBER and series.dtype.kind != "O":
        return (
            series.to_numpy(np.float64)
            if is_plain(series.dtype)
            else series.to_numpy(np.float64, na_value=np.nan)
        )
    values = np.asarray(_pandas_dates(series) if is_pandas and kind is Kind.DATE else series)
    if kind is Kind.DURATION and values.dtype == object:
        pairs = zip(values, missing_in_column(series), strict=True)
        values = np.array([None if is_null else _duration(value) for value, is_null in pairs], "m8[us]")
    return as_floats(values, name)


def _pandas_dates(series: Any) -> Any:
    """As something that NumPy reads in UTC, as it does the columns of Polars and Arrow."""
    pandas = sys.modules["pandas"]
    if isinstance(series.dtype, pandas.ArrowDtype):
        return series.array.__arrow_array__()
    if isinstance(series.dtype, pandas.PeriodDtype):
        return series.array.to_timestamp()
    dates = (pandas.to_datetime(series, utc=True) if series.dtype == object else series).array
    return dates if dates.tz is None else dates.tz_convert(None)


def _duration(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    return value


def missing_in_column(series: Any) -> Array:
    """Null and NaN both count."""
    if is_any(series, pandas="Series"):
        if series.dtype.kind == "f":
            return np.isnan(column_as_numbers(series, Kind.NUMBER))
        return np.asarray(series.array.isna())
    if is_any(series, pyarrow="ChunkedArray"):
        return series.is_null(nan_is_null=True).to_numpy()
    if series.dtype.is_float():
        return np.isnan(series.to_numpy())
    return series.is_null().to_numpy() if series.null_count() else np.zeros(len(series), bool)


def tidied(codes: Array, labels: list[Any], is_ordered: bool = False) -> Labelled:
    """A gap turns integers into floats in pandas, and NaN is a label in Polars. Neither must show."""
    if set(map(type, labels)) <= {str}:
        return Labelled(codes, labels, is_ordered)
    labels = [int(each) if isinstance(each, float) and each.is_integer() else each for each in labels]
    is_label = np.array([label is not None and label == label for label in labels])
    if not is_label.all():
        codes = np.append(np.where(is_label, is_label.cumsum() - 1, -1), -1)[codes]
        labels = [label for label, keep in zip(labels, is_label, strict=True) if keep]
    return Labelled(codes, labels, is_ordered)


def labelled(series: Any) -> Labelled:
    if (pandas := sys.modules.get("pandas")) and isinstance(series, pandas.Series):
        if isinstance(series.dtype, pandas.CategoricalDtype):
            return Labelled(series.array.codes, series.dtype.categories.tolist(), bool(series.dtype.ordered))
        if getattr(series.dtype, "storage", None) != "pyarrow":
            codes, labels = pandas.factorize(series)
            return Labelled(codes, labels.tolist())
        series = series.array.__arrow_array__()
    if (polars := sys.modules.get("polars")) and isinstance(series, polars.Series):
        if series.dtype == polars.Enum:
            return Labelled(_filled(series.to_physical()), series.dtype.categories.to_list(), True)
        if len(series) <= (_FEW_ROWS if "pyarrow" in sys.modules else _WORTH_AN_IMPORT):
            return coded(series.to_list())
        if series.dtype != polars.String:
            return _by_sorted_labels(series)
        series = series.to_arrow()  # It encodes text in half the time.
    encoded = series.dictionary_encode()
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    indices = encoded.indices
    codes = (indices.cast("int32").fill_null(-1) if indices.null_count else indices).to_numpy()
    return Labelled(codes, encoded.dictionary.to_pylist(), encoded.type.ordered)


def _by_sorted_labels(series: Any) -> Labelled:
    """Of a Polars column. Labels that reach Python in order are quick to sort and look up there."""
    keys = series.to_physical()
    if series.dtype != sys.modules["polars"].Categorical or not (keys.max() or 0) < 8 * len(keys):
        labels = series.unique().drop_nulls().sort()
        codes = keys.replace_strict(labels.to_physical(), range(len(labels)), default=-1).to_numpy()
        return Labelled(codes, labels.to_list())
    # Physical codes are shared between columns, so only some of them occur. The last slot is for null.
    places, rows = _filled(keys), np.full((keys.max() or 0) + 2, -1)
    rows[places] = np.arange(len(places))
    present = np.flatnonzero(rows[:-1] >= 0)
    labels = series.gather(rows[present]).cast(str)
    order, recoded = labels.arg_sort(), np.full(len(rows), -1, np.int32)
    recoded[present[order.to_numpy()]] = np.arange(len(present))
    return Labelled(recoded.take(places), labels.gather(order).to_list())


def coded(values: Any) -> Labelled:
    """Of Python objects."""
    places: dict[Any, int] = {None: -1}
    codes = np.fromiter(
        (places.setdefault(value, len(places) - 1) for value in values), np.int32, len(values)
    )
    return Labelled(codes, list(places)[1:])


def _filled(codes: Any) -> Array:
    return (codes.cast(int).fill_null(-1) if codes.null_count() else codes).to_numpy()
