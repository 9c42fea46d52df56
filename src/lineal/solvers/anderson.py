"""Anderson's extrapolation of an iteration that converges linearly."""

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array


def mixture(moves: list[Array]) -> Array | None:
    """Weights, summing to one, that make the combination of `moves` shortest."""
    stacked = np.array(moves)
    gram = np.dot(stacked, stacked.T)
    gram.flat[:: len(gram) + 1] *= 1 + 1e-10
    _, weights, failed = lapack.dposv(gram, np.ones(len(gram)))
    return None if failed or not weights.sum() > 0 else weights / weights.sum()
