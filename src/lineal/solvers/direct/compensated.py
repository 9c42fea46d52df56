"""X.T @ W @ (y - X @ coef) in twice the working precision, for iterative refinement.

A number is carried as an unevaluated sum of two floats. Sums and products are split into their rounded
result and its exact error, after Knuth and Dekker.
"""

from typing import Any

import numpy as np

from lineal.design.base import Design
from lineal.runtime.arrays import Array
from lineal.runtime.jit import exact_helper, exact_kernel
from lineal.solvers.smooth.small_newton import row_values
from lineal.sources.base import Block, Source

Entries = tuple[Array, Array, Array]  # The starts of the rows, the columns and the values.


def entries_of(design: Design) -> Entries:
    """The user's own values, in arrays of the same types for every storage."""
    starts, columns, data = design.unshifted_arrays()
    return starts.astype(np.int64), columns.astype(np.int64), data.astype(np.float64)


def exact_correlation(source: Source, coef: Array) -> Array:
    """With one column per target, as `coef` has."""

    def task(block: Block) -> tuple[_Doubled]:
        entries, (high, low) = entries_of(block.design), np.zeros((2, *coef.shape[::-1]))
        for target, y in enumerate(block.y.reshape(len(block.y), -1).T):
            values = row_values(block._replace(y=y))
            correlate(entries, block.design.shift, values, coef[:, target].copy(), high[target], low[target])
        return (_Doubled(high, low),)

    (total,) = source.reduce(task, coef.size)
    return (total.high + total.low).T


class _Doubled:
    def __init__(self, high: Array, low: Array) -> None:
        self.high, self.low = high, low

    def __add__(self, other: "_Doubled") -> "_Doubled":
        high, error = _two_sum(self.high, other.high)
        return _Doubled(high, self.low + other.low + error)


@exact_helper
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@exact_helper
def _add_product(high: float, low: float, a: float, b: float, b_low: float) -> tuple[float, float]:
    """(high, low) + a * (b, b_low)."""
    a_head, b_head = 134217729.0 * a, 134217729.0 * b  # 2**27 + 1 splits a float into two halves.
    a_head, b_head = a_head - (a_head - a), b_head - (b_head - b)
    a_tail, b_tail, product = a - a_head, b - b_head, a * b
    product_error = a_head * b_head - product + a_head * b_tail + a_tail * b_head + a_tail * b_tail
    total, sum_error = _two_sum(high, product)
    return total, low + (sum_error + product_error + a * b_low)


@exact_kernel
def correlate(entries: Entries, shift: Array, values: Array, coef: Array, high: Array, low: Array) -> None:
    """The rows are the user's own, since shifting them would round. The shift is applied to the sums."""
    starts, columns, data = entries
    y, weights, offset = values[0], values[1], values[2]
    base = base_low = 0.0
    for j in range(len(coef)):
        base, base_low = _add_product(base, base_low, shift[j], coef[j], 0.0)
    for i in range(len(y)):
        residual, rest = _two_sum(y[i], -offset[i])
        residual, rest = _add_product(residual, rest, 1.0, base, base_low)
        for entry in range(starts[i], starts[i + 1]):
            residual, rest = _add_product(residual, rest, -data[entry], coef[columns[entry]], 0.0)
        residual, rest = _two_sum(residual, rest)
        residual, rest = _add_product(0.0, 0.0, weights[i], residual, rest)
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            high[j], low[j] = _add_product(high[j], low[j], data[entry], residual, rest)
    for j in range(len(coef) - 1):
        high[j], low[j] = _add_product(high[j], low[j], -shift[j], high[-1], low[-1])
