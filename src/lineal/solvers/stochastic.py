"""Mini-batch gradient descent: to the optimum of rows at hand, or one pass at a time over a stream."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.threads import stop_if_cancelled
from lineal.solvers.gradient_descent import Coordinates, Descent, column_moments, divergence
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution, Stopping

_WARM_UP = 32  # Rows of a stream over which its steps grow to their full length.
_PATIENCE = 10  # Epochs without a new best loss, after which a fixed rate has reached its noise floor.


@dataclass
class Batches:
    size: int | None
    random: np.random.Generator

    def epoch(self, descent: Descent, rate: float, anchored: bool) -> Point:
        """One step per batch. If `anchored`, each batch's error at the start is taken off its gradient."""
        objective, penalty, anchor = descent.objective, descent.penalty, descent.point
        source, coef = objective.source, anchor.coef
        # A step costs as much as all the coefficients, so a batch should hold about as many entries.
        size = self.size or max(
            min(512, max(32, source.n_rows // 64)), int(8 * objective.size / objective.row_cost)
        )
        for block in source.batches(size, self.random):
            stop_if_cancelled()
            share = source.n_rows / (block.design.n_rows * descent.weight)
            gradient = share * objective.on_block(coef, block)[1] + penalty.gradient(coef)
            if anchored:
                gradient += (
                    anchor.loss_gradient / descent.weight - share * objective.on_block(anchor.coef, block)[1]
                )
            coef = descent.axes.step(coef, gradient, rate, penalty)
        return Point.at(objective, coef)


def stochastic_descent(descent: Descent, stopping: Stopping, batches: Batches) -> Solution:
    """With a given rate, the plain method. Else with variance reduction (SVRG), which reaches the optimum."""
    rate = descent.given_rate or 0.5
    for _ in range(stopping.max_iter):
        point = batches.epoch(descent, rate, anchored=descent.given_rate is None)
        if descent.given_rate is None and not descent.value(point) <= descent.curve[-1] * (1 + 1e-14):
            rate /= 2
            continue
        descent.accept(point, rate)
        if descent.has_converged(stopping):
            return descent.solution(True)
        if descent.given_rate is None:
            rate *= 1.1
        elif len(descent.curve) - np.argmin(descent.curve) > _PATIENCE:
            return descent.solution(descent.curve[-1] <= descent.curve[0])
    return descent.solution(False)


@dataclass
class Stream:
    """What `partial_fit` carries from call to call. It holds sums over rows, and no rows."""

    coef: Array
    batches: Batches
    weight: float = 0.0
    n_rows: int = 0
    rate: float = 0.5
    moments: Array | float = 0.0
    average: Any = 0.0
    curve: list[float] = field(default_factory=list)

    def update(self, objective: Objective, penalty: Penalty, given_rate: float | None) -> Solution:
        """One pass over new rows. `penalty` is their share of the whole."""
        descent = Descent(objective, penalty, self.coef, given_rate)
        weight, moments = self.weight + descent.weight, self.moments + column_moments(objective, self.coef)
        n_rows = self.n_rows + objective.source.n_rows
        if given_rate is not None:
            point = self.batches.epoch(descent, given_rate, anchored=False)
            if not descent.value(point) <= 1e6 * max([descent.curve[0], *self.curve[:1]]):
                raise divergence(given_rate)
        else:
            descent.axes = Coordinates.standard(moments, weight, descent.penalty)
            # Noise must die down, yet the steps must add up to infinity.
            decay = (1 + len(self.curve) / 4) ** -0.6
            # The first few rows can be separated, and say little of the columns' scales.
            decay *= min(1.0, n_rows / _WARM_UP) ** 2
            for halvings in range(60):
                point = self.batches.epoch(descent, self.rate * decay / 2**halvings, anchored=False)
                # A step down an exponential can overshoot far and still lower the loss of a few rows.
                promised = np.dot(descent.gradient(descent.point), self.coef - point.coef)
                if descent.value(point) <= 1.05 * descent.curve[0] and promised <= 4 * descent.curve[0]:
                    break
            else:
                point = descent.point
            if halvings:  # Only once: rounding refuses every step on rows that already fit exactly.
                self.rate /= 2
        self.coef, self.weight, self.n_rows, self.moments = point.coef, weight, n_rows, moments
        self.curve.append(descent.value(point))
        # Averaging removes the noise of the steps, but it would fill in the zeros that kinks make.
        share = 4 / (len(self.curve) + 3) if given_rate is None and penalty.kinks is None else 1.0
        self.average = (1 - share) * self.average + share * self.coef
        return Solution(self.average, len(self.curve), loss_curve=self.curve)
