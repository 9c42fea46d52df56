"""Rows of a design, spelled out or grouped by class."""

from typing import Any

import numpy as np

from lineal.runtime.arrays import Array


def less_row(matrix: Any, row: Array) -> Any:
    """Subtract a row that is mostly zeros from each row of a CSR array."""
    from scipy.sparse import csr_array

    return matrix - csr_array(np.ones((matrix.shape[0], 1))) @ csr_array(row[None]) if row.any() else matrix


def rows_by_class(codes: Array, n_classes: int) -> list[Array]:
    codes = codes.astype(np.min_scalar_type(n_classes))  # Small integers are sorted by counting.
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes, minlength=n_classes).cumsum()[:-1])
