"""Gradient descent, with a proximal step for kinks.

A step is `coef - rate * gradient`, on the objective divided by the total weight. With a given rate,
that holds in the user's own columns. Otherwise it holds in centred and scaled ones, which moves the
optimum nowhere, and the rate is found from the loss.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.kinked.sweeps import proximal
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution, Stopping, error_after_step

_WINDOW = 10  # Steps over which progress is judged: single ones are too uneven.


@dataclass(frozen=True)
class Coordinates:
    """Descent runs on `(column - centre) / sqrt(metric)`. `centre` has a row per column but the constant."""

    centre: Array
    metric: Array
    n_outputs: int

    @classmethod
    def given(cls, objective: Objective) -> Self:
        centre = -objective.source.design.shift[:-1, None]
        return cls(centre, np.ones(objective.size), objective.n_outputs)

    @classmethod
    def standard(cls, moments: Array, weight: float, penalty: Penalty) -> Self:
        """Give every column a mean of zero and a curvature of one. See `column_moments`."""
        sums, squares = moments
        outputs = len(penalty.ridge) // len(sums)
        centre = sums / sums[-1] if sums[-1] else sums.copy()
        centre[-1] = 0
        metric = np.repeat(squares - centre * sums, outputs) / weight + penalty.diagonal()
        return cls(centre[:-1, None], np.where(metric > 1e-300, metric, 1.0), outputs)

    def step(self, coef: Array, gradient: Array, rate: float, penalty: Penalty) -> Array:
        """`gradient`, `penalty` and the rate are per unit of weight."""
        outputs = self.n_outputs
        centred = gradient.reshape(-1, outputs).copy()
        centred[:-1] -= self.centre * centred[-1]
        moved = coef - rate * centred.ravel() / self.metric
        if penalty.kinks is not None:
            moved = proximal(penalty.kinks, moved, self.metric / rate)
        moved[-outputs:] -= (self.centre * (moved - coef).reshape(-1, outputs)[:-1]).sum(axis=0)
        return moved

    def squared_length(self, move: Array) -> float:
        centred = move.reshape(-1, self.n_outputs).copy()
        centred[-1] += (self.centre * centred[:-1]).sum(axis=0)
        return float(np.dot(self.metric, centred.ravel() ** 2))


def column_moments(objective: Objective, coef: Array) -> Array:
    """Each column's sum and sum of squares, weighted by the curvature of the loss at `coef`."""
    hessians = objective.hessians(coef, objective.source.design.n_columns - 1, coupled=False)
    moments = np.mean([(hessian.cross[:, 0], hessian.diagonal()) for hessian in hessians], axis=0)
    if not np.isfinite(moments.sum()):
        raise NonFiniteError
    return moments


class Descent:
    """What the batch and the mini-batch form share: the objective per unit of weight, and its history."""

    def __init__(self, objective: Objective, penalty: Penalty, start: Array, rate: float | None) -> None:
        self.objective, self.given_rate, self.weight = objective, rate, objective.source.total_weight
        self.penalty = penalty.scaled(1 / self.weight, objective.n_outputs)
        self.point = Point.at(objective, start).checked()
        self.axes = Coordinates.given(objective)
        if rate is None:
            self.axes = Coordinates.standard(column_moments(objective, start), self.weight, self.penalty)
        self.curve = [self.value(self.point)]
        self.moves: list[float] = []

    def value(self, point: Point) -> float:
        return point.loss / self.weight + self.penalty.value(point.coef) if point.is_finite() else np.inf

    def gradient(self, point: Point) -> Array:
        return point.loss_gradient / self.weight + self.penalty.gradient(point.coef)

    def accept(self, point: Point, rate: float) -> None:
        value = self.value(point)
        if self.given_rate is not None and not value <= 1e6 * self.curve[0] + 1e-300:
            raise divergence(self.given_rate)
        self.moves.append(self.axes.squared_length(point.coef - self.point.coef) / rate)
        self.point = point
        self.curve.append(value)

    def has_converged(self, stopping: Stopping) -> bool:
        if self.moves[-1] == 0:
            return True
        if len(self.moves) < 2 * _WINDOW:
            return False
        recent, earlier = sum(self.moves[-_WINDOW:]), sum(self.moves[-2 * _WINDOW : -_WINDOW])
        if recent >= earlier:
            return recent * self.weight <= 1e-24 * stopping.null_value
        return error_after_step(recent, recent / earlier) * self.weight <= stopping.target(
            self.curve[-1] * self.weight
        )

    def solution(self, converged: bool) -> Solution:
        if self.given_rate is not None and self.curve[-1] > self.curve[0] * (1 + 1e-9) and not converged:
            raise divergence(self.given_rate)
        return Solution(
            self.point.coef,
            max(1, len(self.moves)),
            converged,
            loss_curve=self.curve[1:] or self.curve,
            witnesses=[self.point],
        )


def divergence(rate: float | None) -> ValueError:
    return ValueError(
        f"Gradient descent diverged: the loss grew with learning_rate={rate!r}. "
        "Lower it, or leave it at 'auto' to have a step found for these columns."
    )


def gradient_descent(descent: Descent, stopping: Stopping) -> Solution:
    """Every coefficient moves at once, along the gradient of all rows."""
    rate = descent.given_rate or 1.0
    for _ in range(stopping.max_iter):
        start, gradient = descent.point, descent.gradient(descent.point)
        for _ in range(100):
            point = Point.at(
                descent.objective, descent.axes.step(start.coef, gradient, rate, descent.penalty)
            )
            move = point.coef - start.coef
            length, bend = descent.axes.squared_length(move), np.dot(descent.gradient(point) - gradient, move)
            # The second test holds where rounding hides the decrease.
            is_lower = descent.value(point) < descent.curve[-1] or (
                point.is_finite() and 0 <= bend * rate <= length
            )
            if descent.given_rate or is_lower:
                break
            rate /= 2
        else:
            return descent.solution(False)
        descent.accept(point, rate)
        if descent.has_converged(stopping):
            return descent.solution(True)
        if not descent.given_rate and bend > 0:
            rate = length / bend  # Barzilai and Borwein: the inverse of the curvature just seen.
    return descent.solution(False)
