"""The region around a point in which a penalty with kinks is smooth."""

from dataclasses import replace

import numpy as np

from lineal.penalties.penalty import Kinks, Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.curvature import Curvature, Solve

_DAMPING = 1e-4  # Without a ridge, the free columns may well be dependent.


class Orthant:
    """Which coefficients may move from `coef`, and how far before they meet a kink or a bound."""

    def __init__(self, kinks: Kinks, coef: Array, gradient: Array) -> None:
        self._kinks, self._coef = kinks, coef
        self.slope = kinks.steepest(coef, gradient)
        at_kink = (coef == 0) & (kinks.l1 > 0)
        if (groups := kinks.groups) is not None:
            norms = groups.norms(groups.unit * coef)
            self._is_entering = (norms == 0)[groups.label] & kinks.in_group()
            at_kink |= self._is_entering
        is_held = at_kink | (coef <= kinks.lower) | (coef >= kinks.upper)
        self.free = np.flatnonzero(~is_held | (self.slope != 0))
        self._label = None
        if groups is not None:
            self._label = groups.label[self.free]
            self._stiffness, radial = groups.curvature(coef)
            self._radial = radial[self.free]

    def bend(self, move: Array) -> Array | float:
        """The Hessian of the groups' norms, times a move of the free coefficients."""
        if self._label is None:
            return 0.0
        return self._stiffness[self.free] * move - self._radial * self._by_group(self._radial * move)

    def solver(self, curvature: Curvature, penalty: Penalty) -> Solve:
        """Roughly the inverse Hessian among the free coefficients."""
        smooth = replace(penalty, kinks=None)
        if self._label is None:
            return curvature.solver_on(smooth, self.free, _DAMPING)
        solve = curvature.solver_on(
            replace(smooth, ridge=smooth.ridge + self._stiffness), self.free, _DAMPING
        )
        # A norm does not bend along its own radius. Sherman and Morrison take that part out again.
        softened = self._radial / (
            (curvature.diagonal() + smooth.diagonal() + self._stiffness)[self.free] + 1e-300
        )
        gain = softened / np.maximum(1 - self._by_group(self._radial * softened), 1e-12)
        return lambda values: solve(values) + gain * self._by_group(softened * values)

    def _by_group(self, values: Array) -> Array:
        assert self._label is not None
        return np.bincount(self._label, values)[self._label]

    def embed(self, free_step: Array) -> Array:
        """A step for all coefficients. A group at zero may only leave along its steepest direction."""
        step = np.zeros(len(self._coef))
        step[self.free] = free_step
        if (groups := self._kinks.groups) is not None:
            steepest = self.slope / groups.unit
            size = groups.norms(groups.unit * step) / np.maximum(groups.norms(steepest), 1e-300)
            step = np.where(self._is_entering, size[groups.label] * steepest / groups.unit, step)
        return step

    def project(self, moved: Array) -> Array:
        coef, kinks = self._coef, self._kinks
        crossed = (moved * np.where(coef != 0, coef, -self.slope) <= 0) & (kinks.l1 > 0)
        if (groups := kinks.groups) is not None:
            agreement = np.bincount(groups.label, groups.unit**2 * moved * coef, len(groups.weight))
            crossed |= (agreement < 0)[groups.label] & kinks.in_group()
        return np.clip(np.where(crossed, 0.0, moved), kinks.lower, kinks.upper)
