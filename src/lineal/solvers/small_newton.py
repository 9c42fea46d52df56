"""Newton's method in one kernel, for dense problems so small that Python would take most of the time.

It runs without the GIL, so many such fits can share the cores. It handles only the plain case, and
gives up at the first sign of collinearity, separation or overflow: the general solvers take those.
"""

import functools

import numpy as np

from lineal.losses import formulas
from lineal.losses.loss import ClosedFormLoss
from lineal.runtime.arrays import Array
from lineal.runtime.jit import Kernel, helper
from lineal.solvers.solution import Solution

_MAX_ITER = 30
_SMALLEST_PIVOT = 1e-7  # Relative to the diagonal.
_CONVERGED = 1e-10  # A relative decrement. The step that follows squares it.


def small_newton(
    loss: ClosedFormLoss,
    columns: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    ridge: Array,
    start: Array,
    max_iter: int = _MAX_ITER,
) -> Solution | None:
    """`columns` is the transposed design in C order, the constant included."""
    coef, rows, work = start.copy(), np.empty((6, len(y))), np.empty(columns.shape)
    rows[0], rows[1], rows[2] = y, 1.0 if weights is None else weights, 0.0 if offset is None else offset
    hessian, vectors = np.empty((len(coef), len(coef))), np.empty((2, len(coef)))
    solve = _compiled(loss.formula)
    n_iter = solve(
        columns, rows, loss.parameter, ridge, coef, min(max_iter, _MAX_ITER), work, hessian, vectors
    )
    return Solution(coef, n_iter) if n_iter else None


@functools.cache
def _compiled(formula: formulas.Formula) -> Kernel:
    evaluate = formulas.summed(formula)

    def newton(
        columns: Array,
        rows: Array,
        parameter: float,
        ridge: Array,
        coef: Array,
        max_iter: int,
        work: Array,
        hessian: Array,
        vectors: Array,
    ) -> int:
        y, weights, offset, eta, slopes, curves = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
        gradient, step = vectors[0], vectors[1]
        value = decrement = np.inf
        length, iteration = 1.0, 0
        while iteration < max_iter and length > 1e-6:
            new_value = _predict(columns, offset, ridge, coef, eta)
            new_value += evaluate(eta, y, weights, parameter, slopes, curves)
            if not new_value <= value * (1 + 1e-13):
                if not iteration:
                    return 0
                length /= 2
                for j in range(len(coef)):
                    coef[j] += length * step[j]
                continue
            value, previous, length, iteration = new_value, decrement, 1.0, iteration + 1
            _derivatives(columns, slopes, curves, ridge, coef, work, gradient, hessian)
            decrement = _cholesky_solve(hessian, gradient, step)
            if not decrement >= 0:
                return 0
            for j in range(len(coef)):
                coef[j] -= step[j]
            # Only near a finite optimum do decrements collapse. Under separation they merely shrink.
            if decrement <= _CONVERGED * value and decrement <= 1e-3 * previous < np.inf:
                return iteration
        return 0

    return Kernel(newton, variant=formula)


@helper
def _predict(columns: Array, offset: Array, ridge: Array, coef: Array, eta: Array) -> float:
    """Set `eta`, and return the penalty."""
    penalty = 0.0
    for i in range(len(eta)):
        eta[i] = offset[i]
    for j in range(len(coef)):
        weight = coef[j]
        penalty += 0.5 * ridge[j] * weight * weight
        for i in range(len(eta)):
            eta[i] += weight * columns[j, i]
    return penalty


@helper
def _derivatives(
    columns: Array,
    slopes: Array,
    curves: Array,
    ridge: Array,
    coef: Array,
    work: Array,
    gradient: Array,
    hessian: Array,
) -> None:
    for j in range(len(coef)):
        total = ridge[j] * coef[j]
        for i in range(len(slopes)):
            total += columns[j, i] * slopes[i]
            work[j, i] = columns[j, i] * curves[i]
        gradient[j] = total
    np.dot(work, columns.T, hessian)
    for j in range(len(coef)):
        hessian[j, j] += ridge[j]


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
