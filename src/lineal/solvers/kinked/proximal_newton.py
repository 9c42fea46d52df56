"""Proximal Newton: minimise a quadratic model of the loss plus the exact penalty, and repeat."""

from dataclasses import replace

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.curvature import Curvature
from lineal.solvers.kinked.anderson import mixture
from lineal.solvers.kinked.quadratic import Quadratic
from lineal.solvers.line_search import Point, backtrack, last_step
from lineal.solvers.objective import Objective
from lineal.solvers.solution import ROUGH, Progress, Solution, Stopping

_STALE_STEPS_PER_ITERATION = 10
_DAMPING = 1e-12  # Rounding must not leave the model indefinite where rows are saturated.


class CentredQuadratic:
    """A Hessian with its intercepts eliminated: columns correlate far less once they are centred."""

    def __init__(self, hessian: Array, n_outputs: int, damping: float = 0.0) -> None:
        self._split = split = len(hessian) - n_outputs
        corner, border = hessian[split:, split:], hessian[split:, :split]
        if n_outputs > 1:
            self._inverse = np.linalg.pinv(corner, 1e-12, hermitian=True)
        else:
            self._inverse = 1 / corner if corner[0, 0] > 0 else np.zeros((1, 1))
        self._means, diagonal = np.dot(self._inverse, border), hessian.diagonal()[:split]
        matrix = hessian[:split, :split] - np.dot(border.T, self._means)
        if np.count_nonzero(is_constant := matrix.diagonal() <= 1e-13 * diagonal):
            matrix[is_constant], matrix[:, is_constant] = 0, 0
        if damping:
            matrix.flat[:: split + 1] += damping * diagonal
        self.quadratic = Quadratic(matrix)

    def minimise(
        self, coef: Array, gradient: Array, penalty: Penalty, tol: float, guess: Array | None = None
    ) -> tuple[Array, bool]:
        """The minimum of the model around `coef`, and whether it was reached."""
        split = self._split
        start, slopes = coef[:split], self.centred(gradient)
        if guess is not None:
            start, slopes = guess[:split], slopes + self.quadratic.product(guess[:split] - start)
        best, converged = self.quadratic.minimise(start, slopes, penalty.take(slice(split)), tol)
        return self.completed(best, coef, gradient), converged

    def centred(self, gradient: Array) -> Array:
        """The gradient of the slopes, once the intercepts are at their best."""
        return gradient[: self._split] - np.dot(gradient[self._split :], self._means)

    def completed(self, slopes: Array, coef: Array, gradient: Array) -> Array:
        """`slopes` (or each row of them) and the best intercepts for them, in the model around `coef`."""
        split = self._split
        change = np.dot(self._inverse, gradient[split:]) + np.dot(slopes - coef[:split], self._means.T)
        return np.concatenate([slopes, coef[split:] - change], axis=-1)

    def squared_length(self, step: Array, gradient: Array) -> float:
        """Of a step to the minimum, in the metric of the Hessian."""
        slopes, pull = step[: self._split], gradient[self._split :]
        return float(
            np.dot(slopes, self.quadratic.product(slopes)) + np.dot(pull, np.dot(self._inverse, pull))
        )


class ProximalNewton:
    """Solves one penalty after another. The last gradient and Hessian carry over to the next."""

    def __init__(self, objective: Objective, point: Point, curvature: Curvature, stopping: Stopping) -> None:
        self._objective, self._point, self._curvature, self._stopping = objective, point, curvature, stopping
        self._model: CentredQuadratic | None = None

    def solve(self, penalty: Penalty, is_rough: bool = False) -> Solution:
        objective, curvature, kinks = self._objective, self._curvature, penalty.kinks
        stopping = replace(self._stopping, tol=ROUGH) if is_rough else self._stopping
        assert kinks is not None
        value = self._point.loss + penalty.value(self._point.coef)
        if not curvature.hessians:
            curvature.measure(self._point.coef, value)
        progress, iterations, length = Progress(), 0.0, 1.0
        targets: list[Array] = []
        moves: list[Array] = []
        target = None
        while True:
            coef = self._point.coef
            target, decrement, solved = self._newton(penalty, target if length == 1 else None)
            step = target - coef
            rate = progress.rate(max(decrement, 1e-300), 1 if objective.loss.is_quadratic else 2)
            is_done = stopping.is_met(value, max(decrement, 1e-300), rate, step, target, curvature.spread())
            is_done |= progress.has_stalled(6) and stopping.is_noise(value, decrement)
            is_done |= stopping.is_escaping(progress, rate)
            if is_done or iterations >= stopping.max_iter - 1e-9:
                return Solution(
                    last_step(objective, coef, target) if is_done else coef,
                    _count(iterations),
                    is_done and solved,
                    last_step=step,
                    witnesses=[self._point],
                )

            left = stopping.iterations_left(value, decrement, rate)
            if is_fresh := bool(iterations) and curvature.renew(coef, value, left, overshot=length < 1):
                self._model, targets, moves = None, [], []
                target, decrement, solved = self._newton(penalty, target if length == 1 else None)
                step = target - coef
            iterations += 1.0 if is_fresh or not iterations else 1 / _STALE_STEPS_PER_ITERATION

            # An old Hessian converges linearly. While the signs hold, extrapolation makes up for it.
            if targets and (np.sign(target) != np.sign(targets[-1])).any():
                targets, moves = [], []
            targets, moves = [*targets[-4:], target], [*moves[-4:], step * curvature.spread()]
            if len(targets) > 1 and (weights := mixture(moves)) is not None:
                guess = np.clip(
                    target + np.dot(weights, np.array(targets) - target), kinks.lower, kinks.upper
                )
                point = Point.at(objective, guess)
                if point.is_finite() and (new_value := point.loss + penalty.value(guess)) <= value * (
                    1 + 1e-14
                ):
                    self._point, value, length = point, new_value, 1.0
                    continue
                targets, moves = [], []

            found = backtrack(objective, penalty, value, coef, decrement, lambda t: coef + t * step)  # noqa: B023
            if found is None:
                return Solution(coef, _count(iterations), stopping.is_noise(value, decrement), last_step=step)
            self._point, value, length = found

    def _newton(self, penalty: Penalty, guess: Array | None) -> tuple[Array, float, bool]:
        point = self._point
        if self._model is None:
            hessian = self._curvature.hessians[0].cross
            self._model = CentredQuadratic(hessian, self._objective.n_outputs, _DAMPING)
        target, solved = self._model.minimise(
            point.coef, point.loss_gradient, penalty, self._stopping.tol, guess
        )
        move, before = target - point.coef, penalty.value(point.coef)
        length = self._model.squared_length(move, point.loss_gradient) + np.dot(move, penalty.gradient(move))
        # The promised gain is the true measure, also where there is no curvature. The length has more digits.
        gain = before - penalty.value(target) - np.dot(point.loss_gradient, move) - 1e-13 * before
        return target, float(max(abs(length), gain)), solved


def _count(iterations: float) -> int:
    return max(1, int(iterations))
