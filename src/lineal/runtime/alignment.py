"""NumPy aligns to 16 bytes, so every other SIMD vector straddles two cache lines. Tight loops feel that."""

import numpy as np

from lineal.runtime.arrays import Array

_LINE = 64


def aligned(size: int) -> Array:
    """An empty vector of doubles that starts on a cache line."""
    room = np.empty(size + _LINE // 8)
    return room[-room.__array_interface__["data"][0] % _LINE // 8 :][:size]
