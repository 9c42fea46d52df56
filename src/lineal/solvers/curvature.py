"""Which Hessian a solver works with, and when a better one pays for itself."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.devices import portable
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.class_blocks import ClassBlocks, ClassSolver
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import Objective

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
        self.rcond = 1.0  # Of the last exact Hessian that was factorised.
        self._rank_is_known = False
        self._age = self._spent = 0
        self._coef, self._value = np.empty(0), 0.0  # Where the Hessians were measured.
        self._blocks: ClassBlocks | None = None  # In place of one Hessian, if classes are not coupled.
        self._spread: Array | None = None
        self._diagonal = np.empty(0)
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
        for hessian in self.hessians if self.is_sampled else ():
            for part in (hessian.cross, hessian.leading):
                part *= self._objective.source.total_weight / rung.objective.source.total_weight
        self._diagonal = np.column_stack([hessian.diagonal() for hessian in self.hessians]).ravel()
        if not np.isfinite(self._diagonal.sum()):
            raise NonFiniteError
        self._blocks = ClassBlocks.of(self.hessians) if len(self.hessians) > 1 else None
        self._age, self._coef, self._value, self._spread = 0, coef, value, None

    def restraint(self, slope: Array) -> Array:
        """Extra curvature that keeps any one column from moving a row's predictor by more than a few units.

        A rare column that predicts a rare event has almost no curvature, so its Newton step is far too
        long. This vanishes with the slope.
        """
        if self._entry_sizes is None:
            source = self._objective.source
            squares, sums = source.reduce(
                portable(lambda block: block.design.entry_sums()), 2 * source.design.n_columns
            )
            sizes = np.where((sums > 0) & (source.design.shift == 0), squares / sums, 0.0)
            sizes[-1] = 0
            self._entry_sizes = np.repeat(sizes / _LONGEST_MOVE, self._objective.n_outputs)
        return np.abs(slope) * self._entry_sizes

    def diagonal(self) -> Array:
        return self._diagonal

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
        if self._blocks is not None:
            solve_classes, count = ClassSolver(self._blocks.plus(penalty)), len(self.hessians)
            shares = np.full((count, 1), 1 / count)

            def solve(values: Array) -> Array:
                """Within the coefficients that sum to zero over the classes, as the optimum does."""
                values = values.reshape(-1, count)
                solved = solve_classes(values - np.dot(values, shares))
                solved -= np.dot(solved, shares)
                return solved.ravel()

            return solve
        design = self._objective.source.design
        shift = np.repeat(design.shift, self._objective.n_outputs) if self.rung.is_exact else None
        factor = Factor(self.hessians[0].plus(penalty), shift, widths=design.factor_widths)
        if not factor.is_trusted and self.is_sampled and len(self._rungs) > 1:
            self._climb(self._coef, self._value)
            return self.solver(penalty)
        if self.rung.is_exact and not self._rank_is_known:  # Later ones may be singular by separation.
            self.null, self.empty, self._rank_is_known = factor.null, factor.empty, True
        self.rcond = factor.rcond if self.rung.is_exact else self.rcond
        return factor.solve

    def solver_on(self, penalty: Penalty, free: Array, damping: float) -> Solve:
        """The same among the `free` coefficients, with the others held where they are."""
        if self._blocks is None:
            return Factor(self.hessians[0].take(free).plus(penalty.take(free)), damping=damping).solve
        is_free = np.zeros(self._objective.size, bool)
        is_free[free] = True
        solve_classes = ClassSolver(self._blocks.plus(penalty).among(is_free), damping)

        def solve(values: Array) -> Array:
            full = np.zeros(len(is_free))
            full[free] = values
            return solve_classes(full.reshape(-1, len(self.hessians))).ravel()[free]

        return solve

    def _climb(self, coef: Array, value: float) -> None:
        del self._rungs[0]
        self._spent = 0
        self.measure(coef, value)
