"""Extrapolation: of an iteration that converges linearly, and of a path."""

import math
from collections import deque

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel

MEMORY = 6  # Steps that are mixed, at most.


def mixture(moves: list[Array]) -> Array | None:
    """Weights, summing to one, that make the combination of `moves` shortest."""
    stacked, table = np.array(moves), np.empty((2 * MEMORY + 1, MEMORY))
    table[: len(moves), : len(moves)] = np.dot(stacked, stacked.T)
    return table[-1, : len(moves)] if _compiled_weights(table, len(moves)) else None


@helper
def _weights(table: Array, used: int) -> bool:
    """The first rows of `table` are the moves' Gram matrix, the next its factor, and the last the weights."""
    for a in range(used):
        rest = 1.0
        for b in range(a + 1):
            entry = table[a, b] * (1 + 1e-10 * (a == b))
            for k in range(b):
                entry -= table[MEMORY + a, k] * table[MEMORY + b, k]
            table[MEMORY + a, b] = np.sqrt(entry) if a == b else entry / table[MEMORY + b, b]
            rest -= 0.0 if a == b else table[MEMORY + a, b] * table[-1, b]
        table[-1, a] = rest / table[MEMORY + a, a]
    total = 0.0
    for a in range(used - 1, -1, -1):
        for b in range(a + 1, used):
            table[-1, a] -= table[MEMORY + b, a] * table[-1, b]
        table[-1, a] /= table[MEMORY + a, a]
        total += table[-1, a]
    for a in range(used):
        table[-1, a] /= total
    return 0 < total < np.inf


_compiled_weights = kernel(_weights)


@helper
def mix(results: Array, moves: Array, latest: int, used: int, table: Array, out: Array) -> bool:
    """After a step of an iteration, set `out` to where the next should start, if that can be told."""
    for a in range(used):
        total = 0.0
        for j in range(moves.shape[1]):
            total += moves[a, j] * moves[latest, j]
        table[a, latest] = table[latest, a] = total
    if used < 2 or not _weights(table, used):
        return False
    for j in range(len(out)):
        out[j] = results[latest, j]
    for a in range(used):
        weight = table[-1, a]
        for j in range(len(out) * (a != latest)):
            out[j] += weight * (results[a, j] - results[latest, j])
    return True


class Trend:
    """A path is smooth between the entries of groups, so its last points predict the next.

    Points may grow longer. Their last entry, the constant's, stays last.
    """

    def __init__(self) -> None:
        self._points: deque[tuple[float, Array]] = deque(maxlen=3)

    def record(self, x: Array, strength: float) -> None:
        self._forget(strength)
        self._points.append((math.log(strength), x))

    def guess(self, x: Array, strength: float) -> Array | None:
        """What follows `x`, the last point, by a parabola in the logarithm of the strength."""
        if self._forget(strength) or len(self._points) < 3:
            return None
        at, (a, b, c) = math.log(strength), (place for place, _ in self._points)
        if c - at > min(1.5 * (b - c), 1.5 * (a - b), 0.7):
            return None
        guess = np.zeros(len(x))
        for (own, point), (p, q) in zip(self._points, ((b, c), (a, c), (a, b)), strict=True):
            weight = (at - p) * (at - q) / ((own - p) * (own - q))
            guess[: len(point) - 1] += weight * point[:-1]
            guess[-1] += weight * point[-1]
        return guess * (x != 0)

    def _forget(self, strength: float) -> bool:
        """A path that goes back does so because its last points were wrong."""
        if is_back := bool(self._points) and self._points[-1][0] <= math.log(strength):
            self._points.clear()
        return is_back
