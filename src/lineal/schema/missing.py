"""Finding the rows with missing values, in X and in whatever goes with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.arrays import check_length, is_sparse
from lineal.schema.columns import is_column, missing_in_column
from lineal.schema.encoded import bad_values
from lineal.schema.frames import Frame, is_frame


def gaps_by_column(frame: Frame, names: Iterable[Any]) -> dict[Any, Array]:
    """Which rows are missing, for those of the columns that have any."""
    return {name: gaps for name in names if (gaps := frame.gaps(name)) is not None}


def check_complete(frame: Frame, names: Iterable[Any]) -> None:
    if gaps := gaps_by_column(frame, names):
        raise bad_values("missing values (NaN)", [(name, rows.sum()) for name, rows in gaps.items()])


def find_gaps(X: Any, names: Iterable[Any], others: dict[str, Any], n_rows: int) -> dict[Any, Array]:
    """In the named columns if X is a frame, in all of X if it is a matrix, and in `others` given per row."""
    if isinstance(X, Frame):
        present = set(X.names)
        gaps = gaps_by_column(X, [name for name in names if name in present])
    else:
        gaps, others = {}, {"X": X, **others}
    for name, values in others.items():
        if values is not None and not np.isscalar(values) and np.ndim(rows := _gaps_in(values)):
            check_length(len(rows), n_rows, name)
            if rows.any():
                gaps[name] = rows | gaps.get(name, False)
    return gaps


def _gaps_in(values: Any) -> Array:
    """Which rows of a vector, a matrix, a column or a frame have a missing value."""
    if is_frame(values):
        frame = Frame.of(values)
        return any_of(gaps_by_column(frame, frame.names).values(), frame.n_rows)
    if is_column(values):
        return missing_in_column(values)
    if is_sparse(values):
        entries = values.tocoo()
        return np.bincount(entries.row[np.isnan(entries.data)], minlength=values.shape[0]) > 0
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.asarray(values, object)  # Among text, NumPy would spell NaN as "nan".
    if array.dtype.kind == "O":
        import pandas

        is_missing = pandas.isna(array)
    else:
        is_missing = array != array
    is_missing = is_missing | np.ma.getmask(values)
    return is_missing.any(axis=tuple(range(1, array.ndim)))


def any_of(masks: Iterable[Array], n_rows: int) -> Array:
    result = np.zeros(n_rows, bool)
    for mask in masks:
        result |= mask
    return result
