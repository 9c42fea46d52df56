"""Least squares in two kernels, on dense rows so few that Python would take most of the time.

The solve is refined to the last digit. It gives up at the first sign of collinearity or overflow.
"""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.jit import exact_helper, exact_kernel
from lineal.solvers.direct.compensated import Entries, correlate, entries_of
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import gram_product
from lineal.solvers.smooth.small_newton import row_values
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_MAX_INFLATION = 1e6  # Of a coefficient's variance, by the other columns.
_SETTLED = 1e-9  # A relative step. The next would be smaller by as much again.


class SmallLeastSquares:
    """For one target."""

    def __init__(self, source: Source) -> None:
        block, width = source.load(), source.design.n_columns
        self._rows = entries_of(block.design), block.design.shift, row_values(block)
        cross, sums = np.zeros((width, width)), np.zeros(width + 2)
        self.is_finite = _sum_moments(*self._rows, cross, sums)
        gram = Hessian(cross, sums[:0], True, gram_product(source, lambda block: block.weights))
        self.moments = Moments(gram, sums[:-2, None], sums[-2:-1], sums[-1:])
        self._sums = cross, sums

    def solve(self, ridge: Array) -> Solution | None:
        coef = np.zeros(len(ridge))
        return (
            Solution(coef, gram=self.moments.gram) if _solve(*self._rows, *self._sums, ridge, coef) else None
        )


@exact_kernel
def _sum_moments(entries: Entries, shift: Array, values: Array, gram: Array, sums: Array) -> bool:
    """`sums` are the correlation, the squares and the centre, as in `Moments`. Say whether all is finite."""
    data, width = entries[2], len(shift)
    y, weights, offset = values[0], values[1], values[2]
    total = centre = squares = 0.0
    for i in range(len(y)):
        total += weights[i]
        centre += weights[i] * (y[i] - offset[i])
    centre *= data[-1] / total  # The last entry is the constant.
    for i in range(len(y)):
        response = y[i] - offset[i] - centre
        squares += weights[i] * response * response
        for a in range(width):
            weighted = weights[i] * (data[i * width + a] - shift[a])
            sums[a] += weighted * response
            for b in range(a + 1):
                gram[a, b] += weighted * (data[i * width + b] - shift[b])
    sums[width], sums[width + 1] = squares, centre
    for a in range(width):
        squares += gram[a, a]
        for b in range(a):
            gram[b, a] = gram[a, b]
    return squares < np.inf


@exact_kernel
def _solve(
    entries: Entries, shift: Array, values: Array, gram: Array, sums: Array, ridge: Array, coef: Array
) -> bool:
    width = len(coef)
    inverse, high, low = np.empty((width, width)), np.empty(width), np.empty(width)
    if not _invert(gram, ridge, inverse):
        return False
    coef[-1] = sums[-1]
    for j in range(width):
        high[j] = sums[j]
    for turn in range(4):
        change = size = 0.0
        for a in range(width):
            step, norm = 0.0, np.sqrt(gram[a, a])
            for b in range(width):
                step += inverse[a, b] * high[b]
            coef[a] += step
            change += abs(step) * norm
            size += abs(coef[a]) * norm
        if turn and change <= _SETTLED * size:
            return size < np.inf
        for j in range(width):
            high[j] = low[j] = 0.0
        correlate(entries, shift, values, coef, high, low)
        for j in range(width):
            high[j] += low[j] - ridge[j] * coef[j]
    return False


@exact_helper
def _invert(gram: Array, ridge: Array, inverse: Array) -> bool:
    """By Gauss-Jordan elimination. The inverse's diagonal shows any dependence, as the pivots may not."""
    width = len(gram)
    for a in range(width):
        for b in range(width):
            inverse[a, b] = gram[a, b]
        inverse[a, a] += ridge[a]
    for k in range(width):
        scale, inverse[k, k] = 1 / inverse[k, k], 1.0
        if not scale > 0:
            return False
        for b in range(width):
            inverse[k, b] *= scale
        for a in range(width):
            if a != k:
                factor, inverse[a, k] = inverse[a, k], 0.0
                for b in range(width):
                    inverse[a, b] -= factor * inverse[k, b]
    is_sound = True
    for a in range(width):
        is_sound &= inverse[a, a] * (gram[a, a] + ridge[a]) < _MAX_INFLATION
    return is_sound
