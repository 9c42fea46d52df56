"""The array type, and two conveniences that every layer needs."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]


def frozen(array: Array) -> Array:
    """A read-only view: it protects the caller's data, and kernels compile for one flag only."""
    view = array.view()
    view.flags.writeable = False
    return view


def scale_rows(values: Array, factors: Array | None) -> Array:
    """Multiply each row of a vector or a matrix by its factor; None stands for ones."""
    if factors is None:
        return values
    return values * (factors if values.ndim == 1 else factors[:, None])
