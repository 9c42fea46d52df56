"""Chance that depends on a number alone, and so is the same on every worker and in every order."""

import numpy as np

from lineal.runtime.arrays import Array


def scrambled(numbers: Array, seed: int = 0) -> Array:
    """Different 64-bit integers stay different. This is the output function of SplitMix64."""
    bits = numbers.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
