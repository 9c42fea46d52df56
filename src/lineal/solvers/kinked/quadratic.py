"""A quadratic plus kinks, solved exactly: sweeps find the support, and Newton steps on it finish.

Coordinate descent alone crawls on correlated columns, and its small steps prove nothing.
"""

from collections.abc import Sequence

import numpy as np

from lineal.penalties.penalty import Kinks, Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.threads import stop_if_cancelled
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.kinked import sweeps
from lineal.solvers.kinked.anderson import Trend, mixture
from lineal.solvers.kinked.support_factor import DAMPING, SupportFactor
from lineal.solvers.kinked.support_steps import settle, settle_along, upper_block
from lineal.solvers.solution import Progress, allowed_imbalance, error_after_step

_MAX_ROUNDS = 1000
_SWEEPS_PER_ROUND = 5
_FEW = 32  # So many changes of the support are always cheaper than a new factor.


class Quadratic:
    """`x @ matrix @ x / 2`, with the intercepts already eliminated. `matrix` may have spare room.

    The factor on the support is kept from one call to the next, for as long as it holds.
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self._factor = SupportFactor()
        self._ridge = np.empty(0)
        self._trend = Trend()
        self._group_metric: Array | None = None

    def product(self, x: Array) -> Array:
        result = np.zeros(len(x))
        sweeps.add_product(self.matrix, np.zeros(len(x)), x, result)
        return result

    @staticmethod
    def can_follow(x: Array, penalty: Penalty) -> bool:
        """A ridge that changes needs a new factor at each strength."""
        is_plain = penalty.kinks is not None and penalty.kinks.groups is None and penalty.tikhonov is None
        return is_plain and bool(np.count_nonzero(x) < _FEW or not penalty.ridge[: len(x)].any())

    def follow(self, x: Array, gradient: Array, penalty: Penalty, strengths: Sequence[float]) -> Array:
        """The minima at as many `strengths` as a few steps on the support reach. `x` moves along."""
        assert penalty.kinks is not None
        factor, ridge = self._factor, strengths[0] * penalty.ridge
        if np.count_nonzero(ridge[: len(self._ridge)] != self._ridge):
            factor.size = 0
        state = x, gradient + ridge * x, factor
        max_changes = _FEW + factor.size // 32
        minima = settle_along(
            self.matrix, penalty.ridge, penalty.kinks, *state, max_changes, False, strengths
        )
        self._ridge = strengths[min(len(minima), len(strengths) - 1)] * penalty.ridge
        return minima

    def minimise(self, x: Array, gradient: Array, penalty: Penalty, tol: float) -> tuple[Array, bool]:
        """Start from `x`, where the quadratic's gradient is `gradient`. Say whether it converged."""
        assert penalty.kinks is not None
        size, matrix = len(x), self.matrix
        if penalty.tikhonov is not None:
            matrix = matrix[:size, :size] + (penalty.tikhonov.T @ penalty.tikhonov).toarray()
        kinks, factor, ridge, x = penalty.kinks, self._factor, penalty.ridge, x.copy()
        gradient = gradient + penalty.gradient(x)
        if penalty.tikhonov is not None or np.count_nonzero(ridge[: len(self._ridge)] != self._ridge):
            factor.size, self._group_metric = 0, None
        elif size > len(self._ridge):
            self._group_metric = None
        self._ridge = ridge
        max_changes = _FEW + factor.size // 32
        if kinks.groups is None and settle(matrix, ridge, kinks, x, gradient, factor, max_changes):
            return x, True
        descent = _Descent(matrix, ridge, kinks, x, gradient, self._group_metric, tol)
        if descent.groups is not None:
            strength = float(kinks.groups.weight.max()) if kinks.groups else 1.0
            if (guess := self._trend.guess(np.append(x, 0.0), strength)) is not None:
                descent.try_point(penalty.clip(guess[:-1]))
            self._group_metric = descent.group_metric
        converged = not size or descent.run(factor)
        if descent.groups is not None:
            self._trend.record(np.append(x, 0.0), strength)
        return x, converged


class _Descent:
    def __init__(
        self,
        matrix: Array,
        ridge: Array,
        kinks: Kinks,
        x: Array,
        gradient: Array,
        metric: Array | None,
        tol: float,
    ) -> None:
        self.tol = tol
        self.matrix, self.ridge, self.kinks, self.x, self.gradient = matrix, ridge, kinks, x, gradient
        self.diagonal = matrix.diagonal()[: len(x)] + ridge
        self.singles = np.arange(len(x)) if kinks.groups is None else np.flatnonzero(~kinks.in_group())
        self.groups = None if len(self.singles) == len(x) else sweeps.GroupIndex(kinks)
        if self.groups is not None:
            self.group_metric = self._majorise(self.groups) if metric is None else metric
        # A norm does not bend along its radius, so Newton's steps may shoot through zero. This share of its
        # bend across the radius is added there. At one, the model lies above the norm.
        self.caution = 0.0

    def run(self, factor: SupportFactor) -> bool:
        # On a small matrix, Python's share of a few sweeps outweighs a Newton step.
        free_sweeps = 1 + 2e5 / len(self.x) ** 2
        is_exact, credit, group_steps = False, free_sweeps, 0
        for _ in range(_MAX_ROUNDS):
            stop_if_cancelled()
            gain = self._sweep()
            signal = float(np.dot(self.diagonal, self.x**2))
            if gain <= (1e-20 if is_exact else 1e-30) * signal:
                return True
            is_free = self._free()
            free = int(np.count_nonzero(is_free))
            changes = free + factor.size - 2 * int(np.count_nonzero(is_free[factor.support]))
            # Sweep for as long as a Newton step would take: neither choice can then cost more than double.
            newton_cost = (
                free * (2 * free + 1000 if self.groups else min(3 * changes, free)) / (30 * len(self.x))
            )
            if newton_cost > credit:
                gain, rate = self._accelerated_sweeps()
                credit, is_exact = credit + 1 + _SWEEPS_PER_ROUND, False
                # Where Newton's method has been slow there is a flat valley, and only it can tell its end.
                is_settled = group_steps < 3 and error_after_step(gain, rate) <= self.tol**2 * signal
                if is_settled and (self.groups or self.kinks.l1.all()) and self._is_balanced():
                    return True
            elif self.groups:
                is_exact, credit, group_steps = self._group_step(is_free, signal), credit / 2, group_steps + 1
            else:
                if changes > max(_FEW, free // 8):
                    support = np.flatnonzero(is_free)
                    factor.factorise(support, upper_block(self.matrix, support), self.ridge)
                state = self.kinks, self.x, self.gradient, factor
                if settle(self.matrix, self.ridge, *state, max(_FEW, free // 8), must_step=True):
                    return True
                credit = free_sweeps
        return False

    def _is_balanced(self) -> bool:
        """Whether each kink meets its gradient. Beside one huge term, small moves alone prove nothing."""
        kinks = self.kinks
        limit = kinks.thresholds() * (1.0 if kinks.groups is None else kinks.groups.unit)
        rounding = 1e-13 * np.sqrt(self.diagonal * np.dot(self.diagonal, self.x**2))
        return bool(
            (np.abs(kinks.steepest(self.x, self.gradient)) <= allowed_imbalance(self.tol) * limit + rounding)[
                limit > 0
            ].all()
        )

    def try_point(self, x: Array) -> bool:
        gradient = self.gradient.copy()
        sweeps.add_product(self.matrix, self.ridge, x - self.x, gradient)
        return self._accept_if_lower(x, gradient)

    def _sweep(self) -> float:
        kinks, groups, state = self.kinks, self.groups, (self.x, self.gradient)
        gain = sweeps.sweep_singles(
            self.matrix, self.ridge, kinks.l1, kinks.lower, kinks.upper, self.singles, *state
        )
        if groups is not None:
            layout = groups.starts, groups.members, groups.weights, *groups.limits, self.group_metric
            gain += sweeps.sweep_groups(self.matrix, self.ridge, *layout, *state, np.empty((4, len(self.x))))
        return gain

    def _accelerated_sweeps(self) -> tuple[float, float]:
        """Return the last gain, and the rate at which gains shrink."""
        points, gradients, moves, progress = [], [], [], Progress()
        for _ in range(_SWEEPS_PER_ROUND):
            before = self.x.copy()
            gain = self._sweep()
            rate = progress.rate(max(gain, 1e-300), 2)
            points.append(self.x.copy())
            gradients.append(self.gradient.copy())
            moves.append((self.x - before) * np.sqrt(self.diagonal))
        if (weights := mixture(moves)) is not None:
            x, gradient = np.dot(weights, points), np.dot(weights, gradients)
            if ((x >= self.kinks.lower) & (x <= self.kinks.upper)).all():
                self._accept_if_lower(x, gradient)
        return gain, max(rate, 0.5)

    def _accept_if_lower(self, x: Array, gradient: Array) -> bool:
        before = self.kinks.value(self.x)
        change = 0.5 * np.dot(self.gradient + gradient, x - self.x) + self.kinks.value(x) - before
        if is_lower := bool(change <= 1e-15 * before):
            self.x[:], self.gradient[:] = x, gradient
        return is_lower

    def _free(self) -> Array:
        x, kinks = self.x, self.kinks
        return (
            ((x != 0) | (kinks.thresholds() == 0))
            & (x > kinks.lower)
            & (x < kinks.upper)
            & (self.diagonal > 0)
        )

    def _group_step(self, is_free: Array, signal: float) -> bool:
        """One Newton step on the support, where the groups' norms are smooth. True if it was the last."""
        kinks, groups, free = self.kinks, self.kinks.groups, np.flatnonzero(is_free)
        assert groups is not None
        if not len(free):
            return True
        label, (stiffness, radial) = groups.label[free], (part[free] for part in groups.curvature(self.x))
        radial *= np.sqrt(1 - self.caution)
        hessian = self.matrix[np.ix_(free, free)] - (label[:, None] == label) * np.outer(radial, radial)
        hessian.flat[:: len(free) + 1] += self.ridge[free] + stiffness
        slope = kinks.steepest(self.x, self.gradient)[free]
        step = Factor(Hessian(hessian, np.empty(0)), damping=DAMPING).solve(slope)
        for length in 0.5 ** np.arange(12):
            x = self.x.copy()
            x[free] -= length * step
            x = np.clip(np.where(kinks.crossed(self.x, x), 0, x), kinks.lower, kinks.upper)
            if self.try_point(x):
                break
        was_newton = self.caution < 1e-3
        self.caution = self.caution / 5 if length == 1 else min(max(4 * self.caution, 1e-3), 1.0)
        return was_newton and bool(np.dot(slope, step) <= 1e-12 * signal) and self._is_balanced()

    def _majorise(self, groups: sweeps.GroupIndex) -> Array:
        """A diagonal above each group's block: the absolute row sums of its correlations (Gershgorin)."""
        root = np.sqrt(np.maximum(self.diagonal[groups.members], 1e-300))
        sizes, metric = np.diff(groups.starts), np.empty(len(root))
        for size in np.unique(sizes):
            places = groups.starts[:-1][sizes == size, None] + np.arange(size)
            own = groups.members[places]
            blocks = np.abs(self.matrix[own[:, :, None], own[:, None, :]])
            metric[places] = root[places] * (blocks / root[places][:, None, :]).sum(axis=2) + self.ridge[own]
        return np.maximum(metric, 1e-300)
