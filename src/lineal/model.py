"""A fitted model: a schema, coefficients and a link. It predicts with NumPy alone."""

from typing import Any, NamedTuple

import numpy as np

from lineal.losses.links import IDENTITY, Link
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, warn
from lineal.schema.encoded import Encoded
from lineal.schema.frames import Frame
from lineal.schema.missing import any_of, find_gaps
from lineal.schema.offsets import Offsets
from lineal.schema.schema import Schema


class NewRows(NamedTuple):
    """The complete rows of some X. `rows` are their places, or None if that is all of them."""

    encoded: Encoded
    offset: Array | None
    rows: Array | None
    n_rows: int

    def spread(self, values: Array) -> Array:
        """From the complete rows to all, with NaN for the others."""
        if self.rows is None:
            return values
        result = np.full((self.n_rows, *values.shape[1:]), np.nan)
        result[self.rows] = values
        return result


class LinearModel(NamedTuple):
    """`coef` has one row per coefficient of the schema, and a column per output if there are several."""

    schema: Schema
    coef: Array
    intercept: Array | float
    link: Link = IDENTITY
    offsets: Offsets = Offsets()
    unseen: str = "warn"
    missing: str = "error"

    def read(self, X: Any, offset: Any = None, exposure: Any = None) -> NewRows:
        selected, rows = self.schema.select(X), None
        n_rows = selected.n_rows if isinstance(selected, Frame) else selected.shape[0]
        if self.missing != "error":
            names = self.offsets.columns_with(offset, exposure)
            names += self.schema.column_names if self.missing == "drop" else []
            if gaps := find_gaps(selected, names, {"offset": offset, "exposure": exposure}, n_rows):
                rows = np.flatnonzero(~any_of(gaps.values(), n_rows))
                if not len(rows):
                    return NewRows(Encoded(np.empty((0, len(self.coef)))), None, rows, n_rows)
        encoded = self.schema.encode(selected, self.unseen, rows)
        known = self.offsets.total(
            selected if isinstance(selected, Frame) else X, n_rows, offset, exposure, rows
        )
        return NewRows(encoded, known, rows, n_rows)

    def linear_predictor(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        new = self.read(X, offset, exposure)
        return new.spread(self._predictor(new))

    def mean(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        new = self.read(X, offset, exposure)
        mean = self.link.inverse(self._predictor(new))
        if self.link != IDENTITY and (outside := int(np.count_nonzero(np.isnan(mean)))):
            warn(
                f"The linear predictor of {counted(outside, 'row')} is outside the link's domain, giving NaN."
            )
        return new.spread(mean)

    def _predictor(self, new: NewRows) -> Array:
        with np.errstate(all="ignore"):
            eta = new.encoded.times(self.coef)
            if not np.isfinite(eta.sum()):
                new.encoded.check_finite(self.schema.coefficient_names)
        eta += self.intercept
        if new.offset is not None:
            eta += new.offset if eta.ndim == 1 else new.offset[:, None]
        return eta


def choose_labels(classes: Array, places: Array, scores: Array) -> Array:
    """`classes[places]`, but null where `scores` are NaN: NaN among numbers, and else None."""
    labels, is_null = classes[places], np.isnan(scores if scores.ndim == 1 else scores[:, 0])
    if not is_null.any():
        return labels
    is_exact = classes.dtype.kind in "fiu" and np.abs(classes).max() <= 2**53
    return (
        np.where(is_null, np.nan, labels)
        if is_exact
        else np.where(is_null, np.array(None), labels.astype(object))
    )
