"""Coordinate descent on a quadratic with kinks, and the proximal map that it is made of.

The quadratic's matrix is the top left corner of `matrix`, plus `diag(ridge)`. A sweep keeps `gradient`
current and returns its gain: the sum of squared moves, each in the metric of the diagonal.
"""

import numpy as np

from lineal.penalties.penalty import Kinks
from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel


@helper
def shrink(point: float, metric: float, l1: float, lower: float, upper: float) -> float:
    """The minimum of `metric * (x - point)**2 / 2 + l1 * |x|` within bounds."""
    limit = l1 / metric
    shrunk = point - limit if point > limit else point + limit if point < -limit else 0.0
    return lower if shrunk < lower else upper if shrunk > upper else shrunk


@helper
def shrink_group(
    point: Array, metric: Array, weight: float, unit: Array, lower: Array, upper: Array, out: Array
) -> None:
    """The same for `weight * |unit * x|`. Given that norm the members separate, so Newton finds it."""
    push, zero_is_allowed, norm = 0.0, True, 0.0
    for j in range(len(point)):
        zero_is_allowed &= lower[j] <= 0 <= upper[j]
        if upper[j] > 0 if point[j] > 0 else lower[j] < 0:
            push += (metric[j] * point[j] / unit[j]) ** 2
        norm += (unit[j] * shrink(point[j], 1.0, 0.0, lower[j], upper[j])) ** 2
        out[j] = 0.0
    if zero_is_allowed and push <= weight * weight:
        return
    low, high = 0.0, np.sqrt(norm)
    norm = high
    for _ in range(100):
        square = rate = 0.0
        for j in range(len(point)):
            stiffness = weight * unit[j] * unit[j]
            denominator = metric[j] * norm + stiffness
            unbounded = point[j] * metric[j] * norm / denominator
            out[j] = shrink(unbounded, 1.0, 0.0, lower[j], upper[j])
            share = (unit[j] * out[j] / norm) ** 2
            square += share
            rate += share * (metric[j] / denominator if out[j] == unbounded else 1 / norm)
        excess = 1 / np.sqrt(square) - 1  # Nearly linear in the norm, and zero at the solution.
        if abs(excess) < 1e-15 or high - low < 1e-15 * high:
            return
        low, high = (low, norm) if excess > 0 else (norm, high)
        norm -= excess * square * np.sqrt(square) / rate
        if not low < norm < high:
            norm = (low + high) / 2


@helper
def add_rows(matrix: Array, ridge: Array, rows: Array, moves: Array, gradient: Array) -> None:
    """Bring `gradient` up to date. Reading four rows at a time is twice as fast as reading them in turn."""
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):
        a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        p, q, r, s = moves[k], moves[k + 1], moves[k + 2], moves[k + 3]
        for i in range(len(gradient)):
            gradient[i] += p * matrix[a, i] + q * matrix[b, i] + r * matrix[c, i] + s * matrix[d, i]
    for k in range(whole, len(rows)):
        a, p = rows[k], moves[k]
        for i in range(len(gradient)):
            gradient[i] += p * matrix[a, i]
    for k in range(len(rows)):
        gradient[rows[k]] += moves[k] * ridge[rows[k]]


@helper
def sweep(
    matrix: Array, ridge: Array, l1: Array, lower: Array, upper: Array, only: Array, x: Array, gradient: Array
) -> float:
    gain = 0.0
    for j in only:
        metric = matrix[j, j] + ridge[j]
        # The twin of an active column sits exactly at its threshold, and rounding must not let it in.
        if metric <= 0 or (x[j] == 0 and abs(gradient[j]) <= l1[j] * (1 + 1e-9)):
            continue
        new = shrink(x[j] - gradient[j] / metric, metric, l1[j], lower[j], upper[j])
        move = new - x[j]
        if move != 0:
            x[j] = new
            gain += metric * move * move
            for i in range(len(x)):
                gradient[i] += move * matrix[j, i]
            gradient[j] += move * ridge[j]
    return gain


@kernel
def sweep_groups(
    matrix: Array,
    ridge: Array,
    starts: Array,
    members: Array,
    weights: Array,
    unit: Array,
    lower: Array,
    upper: Array,
    metric: Array,
    x: Array,
    gradient: Array,
    work: Array,
) -> float:
    """`unit`, the bounds and `metric` follow `members`. `metric` majorises each group's block."""
    gain = 0.0
    for group in range(len(weights)):
        first, last = starts[group], starts[group + 1]
        push = 0.0
        for a in range(first, last):
            push += np.inf if x[members[a]] != 0 else (gradient[members[a]] / unit[a]) ** 2
        if push <= weights[group] ** 2:
            continue
        own, size = members[first:last], last - first
        current, slope, point, new = work[0, :size], work[1, :size], work[2, :size], work[3, :size]
        for a in range(size):
            current[a], slope[a] = x[own[a]], gradient[own[a]]
        # Steps within the group are cheap beside the update of the whole gradient that follows.
        first_gain = 0.0
        for repeat in range(min(8, 1 + len(x) // (8 * size))):
            for a in range(size):
                point[a] = current[a] - slope[a] / metric[first + a]
            shrink_group(
                point,
                metric[first:last],
                weights[group],
                unit[first:last],
                lower[first:last],
                upper[first:last],
                new,
            )
            inner_gain = 0.0
            for a in range(size):
                move = new[a] - current[a]
                if move != 0:
                    current[a] = new[a]
                    inner_gain += metric[first + a] * move * move
                    for b in range(size):
                        slope[b] += move * matrix[own[a], own[b]]
                    slope[a] += move * ridge[own[a]]
            first_gain = first_gain if repeat else inner_gain
            if inner_gain <= 0.02 * first_gain:
                break
        for a in range(size):
            point[a], x[own[a]] = current[a] - x[own[a]], current[a]
            gain += metric[first + a] * point[a] * point[a]
        if first_gain:
            add_rows(matrix, ridge, own, point, gradient)
    return gain


def add_product(matrix: Array, ridge: Array, move: Array, gradient: Array) -> None:
    """Bring `gradient` up to date after a move, reading only the rows that moved."""
    rows = move.nonzero()[0]
    _add_product(matrix, ridge, rows, move[rows], gradient)


_add_product = kernel(add_rows)


class GroupIndex:
    """The members of each group side by side, as the kernels want them."""

    def __init__(self, kinks: Kinks) -> None:
        groups = kinks.groups
        assert groups is not None
        grouped = np.flatnonzero(kinks.in_group())
        self.members = grouped[np.argsort(groups.label[grouped], kind="stable")]
        labels, starts = np.unique(groups.label[self.members], return_index=True)
        self.starts, self.weights = np.append(starts, len(grouped)), groups.weight[labels]
        self.limits = groups.unit[self.members], kinks.lower[self.members], kinks.upper[self.members]


def proximal(kinks: Kinks, point: Array, metric: Array) -> Array:
    """The minimum of `sum(metric * (x - point)**2) / 2` plus the kinks."""
    result = np.empty(len(point))
    _shrink_all(point, metric, kinks.l1, kinks.lower, kinks.upper, result)
    if kinks.groups is not None:
        index = GroupIndex(kinks)
        shrunk = np.empty(len(index.members))
        _shrink_groups(
            point[index.members], metric[index.members], index.starts, index.weights, *index.limits, shrunk
        )
        result[index.members] = shrunk
    return result


@kernel
def _shrink_all(point: Array, metric: Array, l1: Array, lower: Array, upper: Array, out: Array) -> None:
    for j in range(len(point)):
        out[j] = shrink(point[j], metric[j], l1[j], lower[j], upper[j])


@kernel
def _shrink_groups(
    point: Array,
    metric: Array,
    starts: Array,
    weights: Array,
    unit: Array,
    lower: Array,
    upper: Array,
    out: Array,
) -> None:
    for group in range(len(weights)):
        a, b = starts[group], starts[group + 1]
        shrink_group(point[a:b], metric[a:b], weights[group], unit[a:b], lower[a:b], upper[a:b], out[a:b])


sweep_singles = kernel(sweep)
