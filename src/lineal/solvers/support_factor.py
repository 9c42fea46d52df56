"""The Cholesky factor of a matrix on a changing set of its columns.

Along a path few columns enter or leave at a time. Each costs a square to update, against a cube for
a new factor.
"""

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array
from lineal.runtime.jit import kernel

# Keeps the factor of dependent columns finite. A step then runs along the dependence until one of
# them reaches zero and leaves, which is just what the optimum requires.
DAMPING = 1e-11


class SupportFactor:
    def __init__(self) -> None:
        self.order = np.empty(0, np.int64)  # The columns, in the factor's order.
        self._root = np.empty((0, 0))  # Upper triangular, in the top left corner.

    def changes(self, is_wanted: Array) -> tuple[Array, Array]:
        """The positions to remove, and the columns to add."""
        is_new = is_wanted.copy()
        is_new[self.order] = False
        return np.flatnonzero(~is_wanted[self.order]), np.flatnonzero(is_new)

    def update(self, matrix: Array, ridge: Array, is_wanted: Array) -> None:
        leaving, entering = self.changes(is_wanted)
        size = len(self.order) - len(leaving) + len(entering)
        if size > len(self._root):
            grown = np.empty((min(2 * size, len(matrix)),) * 2)
            kept = slice(len(self.order))
            grown[kept, kept], self._root = self._root[kept, kept], grown
        if len(leaving) + len(entering) > max(16, size // 8) and self._factorise(matrix, ridge, is_wanted):
            return
        self.remove(leaving)
        count, self.order = len(self.order), np.concatenate([self.order, entering])
        _append(self._root, matrix, ridge, self.order, count, np.empty((len(entering), size)))

    def remove(self, positions: Array) -> None:
        if len(positions):
            for removed, position in enumerate(positions[::-1]):
                _remove(self._root, len(self.order) - removed, position)
            self.order = np.delete(self.order, positions)

    def solve(self, values: Array) -> Array:
        result = values.copy()
        _solve(self._root, result)
        return result

    def _factorise(self, matrix: Array, ridge: Array, is_wanted: Array) -> bool:
        order = np.flatnonzero(is_wanted)
        block = np.empty((len(order), len(order)))
        _upper_block(matrix, ridge, order, block)
        root, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            self.order, self._root[: len(order), : len(order)] = order, root.T
        return not failed


@kernel
def _upper_block(matrix: Array, ridge: Array, order: Array, out: Array) -> None:
    for a in range(len(order)):
        for b in range(a, len(order)):
            out[a, b] = matrix[order[a], order[b]]
        out[a, a] = (out[a, a] + ridge[order[a]]) * (1 + DAMPING)


@kernel
def _append(root: Array, matrix: Array, ridge: Array, order: Array, count: int, work: Array) -> None:
    """Add the columns `order[count:]`, all in one reading of the factor."""
    size = len(order)
    for new in range(len(work)):
        for a in range(size):
            work[new, a] = matrix[order[count + new], order[a]]
    for a in range(size):
        if a >= count:
            column = order[a]
            floor = DAMPING * (matrix[column, column] + ridge[column])
            pivot = work[a - count, a] + ridge[column] + floor
            root[a, a] = np.sqrt(pivot if pivot > floor else floor)
        first = 0 if a < count else a - count + 1
        for new in range(first, len(work)):
            root[a, count + new] = work[new, a] / root[a, a]
        row = root[a, a + 1 : size]
        for new in range(first, len(work)):
            entry, rest = root[a, count + new], work[new, a + 1 :]
            for b in range(len(row)):
                rest[b] -= entry * row[b]


@kernel
def _remove(root: Array, size: int, position: int) -> None:
    """Close the gap in each row, and rotate the entries that fall below the diagonal away."""
    for a in range(position + 1):
        row = root[a, position:size]
        for b in range(len(row) - 1):
            row[b] = row[b + 1]
    for a in range(position, size - 1):
        upper, lower = root[a, a : size - 1], root[a + 1, a:size]
        length = np.sqrt(upper[0] ** 2 + lower[1] ** 2)
        cosine, sine = upper[0] / length, lower[1] / length
        for b in range(len(upper)):
            above, below = upper[b], lower[b + 1]
            upper[b], lower[b] = cosine * above + sine * below, cosine * below - sine * above


@kernel
def _solve(root: Array, values: Array) -> None:
    size = len(values)
    for a in range(size):
        values[a] /= root[a, a]
        entry, row, rest = values[a], root[a, a + 1 : size], values[a + 1 :]
        for b in range(len(row)):
            rest[b] -= entry * row[b]
    for a in range(size - 1, -1, -1):
        total, row, rest = 0.0, root[a, a + 1 : size], values[a + 1 :]
        for b in range(len(row)):
            total += row[b] * rest[b]
        values[a] = (values[a] - total) / root[a, a]
