"""Backtracking along a direction of descent."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.objective import Objective


class Point(NamedTuple):
    """Coefficients, with the loss and its gradient there. Neither includes a penalty."""

    coef: Array
    loss: float
    loss_gradient: Array

    @classmethod
    def at(cls, objective: Objective, coef: Array) -> "Point":
        return cls(coef, *objective.evaluate(coef))

    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.loss_gradient.sum())

    def checked(self) -> "Point":
        if not self.is_finite():
            raise NonFiniteError
        return self


def last_step(objective: Objective, origin: Array, target: Array) -> Array:
    """A step too small to need a search may still cross the edge of a link's domain."""
    is_safe = objective.loss.is_closed_form or Point.at(objective, target).is_finite()
    return target if is_safe else origin


def backtrack(
    objective: Objective,
    penalty: Penalty,
    value: float,
    origin: Array,
    slope: float,
    path: Callable[[float], Array],
) -> tuple[Point, float, float] | None:
    """Return the first good point on `path`, from length 1 down, with its objective and length.

    `value` is the objective at `origin`, and `slope` the rate at which it falls along the path.
    """
    length = 1.0
    for _ in range(60):
        point = Point.at(objective, path(length))
        if not point.is_finite():
            length *= 0.25
            continue
        new_value = point.loss + penalty.value(point.coef)
        if new_value <= value - 1e-4 * length * slope:
            return point, new_value, length
        if new_value <= value + 1e-7 * abs(value):
            # Rounding may hide the decrease. The derivative still shows whether we went too far.
            gradient, move = point.loss_gradient + penalty.gradient(point.coef), point.coef - origin
            if penalty.kinks is not None:
                gradient = penalty.kinks.steepest(point.coef, gradient)
            if not move.any():
                return None
            if np.dot(gradient, move) <= 0.9 * length * slope and length * slope <= 1e-7 * abs(value):
                return point, new_value, length
        parabola = 0.5 * length * slope / (new_value - value + length * slope)
        length *= min(max(parabola, 0.1), 0.6)
    return None
