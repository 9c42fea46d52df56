"""pandas, Polars and Arrow frames behind one face. Only category codes need a case for each."""

import sys
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import as_floats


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


def is_frame(X: Any) -> bool:
    return _is_any(X, pandas="DataFrame", polars="DataFrame", pyarrow="Table")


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
    def __init__(self, native: Any) -> None:
        import narwhals

        self._nw = narwhals
        self.frame = narwhals.from_native(native, eager_only=True)
        self.native, self.names, self.n_rows = native, self.frame.columns, len(self.frame)
        self._is_pandas = self.frame.implementation.is_pandas()
        # Asking narwhals about thousands of pandas columns one by one would take longer than the fit.
        dtypes = native.dtypes.tolist() if self._is_pandas else []
        self._plain = {
            n
            for n, t in zip(self.names, dtypes, strict=False)
            if isinstance(t, np.dtype) and t.kind in "fiub"
        }
        self._dtypes = None if self._is_pandas else self.frame.schema

    def take(self, rows: Array) -> "Frame":
        return Frame(self.frame[rows].to_native())

    def kind(self, name: Any) -> Kind:
        if name in self._plain:
            return Kind.NUMBER
        nw = self._nw
        if self._is_pandas and self.native[name].dtype == object:
            found = sys.modules["pandas"].api.types.infer_dtype(self.native[name])
            if found in _PANDAS_OBJECTS:
                return _PANDAS_OBJECTS[found]
            raise ValueError(
                f"Column {listing([name])} holds values of {found} types. Convert it to numbers or to text."
            )
        dtype = self._dtype(name)
        if dtype.is_numeric() or dtype == nw.Boolean:
            return Kind.NUMBER
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return Kind.LABEL
        if dtype.is_temporal():
            return Kind.DATE if dtype in (nw.Date, nw.Datetime) else Kind.DURATION
        if self.frame.get_column(name).null_count() == self.n_rows:
            return Kind.NUMBER  # A column of nulls has no type, and is reported as missing.
        raise ValueError(
            f"Column {listing([name])} is not of numbers, text, categories, dates or times. Convert it or drop it."
        )

    def numbers(self, names: Sequence[Any]) -> Array:
        """These columns side by side. A pandas frame that holds them as one array is not copied."""
        if names and self._plain.issuperset(names):
            chosen = self.native if list(names) == self.names else self.native[list(names)]
            return chosen.to_numpy(np.float32 if (chosen.dtypes == np.float32).all() else np.float64)
        matrix = np.empty((self.n_rows, len(names)), order="F")
        for index, name in enumerate(names):
            matrix[:, index] = self.column(name)
        return matrix

    def column(self, name: Any) -> Array:
        """As numbers, with NaN for missing values."""
        nw, kind, series = self._nw, self.kind(name), self.frame.get_column(name)
        if kind is Kind.LABEL:
            raise ValueError(
                f"Column {listing([name])} holds text or categories, where numbers are expected."
            )
        if kind is Kind.NUMBER:
            if self._is_pandas:
                return as_floats(series.to_native().to_numpy(na_value=np.nan, dtype=np.float64), name)
            return series.cast(nw.Float64).to_numpy()
        if self._is_pandas and series.to_native().dtype == object and kind is Kind.DATE:
            series = nw.from_native(
                sys.modules["pandas"].to_datetime(series.to_native(), utc=True), series_only=True
            )
        if series.dtype == nw.Date:
            series = series.cast(nw.Datetime("ms"))
        if getattr(series.dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        values = series.to_numpy()
        return as_floats(
            _from_objects(values, series.is_null().to_numpy()) if values.dtype == object else values, name
        )

    def labelled(self, name: Any) -> Labelled:
        return labelled(self.frame.get_column(name).to_native())

    def _dtype(self, name: Any) -> Any:
        return self.frame.get_column(name).dtype if self._dtypes is None else self._dtypes[name]


def _from_objects(values: Array, is_null: Array) -> Array:
    """Python's times of day and durations."""
    import datetime

    def duration(value: Any) -> Any:
        is_time = isinstance(value, datetime.time)
        return (
            datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
            if is_time
            else value
        )

    return np.array(
        [None if null else duration(v) for v, null in zip(values, is_null, strict=True)], "m8[us]"
    )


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
