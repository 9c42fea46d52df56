"""The penalty that solvers see: a smooth part, and kinks and walls."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lineal.runtime.arrays import Array, scale_rows


class Groups(NamedTuple):
    """`sum(weight[g] * |unit * w|)` over the coefficients of each group g."""

    label: Array  # Each coefficient's group. Those in none share the last one, of weight zero.
    weight: Array
    unit: Array

    def norms(self, scaled: Array) -> Array:
        return np.sqrt(np.bincount(self.label, scaled * scaled, len(self.weight)))

    def curvature(self, coef: Array) -> tuple[Array, Array]:
        """d and r, such that the Hessian within each group that is not zero is `diag(d) - outer(r, r)`."""
        norms = self.norms(self.unit * coef)
        norms = np.where(norms > 0, norms, np.inf)[self.label]
        bend = self.weight[self.label] / norms
        return bend * self.unit**2, np.sqrt(bend) * self.unit**2 * coef / norms


class Kinks(NamedTuple):
    """`sum(l1 * |w|)` plus the groups' norms, subject to `lower <= w <= upper`."""

    l1: Array
    lower: Array
    upper: Array
    groups: Groups | None = None

    def value(self, coef: Array) -> float:
        value = np.dot(self.l1, np.abs(coef))
        if self.groups is not None:
            value += np.dot(self.groups.weight, self.groups.norms(self.groups.unit * coef))
        return float(value)

    def steepest(self, coef: Array, gradient: Array) -> Array:
        """The smallest subgradient, given the smooth part's gradient. It is zero exactly at the optimum."""
        groups = self.groups
        if groups is not None:
            norms = groups.norms(groups.unit * coef)
            pull = groups.weight / np.where(norms > 0, norms, np.inf)
            gradient = gradient + pull[groups.label] * groups.unit**2 * coef
        slope = gradient + np.where(coef == 0, np.clip(-gradient, -self.l1, self.l1), self.l1 * np.sign(coef))
        slope[np.where(slope > 0, coef <= self.lower, coef >= self.upper)] = 0
        if groups is not None:
            push = np.maximum(groups.norms(slope / groups.unit), 1e-300)
            slope *= np.where(norms > 0, 1.0, 1 - np.minimum(groups.weight, push) / push)[groups.label]
        return slope

    def pressure(self, gradient: Array, rounding: Array | None = None) -> Array:
        """For a coefficient at zero, the multiple of these kinks that would just hold it there.

        `gradient` may have a row for each of several points. Up to `rounding`, it counts as zero.
        """
        size = np.abs(gradient)
        if rounding is not None:
            size -= rounding
        if self.lower.max() >= 0 or self.upper.min() <= 0:
            size[((gradient > 0) & (self.lower >= 0)) | ((gradient < 0) & (self.upper <= 0))] = 0
        if (groups := self.groups) is not None:
            norms = np.apply_along_axis(groups.norms, -1, np.maximum(size, 0) / groups.unit)
            size = np.where(self.in_group(), norms.take(groups.label, axis=-1), size)
        size *= 1 / np.maximum(self.thresholds(), 1e-150)  # Huge without a kink, yet still ranked by size.
        return size

    def crossed(self, old: Array, new: Array) -> Array:
        """Which coefficients have passed through a kink: by changing sign, or as a group by turning round."""
        crossed = (new * old <= 0) & (self.l1 > 0)
        if (groups := self.groups) is not None:
            agreement = np.bincount(groups.label, groups.unit**2 * new * old, len(groups.weight))
            crossed |= (agreement < 0)[groups.label] & self.in_group()
        return crossed

    def in_group(self) -> Array:
        assert self.groups is not None
        return self.groups.weight[self.groups.label] > 0

    def thresholds(self) -> Array:
        """The height of each coefficient's kink at zero."""
        return self.l1 if self.groups is None else self.l1 + self.groups.weight[self.groups.label]

    def scaled(self, factor: float) -> "Kinks":
        groups = self.groups and self.groups._replace(weight=self.groups.weight * factor)
        return Kinks(self.l1 * factor, self.lower, self.upper, groups)

    def take(self, indices: Array | slice) -> "Kinks":
        groups = self.groups and Groups(
            self.groups.label[indices], self.groups.weight, self.groups.unit[indices]
        )
        return Kinks(self.l1[indices], self.lower[indices], self.upper[indices], groups)


@dataclass(frozen=True)
class Penalty:
    """`sum(ridge * w**2) / 2 + |tikhonov @ w|**2 / 2 + kinks`, added to the loss summed over rows.

    There is one entry per column of the design, the constant included. A model without an intercept
    has a constant of zeros and a ridge on it, so no solver needs a special case for it.
    """

    ridge: Array
    tikhonov: Any = None  # A SciPy CSR array.
    kinks: Kinks | None = None

    def gradient(self, coef: Array) -> Array:
        """Of the smooth part. Being linear, this is also its Hessian times `coef`."""
        gradient = scale_rows(coef, self.ridge)
        if self.tikhonov is not None:
            gradient += self.tikhonov.T @ (self.tikhonov @ coef)
        return gradient

    def value(self, coef: Array) -> float:
        smooth = 0.5 * float(np.dot(coef, self.gradient(coef)))
        return smooth if self.kinks is None else smooth + self.kinks.value(coef)

    def duality_gap(self, coef: Array, loss: float, loss_gradient: Array) -> float:
        """For least squares with the unpenalised coefficients at their best: a bound on the excess."""
        if self.kinks is None:
            return 0.0
        smooth = self.gradient(coef)
        gradient = (loss_gradient + smooth) * (self.kinks.thresholds() > 0)
        shrink = 1 / max(1.0, float(self.kinks.pressure(gradient).max()))  # Makes the residual dual feasible.
        value = float(loss + np.dot(coef, smooth) / 2)
        return max(0.0, (1 - shrink) ** 2 * value + self.kinks.value(coef) + shrink * np.dot(coef, gradient))

    def diagonal(self) -> Array:
        """Of the smooth part's Hessian."""
        return self.ridge if self.tikhonov is None else self.ridge + self.tikhonov.power(2).sum(axis=0)

    def add_hessian(self, matrix: Array) -> None:
        matrix.flat[:: len(matrix) + 1] += self.ridge
        if self.tikhonov is not None:
            matrix += (self.tikhonov.T @ self.tikhonov).toarray()

    def unpenalised(self) -> Array:
        """Which coefficients could grow without cost. With a Tikhonov matrix, some combination might."""
        free = self.ridge == 0
        return free if self.kinks is None else free & (self.kinks.thresholds() == 0)

    def scaled(self, factor: float, n_outputs: int = 1) -> Self:
        """`factor` times as strong. The entries of the constant stay as they are."""
        ridge = self.ridge * factor
        ridge[-n_outputs:] = self.ridge[-n_outputs:]
        tikhonov = None if self.tikhonov is None else self.tikhonov * np.sqrt(factor)
        return type(self)(ridge, tikhonov, self.kinks and self.kinks.scaled(factor))

    def without_strength(self) -> Self:
        """Only the bounds remain."""
        zero, kinks = self.scaled(0.0), self.kinks
        is_bounded = kinks is not None and (np.isfinite(kinks.lower) | np.isfinite(kinks.upper)).any()
        return type(self)(
            zero.ridge, None, zero.kinks._replace(groups=None) if zero.kinks and is_bounded else None
        )

    def clip(self, coef: Array) -> Array:
        return (
            coef if self.kinks is None else np.minimum(np.maximum(coef, self.kinks.lower), self.kinks.upper)
        )

    def take(self, indices: Array | slice) -> Self:
        """For a problem in which all other coefficients are zero."""
        tikhonov = None if self.tikhonov is None else self.tikhonov[:, indices]
        return type(self)(self.ridge[indices], tikhonov, self.kinks and self.kinks.take(indices))

    def repeated(self, n_outputs: int) -> Self:
        """For coefficients of several outputs, flattened with the outputs of a column adjacent."""
        if n_outputs == 1:
            return self
        repeated = replace(self, tikhonov=None).take(np.repeat(np.arange(len(self.ridge)), n_outputs))
        if self.tikhonov is None:
            return repeated
        from scipy import sparse

        return replace(
            repeated, tikhonov=sparse.kron(self.tikhonov, sparse.eye_array(n_outputs), format="csr")
        )
