"""pandas, Polars and Arrow frames behind one face."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.threads import parallel_map
from lineal.schema.arrays import check_shape, is_any, is_sparse
from lineal.schema.columns import (
    Kind,
    Labelled,
    column_as_numbers,
    is_plain,
    kind_of,
    labelled,
    missing_in_column,
    tidied,
)

_PARALLEL_ROWS = 20_000
_MANY, _SHORT = 16, 4096  # Columns, and rows.
_STACKABLE = {"Float64", "Float32", "Int64", "Int32"}  # Any mix of these Polars makes one array of floats.
_SINGLE = np.dtype(np.float32)


def is_frame(X: Any) -> bool:
    return isinstance(X, Frame) or is_any(X, pandas="DataFrame", polars="DataFrame", pyarrow="Table")


class Frame:
    """A native frame, or some `rows` of it. Columns are read only when asked for."""

    is_array = False  # Whether it only gives names to the columns of an array.

    def __init__(self, native: Any) -> None:
        self.native, self.n_rows = native, native.shape[0]
        self.rows: Array | None = None
        is_pandas = is_any(native, pandas="DataFrame")
        is_arrow = not is_pandas and is_any(native, pyarrow="Table")
        names = native.column_names if is_arrow else native.columns
        self.names: list[Any] = names.tolist() if is_pandas else names
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"Several columns have the name {listing(repeated)}. Rename or drop them.")
        self._series: dict[Any, Any] = {}
        self._kinds: dict[Any, Kind] = {}
        self._block: dict[Any, Array] = {}
        self._complete: set[Any] = set()
        self._plain: dict[Any, Any] = {}  # pandas columns of NumPy numbers, and their dtypes.
        self._stackable: set[Any] = set()
        if is_pandas:  # Asking about thousands of columns one by one would take longer than the fit.
            dtypes = zip(self.names, native.dtypes.tolist(), strict=True)
            self._plain = {name: dtype for name, dtype in dtypes if is_plain(dtype)}
        elif not is_arrow:
            dtypes = zip(self.names, native.dtypes, strict=True)
            self._stackable = {name for name, dtype in dtypes if type(dtype).__name__ in _STACKABLE}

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
            series = self.native[name]
            is_pattern = isinstance(name, str) and name[:1] in "*^" and hasattr(series, "alias")  # To Polars.
            self._series[name] = series.alias("") if is_pattern else series
        return self._series[name]

    def kind(self, name: Any) -> Kind:
        if name in self._plain or name in self._stackable:
            return Kind.NUMBER
        if name not in self._kinds:
            self._kinds[name] = kind_of(self.series(name), name)
        return self._kinds[name]

    def numbers(self, names: Sequence[Any]) -> Array:
        """These columns side by side. A pandas frame that holds them as one array is not copied."""
        are_plain = all(name in self._plain for name in names)
        dtype = np.float32 if are_plain and {self._plain[name] for name in names} == {_SINGLE} else np.float64
        if are_plain and (list(names) == self.names or (len(names) > _MANY and self.rows is None)):
            chosen = self.native if list(names) == self.names else self.native[list(names)]
            return self._taken(chosen.to_numpy(dtype))
        if len(names) > 8 and self.rows is None and self._stackable.issuperset(names):
            chosen = self.native if list(names) == self.names else self.native[list(names)]
            return np.asarray(chosen.to_numpy(), np.float64)
        matrix = np.empty((self.n_rows, len(names)), dtype, order="F")
        for index, name in enumerate(names):
            matrix[:, index] = self.column(name)
        return matrix

    def column(self, name: Any) -> Array:
        """As float64, with NaN for missing values."""
        if (values := self._from_block(name)) is not None:
            return self._taken(values)
        if (kind := self.kind(name)) is not Kind.LABEL:
            return self._taken(column_as_numbers(self.series(name), kind))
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

    def gaps(self, name: Any) -> Array | None:
        """Which rows are missing, or None if no row is."""
        if name in self._complete or (name in self._plain and self._plain[name].kind != "f"):
            return None
        values = self._from_block(name)
        is_missing = missing_in_column(self.series(name)) if values is None else np.isnan(values)
        if not is_missing.any():
            self._complete.add(name)
            return None
        is_missing = self._taken(is_missing)
        return is_missing if is_missing.any() else None

    def is_missing(self, name: Any) -> Array:
        return self._taken(missing_in_column(self.series(name)))

    def for_each(self, task: Callable[[Any], Any], items: Sequence[Any], names: Iterable[Any]) -> list[Any]:
        """Run tasks that read the columns `names`, in parallel if there are many rows."""
        if self.n_rows <= _PARALLEL_ROWS:
            return [task(item) for item in items]
        for name in names:  # Looking a column up in pandas is not safe between threads.
            self.series(name)
        return parallel_map(task, items)

    def _from_block(self, name: Any) -> Array | None:
        """Once many short columns were asked for, take all at once: a frame is slow to give one."""
        is_number = name in self._plain or name in self._stackable
        if not self._block and len(self._series) > _MANY and is_number and len(self.native) <= _SHORT:
            names = [each for each in self.names if each in self._plain or each in self._stackable]
            chosen = self.native if names == self.names else self.native[names]
            values = np.asarray(chosen.to_numpy(np.float64) if self._plain else chosen.to_numpy(), np.float64)
            self._block.update(zip(names, values.T, strict=True))
            self._complete.update(itertools.compress(names, np.asarray(~np.isnan(values).any(axis=0))))
        return self._block.get(name)

    def _taken(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]


def as_frame(matrix: Any) -> Frame:
    """An array, with the columns x0, x1, ..."""
    import pandas

    if is_sparse(matrix):
        raise ValueError("missing='impute' needs a dense array or a data frame, and X is sparse.")
    names = [f"x{j}" for j in range(matrix.shape[1])]
    frame = Frame(pandas.DataFrame(np.asarray(matrix), columns=names, copy=False))
    frame.is_array = True
    return frame
