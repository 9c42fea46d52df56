"""Least squares in a few calls, on dense rows so few that Python would take most of the time.

The solve is refined to the last digit. It gives up at the first sign of collinearity or overflow.
"""

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array
from lineal.runtime.jit import exact_kernel
from lineal.solvers.direct.compensated import Entries, correlate, entries_of
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import gram_product
from lineal.solvers.smooth.small_newton import row_values
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_MAX_INFLATION = 1e7  # The sum of the variance inflation factors.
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

    def solve(self, ridge: Array, start: Array | None = None) -> Solution | None:
        """Being direct, it has no use for the `start`."""
        moments, width = self.moments, len(ridge)
        matrix = moments.gram.cross.copy()
        matrix.flat[:: width + 1] += ridge
        _, inverse, failed = lapack.dposv(matrix, np.eye(width))
        # The inverse's diagonal shows any dependence, as the pivots may not.
        if failed or not np.dot(inverse.diagonal(), matrix.diagonal()) < _MAX_INFLATION:
            return None
        coef, norms = np.dot(inverse, moments.correlation[:, 0]), np.sqrt(moments.gram.cross.diagonal())
        coef[-1] += moments.centre[0]
        for _ in range(3):
            high, low = np.zeros(width), np.zeros(width)
            correlate(*self._rows, coef, high, low)
            step = np.dot(inverse, high + low - ridge * coef)
            coef += step
            if np.dot(np.abs(step), norms) <= _SETTLED * np.dot(np.abs(coef), norms) < np.inf:
                return Solution(coef, gram=moments.gram)
        return None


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
