"""Extrapolation: of an iteration that converges linearly, and of a path."""

from collections import deque

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array


def mixture(moves: list[Array]) -> Array | None:
    """Weights, summing to one, that make the combination of `moves` shortest."""
    stacked = np.array(moves)
    return _weights(np.dot(stacked, stacked.T))


def _weights(gram: Array) -> Array | None:
    gram.flat[:: len(gram) + 1] *= 1 + 1e-10
    _, weights, failed = lapack.dposv(gram, np.ones(len(gram)))
    return None if failed or not (total := weights.sum()) > 0 else weights / total


class Anderson:
    """Mixes the latest results of an iteration, after each of its steps."""

    def __init__(self, memory: int, size: int, move_size: int) -> None:
        self._results, self._moves = np.empty((memory, size)), np.empty((memory, move_size))
        self._gram, self._count, self._best = np.empty((memory, memory)), 0, np.inf

    @property
    def next_move(self) -> Array:
        """For the step to fill in."""
        return self._moves[self._count % len(self._moves)]

    def after(self, result: Array, gain: float) -> Array:
        """Where the next step should start. `gain` is the squared length of this one."""
        slot, used = self._count % len(self._moves), min(self._count + 1, len(self._moves))
        if gain > 4 * self._best:  # A kink was crossed, and what came before it misleads.
            self._count, self._best = 0, np.inf
            return result
        self._count, self._best, self._results[slot] = self._count + 1, min(self._best, gain), result
        self._gram[slot, :used] = self._gram[:used, slot] = np.dot(self._moves[:used], self._moves[slot])
        weights = _weights(self._gram[:used, :used].copy()) if used > 1 else None
        return result if weights is None else np.dot(weights, self._results[:used])


class Trend:
    """A path is smooth between the entries of groups, so its last points predict the next."""

    def __init__(self) -> None:
        self._points: deque[Array] = deque(maxlen=3)

    def record(self, x: Array) -> None:
        self._points.append(x)

    def guess(self, x: Array) -> Array | None:
        """What follows `x`, the last point. Earlier ones may be shorter."""
        if len(self._points) < 3:
            return None
        guess = np.zeros(len(x))
        for weight, point in zip((1, -3, 3), self._points, strict=True):
            guess[: len(point)] += weight * point
        return guess * (x != 0)
