"""Many small positive definite systems at once. The last axis runs over them, so every loop is SIMD."""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.jit import kernel


def solve_stack(packed: Array, values: Array) -> Array:
    """Overwrite `values` with the solutions, and return each system's least pivot relative to its diagonal.

    `packed`, which is destroyed, holds the upper triangles in the order of `np.triu_indices`.
    A pivot that is not clearly positive marks a system whose solution is worthless.
    """
    pivots = np.ones(values.shape[1])
    _eliminate(packed, values, pivots, np.empty_like(values), np.empty_like(values))
    return pivots


def diagonal_positions(size: int) -> Array:
    """Where the diagonal lies in a packed triangle."""
    index = np.arange(size)
    return index * size - index * (index - 1) // 2


@kernel
def _eliminate(packed: Array, values: Array, pivots: Array, inverses: Array, factors: Array) -> None:
    """A = U.T @ inv(D) @ U, one row of U at a time. Entry (i, j) is at `i * size - i * (i + 1) / 2 + j`."""
    size, count = values.shape
    for i in range(size):
        row = i * size - i * (i + 1) // 2
        for s in range(count):
            inverses[i, s] = packed[row + i, s]
        for k in range(i):
            above = k * size - k * (k + 1) // 2
            for s in range(count):
                factors[k, s] = packed[above + i, s] * inverses[k, s]
            for s in range(count):
                values[i, s] -= factors[k, s] * values[k, s]
        for k in range(0, i - 3, 4):  # Four earlier rows at a time: far fewer loads and stores.
            first = k * size - k * (k + 1) // 2
            second = first + size - k - 1
            third = second + size - k - 2
            fourth = third + size - k - 3
            a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
            for j in range(i, size):
                target, p, q = packed[row + j], packed[first + j], packed[second + j]
                r, t = packed[third + j], packed[fourth + j]
                for s in range(count):
                    target[s] -= a[s] * p[s] + b[s] * q[s] + c[s] * r[s] + d[s] * t[s]
        for k in range(i - i % 4, i):
            above, a = k * size - k * (k + 1) // 2, factors[k]
            for j in range(i, size):
                target, p = packed[row + j], packed[above + j]
                for s in range(count):
                    target[s] -= a[s] * p[s]
        for s in range(count):
            share = packed[row + i, s] / inverses[i, s]
            pivots[s] = min(pivots[s], share if share > 0 else 0.0)
            inverses[i, s] = 1 / packed[row + i, s]
    for i in range(size - 1, -1, -1):
        row, target = i * size - i * (i + 1) // 2, values[i]
        for j in range(i + 1, size):
            p, q = packed[row + j], values[j]
            for s in range(count):
                target[s] -= p[s] * q[s]
        for s in range(count):
            target[s] *= inverses[i, s]
