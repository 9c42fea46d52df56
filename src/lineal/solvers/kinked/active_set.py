"""A path of any smooth loss with an L1 penalty or bounds, on dense columns of few rows.

From one strength to the next few columns enter or leave. So Newton's method runs on the support alone, with
a factor that is updated as they do, and that is renewed only when it has cost more steps than that would.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from lineal.losses import formulas
from lineal.losses.loss import ClosedFormLoss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.jit import Kernel, helper
from lineal.runtime.threads import stop_if_cancelled
from lineal.solvers.kinked.columns import Columns, add_combination
from lineal.solvers.kinked.support_factor import SupportFactor, append, descend, forward, keep
from lineal.solvers.smooth.small_newton import row_values
from lineal.solvers.solution import ROUGH, Solution, Stopping, is_close

_MAX_STEPS = 50  # For one strength. Whatever needs more is left to the general solver.
_DRIFT = 20.0  # A row's curvature may fall this far below what the factor holds.
_LOSS_COST = 20  # In columns.
_SMALL_FACTOR = 32  # Up to this size, a factor is renewed without BLAS.

# The kernel's vectors, by row and by column.
_Y, _WEIGHT, _OFFSET, _ETA, _CURVATURE, _HELD, _WEIGHTED = range(7)
_RIDGE, _L1, _LOWER, _UPPER, _SPREAD, _BEFORE, _FORCE, _WAY, _PULL, _SOLVED, _ENTRIES = range(11)


class ActiveSet:
    """A `Restricted` problem."""

    growth = 2.5

    def __init__(self, store: Columns, loss: ClosedFormLoss, stopping: Stopping) -> None:
        self._store, self._loss, self._stopping = store, loss, stopping
        self._rows = np.zeros((_WEIGHTED + 1, len(store.block.y)))
        self._rows[:_ETA] = row_values(store.block)
        self._formula = loss.formula
        if loss.formula is formulas.logistic_proportion and not (store.block.y % 1).any():
            self._formula = formulas.logistic  # The same on zeros and ones, with two logarithms fewer.
        self._shares = self._rows[_WEIGHT] / self._rows[_WEIGHT].sum()
        self._factor, self._debt = SupportFactor(), math.inf  # What the factor's age has cost.
        self._spread = self._start = self._slopes = np.empty(0)
        self._strengths, self._path = np.empty(0), np.empty((0, 1))  # Of the last solve.

    @property
    def columns(self) -> Array:
        return self._store.indices

    def grow(self, new: Array, coef: Array) -> None:
        if len(new):
            support = self._factor.support
            support[support == len(self.columns)] += len(new)  # The constant stays last.
            self._store.add(new)
        if len(added := self._store.values[len(self._spread) : -1]):
            means = np.dot(added, self._shares) * self._store.block.design.constant
            variances = np.dot(added * added, self._shares) - means * means
            self._spread = np.concatenate([self._spread, np.abs(variances) ** 0.5])
        self._start = coef[np.append(self.columns, -1)]

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        assert penalty.kinks is not None
        columns, rows, factor, stopping = self._store.values, self._rows, self._factor, self._stopping
        vectors = np.zeros((_ENTRIES + 1, len(columns)))
        vectors[:_SPREAD], vectors[_SPREAD, :-1] = (penalty.ridge, *penalty.kinks[:3]), self._spread
        path, slopes = np.zeros((2 + len(strengths), len(columns))), np.empty((len(strengths), rows.shape[1]))
        path[:2], along = self._start, np.array([strengths[0], strengths[0], *strengths])
        if len(known := np.flatnonzero(self._strengths > strengths[0])[-2:]) == 2:
            along[:2], old = self._strengths[known], self._path[known]
            path[:2, : old.shape[1] - 1], path[:2, old.shape[1] - 1 : -1], path[:2, -1] = (
                old[:, :-1],
                0,
                old[:, -1],
            )

        factor.make_room(len(columns))
        tol = ROUGH if is_rough else stopping.tol
        # Under separation the decrement vanishes while the steps do not. The general solver reports that.
        max_share = 3 * tol if stopping.may_diverge else math.inf
        max_steps = min(_MAX_STEPS, stopping.max_iter)
        fixed = self._loss.parameter, tol, stopping.null_value, max_share, max_steps
        counts = np.zeros(len(strengths), np.int64)
        arrays, follow = (columns, rows, vectors, along, path, slopes, counts), _compiled(self._formula)
        done, steps, value = 0, 0, math.inf
        while True:
            stop_if_cancelled()
            done, steps, value, factor.size, self._debt = follow(
                *arrays, factor.root, factor.order, *fixed, done, steps, value, factor.size, self._debt
            )
            if done == len(strengths) or steps > max_steps:
                break
            scaled = columns[factor.support]
            scaled *= np.sqrt(rows[_HELD])
            factor.factorise(factor.support, np.dot(scaled, scaled.T), strengths[done] * penalty.ridge)
        self._strengths, self._path, self._slopes = along[: done + 2], path, slopes[:done]
        return list(map(Solution, path[2 : done + 2], counts.tolist()))

    def gradients(self, coefs: Array) -> Array:
        return self._store.gradients(self._slopes)


@functools.cache
def _compiled(formula: formulas.Formula) -> Kernel:
    evaluate = formulas.summed(formula)

    def follow(
        columns: Array,
        rows: Array,
        vectors: Array,
        strengths: Array,
        path: Array,
        slopes: Array,
        counts: Array,
        root: Array,
        order: Array,
        parameter: float,
        tol: float,
        null_value: float,
        max_share: float,
        max_steps: int,
        done: int,
        steps: int,
        value: float,
        size: int,
        debt: float,
    ) -> tuple[int, int, float, int, float]:
        """Fill `path` after its first two rows, and `counts` with the steps taken.

        It returns early to give up, or for a new factor. The last five arguments are what it returned, and
        let it go on from there.
        """
        (width, n_rows), eta, last = columns.shape, rows[_ETA], 0.0
        while done < len(slopes):
            x, slope, strength = path[done + 2], slopes[done], strengths[done + 2]
            if not steps:
                _extrapolate(path, strengths, done, vectors)
                value, last = np.inf, 0.0
            steps += 1
            if steps > max_steps:
                break
            for i in range(n_rows):
                eta[i] = rows[_OFFSET, i]
            add_combination(columns, x, eta)
            new_value = evaluate(eta, rows[_Y], rows[_WEIGHT], parameter, slope, rows[_CURVATURE])
            for j in range(width):
                new_value += strength * (vectors[_L1, j] * abs(x[j]) + 0.5 * vectors[_RIDGE, j] * x[j] * x[j])
            if not (new_value < np.inf and new_value <= value + 1e-13 * (abs(value) + null_value)):
                for j in range(width):
                    x[j] = 0.5 * (x[j] + vectors[_BEFORE, j])
                debt = np.inf
                continue

            scale, drift = _compare(rows)
            renewal = size * size * (n_rows + size / 3) / 5 + 1e5 * (size > _SMALL_FACTOR)
            step_cost = (width + size + _LOSS_COST) * n_rows + size * size
            if debt + (steps == 1) * step_cost / 4 > renewal or not drift < _DRIFT:
                for i in range(n_rows):
                    rows[_HELD, i] = rows[_CURVATURE, i]
                scale, debt = 1.0, 0.0
                if size > _SMALL_FACTOR:
                    break
                size = 0
            value = new_value
            size, decrement, share = _step(
                columns, rows, vectors, slope, strength, scale, x, root, order, size
            )
            # The other columns were checked before this step, so the step itself must be within tolerance.
            rate, last = max(decrement / last if last else 0.5, 0.25), decrement
            if share < max_share and is_close(tol, null_value, value, decrement, rate, share):
                counts[done] = steps
                done, steps = done + 1, 0
            elif steps > 1:
                debt += step_cost
        return done, steps, value, size, debt

    return Kernel(follow, variant=formula)


@helper
def _extrapolate(path: Array, strengths: Array, at: int, vectors: Array) -> None:
    """From two rows of `path` to the next in a straight line, but not past a kink or a bound."""
    far, near, new = strengths[at], strengths[at + 1], strengths[at + 2]
    reach = min(math.log(near / new) / math.log(far / near), 1.0) if far > near else 0.0
    for j in range(path.shape[1]):
        vectors[_BEFORE, j] = last = path[at + 1, j]
        guess = last + reach * (last - path[at, j])
        guess = guess if guess * last > 0 or not vectors[_L1, j] else 0.0
        path[at + 2, j] = min(max(guess, vectors[_LOWER, j]), vectors[_UPPER, j])


@helper
def _compare(rows: Array) -> tuple[float, float]:
    """How the curvature has grown since the factor, and how far the worst row has fallen behind that."""
    total = held = drift = 0.0
    for i in range(rows.shape[1]):
        total, held = total + rows[_CURVATURE, i], held + rows[_HELD, i]
        drift = max(drift, rows[_HELD, i] / (rows[_CURVATURE, i] + 1e-300))
    return total / held, drift * total / held


@helper
def _dot(columns: Array, j: int, values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += columns[j, i] * values[i]
    return total


@helper
def _step(
    columns: Array,
    rows: Array,
    vectors: Array,
    slope: Array,
    strength: float,
    scale: float,
    x: Array,
    root: Array,
    order: Array,
    size: int,
) -> tuple[int, float, float]:
    """Admit the columns that object, and take a Newton step with `scale` times the factor's Hessian.

    Return the size of the support, the decrement, and the largest step over the largest slope. That is
    infinite if columns are still waiting.
    """
    ridge, l1, lower, upper = vectors[_RIDGE], vectors[_L1], vectors[_LOWER], vectors[_UPPER]
    pull, solved, weighted, width = vectors[_PULL], vectors[_SOLVED], rows[_WEIGHTED], len(x)
    spread, forces, ways = vectors[_SPREAD], vectors[_FORCE], vectors[_WAY]
    is_free, is_inside = np.empty(width, np.bool_), np.empty(width, np.bool_)
    for j in range(width):
        vectors[_BEFORE, j], is_inside[j] = x[j], False
        is_free[j] = (x[j] != 0 or l1[j] == 0) and lower[j] < x[j] < upper[j]
    size = keep(root, order, size, is_free)
    for a in range(size):
        is_inside[order[a]] = True
    objections, loudest, imbalance = 0, 0.0, 0.0
    for j in range(width):
        smooth = _dot(columns, j, slope) + strength * ridge[j] * x[j]
        ways[j] = -1.0 if x[j] >= upper[j] else 1.0 if x[j] <= lower[j] else math.copysign(1.0, -smooth)
        forces[j] = -(smooth + strength * math.copysign(l1[j], x[j] if x[j] != 0 else ways[j])) / scale
        if is_free[j]:
            imbalance += (forces[j] / spread[j]) ** 2 if spread[j] else 0.0
        elif ways[j] * forces[j] > 1e-9 * strength * l1[j] / scale and lower[j] < upper[j]:
            objections, loudest = objections + 1, max(loudest, abs(forces[j]) / (spread[j] + 1e-150))
        else:
            ways[j] = 0.0
    # Of a crowd, most would only have to leave again. They wait for the loudest, and for the support.
    is_crowd = objections > 8 + size // 16
    quiet = max(loudest / 2, math.sqrt(imbalance / (size + 1))) if is_crowd else 0.0
    for a in range(size):
        pull[a] = solved[a] = forces[order[a]]
    forward(root, solved, size)

    for turn in range(2 * width):  # First those that are free already, from the constant down.
        j = width - 1 - turn if turn < width else turn - width
        if is_inside[j] or is_free[j] != (turn < width):
            continue
        if not (is_free[j] or ways[j] * forces[j] > quiet * spread[j]):
            continue
        pull[size] = forces[j]
        order[size] = j
        for i in range(len(slope)):
            weighted[i] = rows[_HELD, i] * columns[j, i]
        for a in range(size + 1):
            vectors[_ENTRIES, a] = _dot(columns, order[a], weighted)
        vectors[_ENTRIES, size] += strength * ridge[j] / scale + 1e-280
        append(root, size, vectors[_ENTRIES:])
        rest = pull[size]
        for a in range(size):
            rest -= root[a, size] * solved[a]
        # A column enters only if it would still object after the others' step. The twin of a member does not.
        if is_free[j] or ways[j] * rest > 1e-9 * strength * l1[j] / scale:
            x[j] = x[j] if x[j] != 0 or not l1[j] else ways[j] * 1e-300
            solved[size], size = rest / root[size, size], size + 1

    decrement, longest, largest = 1e-300, 0.0, 1e-300
    for a in range(size):
        decrement += scale * solved[a] * solved[a]
    size = descend(root, order, size, l1, lower, upper, x, pull, solved)
    for j in range(width):
        longest = max(longest, abs(x[j] - vectors[_BEFORE, j]) * spread[j])
        largest = max(largest, abs(x[j]) * spread[j])
    return size, decrement, np.inf if is_crowd else longest / largest
