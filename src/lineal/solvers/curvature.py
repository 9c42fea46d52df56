"""Which Hessian a solver works with, and when a better one pays for itself."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import Objective
from lineal.sources.base import Block

Solve = Callable[[Array], Array]
_LONGEST_MOVE = 2.0


class Rung(NamedTuple):
    """One way to measure curvature: on which rows, how fully, and at what cost in passes."""

    objective: Objective
    cost: float
    is_exact: bool
    skip: int = 0
    coupled: bool = True


class Curvature:
    """A ladder of Hessians, from the cheapest to the most exact, that is climbed when progress is slow.

    A Hessian only sets the speed of convergence. Gradients always come from all rows, so a sample that
    misses a rare level or a heavy tail costs time and never accuracy.
    """

    def __init__(self, objective: Objective, rungs: Sequence[Rung], symmetric: bool) -> None:
        self._objective, self._rungs, self._symmetric = objective, list(rungs), symmetric
        self.hessians: list[Hessian] = []
        self.null: Array | None = None
        self.empty: Array | None = None
        self._rank_is_known = False
        self._age = self._spent = 0
        self._coef, self._value = np.empty(0), 0.0  # Where the Hessians were measured.
        self._spread: Array | None = None
        self._entry_sizes: Array | None = None

    @property
    def rung(self) -> Rung:
        return self._rungs[0]

    @property
    def is_sampled(self) -> bool:
        return self.rung.objective is not self._objective

    def measure(self, coef: Array, value: float) -> None:
        rung = self.rung
        self.hessians = rung.objective.hessians(coef, rung.skip, rung.coupled, self._symmetric)
        for hessian in self.hessians:
            if not np.isfinite(hessian.diagonal().sum()):
                raise NonFiniteError
            if self.is_sampled:
                for part in (hessian.cross, hessian.leading):
                    part *= self._objective.source.total_weight / rung.objective.source.total_weight
        self._age, self._coef, self._value, self._spread = 0, coef, value, None

    def restraint(self, slope: Array) -> Array:
        """Extra curvature that keeps any one column from moving a row's predictor by more than a few units.

        A rare column that predicts a rare event has almost no curvature, so its Newton step is far too
        long. This vanishes with the slope.
        """
        if self._entry_sizes is None:

            def task(block: Block) -> tuple[Array, Array]:
                entries = abs(block.design.unshifted())
                return entries.power(2).sum(axis=0), entries.sum(axis=0)

            source = self._objective.source
            squares, sums = source.reduce(task, 2 * source.design.n_columns)
            sizes = np.where((sums > 0) & (source.design.shift == 0), squares / sums, 0.0)
            sizes[-1] = 0
            self._entry_sizes = np.repeat(sizes, self._objective.n_outputs)
        return np.abs(slope) * self._entry_sizes / _LONGEST_MOVE

    def diagonal(self) -> Array:
        return np.column_stack([hessian.diagonal() for hessian in self.hessians]).ravel()

    def spread(self) -> Array:
        if self._spread is None:
            outputs = self._objective.n_outputs // len(self.hessians)
            self._spread = np.column_stack([hessian.spread(outputs) for hessian in self.hessians]).ravel()
        return self._spread

    def renew(self, coef: Array, value: float, iterations_left: float, overshot: bool) -> bool:
        """After a step: measure again if that is cheaper than going on. Return whether it did."""
        self._age += 1
        self._spent += 1
        rung, loss = self.rung, self._objective.loss
        moved = abs(self._value - value) / max(abs(value), 1e-300)
        may_climb = len(self._rungs) > 1 and (self._spent > 1 or (overshot and self.is_sampled))
        if may_climb and min(iterations_left, 6 * self._spent) > self._rungs[1].cost + 3:
            self._climb(coef, value)
            return True
        if loss.is_quadratic:
            return False
        if rung.is_exact:
            # An expected Hessian is never quite the true one, so the secant updates need time to work.
            is_stale = loss.is_closed_form or moved > 1e-4 or self._age > 4 or overshot
            is_due = is_stale and min(iterations_left, 10 * self._age) > rung.cost + min(3, rung.cost / 2)
        else:
            is_due = moved > 0.25 and min(iterations_left, 10 * self._age) > 2 * rung.cost + 2
        if is_due:
            self.measure(coef, value)
        return is_due

    def solver(self, penalty: Penalty) -> Solve:
        """Multiplication by the inverse of the Hessian plus the penalty's."""
        count, shift = len(self.hessians), self._objective.source.design.shift
        if count > 1:
            factors = [
                Factor(h.plus(penalty.take(slice(k, None, count)))) for k, h in enumerate(self.hessians)
            ]

            def solve(values: Array) -> Array:
                """Within the coefficients that sum to zero over the classes, as the optimum does."""
                by_class = values.reshape(-1, count).T
                by_class = np.subtract(by_class, by_class.mean(axis=0), order="C")
                solved = np.array([factor.solve(row) for factor, row in zip(factors, by_class, strict=True)])
                return (solved - solved.mean(axis=0)).T.ravel()

            return solve
        if self._objective.n_outputs > 1:
            shift = np.repeat(shift, self._objective.n_outputs)
        factor = Factor(self.hessians[0].plus(penalty), shift if self.rung.is_exact else None)
        if not factor.is_trusted and self.is_sampled and len(self._rungs) > 1:
            self._climb(self._coef, self._value)
            return self.solver(penalty)
        if self.rung.is_exact and not self._rank_is_known:  # Later ones may be singular by separation.
            self.null, self.empty, self._rank_is_known = factor.null, factor.empty, True
        return factor.solve

    def solver_on(self, penalty: Penalty, free: Array, damping: float) -> Solve:
        """The same among the `free` coefficients, with the others held where they are."""
        count = len(self.hessians)
        owners = (free % count).astype(np.uint16)
        places = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
        factors = [
            Factor(hessian.take(free[place] // count).plus(penalty.take(free[place])), damping=damping)
            for hessian, place in zip(self.hessians, places, strict=True)
        ]

        def solve(values: Array) -> Array:
            result = np.empty(len(values))
            for factor, place in zip(factors, places, strict=True):
                result[place] = factor.solve(values[place])
            return result

        return solve

    def _climb(self, coef: Array, value: float) -> None:
        del self._rungs[0]
        self._spent = 0
        self.measure(coef, value)
