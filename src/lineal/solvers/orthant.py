"""The region around a point in which a penalty with kinks is smooth."""

import numpy as np

from lineal.penalties.penalty import Kinks
from lineal.runtime.arrays import Array


class Orthant:
    """Which coefficients may move from `coef`, and how far before they meet a kink or a bound."""

    def __init__(self, kinks: Kinks, coef: Array, gradient: Array) -> None:
        self._kinks, self._coef = kinks, coef
        self.slope = kinks.steepest(coef, gradient)
        self.curvature = np.zeros(len(coef))  # A bound on that of the groups' norms.
        at_kink = (coef == 0) & (kinks.l1 > 0)
        if (groups := kinks.groups) is not None:
            norms = groups.norms(groups.unit * coef)
            self._is_entering = (norms == 0)[groups.label] & kinks.in_group()
            self.curvature = (groups.weight / np.where(norms > 0, norms, np.inf))[
                groups.label
            ] * groups.unit**2
            at_kink |= self._is_entering
        is_held = at_kink | (coef <= kinks.lower) | (coef >= kinks.upper)
        self.free = np.flatnonzero(~is_held | (self.slope != 0))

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
