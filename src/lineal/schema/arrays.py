"""Arrays and sparse matrices as X, and the vectors that go with them."""

import math
import sys
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.devices import Device, is_foreign, to_host
from lineal.runtime.errors import counted


def is_sparse(value: Any) -> bool:
    if type(value) is np.ndarray:
        return False
    sparse = sys.modules.get("scipy.sparse")  # If it was never imported, nothing can be sparse.
    return sparse is not None and sparse.issparse(value)


def is_any(value: Any, **classes: str) -> bool:
    """Without importing anything: a library that is not loaded has no instances."""
    if isinstance(value, np.ndarray):
        return False
    return any(
        isinstance(value, getattr(sys.modules.get(library), name, ())) for library, name in classes.items()
    )


def as_real(values: Any, name: str) -> Array:
    """Real numbers of any shape, copied only if they are not yet an array of them. Times become days."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array = np.asarray(to_host(values))
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and {name} is complex.")
    if array.dtype.kind in "Mm":
        since = array - np.datetime64(0, "D") if array.dtype.kind == "M" else array
        return since / np.timedelta64(1, "D")
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except ValueError as error:
        advice = " To fit text columns, pass a data frame." if name == "X" else ""
        raise ValueError(f"{name} must hold numbers ({error}).{advice}") from None


def as_matrix(X: Any) -> Any:
    """A 2-D array, a CSR matrix of floats, or a `DeviceMatrix`."""
    if is_any(X, polars="LazyFrame"):
        raise ValueError("X is a lazy frame. Call its collect() first.")
    X = _kept_on_device(X) if is_foreign(X) else X
    X = X if is_sparse(X) or isinstance(X, DeviceMatrix) else as_real(X, "X")
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array for X, got {X.ndim}D with shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    check_shape(X.shape)
    if isinstance(X, np.ndarray | DeviceMatrix):
        return X
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported, and X is complex.")
    return (X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)).tocsr()


def _kept_on_device(X: Any) -> Any:
    """Unless it is better off on the host, if only to be told what is wrong with it."""
    if is_any(X, torch="Tensor"):
        if str(X.layout) != "torch.strided":
            raise ValueError("X is a sparse tensor. Pass a SciPy sparse matrix, or call its to_dense().")
        X = X.detach()
    device = Device.of(X)
    is_usable = X.ndim == 2 and device.is_worth_using and not device.xp.isdtype(X.dtype, "complex floating")
    return DeviceMatrix(X) if is_usable else X


def check_shape(shape: tuple[int, int]) -> None:
    if not shape[0]:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if not shape[1]:
        raise ValueError(f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def as_floats(values: Any, name: str) -> Array:
    return np.asarray(as_real(values, name), np.float64, order="C")


def check_finite(values: Array, name: str) -> None:
    if values.dtype.kind != "f":
        return
    with np.errstate(all="ignore"):
        if math.isfinite(values.sum()):
            return
    for what, is_bad in (("missing values (NaN)", np.isnan), ("infinity", np.isinf)):
        if count := np.count_nonzero(is_bad(values)):
            raise ValueError(
                f"{name} contains {what} in {counted(int(count), 'row')}. Drop or fill those rows."
            )


def check_length(length: int, n_rows: int, name: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"X has {counted(n_rows, 'row')} but {name} has {length:,}: inconsistent numbers of samples."
        )


def per_row(values: Any, n_rows: int, name: str) -> Array:
    """One float for each row, from a vector or a single number."""
    array = as_floats(values, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must be one number or a vector; got shape {array.shape}.")
    if array.ndim == 0:
        return np.full(n_rows, array)
    check_length(len(array), n_rows, name)
    return array


def as_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    if sample_weight is None:
        return None
    weights = per_row(sample_weight, n_rows, name)
    check_finite(weights, name)
    if weights.min() < 0:
        count = int(np.count_nonzero(weights < 0))
        raise ValueError(f"{name} is negative in {counted(count, 'row')}. Weights must be zero or more.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there are no rows to fit.")
    return weights
