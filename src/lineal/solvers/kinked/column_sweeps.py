"""Least squares with kinks, by sweeps over the columns themselves.

This needs no Gram matrix, which costs as much as many sweeps to form, and more than the columns to read
once they outnumber the rows. Each group is minimised exactly, in the eigenvectors of its own block.

Sweeps are bound by memory, so they read a copy in single precision. That only gives the change of the
gradient since a point where it was computed in full, and they start again when that change is too large.
"""

import numpy as np

from lineal.penalties.penalty import Kinks, Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper, kernel
from lineal.runtime.threads import stop_if_cancelled
from lineal.solvers.kinked.anderson import Anderson
from lineal.solvers.kinked.columns import combine, with_room
from lineal.solvers.kinked.sweeps import shrink
from lineal.solvers.solution import Progress, error_after_step

_MAX_GROUP = 64
_MEMORY = 6
_WATCHED = 0.97  # Blocks at zero under less pressure than this are left to the last sweep.
_NOISE = 3e-5  # Of single precision over many sweeps, as a share of the change in the residual.


class ColumnSweeps:
    """The columns are centred and weighted. A block is a group, whose columns are adjacent, or one column."""

    def __init__(self, target: Array) -> None:
        self._target, self._size = target, float(np.linalg.norm(target)) or 1.0
        self._starts = np.zeros(1, np.intp)
        self._metric = self._norms = np.empty(0)
        self._bases = np.empty((0, 1))  # A row for each eigenvector.
        self._columns = np.empty((0, len(target)))
        self._room = self._singles = np.empty((0, len(target)), np.float32)  # Of unit length.
        self._anchor: tuple[Array, Array] | None = None  # A point and its gradient.

    @staticmethod
    def suits(penalty: Penalty) -> bool:
        """Small moves prove little, so each pull must be judged against a threshold."""
        kinks = penalty.kinks
        assert kinks is not None
        if penalty.tikhonov is not None or not kinks.thresholds()[:-1].all():
            return False
        if kinks.groups is None:
            return True
        is_bounded = np.isfinite(kinks.lower) | np.isfinite(kinks.upper)
        return int(np.bincount(kinks.groups.label).max()) <= _MAX_GROUP and not is_bounded.any()

    def cover(self, columns: Array, kinks: Kinks) -> None:
        """Measure the blocks of the columns that are new."""
        old, groups = self._starts[-1], kinks.groups
        if old == len(columns):
            return
        is_first, unit = np.ones(len(columns), bool), np.ones(len(columns))
        if groups is not None:
            is_first[1:], unit = np.diff(groups.label) != 0, groups.unit
        starts = old + np.flatnonzero(is_first[old:])
        sizes = np.diff(starts, append=len(columns))
        extra, squares = len(columns) - old, np.einsum("ij,ij->i", columns[old:], columns[old:])
        self._columns, self._anchor = columns, None
        self._norms = np.append(self._norms, np.sqrt(squares) + 1e-300)
        self._room = with_room(self._room, old, len(columns))
        self._singles = self._room[: len(columns)]
        np.multiply(columns[old:], 1 / self._norms[old:, None], self._singles[old:])
        self._starts = np.concatenate([self._starts[:-1], starts, [len(columns)]])
        self._metric = np.append(self._metric, squares / unit[old:] ** 2)
        self._bases = np.pad(self._bases, ((0, extra), (0, max(0, sizes.max() - self._bases.shape[1]))))
        self._bases[old:, 0] = 1
        for size in np.unique(sizes[sizes > 1]):
            own = starts[sizes == size, None] + np.arange(size)
            scaled = columns[own]
            grams = scaled @ scaled.transpose(0, 2, 1) / (unit[own][:, :, None] * unit[own][:, None, :])
            values, vectors = np.linalg.eigh(grams)
            self._metric[own] = np.abs(values) + 1e-13 * values[:, -1:] + 1e-150
            self._bases[own, :size] = vectors.transpose(0, 2, 1)

    def minimise(self, penalty: Penalty, x: Array, tol: float, max_sweeps: int) -> bool:
        """Improve `x` in place, and say whether it converged."""
        kinks, width = penalty.kinks, len(x)
        assert kinks is not None
        unit = np.ones(width) if kinks.groups is None else kinks.groups.unit
        limits = penalty.ridge, kinks.thresholds(), kinks.lower, kinks.upper, unit, self._metric, self._norms
        layout = self._singles, self._starts, self._bases, np.array(limits), self._size
        work, change = np.empty((4, _MAX_GROUP)), np.empty(len(self._target), np.float32)
        state = None
        for _ in range(max_sweeps):
            stop_if_cancelled()
            if state is None:
                gradient, state = self._gradient(x, tol), np.append(x, np.zeros(len(change)))
                pressure = (
                    np.add.reduceat((gradient / unit) ** 2, self._starts[:-1]) ** 0.5
                    / limits[1][self._starts[:-1]]
                )
                anderson, progress, cutoff = Anderson(_MEMORY, len(state), width), Progress(), _WATCHED
            gain, imbalance, signal, moved = _sweep(
                *layout, gradient, pressure, cutoff, state, anderson.next_move, change, work
            )
            x[:] = state[:width]
            rate = progress.rate(gain + 1e-300, 3)
            error = error_after_step(gain, max(rate, 0.5))
            goal, noise = tol**2 * signal, _NOISE**2 * moved
            is_settled = len(progress.decrements) > 2 or gain <= 1e-26 * signal
            is_close = is_settled and error <= goal and imbalance <= max(30 * tol, 1e-9)
            if is_close and not cutoff and noise <= goal:
                return True
            if is_settled and error <= noise and (noise > goal or not is_close) and moved:
                state = self._anchor = None
                continue
            cutoff = 0.0 if error * min(rate, 1) <= goal and imbalance <= max(60 * tol, 1e-9) else _WATCHED
            state = anderson.after(state, gain)
        return False

    def _gradient(self, x: Array, tol: float) -> Array:
        if self._anchor is None or tol < 1e-6:
            self._anchor = x.copy(), np.dot(self._columns, combine(self._columns, x) - self._target)
            return self._anchor[1]
        origin, gradient = self._anchor
        change = combine(self._singles, ((x - origin) * self._norms / self._size).astype(np.float32))
        return gradient + np.dot(self._singles, change) * self._norms * self._size


@kernel
def _sweep(
    columns: Array,
    starts: Array,
    bases: Array,
    limits: Array,
    scale: float,
    gradient: Array,
    pressure: Array,
    cutoff: float,
    state: Array,
    moves: Array,
    change: Array,
    work: Array,
) -> tuple[float, float, float, float]:
    """`state` is the coefficients, and then the change of the residual since `gradient`, in units of `scale`.

    Return the gain, the largest pull as a share of its threshold, and the squared sizes of the terms and of
    that change.
    """
    ridge, limit, lower, upper = limits[0], limits[1], limits[2], limits[3]
    unit, metric, norms, x = limits[4], limits[5], limits[6], state[: len(moves)]
    slope, point, bend, new = work[0], work[1], work[2], work[3]
    for i in range(len(change)):
        change[i] = state[len(x) + i]
    gain = imbalance = signal = moved = 0.0
    for block in range(len(pressure)):
        first, size, is_zero = starts[block], starts[block + 1] - starts[block], True
        for j in range(first, first + size):
            is_zero &= x[j] == 0
            moves[j] = 0.0
        if is_zero and pressure[block] < cutoff:
            continue
        _products(columns, first, size, change, slope)
        push = square = stiffness = 0.0
        for a in range(size):
            j = first + a
            slope[a] = (gradient[j] + slope[a] * norms[j] * scale + ridge[j] * x[j]) / unit[j]
            push, stiffness = push + slope[a] ** 2, max(stiffness, ridge[j] / unit[j] ** 2)
        pressure[block] = np.sqrt(push) / limit[first]
        if (is_zero and pressure[block] <= 1 + 1e-9) or not metric[first] + stiffness > 0:
            continue
        for a in range(size):
            along = across = 0.0
            for b in range(size):
                along += bases[first + a, b] * unit[first + b] * x[first + b]
                across += bases[first + a, b] * slope[b]
            bend[a] = metric[first + a] + stiffness
            point[a], moves[first + a], square = along - across / bend[a], along, square + along * along
        if size > 1:
            _shrink_round(point, bend, size, limit[first], np.sqrt(square), new)
        else:
            new[0] = shrink(point[0], bend[0], limit[first], -np.inf, np.inf)
        for b in range(size):
            j, best = first + b, 0.0
            for a in range(size):
                best += bases[first + a, b] * new[a]
            best = min(max(best / unit[j], lower[j]), upper[j])
            slope[b], x[j] = (best - x[j]) * norms[j] / scale, best
            moves[j] = ((new[b] if size > 1 else best * unit[j]) - moves[j]) * np.sqrt(bend[b])
            gain, signal = gain + moves[j] ** 2, signal + (best * norms[j]) ** 2
            push = max(push if b else 0.0, moves[j] ** 2 * bend[b])
        imbalance = max(imbalance, np.sqrt(push) / limit[first])
        _add(columns, first, size, slope, change)
    for i in range(len(change)):
        state[len(x) + i] = change[i]
        moved += (scale * change[i]) ** 2
    return gain, imbalance, signal, moved


@helper
def _products(columns: Array, first: int, size: int, values: Array, out: Array) -> None:
    """Four columns at a time, since four streams from memory are faster than one."""
    for a in range(0, size - 3, 4):
        j, p = first + a, np.float32(0)
        q = r = s = p
        for i in range(len(values)):
            p += columns[j, i] * values[i]
            q += columns[j + 1, i] * values[i]
            r += columns[j + 2, i] * values[i]
            s += columns[j + 3, i] * values[i]
        out[a], out[a + 1], out[a + 2], out[a + 3] = p, q, r, s
    for a in range(size - size % 4, size):
        p = np.float32(0)
        for i in range(len(values)):
            p += columns[first + a, i] * values[i]
        out[a] = p


@helper
def _add(columns: Array, first: int, size: int, moves: Array, out: Array) -> None:
    for a in range(0, size - 3, 4):
        j, p, q = first + a, np.float32(moves[a]), np.float32(moves[a + 1])
        r, s = np.float32(moves[a + 2]), np.float32(moves[a + 3])
        for i in range(len(out)):
            out[i] += (
                p * columns[j, i] + q * columns[j + 1, i] + r * columns[j + 2, i] + s * columns[j + 3, i]
            )
    for a in range(size - size % 4, size):
        p = np.float32(moves[a])
        for i in range(len(out)):
            out[i] += p * columns[first + a, i]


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
