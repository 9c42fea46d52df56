"""The routes that pass over the rows again and again: where they start, and which solver takes over."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from lineal.fitting import costs
from lineal.fitting.settings import Settings
from lineal.fitting.start import imitate_intercept, null_model, response_mean
from lineal.losses.loss import ClosedFormLoss, Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.curvature import Curvature
from lineal.solvers.gradient_descent import Descent, gradient_descent
from lineal.solvers.kinked.active_set import ActiveSet
from lineal.solvers.kinked.columns import Columns, SparseColumns
from lineal.solvers.kinked.gram_lasso import WideLasso
from lineal.solvers.kinked.proximal_newton import ProximalNewton
from lineal.solvers.kinked.swept_newton import SweptNewton
from lineal.solvers.kinked.working_set import Reselected, Restricted, working_set_path
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.smooth.quasi_newton import quasi_newton
from lineal.solvers.solution import ROUGH, Solution, Stopping
from lineal.solvers.stochastic import Batches, stochastic_descent
from lineal.sources.memory import MemorySource

_CHEAP_PASS = 150_000  # Below this cost, iterating on to nearly full precision is not felt.
_FEW_ROWS = 2000  # Up to here, a factor as large as the rows is quick to update.
_MAX_COPIED = 100_000_000  # Entries of a working set.
_TALLEST = 30  # Rows per column up to which sweeps on one core beat Hessians on all.
_TINY = 20_000  # Up to this many entries, a working set saves less than it costs.
_WEAK = 500  # Times weaker than the strength that empties the model.
_SPARSE_WORKING_SET = 1500  # Past this, a dense Hessian costs more than many passes over sparse rows.


class Iteration:
    """`penalty` and all coefficients here are flat: see `Objective`."""

    def __init__(self, objective: Objective, penalty: Penalty, settings: Settings) -> None:
        self.objective, self.penalty, self.settings = objective, penalty, settings
        self.null_coef, null_value = null_model(objective)
        tol = settings.tol
        if not settings.is_descent and (
            costs.pass_cost(objective) < _CHEAP_PASS or objective.loss.is_quadratic
        ):
            tol *= 1e-2
        self.stopping = Stopping(
            tol, settings.iteration_limit, null_value, may_separate(objective.loss, penalty)
        )

    def solve(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        if self.settings.is_descent:
            return self._descend(strengths, start)
        if self.penalty.kinks is None:
            return self._smooth(strengths, start)
        return map(self._centre_classes, self._kinked(strengths, start))

    def _centre_classes(self, solution: Solution) -> Solution:
        """Where neither the loss nor the penalty fixes a column's mean over the classes, it is zero."""
        kinks, outputs = self.penalty.kinks, self.objective.n_outputs
        if outputs == 1 or kinks is None or self.penalty.tikhonov is not None:
            return solution
        is_free = self.penalty.unpenalised() & np.isinf(kinks.lower) & np.isinf(kinks.upper)
        means = np.repeat(self.objective.shaped(solution.coef).mean(axis=1), outputs)
        return replace(solution, coef=solution.coef - is_free * means)

    def _at(self, strength: float) -> Penalty:
        return self.penalty if strength == 1 else self.penalty.scaled(strength, self.objective.n_outputs)

    def _descend(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        settings = self.settings
        if start is None and settings.learning_rate is not None:
            start = np.zeros(self.objective.size)  # As in the textbook.
        batches = Batches(settings.batch_size, np.random.default_rng(settings.random))
        for strength in strengths:
            coef = self._first_point(start, trust=True).coef
            descent = Descent(self.objective, self._at(strength), coef, settings.learning_rate)
            if settings.solver == "gd":
                solution = gradient_descent(descent, self.stopping)
            else:
                solution = stochastic_descent(descent, self.stopping, batches)
            start = solution.coef
            yield solution

    def _smooth(self, strengths: list[float], start: Point | Array | None) -> Iterator[Solution]:
        objective, sample = self.objective, self._sample(self.objective)
        if start is None and sample:
            start = self._fit_sample(sample, strengths[0])
        curvature = Curvature(
            objective, costs.ladder(objective, self.penalty, sample), self.penalty.kinks is None
        )
        for strength in strengths:
            point = start if isinstance(start, Point) else self._first_point(start)
            solution = quasi_newton(objective, self._at(strength), point, curvature, self.stopping)
            start = solution.coef
            yield solution

    def _kinked(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        """Each route takes over where the one before gave up."""
        objective, loss, is_path = self.objective, self.objective.loss, len(strengths) > 3
        # One kernel solves a tiny problem to the last digits, and sooner than sweeps reach `tol`.
        is_tiny = objective.source.n_rows * objective.size <= _TINY and self._may_follow
        is_sparse = not is_tiny and self._is_plain and SparseColumns.suits(objective.source)
        is_cold = start is None
        # Sparse sweeps are so cheap that they get a try first.
        if is_cold and not is_sparse and (lead := self._lead_in(strengths[0])):
            yield from self._kinked(strengths, self._end_of(lead))
            return
        if store := None if is_tiny else self._columns_to_sweep(is_path, is_sparse):
            is_loose = loss.is_quadratic and not self._is_plain  # As `WideLasso` takes groups.
            stopping = replace(self.stopping, tol=self.settings.tol) if is_loose else self.stopping
            swept = SweptNewton(store, loss, stopping, len(strengths) > 1)
            capacity = max(costs.MAX_FACTORED, _MAX_COPIED // objective.source.n_rows)
            for solution in self._restricted(swept, strengths, start, capacity):
                strengths, is_cold = strengths[1:], False
                yield solution
            if is_cold and is_sparse and (lead := self._lead_in(strengths[0])):
                yield from self._kinked(strengths, self._end_of(lead))
                return
            start = swept.reached(objective.size) if len(swept.columns) else start
        if strengths and (is_path or is_tiny or store) and self._may_follow:
            assert isinstance(loss, ClosedFormLoss)
            active_set = ActiveSet(Columns(objective.source, whole_up_to=_TINY), loss, self.stopping)
            for solution in self._restricted(active_set, strengths, start, 2 * _FEW_ROWS):
                strengths, start = strengths[1:], solution.coef
                yield solution
        if strengths:
            yield from self._any_kinks(strengths, start)

    @property
    def _is_plain(self) -> bool:
        return self.penalty.kinks is not None and self.penalty.kinks.groups is None

    @property
    def _may_follow(self) -> bool:
        """Whether `ActiveSet` takes the problem."""
        loss, is_plain = self.objective.loss, self._is_plain and self.penalty.tikhonov is None
        is_curved = isinstance(loss, ClosedFormLoss) and not loss.is_quadratic
        return is_plain and is_curved and Columns.suits(self.objective.source)

    def _columns_to_sweep(self, is_path: bool, is_sparse: bool) -> Columns | SparseColumns | None:
        source, loss, is_plain = self.objective.source, self.objective.loss, self._is_plain
        if not SweptNewton.suits(loss, self.penalty):
            return None
        # Along a path without groups, an updated factor beats any number of sweeps.
        if is_path and is_plain and loss.is_closed_form and Columns.suits(source):
            return None
        if is_sparse:
            return SparseColumns(source)
        width, is_at_hand = source.design.n_columns, type(source) is MemorySource
        is_tall = source.n_rows > (max(5000, 100 * width) if is_at_hand else 4 * width)
        if is_tall or not Columns.suits(source, _TALLEST):
            return None
        return Columns(source, whole_up_to=math.inf if is_plain else 0)

    def _lead_in(self, strength: float) -> list[float]:
        """Strengths to pass through on the way to a weak one, with more columns than rows.

        From a cold start, its support would fill all the rows at once and then change one column at a time.
        """
        source, kinks = self.objective.source, self.penalty.kinks
        assert kinks is not None
        is_wide = source.n_rows < min(_FEW_ROWS, source.design.n_columns)
        if not is_wide or self.objective.n_outputs > 1 or self.stopping.may_diverge:
            return []
        top = kinks.pressure(self._null_point.loss_gradient)[kinks.thresholds() > 0].max(initial=0.0)
        if not _WEAK * strength < top < math.inf:
            return []
        count = int(min(np.log(top / strength) / np.log(1.5), 60))
        return np.geomspace(top, strength, count + 1)[1:-1].tolist()

    def _end_of(self, strengths: list[float]) -> Array:
        """Of a path that only leads to a start."""
        rough = copy(self)
        rough.stopping = replace(self.stopping, tol=ROUGH)
        return list(rough._kinked(strengths, None))[-1].coef

    def _restricted(
        self, solver: Restricted, strengths: list[float], start: Array | None, capacity: int
    ) -> Iterable[Solution]:
        """On a working set, unless `solver` has every column from the outset."""
        objective, penalty = self.objective, self.penalty
        if not len(solver.columns):
            return working_set_path(objective, penalty, strengths, self._first_point(start), solver, capacity)
        coef = self._null_coef if start is None else self._first_point(start).coef
        solver.grow(solver.columns[:0], coef)
        return solver.solve(penalty, strengths, False)

    def _any_kinks(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        objective, source = self.objective, self.objective.source
        sample = self._sample(objective)
        if objective.size <= _SPARSE_WORKING_SET and costs.rung(objective, sample or objective, 0).cost < 12:
            if start is None and sample and len(strengths) == 1:
                start = self._fit_sample(sample, strengths[0])
            solver = self._proximal_newton(objective, self._first_point(start), sample)
            yield from (solver.solve(self._at(strength)) for strength in strengths)
            return

        restricted: Restricted
        if objective.loss.is_quadratic and source.design.is_dense and Columns.suits(source):
            restricted = WideLasso(source, self.settings.tol)
        else:
            restricted = Reselected(objective, self._proximal_newton)
        # Dense columns and few rows keep a working set's Hessian cheap beside a pass, however many object.
        is_cheap = (source.design.is_dense and objective.n_outputs == 1) or source.n_rows < 1000
        capacity = costs.MAX_FACTORED if is_cheap else _SPARSE_WORKING_SET
        point, done = self._first_point(start), 0
        if is_cheap or _count_objections(self._at(strengths[0]), point) <= capacity:
            for solution in working_set_path(objective, self.penalty, strengths, point, restricted, capacity):
                start, done = solution.coef, done + 1
                yield solution
        if done < len(strengths):
            yield from self._smooth(strengths[done:], start if done else point)

    def _proximal_newton(
        self, objective: Objective, start: Point | Array, sample: Objective | None = None
    ) -> ProximalNewton:
        if not isinstance(start, Point):
            start, sample = Point.at(objective, start).checked(), self._sample(objective)
        curvature = Curvature(objective, costs.ladder(objective, self.penalty, sample, full_only=True), False)
        return ProximalNewton(objective, start, curvature, self.stopping)

    def _first_point(self, start: Array | None, trust: bool = False) -> Point:
        """`start` unless it is worse than a constant, which a bad sample or a stale warm start can be."""
        if start is not None:
            point = Point.at(self.objective, self.penalty.clip(start.ravel()))
            if point.is_finite() and (trust or point.loss <= self.stopping.null_value):
                return point
        return self._null_point

    @property
    def _null_coef(self) -> Array:
        return self.penalty.clip(self.null_coef * self.objective.source.design.constant)

    @cached_property
    def _null_point(self) -> Point:
        objective = self.objective
        point = Point.at(objective, self._null_coef)
        if not point.is_finite() and not objective.source.design.constant and objective.n_outputs == 1:
            point = Point.at(objective, self.penalty.clip(imitate_intercept(objective, self.null_coef[-1])))
            if not point.is_finite():
                raise ValueError(
                    "No starting values keep every row within the link's domain. Fit an intercept."
                )
        return point.checked()

    @staticmethod
    def _sample(objective: Objective) -> Objective | None:
        rows = costs.sample_size(objective)
        return Objective(objective.source.sample(rows), objective.loss) if rows else None

    def _fit_sample(self, sample: Objective, strength: float) -> Array | None:
        outputs, design = sample.n_outputs, sample.source.design
        share = sample.source.total_weight / self.objective.source.total_weight
        penalty = self.penalty.scaled(strength * share, outputs)
        # A level that is rare in the sample must not run off, or the full fit would be slow to return.
        unit_curvature = self.stopping.null_value / self.objective.source.n_rows
        penalty.ridge[: sum(design.factor_widths) * outputs] += 30 * unit_curvature
        try:
            rough = Iteration(sample, penalty, replace(self.settings, max_iter=15))
            if outputs > 1 and not response_mean(sample.source, sample.loss).all():
                return None  # A class that the sample lacks would start at an intercept of minus infinity.
            rough.stopping = replace(rough.stopping, tol=0.01)
            return next(rough.solve([1.0], None)).coef
        except ValueError:  # It may hold no event at all. The full fit reports whatever is really wrong.
            return None


def may_separate(loss: Loss, penalty: Penalty) -> bool:
    """Whether some coefficient could run off to infinity. `penalty` is per output."""
    return loss.can_separate and bool(penalty.unpenalised()[: -loss.n_outputs].any())


def _count_objections(penalty: Penalty, point: Point) -> int:
    assert penalty.kinks is not None
    return int(np.count_nonzero(penalty.kinks.steepest(point.coef, point.loss_gradient)))
