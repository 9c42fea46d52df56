"""The Cholesky factor of a matrix on a changing set of its columns.

Along a path few columns enter or leave at a time. Each costs a square to update, against a cube for
a new factor.
"""

import math

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper

# Keeps the factor of dependent columns finite. A step then runs along the dependence until one of
# them reaches zero and leaves, which is just what the optimum requires.
DAMPING = 1e-11


class SupportFactor:
    """The storage. Kernels update it through the helpers below."""

    def __init__(self) -> None:
        self.size = 0
        self.order = np.empty(0, np.int64)  # Its first `size` entries are the columns, in the factor's order.
        self.root = np.empty((0, 0))  # Upper triangular, in the top left corner.

    @property
    def support(self) -> Array:
        return self.order[: self.size]

    def make_room(self, width: int) -> None:
        if width > len(self.root):
            side, kept = 3 * width // 32 * 16 + 24, slice(self.size)  # An odd number of cache lines.
            order, root = np.empty(side, np.int64), np.empty((side, side))
            order[kept], root[kept, kept] = self.order[kept], self.root[kept, kept]
            self.order, self.root = order, root

    def factorise(self, support: Array, block: Array, ridge: Array) -> None:
        """Start again from the upper half of `block`, which is overwritten; if that fails, from nothing."""
        size = len(support)
        block.flat[:: size + 1] = (block.diagonal() + ridge[support]) * (1 + DAMPING)
        root, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
        self.size = 0
        if not failed:
            self.make_room(size)
            self.size, self.order[:size], self.root[:size, :size] = size, support, root.T


@helper
def append(root: Array, count: int, entries: Array) -> None:
    """Add a column for each row of `entries`, which is overwritten, all in one reading of the factor."""
    size = count + len(entries)
    for a in range(count, size):
        root[a, a] = DAMPING * entries[a - count, a]
    for a in range(size):
        if a >= count:
            root[a, a] = math.sqrt(root[a, a] + max(entries[a - count, a], 0.0))
        first = 0 if a < count else a - count + 1
        for new in range(first, len(entries)):
            root[a, count + new] = entries[new, a] / root[a, a]
        for new in range(first, len(entries)):
            entry = root[a, count + new]
            for b in range(np.uint64(a + 1), np.uint64(size)):
                entries[new, b] -= entry * root[a, b]


@helper
def _remove(root: Array, order: Array, size: int, position: int) -> None:
    """Close the gap in each row, and rotate the entries that fall below the diagonal away."""
    one, last = np.uint64(1), np.uint64(size - 1)
    for a in range(position + 1):
        for b in range(np.uint64(position), last):
            root[a, b] = root[a, b + one]
    for a in range(position, size - 1):
        order[a] = order[a + 1]
        above, below = root[a, a], root[a + 1, a + 1]
        length = math.sqrt(above * above + below * below)
        cosine, sine = above / length, below / length
        for b in range(np.uint64(a), last):
            above, below = root[a, b], root[a + 1, b + one]
            root[a, b], root[a + 1, b] = cosine * above + sine * below, cosine * below - sine * above


@helper
def keep(root: Array, order: Array, size: int, is_wanted: Array) -> int:
    for position in range(size - 1, -1, -1):
        if not is_wanted[order[position]]:
            _remove(root, order, size, position)
            size -= 1
    return size


@helper
def forward(root: Array, values: Array, size: int) -> None:
    """The first half of a solve, in place."""
    for a in range(size):
        values[a] /= root[a, a]
        entry = values[a]
        for b in range(np.uint64(a + 1), np.uint64(size)):
            values[b] -= entry * root[a, b]


@helper
def descend(
    root: Array,
    order: Array,
    size: int,
    l1: Array,
    lower: Array,
    upper: Array,
    x: Array,
    pull: Array,
    step: Array,
) -> int:
    """Move `x` to the optimum on the support, and return the size of what is left of that.

    `pull` is minus the gradient on it, and `step` comes as `forward` of `pull`. A coefficient that meets zero
    or a bound stays there, and leaves.
    """
    while True:
        for a in range(size - 1, -1, -1):
            total = 0.0
            for b in range(np.uint64(a + 1), np.uint64(size)):
                total += root[a, b] * step[b]
            step[a] = (step[a] - total) / root[a, a]
        length, first, first_wall = 1.0, -1, 0.0
        for a in range(size):
            j = order[a]
            wall = upper[j] if step[a] > 0 else lower[j]
            if l1[j] > 0 and (x[j] > 0) != (step[a] > 0) and (wall > 0) == (step[a] > 0):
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
            step[a] = pull[a] = (1 - length) * pull[a if a < first else a + 1]
        forward(root, step, size)
