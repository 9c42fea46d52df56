"""Newton and conjugate gradients in one kernel, for a small sparse problem with a ridge on every slope.

The general solvers would spend most of their time in Python. This one runs without the GIL, stops only
when the ridge certifies the optimum, and gives up on an ill-conditioned problem.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from lineal.losses.formulas import Formula, summed
from lineal.losses.loss import ClosedFormLoss
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.jit import Kernel, helper, kernel
from lineal.solvers.smooth.small_newton import row_values
from lineal.solvers.solution import Solution
from lineal.sources.base import Block

MAX_PASS_COST = 600_000  # Past this, the general solvers are as fast.
_MAX_ITER = 40
_MAX_PRODUCTS = 600


class UsedColumns(NamedTuple):
    """`rows` are CSR arrays and the constant, with columns numbered among the `used`. The last is that."""

    rows: tuple[Array, Array, Array, float]
    used: Array


def used_columns(matrix: Any, constant: float) -> UsedColumns:
    """The ridge holds every column without an entry at zero, and of a vocabulary those may be most."""
    columns = matrix.indices[: matrix.indptr[-1]].astype(np.uint32)
    used = np.empty(min(len(columns), matrix.shape[1]) + 1, np.intp)
    count = _renumber(columns, np.zeros(matrix.shape[1] + 1, np.uint32), used)
    data = frozen(np.ascontiguousarray(matrix.data, np.float64))
    return UsedColumns((matrix.indptr.astype(np.uint64), columns, data, constant), used[:count])


@kernel
def _renumber(columns: Array, places: Array, used: Array) -> int:
    """In place. List the `used` columns, and count them. `places` start as zeros."""
    for entry in range(len(columns)):
        places[columns[entry]] = 1
    count = 0
    for column in range(len(places)):  # Without a branch, which could not be predicted.
        used[count], is_used = column, places[column]
        places[column] = count
        count += is_used
    for entry in range(len(columns)):
        columns[entry] = places[columns[entry]]
    return count + 1


def small_sparse_newton(
    loss: ClosedFormLoss,
    columns: UsedColumns,
    block: Block,
    ridge: Array,
    start: Array,
    tol: float,
    max_iter: int,
) -> Solution | None:
    """`columns` stand for the block's design."""
    (rows, used), limits = columns, ((tol / 10) ** 2, min(max_iter, _MAX_ITER), loss.is_quadratic)
    coef, full = start[used], np.zeros((len(ridge), 1))
    n_iter = _compiled(loss.formula)(rows, row_values(block), loss.parameter, ridge[used], coef, *limits)
    full[used, 0] = coef
    return Solution(full, n_iter) if n_iter else None


@functools.cache
def _compiled(formula: Formula) -> Kernel:
    evaluate = summed(formula)

    def sparse_newton(
        rows: Any,
        values: Array,
        parameter: float,
        ridge: Array,
        coef: Array,
        gap: float,
        max_iter: int,
        is_quadratic: bool,
    ) -> int:
        y, weights, offset = values[0], values[1], values[2]
        eta, slopes, curves = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
        step, sums = np.zeros(len(coef)), np.empty((3, len(coef)))
        value, length, iteration, products = np.inf, 1.0, 0, 0
        while iteration < max_iter and length > 1e-6 and products < _MAX_PRODUCTS:
            penalty = 0.0
            for j in range(len(coef)):
                penalty += 0.5 * ridge[j] * coef[j] * coef[j]
            for i in range(len(y)):
                eta[i] = offset[i] + _row_times(rows, i, coef)
            new_value = penalty + evaluate(eta, y, weights, parameter, slopes, curves)
            if not new_value <= value * (1 + 1e-13):
                length /= 2
                for j in range(len(coef)):
                    coef[j] += length * step[j]
                continue
            value, length, iteration = new_value, 1.0, iteration + 1
            bound = _derivatives(rows, slopes, curves, ridge, coef, sums)
            if not bound + value < np.inf:
                return 0
            if bound <= gap * value:
                return iteration
            enough = 0.1 * gap * value / bound
            forcing = min(0.01, enough if is_quadratic else max(bound / value, enough))
            products += _conjugate_gradients(rows, curves, ridge, sums, forcing, step)
            for j in range(len(coef)):
                coef[j] -= step[j]
        return 0

    return Kernel(sparse_newton, variant=formula)


@helper
def _row_times(rows: Any, i: int, values: Array) -> float:
    starts, columns, data, constant = rows
    entry, stop, one, two = starts[i], starts[i + 1], np.uint64(1), np.uint64(2)
    even, odd = constant * values[-1], 0.0
    while entry + one < stop:  # Two chains of additions overlap.
        even += data[entry] * values[columns[entry]]
        odd += data[entry + one] * values[columns[entry + one]]
        entry += two
    return even + odd + (data[entry] * values[columns[entry]] if entry < stop else 0.0)


@helper
def _derivatives(rows: Any, slopes: Array, curves: Array, ridge: Array, coef: Array, out: Array) -> float:
    """Set the gradient, the Hessian's diagonal and its last column. Return a bound on the decrement."""
    starts, columns, data, constant = rows
    gradient, diagonal, with_constant = out[0], out[1], out[2]
    for j in range(len(coef)):
        gradient[j], diagonal[j], with_constant[j] = ridge[j] * coef[j], ridge[j], 0.0
    for i in range(len(slopes)):
        slope, curve = slopes[i], curves[i]
        gradient[-1] += constant * slope
        diagonal[-1] += constant * curve
        for entry in range(starts[i], starts[i + 1]):
            column, value = columns[entry], data[entry]
            gradient[column] += value * slope
            diagonal[column] += value * value * curve
            with_constant[column] += constant * value * curve
    # Once the intercept is eliminated, what is left of the Hessian is at least the ridge.
    drift = gradient[-1] / diagonal[-1]
    bound = drift * gradient[-1]
    for j in range(len(coef) - 1):
        bound += (gradient[j] - with_constant[j] * drift) ** 2 / ridge[j]
    return bound


@helper
def _conjugate_gradients(
    rows: Any, curves: Array, ridge: Array, sums: Array, forcing: float, step: Array
) -> int:
    """Solve for `step` until the residual's square has shrunk by `forcing`. Return the products taken.

    The intercept is eliminated, which centres the columns.
    """
    starts, columns, data, _ = rows
    residual, inverse, with_constant, width = sums[0], sums[1], sums[2], len(step) - 1
    direction, image, total, size = np.zeros(width + 1), np.empty(width), inverse[width], 0.0
    step[width] = residual[width] / total
    for j in range(width):
        step[j], residual[j] = 0.0, residual[j] - with_constant[j] * step[width]
        inverse[j] = 1.0 / max(inverse[j] - with_constant[j] ** 2 / total, ridge[j])
        size += residual[j] * residual[j] * inverse[j]
    enough, count, memory = forcing * size, 0, 0.0
    while size > enough and count < _MAX_PRODUCTS:
        count, mean, bend = count + 1, 0.0, 0.0
        for j in range(width):
            direction[j] = residual[j] * inverse[j] + memory * direction[j]
            image[j] = ridge[j] * direction[j]
            mean += with_constant[j] * direction[j]
        direction[width] = -mean / total
        for i in range(len(curves)):
            change = curves[i] * _row_times(rows, i, direction)
            for entry in range(starts[i], starts[i + 1]):
                image[columns[entry]] += data[entry] * change
        for j in range(width):
            bend += direction[j] * image[j]
        length, previous, size = size / bend, size, 0.0
        for j in range(width):
            step[j] += length * direction[j]
            residual[j] -= length * image[j]
            size += residual[j] * residual[j] * inverse[j]
        step[width] += length * direction[width]
        memory = size / previous
    return count
