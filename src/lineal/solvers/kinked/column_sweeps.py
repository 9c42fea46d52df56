"""Coordinate descent on weighted least squares with kinks, over the columns themselves.

A block is one column, or a group of adjacent ones, which is minimised in the eigenvectors of its Gram matrix.
`ColumnModel` prepares the arguments: a copy of the columns in the form of `Columns.compressed`, the first
column of each block, and those eigenvectors.
"""

import math

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel
from lineal.solvers.kinked.anderson import MEMORY, mix
from lineal.solvers.kinked.sweeps import shrink
from lineal.solvers.solution import error_after_step

MAX_GROUP = 64
_WATCHED = 0.97  # Most sweeps skip the blocks at zero that are under less pressure than this.

# The rows of `terms`, which has an entry for each column. The first five are the penalty's. PRESSURE is
# squared, and noted at a block's first column.
RIDGE, LIMIT, LOWER, UPPER, UNIT, METRIC, MEAN, NORM, LEAN, PRESSURE = range(10)


@kernel
def descend(
    copy: Array,
    starts: Array,
    rows: Array | None,
    firsts: Array,
    blocks: Array,
    bases: Array | None,
    terms: Array,
    strength: float,
    gradient: Array,
    x: Array,
    change: Array,
    scale: float,
    goals: tuple[float, float, float, float],
    rate: float,
    max_sweeps: int,
) -> tuple[int, float, float, float]:
    """Move `blocks` of `x` towards the optimum, from where the loss has this centred `gradient`.

    `change` comes as zeros, and follows the residual in units of `scale`. `goals` are the error and the
    imbalance at which to stop, and two numbers that say what error is in the model itself: a share of the
    step's squared length, and a share of the square of that.

    Return the number of sweeps, the error that is left, the squared length, and the rate of convergence. The
    error is infinite unless the goals were met.
    """
    (goal, balance, slack, bend), n_rows, size = goals, len(change), 0
    members = np.empty(len(x), np.int64)
    for block in blocks:
        for j in range(firsts[block], firsts[block + 1]):
            members[size], size = j, size + 1
    results, moves = np.empty((MEMORY, size + n_rows + 1)), np.empty((MEMORY, size))
    work, table = np.empty((4, MAX_GROUP)), np.empty((2 * MEMORY + 1, MEMORY))
    state, gains = np.empty(size + n_rows + 1), np.empty(max_sweeps)
    lean, cutoff, remembered, best, error, length = 0.0, _WATCHED**2, 0, np.inf, np.inf, 0.0
    unrest = 1.0
    for sweep in range(max_sweeps):
        slot = remembered % MEMORY
        problem, point = (firsts, blocks, terms, strength, gradient, scale), (x, change, lean)
        gain, unrest, waiting, imbalance, lean, skipped = _sweep(
            copy, starts, rows, bases, problem, point, cutoff, unrest, moves[slot], work
        )
        length = -lean * lean
        for i in range(n_rows):
            results[slot, size + i] = entry = np.float64(change[i])
            length += entry * entry
        length, gains[sweep] = abs(length) * scale * scale, gain + 1e-300
        if sweep > 1:
            rate = max(gain / gains[sweep - 1], math.sqrt(gain / gains[sweep - 2]))
        error = waiting + error_after_step(gain, max(rate, 0.5 if gain > 1e-6 * goal else 0.0))
        floor = length * min(slack + bend * length, 0.3)
        if error <= goal and imbalance <= balance and not skipped:
            return sweep + 1, error, length, rate
        if not (error > floor or (skipped and error <= goal)):
            break
        is_last = error * min(rate, 1.0) <= goal and imbalance <= 2 * balance
        cutoff = 0.0 if is_last or not sweep % 8 else _WATCHED**2

        if gain > 4 * best:  # A kink was crossed, and what came before it misleads.
            remembered, best = 0, np.inf
            continue
        for a in range(size):
            results[slot, a] = x[members[a]]
        results[slot, -1], remembered, best = lean, remembered + 1, min(best, gain)
        if mix(results, moves, slot, min(remembered, MEMORY), table, state):
            for a in range(size):
                x[members[a]] = state[a]
            for i in range(n_rows):
                change[i] = state[size + i]
            lean = state[-1]
    return sweep + 1, np.inf, length, rate


@helper
def _sweep(
    copy: Array,
    starts: Array,
    rows: Array | None,
    bases: Array | None,
    problem: tuple[Array, Array, Array, float, Array, float],
    start: tuple[Array, Array, float],
    cutoff: float,
    last_unrest: float,
    moves: Array,
    work: Array,
) -> tuple[float, float, float, float, float, bool]:
    """Return the gain, and the largest pull that it answered as a share of its threshold; what columns that
    must wait would add to the first, and make of the second; the lean; and whether it skipped any block.
    """
    (firsts, blocks, terms, strength, gradient, scale), (x, change, lean) = problem, start
    slope, point, bend, new = work[0], work[1], work[2], work[3]
    gain, unrest, waiting, loudest, end, skipped = 0.0, 0.0, 0.0, 0.0, 0, False
    for block in blocks:
        first, size, is_zero = firsts[block], firsts[block + 1] - firsts[block], True
        at, end, limit = end, end + size, strength * terms[LIMIT, first]
        for a in range(size):
            is_zero &= x[first + a] == 0
            moves[at + a] = 0.0
        if is_zero and terms[PRESSURE, first] < cutoff:
            skipped = True
            continue
        products(copy, starts, rows, first, size, change, slope)
        if bases is None or size == 1:  # Divisions are kept off the chain from one column to the next.
            old, norm, ridge = x[first], terms[NORM, first], strength * terms[RIDGE, first]
            metric, limit = terms[METRIC, first] + ridge, limit * terms[UNIT, first]
            pull = gradient[first] + ridge * old + (slope[0] - terms[LEAN, first] * lean) * (norm * scale)
            terms[PRESSURE, first] = (pull / limit) ** 2
            if is_zero and abs(pull) <= limit * (1 + 1e-9):
                continue
            best = shrink(old * metric - pull, 1.0, limit, -np.inf, np.inf) * (1 / metric)
            best = min(max(best, terms[LOWER, first]), terms[UPPER, first])
            share = abs(best - old) * metric / limit
            # The twin of a column in the model objects only as much as that one is still unsettled.
            if is_zero and share < min(2 * max(unrest, last_unrest), 0.01):
                waiting, loudest = waiting + best * best * metric, max(loudest, share)
                continue
            x[first], slope[0], moves[at] = (
                best,
                (best - old) * (norm / scale),
                (best - old) * math.sqrt(metric),
            )
            gain, unrest = gain + moves[at] ** 2, max(unrest, share)
            lean += slope[0] * terms[LEAN, first]
        elif bases is not None:
            push = square = stiffness = 0.0
            for a in range(size):
                j, ridge, inverse = first + a, strength * terms[RIDGE, first + a], 1 / terms[UNIT, first + a]
                slope[a] = (gradient[j] + ridge * x[j] + slope[a] * terms[NORM, j] * scale) * inverse
                push, stiffness = push + (slope[a] / limit) ** 2, max(stiffness, ridge * inverse * inverse)
            terms[PRESSURE, first] = push
            if is_zero and push <= 1 + 2e-9:
                continue
            for a in range(size):
                along = across = 0.0
                for b in range(size):
                    along += bases[first + a, b] * terms[UNIT, first + b] * x[first + b]
                    across += bases[first + a, b] * slope[b]
                bend[a] = terms[METRIC, first + a] + stiffness
                point[a], moves[at + a], square = along - across / bend[a], along, square + along * along
            _shrink_round(point, bend, size, limit, math.sqrt(square), new)
            for b in range(size):
                j, best, move = first + b, 0.0, new[b] - moves[at + b]
                for a in range(size):
                    best += bases[first + a, b] * new[a]
                best /= terms[UNIT, j]
                slope[b], x[j] = (best - x[j]) * terms[NORM, j] / scale, best
                moves[at + b] = move * math.sqrt(bend[b])
                gain, unrest = gain + moves[at + b] ** 2, max(unrest, abs(move) * bend[b] / limit)
        _add(copy, starts, rows, first, size, slope, change)
    return gain, unrest, waiting, max(unrest, loudest), lean, skipped


@helper
def products(
    copy: Array, starts: Array, rows: Array | None, first: int, size: int, values: Array, out: Array
) -> None:
    """Dense ones four at a time, since four streams from memory are faster than one."""
    if rows is not None:
        total = 0.0
        for entry in range(starts[first], starts[first + 1]):
            total += copy[entry] * values[rows[entry]]
        out[0] = total
        return
    count = np.uint64(len(values))
    for a in range(0, size - 3, 4):
        j, k, m, n = starts[first + a], starts[first + a + 1], starts[first + a + 2], starts[first + a + 3]
        p = q = r = s = np.float32(0)
        for i in range(count):
            p += copy[j + i] * values[i]
            q += copy[k + i] * values[i]
            r += copy[m + i] * values[i]
            s += copy[n + i] * values[i]
        out[a], out[a + 1], out[a + 2], out[a + 3] = p, q, r, s
    for a in range(size - size % 4, size):
        j, p = starts[first + a], np.float32(0)
        for i in range(count):
            p += copy[j + i] * values[i]
        out[a] = p


@helper
def _add(
    copy: Array, starts: Array, rows: Array | None, first: int, size: int, moves: Array, out: Array
) -> None:
    if rows is not None:
        move = moves[0]
        for entry in range(starts[first], starts[first + 1]):
            out[rows[entry]] += move * copy[entry]
        return
    count = np.uint64(len(out))
    for a in range(0, size - 3, 4):
        j, k, m, n = starts[first + a], starts[first + a + 1], starts[first + a + 2], starts[first + a + 3]
        p, q = np.float32(moves[a]), np.float32(moves[a + 1])
        r, s = np.float32(moves[a + 2]), np.float32(moves[a + 3])
        for i in range(count):
            out[i] += p * copy[j + i] + q * copy[k + i] + r * copy[m + i] + s * copy[n + i]
    for a in range(size - size % 4, size):
        j, p = starts[first + a], np.float32(moves[a])
        for i in range(count):
            out[i] += p * copy[j + i]


@helper
def _shrink_round(point: Array, metric: Array, size: int, weight: float, norm: float, out: Array) -> None:
    """`shrink_group` without units or bounds, for which Newton's method finds the norm from any start."""
    for _ in range(100):
        square = rate = 0.0
        for a in range(size):
            inverse = metric[a] / (metric[a] * norm + weight)
            share = (point[a] * inverse) ** 2
            square, rate, out[a] = square + share, rate + share * inverse, point[a] * inverse * norm
        if abs(square - 1) <= 1e-12 or (square < 1 and not norm):
            return
        norm = max(norm + (np.sqrt(square) - 1) * square / (rate + 1e-300), 0.0)
