"""Newton steps on the support of a quadratic with an L1 penalty or bounds, while that changes little."""

from collections.abc import Sequence

import numpy as np

from lineal.penalties.penalty import Kinks
from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel
from lineal.solvers.kinked.support_factor import SupportFactor, append, descend, forward, keep
from lineal.solvers.kinked.sweeps import add_rows, sweep

_MAX_STEPS = 8


def settle(
    matrix: Array,
    ridge: Array,
    kinks: Kinks,
    x: Array,
    gradient: Array,
    factor: SupportFactor,
    max_changes: int,
    must_step: bool = False,
) -> bool:
    """Improve `x` and its gradient in place, and say whether that reached the optimum.

    It stops when the factor would need more than `max_changes` at once, but not at first if it `must_step`.
    """
    return bool(len(settle_along(matrix, ridge, kinks, x, gradient, factor, max_changes, must_step, [1.0])))


def settle_along(
    matrix: Array,
    ridge: Array,
    kinks: Kinks,
    x: Array,
    gradient: Array,
    factor: SupportFactor,
    max_changes: int,
    must_step: bool,
    strengths: Sequence[float],
) -> Array:
    """The optima at as many `strengths` as settle. `gradient` and `factor` are those at the first."""
    factor.make_room(min(len(x), int(np.count_nonzero(x)) + factor.size + (_MAX_STEPS + 1) * max_changes))
    optima, state = np.empty((len(strengths), len(x))), (x, gradient, factor.root, factor.order)
    factor.size, count = _settle_along(
        matrix,
        (ridge, *kinks[:3]),
        state,
        factor.size,
        max_changes,
        must_step,
        np.array(strengths, float),
        optima,
    )
    return optima[:count]


@kernel
def _settle_along(
    matrix: Array,
    penalty: tuple[Array, Array, Array, Array],
    state: tuple[Array, Array, Array, Array],
    size: int,
    max_changes: int,
    must_step: bool,
    strengths: Array,
    optima: Array,
) -> tuple[int, int]:
    (unit_ridge, unit_l1, lower, upper), (x, gradient, root, order) = penalty, state
    ridge, l1 = np.empty(len(x)), np.empty(len(x))
    for k in range(len(strengths)):
        for j in range(len(x)):
            if k and unit_ridge[j]:
                gradient[j] += (strengths[k] * unit_ridge[j] - ridge[j]) * x[j]
                size = 0  # The factor holds the ridge.
            ridge[j], l1[j] = strengths[k] * unit_ridge[j], strengths[k] * unit_l1[j]
        size, is_optimal = _settle(
            matrix, ridge, l1, lower, upper, x, gradient, root, order, size, max_changes, must_step
        )
        if not is_optimal:
            return size, k
        for j in range(len(x)):
            optima[k, j] = x[j]
    return size, len(strengths)


@helper
def _settle(
    matrix: Array,
    ridge: Array,
    l1: Array,
    lower: Array,
    upper: Array,
    x: Array,
    gradient: Array,
    root: Array,
    order: Array,
    size: int,
    max_changes: int,
    must_step: bool,
) -> tuple[int, bool]:
    width = len(x)
    is_inside, is_free, listed = (
        np.empty(width, np.bool_),
        np.empty(width, np.bool_),
        np.empty(width, np.int64),
    )
    work = np.empty((3, width))
    pull, step, before = work[0], work[1], work[2]
    for turn in range(_MAX_STEPS + 1):
        for j in range(width):
            is_inside[j] = False
        gain, signal, weakest = 0.0, 0.0, 1.0
        for a in range(size):
            j = order[a]
            is_inside[j], weakest = True, min(weakest, root[a, a] * root[a, a] / (matrix[j, j] + ridge[j]))
        count = 0
        for j in range(width):
            metric = matrix[j, j] + ridge[j]
            signal += metric * x[j] * x[j]
            if is_inside[j] and (x[j] != 0 or l1[j] == 0) and lower[j] < x[j] < upper[j]:
                gain += (gradient[j] + (l1[j] if x[j] > 0 else -l1[j])) ** 2 / metric
            else:
                listed[count], count = j, count + 1
        if turn:  # Before the support has moved, far more would enter than will stay.
            gain += sweep(matrix, ridge, l1, lower, upper, listed[:count], x, gradient)
        # Where the factor is nearly singular, its damping has held the step back. A few more make up for it.
        if turn and gain <= 1e-20 * signal and (weakest > 1e-8 or turn == _MAX_STEPS):
            return size, True

        count = changes = 0
        for j in range(width):
            is_free[j] = (
                (x[j] != 0 or l1[j] == 0) and lower[j] < x[j] < upper[j] and matrix[j, j] + ridge[j] > 0
            )
            changes += is_free[j] != is_inside[j]
            if is_free[j] and not is_inside[j]:
                listed[count], count = j, count + 1
        if (
            turn == _MAX_STEPS
            or size + count > len(root)
            or (changes > max_changes and (turn or not must_step))
        ):
            break
        size = keep(root, order, size, is_free)
        entries = np.empty((count, size + count))
        for new in range(count):
            order[size + new] = listed[new]
        for new in range(count):
            for a in range(size + count):
                entries[new, a] = matrix[listed[new], order[a]]
            entries[new, size + new] += ridge[listed[new]]
        append(root, size, entries)
        count += size

        for a in range(count):
            j = listed[a] = order[a]
            before[a] = x[j]
            step[a] = pull[a] = -gradient[j] - (l1[j] if x[j] > 0 else -l1[j])
        forward(root, step, count)
        size = descend(root, order, count, l1, lower, upper, x, pull, step)
        for a in range(count):
            step[a] = x[listed[a]] - before[a]
        add_rows(matrix, ridge, listed[:count], step, gradient)
    return size, False


def upper_block(matrix: Array, support: Array) -> Array:
    block = np.empty((len(support), len(support)))
    _copy_upper(matrix, support, block)
    return block


@kernel
def _copy_upper(matrix: Array, support: Array, out: Array) -> None:
    for a in range(len(support)):
        for b in range(a, len(support)):
            out[a, b] = matrix[support[a], support[b]]
