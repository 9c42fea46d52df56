"""Firth's logistic regression: the loss less half the log determinant of the information."""

import functools
from collections import deque

import numpy as np
from scipy.linalg import lapack

from lineal.fitting.costs import MAX_FACTORED, can_factor
from lineal.fitting.minimum_norm import finish
from lineal.fitting.settings import Settings
from lineal.fitting.start import first_guess
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.solvers.direct.factor import Factor
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.line_search import Point, backtrack
from lineal.solvers.objective import Objective
from lineal.solvers.smooth.quasi_newton import Pair, two_loop
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_CONVERGED = 1e-16  # A Newton decrement: the squared length of the step, in standard errors.


class _Penalised(Objective):
    """The determinant is taken in a basis where it starts at one, which also leaves out collinear columns."""

    def __init__(self, source: Source, loss: Loss) -> None:
        super().__init__(source, loss)
        factor = Factor(Moments.of(source).gram, source.design.shift)
        self.null, self._basis = factor.null, 2 * factor.roots()[0]
        self._root = self._basis  # Of the preconditioner, at the last point that was evaluated.

    def evaluate(self, coef: Array) -> tuple[float, Array]:
        source, basis = self.source, self._basis

        def information(block: Block) -> tuple[float, Array]:
            value, _, curvature = self.loss.evaluate(block.predictor(coef), block.y, block.weights)
            rows = scale_rows(block.design.matvec(basis), np.sqrt(curvature))
            return value, np.dot(rows.T, rows)

        def score(block: Block) -> tuple[Array, Array]:
            """The penalty acts as half an event and half a non-event per unit of leverage."""
            eta, rows = block.predictor(coef), block.design.matvec(whitening)
            _, slope, curvature = self.loss.evaluate(eta, block.y, block.weights)
            leverage, excess = curvature * np.einsum("ij,ij->i", rows, rows), np.tanh(eta / 2) / 2
            rows = scale_rows(rows, np.sqrt(leverage * (0.25 - excess**2)))
            return block.design.rmatvec(slope + leverage * excess), np.dot(rows.T, rows)

        cost = 3 * source.design.gram_cost()
        value, matrix = source.reduce(information, basis.size, cost)
        upper, failed = lapack.dpotrf(matrix)
        if failed:
            return np.inf, coef
        whitening = _whitened(basis, upper)
        gradient, added = source.reduce(score, basis.size, cost)
        self._root = _whitened(whitening, lapack.dpotrf(np.eye(len(added)) + added)[0])
        return value - np.log(upper.diagonal()).sum(), gradient

    def solve(self, values: Array) -> Array:
        return np.dot(self._root, np.dot(values, self._root))


def _whitened(basis: Array, upper: Array) -> Array:
    return np.dot(basis, lapack.dtrtri(upper)[0])


def firth_fit(source: Source, loss: Loss, settings: Settings) -> Solution:
    """L-BFGS, preconditioned by the information of the real rows and of the penalty's half ones."""
    if not can_factor(source.design, 0):
        raise ValueError(f"firth=True takes at most {MAX_FACTORED:,} columns. Use a ridge penalty.")
    penalised, nothing = _Penalised(source, loss), Penalty(np.zeros(source.design.n_columns))
    point = Point.at(penalised, first_guess(source, loss)).checked()
    pairs: deque[Pair] = deque(maxlen=6)
    iteration, decrement = 0, np.inf
    while iteration < settings.iteration_limit:
        iteration += 1
        step = two_loop(point.loss_gradient, list(pairs), penalised.solve, rescale=False)
        if (decrement := float(np.dot(step, point.loss_gradient))) <= _CONVERGED:
            break
        path = functools.partial(lambda coef, step, length: coef - length * step, point.coef, step)
        if (found := backtrack(penalised, nothing, point.loss, point.coef, decrement, path)) is None:
            break
        move, change = found[0].coef - point.coef, found[0].loss_gradient - point.loss_gradient
        point = found[0]
        if np.dot(move, change) > 0:
            pairs.append((move, change, float(np.dot(move, change))))
        else:
            pairs.clear()
    null = penalised.null
    if null is not None:  # Without an intercept, the constant is a column of zeros, and no finding.
        null = null[:, null[:-1].any(axis=0)] if null[:-1].any() else None
    return finish(Solution(point.coef, max(1, iteration), decrement <= 1e-10, null), source)
