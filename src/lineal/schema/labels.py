"""Class labels as small integers."""

from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.schema.arrays import check_finite
from lineal.schema.columns import coded, labelled

_COUNTED_RANGE = 1 << 16  # Integers this close together are counted, which beats sorting them.


def encode_labels(y: Any, rows: Array | None = None) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them. `y` is an array or a library's column."""
    if not isinstance(y, np.ndarray):
        codes, labels, _ = labelled(y)
        return _from_codes(codes if rows is None else codes[rows], labels)
    y = y if rows is None else y[rows]
    if y.dtype.kind == "O":
        return _from_codes(*coded(y)[:2])
    if y.dtype.kind == "f":
        check_finite(y, "y")
        if (y != np.rint(y)).any():
            raise ValueError(
                "Unknown label type: continuous. y has fractions, but a classifier needs class labels."
            )
    if y.dtype.kind in "fiub":
        low, high = int(y.min()), int(y.max())
        if high - low == 1:
            return np.array([low, high], y.dtype), (y > low).view(np.uint8)
        if high - low < _COUNTED_RANGE and max(-low, high) < 2**53:
            steps = np.subtract(y, low, dtype=np.intp, casting="unsafe")
            is_present = np.bincount(steps) > 0
            return (low + np.flatnonzero(is_present)).astype(y.dtype), _smallest(
                is_present.cumsum() - 1
            ).take(steps)
    classes, codes = np.unique(y, return_inverse=True)
    return classes, _smallest(codes)


def _from_codes(codes: Array, labels: list[Any]) -> tuple[Array, Array]:
    counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(labels) + 1)
    is_null = [label is None or (label != label) is not False for label in map(_plain, labels)]
    if missing := counts[0] + counts[1:][is_null].sum():
        raise ValueError(
            f"y contains missing values (NaN) in {counted(int(missing), 'row')}. Drop those rows."
        )
    present = np.flatnonzero(counts[1:])
    kept = [labels[index] for index in present]
    places = np.zeros(len(labels), np.intp)
    if all(isinstance(label, str) for label in kept):
        classes, places[present] = np.unique(np.array(kept, object), return_inverse=True)
    elif (array := np.array(kept)).dtype.kind in "fiub" and array.ndim == 1:
        classes, places[present] = encode_labels(array)
    else:
        raise ValueError("Unknown label type: class labels must be all text or all whole numbers.")
    return classes, _smallest(places).take(codes)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _smallest(codes: Array) -> Array:
    return codes.astype(np.min_scalar_type(max(0, codes.max())))
