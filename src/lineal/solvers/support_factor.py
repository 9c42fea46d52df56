"""The Cholesky factor of a matrix on a changing set of its columns.

Along a path few columns enter or leave at a time. Each costs a square to update, against a cube for
a new factor.
"""

import numpy as np
from scipy.linalg import lapack

from lineal.penalties.penalty import Kinks
from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel

# Keeps the factor of dependent columns finite. A step then runs along the dependence until one of
# them reaches zero and leaves, which is just what the optimum requires.
DAMPING = 1e-11


class SupportFactor:
    def __init__(self) -> None:
        self.order = np.empty(0, np.int64)  # The columns, in the factor's order.
        self._root = np.empty((0, 0))  # Upper triangular, in the top left corner.

    def count_changes(self, is_wanted: Array) -> int:
        return int(
            np.count_nonzero(is_wanted) + len(self.order) - 2 * np.count_nonzero(is_wanted[self.order])
        )

    def update(self, matrix: Array, ridge: Array, is_wanted: Array) -> None:
        size, changes = int(np.count_nonzero(is_wanted)), self.count_changes(is_wanted)
        if size > len(self._root):
            grown = np.empty((min(2 * size, len(matrix)),) * 2)
            kept = slice(len(self.order))
            grown[kept, kept], self._root = self._root[kept, kept], grown
        if not changes or (changes > max(16, size // 8) and self._factorise(matrix, ridge, is_wanted)):
            return
        is_new = is_wanted.copy()
        is_new[self.order] = False
        kept_order, entering = self.order[: _keep(self._root, self.order, is_wanted)], is_new.nonzero()[0]
        self.order = np.concatenate([kept_order, entering])
        _append(self._root, matrix, ridge, self.order, len(kept_order), np.empty((len(entering), size)))

    def descend(self, kinks: Kinks, x: Array, gradient: Array) -> Array:
        """The optimum on the support. A coefficient that meets zero or a bound stays there, and leaves."""
        new, work = x.copy(), np.empty((2, len(self.order)))
        self.order = self.order[: _descend(self._root, self.order, *kinks[:3], new, gradient, work)]
        return new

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


@helper
def _remove(root: Array, order: Array, size: int, position: int) -> None:
    """Close the gap in each row, and rotate the entries that fall below the diagonal away."""
    for a in range(position + 1):
        row = root[a, position:size]
        for b in range(len(row) - 1):
            row[b] = row[b + 1]
    for a in range(position, size - 1):
        order[a] = order[a + 1]
        upper, lower = root[a, a : size - 1], root[a + 1, a:size]
        length = np.sqrt(upper[0] ** 2 + lower[1] ** 2)
        cosine, sine = upper[0] / length, lower[1] / length
        for b in range(len(upper)):
            above, below = upper[b], lower[b + 1]
            upper[b], lower[b] = cosine * above + sine * below, cosine * below - sine * above


@helper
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


@kernel
def _keep(root: Array, order: Array, is_wanted: Array) -> int:
    size = len(order)
    for position in range(size - 1, -1, -1):
        if not is_wanted[order[position]]:
            _remove(root, order, size, position)
            size -= 1
    return size


@kernel
def _descend(
    root: Array, order: Array, l1: Array, lower: Array, upper: Array, x: Array, gradient: Array, work: Array
) -> int:
    size, pull, step = len(order), work[0], work[1]
    for a in range(size):
        j = order[a]
        pull[a] = -gradient[j] - (l1[j] if x[j] > 0 else -l1[j])
    while True:
        for a in range(size):
            step[a] = pull[a]
        _solve(root, step[:size])
        length, first, first_wall = 1.0, -1, 0.0
        for a in range(size):
            j = order[a]
            wall = upper[j] if step[a] > 0 else lower[j]
            if l1[j] > 0 and x[j] * step[a] <= 0 and wall * step[a] > 0:
                wall = 0.0
            if step[a] != 0 and (wall - x[j]) / step[a] < length:
                length, first, first_wall = (wall - x[j]) / step[a], a, wall
        for a in range(size):
            x[order[a]] += length * step[a]
        if first < 0:
            return size
        x[order[first]] = first_wall
        _remove(root, order, size, first)
        size -= 1
        for a in range(size):
            pull[a] = (1 - length) * pull[a if a < first else a + 1]
