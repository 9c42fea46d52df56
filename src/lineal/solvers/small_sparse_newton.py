"""Newton and conjugate gradients in one kernel, for a small sparse logistic regression with a ridge.

The general solvers would spend most of their time in Python. This one runs without the GIL, stops only
when the ridge certifies the optimum, and gives up on an ill-conditioned problem.
"""

import functools
from typing import Any

import numpy as np

from lineal.losses.formulas import logistic, summed
from lineal.runtime.arrays import Array
from lineal.runtime.jit import Kernel, helper
from lineal.solvers.solution import Solution

_MAX_ITER = 40
_MAX_PRODUCTS = 1000


def small_sparse_newton(matrix: Any, y: Array, weights: Array, ridge: Array, tol: float) -> Solution | None:
    """`matrix` is CSR, with the constant. The ridge holds every column without an entry at zero."""
    is_used = np.zeros(len(ridge), bool)
    is_used[matrix.indices] = is_used[-1] = True
    used = np.flatnonzero(is_used)
    places = np.empty(len(ridge), np.uint32)
    places[used] = np.arange(len(used))
    rows = matrix.indptr.astype(np.uint64), places[matrix.indices], matrix.data
    coef = np.zeros(len(used))
    n_iter = _compiled()(rows, y.astype(np.float64), weights, ridge[used], coef, (tol / 10) ** 2)
    full = np.zeros((len(ridge), 1))
    full[used, 0] = coef
    return Solution(full, n_iter) if n_iter else None


@functools.cache
def _compiled() -> Kernel:
    evaluate = summed(logistic)

    def sparse_newton(rows: Any, y: Array, weights: Array, ridge: Array, coef: Array, gap: float) -> int:
        eta, slopes, curves = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
        step, sums = np.zeros(len(coef)), np.empty((3, len(coef)))
        value, length, iteration, products = np.inf, 1.0, 0, 0
        while iteration < _MAX_ITER and length > 1e-6 and products < _MAX_PRODUCTS:
            penalty = 0.0
            for j in range(len(coef)):
                penalty += 0.5 * ridge[j] * coef[j] * coef[j]
            for i in range(len(y)):
                eta[i] = _row_times(rows, i, coef)
            new_value = penalty + evaluate(eta, y, weights, 0.0, slopes, curves)
            if not new_value <= value * (1 + 1e-13):
                length /= 2
                for j in range(len(coef)):
                    coef[j] += length * step[j]
                continue
            value, length, iteration = new_value, 1.0, iteration + 1
            bound = _derivatives(rows, slopes, curves, ridge, coef, sums)
            if bound <= gap * value:
                return iteration
            if not bound < np.inf:
                return 0
            forcing = max(min(0.01, bound / value), 0.1 * gap * value / bound)
            products += _conjugate_gradients(rows, curves, ridge, sums[0], sums[1], min(forcing, 0.01), step)
            for j in range(len(coef)):
                coef[j] -= step[j]
        return 0

    return Kernel(sparse_newton, variant=logistic)


@helper
def _row_times(rows: Any, i: int, values: Array) -> float:
    starts, columns, data = rows
    total = 0.0
    for entry in range(starts[i], starts[i + 1]):
        total += data[entry] * values[columns[entry]]
    return total


@helper
def _derivatives(rows: Any, slopes: Array, curves: Array, ridge: Array, coef: Array, out: Array) -> float:
    """Set the gradient, the Hessian's diagonal and its last column. Return a bound on the decrement."""
    starts, columns, data = rows
    gradient, diagonal, with_constant = out[0], out[1], out[2]
    for j in range(len(coef)):
        gradient[j], diagonal[j], with_constant[j] = ridge[j] * coef[j], ridge[j], 0.0
    for i in range(len(slopes)):
        for entry in range(starts[i], starts[i + 1]):
            gradient[columns[entry]] += data[entry] * slopes[i]
            diagonal[columns[entry]] += data[entry] * data[entry] * curves[i]
            with_constant[columns[entry]] += data[entry] * curves[i]
    # Once the intercept is eliminated, what is left of the Hessian is at least the ridge.
    drift = gradient[-1] / diagonal[-1]
    bound = drift * gradient[-1]
    for j in range(len(coef) - 1):
        bound += (gradient[j] - with_constant[j] * drift) ** 2 / ridge[j]
    return bound


@helper
def _conjugate_gradients(
    rows: Any, curves: Array, ridge: Array, residual: Array, diagonal: Array, forcing: float, step: Array
) -> int:
    """Solve for `step` until the residual's square has shrunk by `forcing`. Return the products taken."""
    starts, columns, data = rows
    direction, image, size = np.empty(len(step)), np.empty(len(step)), 0.0
    for j in range(len(step)):
        step[j], direction[j] = 0.0, residual[j] / diagonal[j]
        size += residual[j] * direction[j]
    enough, count = forcing * size, 0
    while size > enough and count < _MAX_PRODUCTS:
        count += 1
        for j in range(len(step)):
            image[j] = ridge[j] * direction[j]
        for i in range(len(curves)):
            change = curves[i] * _row_times(rows, i, direction)
            for entry in range(starts[i], starts[i + 1]):
                image[columns[entry]] += data[entry] * change
        bend = 0.0
        for j in range(len(step)):
            bend += direction[j] * image[j]
        length, previous, size = size / bend, size, 0.0
        for j in range(len(step)):
            step[j] += length * direction[j]
            residual[j] -= length * image[j]
            size += residual[j] * residual[j] / diagonal[j]
        for j in range(len(step)):
            direction[j] = residual[j] / diagonal[j] + size / previous * direction[j]
    return count
