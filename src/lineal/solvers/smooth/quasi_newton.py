"""L-BFGS, preconditioned by a Hessian.

With a fresh exact Hessian this is Newton's method; on least squares it is conjugate gradients. With
kinks it moves within one orthant at a time, which suits very many non-zero coefficients.
"""

import functools
import math
from collections import deque
from dataclasses import replace

import numpy as np
from scipy.linalg.blas import daxpy

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.curvature import Curvature, Solve
from lineal.solvers.line_search import Point, backtrack, last_step
from lineal.solvers.objective import Objective
from lineal.solvers.smooth.orthant import Orthant
from lineal.solvers.solution import Progress, Solution, Stopping

Pair = tuple[Array, Array, float]  # A step, the change of gradient along it, and their product.
_MEMORY = 8
STEPS_PER_ITERATION = 50  # Without an exact Hessian, about this many steps do the work of one Newton step.


class _Directions:
    """Proposes steps: the preconditioner's, corrected by what recent steps have shown."""

    def __init__(self, penalty: Penalty, curvature: Curvature) -> None:
        self._penalty, self._curvature = penalty, curvature
        self.pairs: deque[Pair] = deque(maxlen=_MEMORY)
        self.rescale, self.restrain = False, 0.0  # Each is turned on by a step that went too far.
        self._solve: Solve | None = None

    def at(self, coef: Array, gradient: Array) -> tuple[Array, float, Orthant | None]:
        """The step to subtract, its decrement, and with kinks the orthant that it must stay in."""
        penalty, curvature = self._penalty, self._curvature
        orthant = None if penalty.kinks is None else Orthant(penalty.kinks, coef, gradient)
        slope, is_restrained = gradient if orthant is None else orthant.slope, False
        if self.restrain:
            restraint = self.restrain * curvature.restraint(slope)
            if is_restrained := bool((restraint > 0.3 * (curvature.diagonal() + penalty.ridge)).any()):
                penalty = replace(penalty, ridge=penalty.ridge + restraint)
        if orthant is None:
            if not is_restrained:
                self._solve = self._solve or curvature.solver(penalty)
            solve = self._solve if self._solve and not is_restrained else curvature.solver(penalty)
            step = two_loop(gradient, list(self.pairs), solve, self.rescale)
        else:
            free = orthant.free
            pairs = [
                (part := move[free], change[free] + orthant.bend(part)) for move, change, _ in self.pairs
            ]
            curved = [
                (move, change, product) for move, change in pairs if (product := np.dot(move, change)) > 0
            ]
            step = orthant.embed(
                two_loop(slope[free], curved, orthant.solver(curvature, penalty), self.rescale)
            )
        return step, float(np.dot(slope, step)), orthant

    def remember(self, move: Array, change: Array) -> None:
        if (product := float(np.dot(move, change))) > 0:
            self.pairs.append((move, change, product))

    def take_new_hessian(self) -> None:
        self._solve = None
        if self._curvature.rung.is_exact or self._curvature.is_sampled:
            self.pairs.clear()


def quasi_newton(
    objective: Objective, penalty: Penalty, point: Point, curvature: Curvature, stopping: Stopping
) -> Solution:
    value = point.loss + penalty.value(point.coef)
    gradient = point.loss_gradient + penalty.gradient(point.coef)
    if not curvature.hessians:
        curvature.measure(point.coef, value)
    directions, progress, iterations, length = _Directions(penalty, curvature), Progress(), 0.0, 1.0

    def result(coef: Array, converged: bool) -> Solution:
        n_iter = max(1, math.ceil(iterations - 1e-9))
        solution = Solution(
            coef, n_iter, converged, curvature.null, -step, curvature.empty, witnesses=[point]
        )
        if objective.loss.is_quadratic and not (
            curvature.hessians[0].is_complete or penalty.ridge[:-1].any()
        ):
            solution.gram = None if curvature.is_sampled else curvature.hessians[0]  # For standard errors.
        return solution

    while True:
        step, decrement, orthant = directions.at(point.coef, gradient)
        if not math.isfinite(decrement):
            raise NonFiniteError
        if decrement <= 0:
            return result(point.coef, True)
        is_exact = curvature.rung.is_exact and orthant is None
        rate = progress.rate(decrement, 1 if is_exact or curvature.is_sampled else 4)
        if stopping.is_met(value, decrement, rate, step, point.coef, curvature.spread()):
            return result(last_step(objective, point.coef, _move(point.coef, step, orthant, 1.0)), True)
        has_stalled = progress.has_stalled(4 if is_exact else 200) and stopping.is_noise(value, decrement)
        is_escaping = is_exact and stopping.is_escaping(progress, rate)
        if has_stalled or is_escaping or iterations >= stopping.max_iter - 1e-9:
            return result(point.coef, has_stalled or is_escaping)

        left = stopping.iterations_left(value, decrement, rate if is_exact else progress.steady_rate(rate))
        if iterations and curvature.renew(point.coef, value, left, overshot=length < 1):
            directions.take_new_hessian()
            step, decrement, orthant = directions.at(point.coef, gradient)
            progress.decrements[-1] = max(decrement, 1e-300)

        if objective.loss.is_quadratic and orthant is None:
            found = _exact_search(objective, penalty, point, step, decrement)
        else:
            path = functools.partial(_move, point.coef, step, orthant)
            found = backtrack(objective, penalty, value, point.coef, decrement, path)
        iterations += 1.0 if is_exact else 1 / STEPS_PER_ITERATION
        has_rare_columns = not (is_exact or objective.loss.is_quadratic or objective.source.design.is_dense)
        has_overshot = found is None or found[2] < (1 if decrement > 1e-2 * value else 0.05)
        is_saturated = not objective.loss.is_quadratic and decrement > 1e6 * value
        if (has_rare_columns or is_saturated) and has_overshot and directions.restrain < 1:
            directions.restrain, progress = 1.0, Progress()
        elif found is not None:
            if not has_rare_columns and found[2] == 1:  # Else a few large entries would keep steps short.
                directions.restrain /= 4
            origin, old_gradient = point.coef, gradient
            point, value, length = found
            gradient = point.loss_gradient + penalty.gradient(point.coef)
            directions.rescale |= length < 1 and len(directions.pairs) > 0 and not curvature.rung.is_exact
            directions.remember(point.coef - origin, gradient - old_gradient)
        elif directions.pairs:
            directions.pairs.clear()
        else:
            return result(point.coef, stopping.is_noise(value, decrement))


def two_loop(gradient: Array, pairs: list[Pair], solve: Solve, rescale: bool) -> Array:
    """The inverse Hessian times `gradient`: `solve`, corrected by what recent steps have shown."""
    if not pairs:
        return solve(gradient)
    rest, shares = gradient.copy(), []
    for move, change, product in reversed(pairs):
        shares.append(np.dot(move, rest) / product)
        rest = daxpy(change, rest, a=-shares[-1])
    step = solve(rest)
    if rescale:  # On correlated columns a diagonal preconditioner overshoots by a steady factor.
        _, change, product = pairs[-1]
        step *= product / np.dot(change, solve(change))
    for (move, change, product), share in zip(pairs, reversed(shares), strict=True):
        step = daxpy(move, step, a=share - np.dot(change, step) / product)
    return step


def _move(coef: Array, step: Array, orthant: Orthant | None, length: float) -> Array:
    moved = coef - length * step
    return moved if orthant is None else orthant.project(moved)


def _exact_search(
    objective: Objective, penalty: Penalty, point: Point, step: Array, slope: float
) -> tuple[Point, float, float] | None:
    """The gradient of a quadratic is linear, so one evaluation gives the whole line."""
    change = Point.at(objective, point.coef - step).checked().loss_gradient - point.loss_gradient
    bend = -np.dot(change, step)
    total_bend = bend + np.dot(step, penalty.gradient(step))
    if not total_bend > 0:
        return None
    length = slope / total_bend
    loss = point.loss - length * np.dot(point.loss_gradient, step) + 0.5 * length**2 * bend
    best = Point(point.coef - length * step, max(loss, 0.0), point.loss_gradient + length * change)
    return best, best.loss + penalty.value(best.coef), 1.0
