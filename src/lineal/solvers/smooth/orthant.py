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
        # Most coefficients are zero and far from moving, and nothing below looks at those.
        near = np.flatnonzero((coef != 0) | (np.abs(gradient) >= kinks.l1))
        self._coef, kinks, coef = coef, kinks.take(near), coef[near]
        slope, at_kink = kinks.steepest(coef, gradient[near]), (coef == 0) & (kinks.l1 > 0)
        if (groups := kinks.groups) is not None:
            is_entering = (groups.norms(groups.unit * coef) == 0)[groups.label] & kinks.in_group()
            at_kink |= is_entering
        is_held = at_kink | (coef <= kinks.lower) | (coef >= kinks.upper)
        among = np.flatnonzero(~is_held | (slope != 0))
        self.free, self._kinks, self._slope = near[among], kinks.take(among), slope[among]
        self.slope, self._label = np.zeros(len(gradient)), None
        self.slope[self.free] = self._slope
        if groups is not None:
            self._label, self._is_entering = groups.label[among], is_entering[among]
            self._stiffness, self._radial = (part[among] for part in groups.curvature(coef))

    def bend(self, move: Array) -> Array | float:
        """The Hessian of the groups' norms, times a move of the free coefficients."""
        if self._label is None:
            return 0.0
        return self._stiffness * move - self._radial * self._by_group(self._radial * move)

    def solver(self, curvature: Curvature, penalty: Penalty) -> Solve:
        """Roughly the inverse Hessian among the free coefficients."""
        smooth = replace(penalty, kinks=None)
        if self._label is None:
            return curvature.solver_on(smooth, self.free, _DAMPING)
        ridge = smooth.ridge.copy()
        ridge[self.free] += self._stiffness
        solve = curvature.solver_on(replace(smooth, ridge=ridge), self.free, _DAMPING)
        # A norm does not bend along its own radius. Sherman and Morrison take that part out again.
        softened = self._radial / (
            (curvature.diagonal() + smooth.diagonal())[self.free] + self._stiffness + 1e-300
        )
        gain = softened / np.maximum(1 - self._by_group(self._radial * softened), 1e-12)
        return lambda values: solve(values) + gain * self._by_group(softened * values)

    def _by_group(self, values: Array) -> Array:
        assert self._label is not None
        return np.bincount(self._label, values)[self._label]

    def embed(self, free_step: Array) -> Array:
        """A step for all coefficients. A group at zero may only leave along its steepest direction."""
        if (groups := self._kinks.groups) is not None:
            steepest = self._slope / groups.unit
            size = groups.norms(groups.unit * free_step) / np.maximum(groups.norms(steepest), 1e-300)
            free_step = np.where(self._is_entering, size[groups.label] * steepest / groups.unit, free_step)
        step = np.zeros(len(self._coef))
        step[self.free] = free_step
        return step

    def project(self, moved: Array) -> Array:
        """In place. Only free coefficients have moved."""
        coef, new, kinks = self._coef[self.free], moved[self.free], self._kinks
        crossed = kinks.crossed(np.where((coef == 0) & (kinks.l1 > 0), -self._slope, coef), new)
        moved[self.free] = np.clip(np.where(crossed, 0.0, new), kinks.lower, kinks.upper)
        return moved
