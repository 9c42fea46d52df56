"""Choosing a strength from held-out errors, on a grid that grows while the best lies on its edge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineal.runtime.arrays import Array

_MAX_DECADES = 4  # Added to each end, at most.
_FLAT = 1e-5  # A relative gain per decade below which the curve has reached its limit.


class Curve(NamedTuple):
    """One row per strength, strongest first. Smaller errors are better."""

    strengths: Array
    error: Array
    standard_error: Array
    fold_errors: Array
    coefs: Array  # By strength, fold, column and output; empty unless asked for.

    def joined(self, weaker: "Curve") -> "Curve":
        return Curve(*(np.concatenate(pair) for pair in zip(self, weaker, strict=True)))

    def best(self) -> int:
        return int(np.argmin(np.where(np.isnan(self.error), np.inf, self.error)))

    def chosen(self, rule: str) -> int:
        """The best; or, by the rule "1se", the strongest within one standard error of it."""
        best = self.best()
        if rule == "min":
            return best
        return int(np.argmax(self.error <= self.error[best] + self.standard_error[best]))


def extended(curve: Curve, evaluate: Callable[[Array], Curve], stronger_matters: bool) -> Curve:
    """Add a decade at a time, in the grid's own steps, until the best is inside or nothing is gained."""
    if len(curve.strengths) < 2 or curve.strengths[0] == curve.strengths[1]:
        return curve
    ratio = curve.strengths[0] / curve.strengths[1]
    count = int(np.clip(np.ceil(np.log(10) / np.log(ratio) - 1e-9), 1, len(curve.strengths) - 1))
    steps = ratio ** np.arange(1, count + 1)
    for _ in range(_MAX_DECADES):
        error, best = curve.error, curve.best()
        if best == len(error) - 1 and error[-1 - count] - error[-1] > _FLAT * abs(error[-1]):
            curve = curve.joined(evaluate(curve.strengths[-1] / steps))
        elif best == 0 and stronger_matters and error[count] - error[0] > _FLAT * abs(error[0]):
            curve = evaluate(curve.strengths[0] * steps[::-1]).joined(curve)
        else:
            break
    return curve
