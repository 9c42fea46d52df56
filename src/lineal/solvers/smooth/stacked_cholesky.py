"""Many small positive definite systems at once. The last axis runs over them, so every loop is SIMD."""

import numpy as np

from lineal.runtime.alignment import aligned
from lineal.runtime.arrays import Array
from lineal.runtime.jit import kernel


def solve_stack(packed: Array, values: Array) -> Array:
    """Overwrite `values` with the solutions, and return each system's least pivot relative to its diagonal.

    `packed`, which is destroyed, holds the upper triangles in the order of `np.triu_indices`.
    A pivot that is not clearly positive marks a system whose solution is worthless.
    """
    pivots = np.ones(values.shape[1])
    _eliminate(packed, values, pivots, *aligned(2 * values.size).reshape(2, *values.shape))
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
            for j in range(i, size):
                target, p, q = np.uint64(row + j), np.uint64(first + j), np.uint64(second + j)
                r, t = np.uint64(third + j), np.uint64(fourth + j)
                for s in range(count):
                    half = factors[k, s] * packed[p, s] + factors[k + 1, s] * packed[q, s]
                    packed[target, s] -= (
                        half + factors[k + 2, s] * packed[r, s] + factors[k + 3, s] * packed[t, s]
                    )
        for k in range(i - i % 4, i):
            above = k * size - k * (k + 1) // 2
            for j in range(i, size):
                target, p = np.uint64(row + j), np.uint64(above + j)
                for s in range(count):
                    packed[target, s] -= factors[k, s] * packed[p, s]
        for s in range(count):
            share = packed[row + i, s] / inverses[i, s]
            pivots[s] = min(pivots[s], share if share > 0 else 0.0)
            inverses[i, s] = 1 / packed[row + i, s]
    for i in range(size - 1, -1, -1):
        row = i * size - i * (i + 1) // 2
        for j in range(i + 1, size):
            for s in range(count):
                values[i, s] -= packed[row + j, s] * values[j, s]
        for s in range(count):
            values[i, s] *= inverses[i, s]
