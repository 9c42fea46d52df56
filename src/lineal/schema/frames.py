"""pandas, Polars and Arrow frames behind one face. Only category codes need a case for each."""

import copy
import datetime
import sys
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import as_floats, check_shape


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


_SINGLE = np.dtype(np.float32)
_PANDAS_OBJECTS = {
    **dict.fromkeys(
        ["integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"], Kind.NUMBER
    ),
    **dict.fromkeys(["date", "datetime", "datetime64"], Kind.DATE),
    **dict.fromkeys(["timedelta", "timedelta64", "time"], Kind.DURATION),
    **dict.fromkeys(["string", "bytes"], Kind.LABEL),
}


def is_frame(X: Any) -> bool:
    return isinstance(X, Frame) or _is_any(X, pandas="DataFrame", polars="DataFrame", pyarrow="Table")


def is_column(y: Any) -> bool:
    return _is_any(y, pandas="Series", polars="Series", pyarrow="ChunkedArray")


def _is_any(value: Any, **classes: str) -> bool:
    """Without importing anything: a library that is not loaded has no instances."""
    if isinstance(value, np.ndarray):
        return False
    return any(
        isinstance(value, getattr(sys.modules.get(library), name, ())) for library, name in classes.items()
    )


class Frame:
    """A native frame, or some `rows` of it. Columns are read only when asked for."""

    is_array = False  # Whether it only gives names to the columns of an array.

    def __init__(self, native: Any) -> None:
        self.native, self.n_rows = native, native.shape[0]
        self.rows: Array | None = None
        self._is_pandas = _is_any(native, pandas="DataFrame")
        names = native.column_names if _is_any(native, pyarrow="Table") else native.columns
        self.names: list[Any] = names.tolist() if self._is_pandas else names
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"Several columns have the name {listing(repeated)}. Rename or drop them.")
        self._series: dict[Any, Any] = {}
        self._kinds: dict[Any, Kind] = {}
        self._plain: dict[Any, Any] = {}  # pandas columns of NumPy numbers, and their dtypes.
        if self._is_pandas:  # Asking about thousands of columns one by one would take longer than the fit.
            dtypes = zip(self.names, native.dtypes.tolist(), strict=True)
            self._plain = {name: dtype for name, dtype in dtypes if _is_plain(dtype)}

    @classmethod
    def of(cls, X: Any) -> "Frame":
        return X if isinstance(X, Frame) else cls(X)

    def take(self, rows: Array | None) -> "Frame":
        if rows is None:
            return self
        part = copy.copy(self)
        part.rows, part.n_rows = rows if self.rows is None else self.rows[rows], len(rows)
        return part

    def requiring(self, names: Sequence[Any]) -> "Frame":
        check_shape((self.n_rows, 1))
        present = set(self.names)
        if absent := [name for name in names if name not in present]:
            raise ValueError(f"X lacks columns that the model uses: {listing(absent)}.")
        return self

    def series(self, name: Any) -> Any:
        """The native column, with all rows."""
        if name not in self._series:
            self._series[name] = self.native[name]
        return self._series[name]

    def kind(self, name: Any) -> Kind:
        if name in self._plain:
            return Kind.NUMBER
        if name not in self._kinds:
            self._kinds[name] = _kind(self.series(name), name)
        return self._kinds[name]

    def numbers(self, names: Sequence[Any]) -> Array:
        """These columns side by side. A pandas frame that holds them as one array is not copied."""
        is_plain = all(name in self._plain for name in names)
        dtype = np.float32 if is_plain and {self._plain[name] for name in names} == {_SINGLE} else np.float64
        if is_plain and (list(names) == self.names or (len(names) > 16 and self.rows is None)):
            chosen = self.native if list(names) == self.names else self.native[list(names)]
            return self._taken(chosen.to_numpy(dtype))
        matrix = np.empty((self.n_rows, len(names)), dtype, order="F")
        for index, name in enumerate(names):
            matrix[:, index] = self.column(name)
        return matrix

    def column(self, name: Any) -> Array:
        """As float64, with NaN for missing values."""
        if (kind := self.kind(name)) is not Kind.LABEL:
            return self._taken(_as_numbers(self.series(name), kind))
        if self.is_missing(name).all():  # A reader has to guess the type of an empty column.
            return np.full(self.n_rows, np.nan)
        raise ValueError(f"Column {listing([name])} holds text or categories, where numbers are expected.")

    def labelled(self, name: Any) -> Labelled:
        """With the same labels whatever the library: dates as text, and whole numbers as integers."""
        if (kind := self.kind(name)) in (Kind.LABEL, Kind.NUMBER):
            codes, labels, is_ordered = labelled(self.series(name))
            return tidied(self._taken(codes), labels, is_ordered)
        days, codes = np.unique(self.column(name), return_inverse=True)
        if kind is Kind.DURATION:
            return tidied(codes, days.tolist())
        texts = np.datetime_as_string(np.rint(days * 86_400_000).astype("M8[ms]"), "auto").tolist()
        return tidied(codes, [None if text == "NaT" else text for text in texts], is_ordered=True)

    def may_have_gaps(self, name: Any) -> bool:
        return name not in self._plain or self._plain[name].kind == "f"

    def is_missing(self, name: Any) -> Array:
        return self._taken(missing_in_column(self.series(name)))

    def _taken(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]


def as_frame(matrix: Any) -> Frame:
    """An array, with the columns x0, x1, ..."""
    import pandas

    if not isinstance(matrix, np.ndarray):
        raise ValueError("missing='impute' needs a dense array or a data frame, and X is sparse.")
    frame = Frame(pandas.DataFrame(matrix, columns=[f"x{j}" for j in range(matrix.shape[1])], copy=False))
    frame.is_array = True
    return frame


def column_as_numbers(series: Any, name: str) -> Array:
    kind = _kind(series, name)
    return as_floats(series, name) if kind is Kind.LABEL else _as_numbers(series, kind)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _wrapped(series: Any) -> Any:
    import narwhals

    return narwhals.from_native(series, series_only=True)


def _kind(series: Any, name: Any) -> Kind:
    import narwhals as nw

    if _is_any(series, pandas="Series"):
        types = sys.modules["pandas"].api.types
        if series.dtype == object:
            if (found := types.infer_dtype(series)) in _PANDAS_OBJECTS:
                return _PANDAS_OBJECTS[found]
            raise ValueError(
                f"Column {listing([name])} holds values of {found} types. Convert it to numbers or to text."
            )
        if series.dtype.kind in "fiub":
            return Kind.NUMBER
    dtype = _wrapped(series).dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Kind.NUMBER
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return Kind.LABEL
    if dtype.is_temporal():
        return Kind.DATE if dtype in (nw.Date, nw.Datetime) else Kind.DURATION
    if _wrapped(series).null_count() == len(series):
        return Kind.NUMBER  # A column of nulls has no type, and is reported as missing.
    raise ValueError(
        f"Column {listing([name])} is not of numbers, text, categories or times. Convert it or drop it."
    )


def _as_numbers(series: Any, kind: Kind) -> Array:
    is_pandas = _is_any(series, pandas="Series")
    if kind is Kind.NUMBER:
        if is_pandas and _is_plain(series.dtype):
            return series.to_numpy(np.float64)
        if is_pandas:
            return as_floats(
                series.to_numpy(na_value=np.nan, dtype=np.float64 if series.dtype.kind != "O" else object),
                "X",
            )
        if _is_any(series, polars="Series"):
            return series.cast(float).to_numpy()
        return series.cast("float64", safe=False).to_numpy()  # "Safe" refuses to round large integers.
    if is_pandas and kind is Kind.DATE:
        series = sys.modules["pandas"].to_datetime(series, utc=True) if series.dtype == object else series
        series = series.array.__arrow_array__() if hasattr(series.dtype, "pyarrow_dtype") else series.values
    values = np.asarray(series) if isinstance(series, np.ndarray) else series.to_numpy()  # In UTC.
    if values.dtype == object:
        pairs = zip(values, missing_in_column(series), strict=True)
        values = np.array([None if is_null else _duration(value) for value, is_null in pairs], "m8[us]")
    return as_floats(values, "X")


def _duration(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    return value


def missing_in_column(series: Any) -> Array:
    """Null and NaN both count."""
    if _is_any(series, pandas="Series"):
        if series.dtype.kind == "f":
            return np.isnan(_as_numbers(series, Kind.NUMBER))
        return np.asarray(series.array.isna())
    if _is_any(series, pyarrow="ChunkedArray"):
        return series.is_null(nan_is_null=True).to_numpy()
    if series.dtype.is_float():
        return np.isnan(series.to_numpy())
    return series.is_null().to_numpy() if series.null_count() else np.zeros(len(series), bool)


def tidied(codes: Array, labels: list[Any], is_ordered: bool = False) -> Labelled:
    """A gap turns integers into floats in pandas, and NaN is a label in Polars. Neither must show."""
    if all(type(label) is str for label in labels):
        return Labelled(codes, labels, is_ordered)
    labels = [int(each) if isinstance(each, float) and each.is_integer() else each for each in labels]
    is_label = np.array([label is not None and label == label for label in labels])
    if not is_label.all():
        codes = np.append(np.where(is_label, is_label.cumsum() - 1, -1), -1)[codes]
        labels = [label for label, keep in zip(labels, is_label, strict=True) if keep]
    return Labelled(codes, labels, is_ordered)


def labelled(series: Any) -> Labelled:
    """The codes of a native pandas, Polars or Arrow column, by that library's own fastest way."""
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
        # The physical codes of a Categorical are shared between columns, so they are of no use here.
        labels = series.unique().drop_nulls()
        if series.dtype == polars.String:
            return Labelled(_filled(series.cast(polars.Enum(labels)).to_physical()), labels.to_list())
        keys = series.to_physical().replace_strict(labels.to_physical(), range(len(labels)), default=-1)
        return Labelled(keys.to_numpy(), labels.to_list())
    encoded = series.dictionary_encode().combine_chunks()
    indices = encoded.indices
    codes = (indices.cast("int32").fill_null(-1) if indices.null_count else indices).to_numpy()
    return Labelled(codes, encoded.dictionary.to_pylist(), encoded.type.ordered)


def _filled(codes: Any) -> Array:
    return (codes.cast(int).fill_null(-1) if codes.null_count() else codes).to_numpy()
