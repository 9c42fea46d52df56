"""Rows of a design, spelled out or grouped by class."""

import numpy as np

from lineal.design.base import Design
from lineal.design.dense import Dense
from lineal.runtime.arrays import Array


def dense_rows(design: Design) -> Array:
    """A new float64 array: the shifted columns and the constant."""
    if isinstance(design, Dense):
        return design.tile(np.ones(design.n_rows))
    return design.unshifted().toarray() - design.shift


def rows_by_class(codes: Array, n_classes: int) -> list[Array]:
    codes = codes.astype(np.min_scalar_type(n_classes))  # Small integers are sorted by counting.
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes, minlength=n_classes).cumsum()[:-1])
