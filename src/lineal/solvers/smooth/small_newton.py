"""Newton's method in one kernel, for dense problems so small that Python would take most of the time.

It runs without the GIL, so many such fits can share the cores. It handles only the plain case, and
gives up at the first sign of collinearity, separation or overflow: the general solvers take those.
"""

import functools

import numpy as np

from lineal.losses import formulas
from lineal.losses.loss import ClosedFormLoss, Loss
from lineal.losses.softmax import by_class
from lineal.runtime.arrays import Array
from lineal.runtime.jit import Kernel, helper
from lineal.solvers.solution import Solution
from lineal.sources.base import Block

_MAX_ITER = 30
_SMALLEST_PIVOT = 1e-7  # Relative to the diagonal.
_CONVERGED = 1e-10  # A relative decrement. The step that follows squares it.


def small_newton(
    loss: Loss, columns: Array, block: Block, ridge: Array, start: Array, max_iter: int
) -> Solution | None:
    """`columns` is the block's design, transposed and in C order, the constant included."""
    coef, limit = start.reshape(len(columns), -1).copy(), min(max_iter, _MAX_ITER)
    if isinstance(loss, ClosedFormLoss):
        solve, parameter = _compiled(loss.formula), loss.parameter
    else:
        solve, parameter = _compiled(None), 0.0
        coef -= coef.mean(axis=1, keepdims=True)
    n_iter = solve(columns, row_values(block), parameter, ridge.repeat(loss.n_outputs), coef.ravel(), limit)
    return Solution(coef, n_iter) if n_iter else None


def row_values(block: Block) -> Array:
    """y, the weights and the offsets, of one type whichever are given."""
    values = np.empty((3, len(block.y)))
    values[0], values[1] = block.y, 1.0 if block.weights is None else block.weights
    values[2] = 0.0 if block.offset is None else block.offset
    return values


@functools.cache
def _compiled(formula: formulas.Formula | None) -> Kernel:
    """None stands for the softmax."""
    evaluate, is_softmax = formulas.summed(formula) if formula else by_class, formula is None

    def newton(columns: Array, rows: Array, parameter: float, ridge: Array, coef: Array, limit: int) -> int:
        y, weights, offset, size = rows[0], rows[1], rows[2], len(coef)
        terms, work = np.empty((3, size // len(columns), len(y))), np.empty((size, len(y)))
        eta, slopes, curves = terms[0], terms[1], terms[2]
        hessian, gradient, step = np.empty((size, size)), np.empty(size), np.empty(size)
        value = decrement = np.inf
        length, iteration = 1.0, 0
        while iteration < limit and length > 1e-6:
            new_value = _predict(columns, offset, ridge, coef, eta)
            if is_softmax:
                new_value += evaluate(eta, y, weights, parameter, slopes, curves)
            else:
                new_value += evaluate(eta[0], y, weights, parameter, slopes[0], curves[0])
            if not new_value <= value * (1 + 1e-13):
                if not iteration:
                    return 0
                length /= 2
                for j in range(size):
                    coef[j] += length * step[j]
                continue
            value, previous, length, iteration = new_value, decrement, 1.0, iteration + 1
            _gradient(columns, slopes, curves, ridge, coef, work, gradient)
            if is_softmax:
                _softmax_hessian(weights, curves, work, hessian)
            else:
                np.dot(work, columns.T, hessian)
            for j in range(size):
                hessian[j, j] += ridge[j]
            decrement = _cholesky_solve(hessian, gradient, step)
            if not decrement >= 0:
                return 0
            for j in range(size):
                coef[j] -= step[j]
            # Only near a finite optimum do decrements collapse. Under separation they merely shrink.
            if decrement <= _CONVERGED * value and decrement <= 1e-3 * previous < np.inf:
                return iteration
        return 0

    return Kernel(newton, variant=formula or by_class)


@helper
def _predict(columns: Array, offset: Array, ridge: Array, coef: Array, eta: Array) -> float:
    """Set `eta`, and return the penalty."""
    penalty = 0.0
    for k in range(len(eta)):
        for i in range(len(offset)):
            eta[k, i] = offset[i]
        for j in range(len(columns)):
            weight = coef[j * len(eta) + k]
            penalty += 0.5 * ridge[j * len(eta) + k] * weight * weight
            for i in range(len(offset)):
                eta[k, i] += weight * columns[j, i]
    return penalty


@helper
def _gradient(
    columns: Array, slopes: Array, curves: Array, ridge: Array, coef: Array, work: Array, gradient: Array
) -> None:
    """Also set `work` to the columns times the curvatures."""
    for j in range(len(columns)):
        for k in range(len(slopes)):
            entry = j * len(slopes) + k
            total = ridge[entry] * coef[entry]
            for i in range(columns.shape[1]):
                total += columns[j, i] * slopes[k, i]
                work[entry, i] = columns[j, i] * curves[k, i]
            gradient[entry] = total


@helper
def _softmax_hessian(weights: Array, shares: Array, work: Array, hessian: Array) -> None:
    """As `Objective.hessians` builds it: from the blocks between classes, and with a gauge."""
    count = len(shares)
    for i in range(len(weights)):
        shares[0, i] = np.sqrt(weights[i])
    for entry in range(len(work)):
        for i in range(len(weights)):
            work[entry, i] *= shares[0, i]
    np.dot(work, work.T, hessian)
    for first in range(0, len(work), count):
        for second in range(0, first + 1, count):
            trace = 0.0
            for a in range(count):
                hessian[first + a, second + a] = total = 0.0
                for b in range(count):
                    total += hessian[first + a, second + b]
                    hessian[first + a, second + b] *= -1.0
                hessian[first + a, second + a] = total
                trace += total
            for a in range(count if first == second else 0):
                for b in range(count):
                    hessian[first + a, second + b] += trace / count**2


@helper
def _cholesky_solve(matrix: Array, values: Array, out: Array) -> float:
    """Solve in place of `matrix`, and return `values @ out`; NaN if a pivot is too small to trust."""
    square = 0.0
    for a in range(len(values)):
        for b in range(a + 1):
            rest = matrix[a, b]
            for k in range(b):
                rest -= matrix[a, k] * matrix[b, k]
            if b == a and not rest > _SMALLEST_PIVOT * matrix[a, a]:
                return np.nan
            matrix[a, b] = np.sqrt(rest) if b == a else rest / matrix[b, b]
        rest = values[a]
        for k in range(a):
            rest -= matrix[a, k] * out[k]
        out[a] = rest / matrix[a, a]
        square += out[a] * out[a]
    for a in range(len(values) - 1, -1, -1):
        out[a] /= matrix[a, a]
        for k in range(a):
            out[k] -= matrix[a, k] * out[a]
    return square
