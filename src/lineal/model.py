"""A fitted model: a schema, coefficients and a link. It predicts with NumPy alone."""

from typing import Any, NamedTuple

import numpy as np

from lineal.losses.links import IDENTITY, Link
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, warn
from lineal.schema.offsets import Offsets
from lineal.schema.schema import Schema


class LinearModel(NamedTuple):
    """`coef` has one row per coefficient of the schema, and a column per output if there are several."""

    schema: Schema
    coef: Array
    intercept: Array | float
    link: Link = IDENTITY
    offsets: Offsets = Offsets()
    unseen: str = "warn"

    def linear_predictor(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        encoded = self.schema.encode(X, self.unseen)
        with np.errstate(all="ignore"):
            eta = encoded.times(self.coef)
            if not np.isfinite(eta.sum()):
                encoded.check_finite(self.schema.coefficient_names)
        eta += self.intercept
        if (known := self.offsets.total(X, len(eta), offset, exposure)) is not None:
            eta += known if eta.ndim == 1 else known[:, None]
        return eta

    def mean(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        mean = self.link.inverse(self.linear_predictor(X, offset, exposure))
        if self.link != IDENTITY and (outside := int(np.count_nonzero(np.isnan(mean)))):
            warn(
                f"The linear predictor of {counted(outside, 'row')} is outside the link's domain; they are NaN."
            )
        return mean
