"""A symmetric matrix of second derivatives, stored in full or with a diagonal leading block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array


@dataclass(frozen=True)
class Hessian:
    """Of a matrix H, `cross` is H[:, skip:] and `leading` the diagonal of H[:skip, :skip].

    The rest of that block is zero if `is_complete`, as for the levels of one factor, and else unknown.
    `product` multiplies by H through the rows, which keeps the digits that forming H has lost.
    `factor` is the `Factor` that a fit without a penalty made of it, so that inference need not make another.
    """

    cross: Array
    leading: Array
    is_complete: bool = True
    product: Callable[[Array], Array] | None = None
    factor: Any = None

    @property
    def skip(self) -> int:
        return len(self.leading)

    def diagonal(self) -> Array:
        trailing = self.cross[self.skip :].diagonal()
        return np.concatenate([self.leading, trailing]) if self.skip else trailing

    def plus(self, penalty: Penalty) -> Self:
        skip, cross, measured = self.skip, self.cross.copy(), self.product
        if skip:
            added = penalty.diagonal()
            cross[skip:].flat[:: cross.shape[1] + 1] += added[skip:]
            leading = self.leading + added[:skip]
        else:
            penalty.add_hessian(cross)
            leading = self.leading
        is_complete = self.is_complete and not (skip and penalty.tikhonov is not None)
        product = measured and (lambda directions: measured(directions) + penalty.gradient(directions))
        return type(self)(cross, leading, is_complete, product)

    def take(self, indices: Array) -> Self:
        """The rows and columns at `indices`, which increase."""
        split = np.searchsorted(indices, self.skip)
        cross = self.cross.take(indices, axis=0).take(indices[split:] - self.skip, axis=1)
        return type(self)(cross, self.leading[indices[:split]], self.is_complete)

    def spread(self, n_outputs: int = 1) -> Array:
        """Each column's standard deviation under the curvature, and zero for the constant."""
        total = np.tile(self.cross[-n_outputs:, -n_outputs:].diagonal(), len(self.cross) // n_outputs)
        if not total.all():  # No intercept: a root mean square, up to a common factor.
            return np.sqrt(self.diagonal())
        rows = np.arange(len(self.cross))
        mean = self.cross[rows, rows % n_outputs - n_outputs] / total
        return np.sqrt(np.maximum(self.diagonal() / total - mean * mean, 0))
