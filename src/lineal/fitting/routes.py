"""The one place that chooses how a problem is solved.

A single fit is a path of one strength. Every route reaches the same optimum.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lstsq

from lineal.design.dense import Dense
from lineal.fitting import costs
from lineal.fitting.row_space import RowSpace
from lineal.fitting.settings import Settings
from lineal.fitting.start import first_guess, imitate_intercept, null_model
from lineal.losses.loss import ClosedFormLoss, Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.curvature import Curvature
from lineal.solvers.gradient_descent import Descent, gradient_descent
from lineal.solvers.gram_lasso import TallLasso, WideLasso
from lineal.solvers.least_squares import Moments, least_squares, least_squares_by_qr
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.proximal_newton import ProximalNewton
from lineal.solvers.quasi_newton import quasi_newton
from lineal.solvers.small_newton import small_newton
from lineal.solvers.solution import Solution, Stopping
from lineal.solvers.stochastic import Batches, stochastic_descent
from lineal.solvers.working_set import Reselected, Restricted, working_set_path
from lineal.sources.base import Source

_SMALL_ITERATION = 300_000  # Up to this cost, a Newton step takes no longer than the Python around it.
_CHEAP_PASS = 150_000  # Below this cost, iterating on to nearly full precision is not felt.
_SPARSE_WORKING_SET = 1500  # Past this, a dense Hessian costs more than many passes over sparse rows.


def solve_path(
    source: Source,
    loss: Loss,
    penalty: Penalty,
    strengths: Sequence[float],
    settings: Settings,
    start: Array | None = None,
    moments: Moments | None = None,
) -> Iterator[Solution]:
    """Yield the optimum under `penalty` times each strength. These decrease; the last may be zero.

    `start` and the solutions have a row per column of the design and a column per output or target.
    `moments` are those of `source`, if the caller has them as `moments_skip` says.
    """
    route = _Route(source, loss, penalty, settings, moments)
    positive = [strength for strength in strengths if strength > 0]
    for solution in route.solve(positive, start) if positive else ():
        start = solution.coef
        yield solution
    if zeros := len(strengths) - len(positive):
        yield from replace(route, penalty=penalty.without_strength()).solve([1.0] * zeros, start)


def solve_each_target(
    source: Source,
    loss: Loss,
    penalty: Penalty,
    strengths: Array,
    settings: Settings,
    moments: Moments | None = None,
) -> Solution:
    """With a strength for each target."""
    if moments is None and (skip := moments_skip(source, loss, penalty, settings)) is not None:
        moments = Moments.of(source, skip)
    paths = [
        solve_path(
            source.target(index),
            loss,
            penalty,
            [strength],
            settings,
            None,
            moments and moments.targets([index]),
        )
        for index, strength in enumerate(strengths)
    ]
    return Solution.side_by_side([next(path) for path in paths])


def moments_skip(
    source: Source, loss: Loss, penalty: Penalty, settings: Settings, n_fits: int = 1
) -> int | None:
    """If the route goes through the moments of all columns, how many it keeps as a diagonal; else None."""
    design = source.design
    if not loss.is_quadratic or settings.is_descent or is_wide(source, penalty, settings):
        return None
    skip = costs.exact_skip(design, penalty) if penalty.kinks is None else 0
    if not costs.can_factor(design, skip):
        return None
    objective = Objective(source, loss)
    passes = costs.rung(objective, objective, skip).cost / (n_fits * source.n_targets) ** 0.5
    if penalty.kinks is not None:
        return skip if passes < 25 and (design.n_columns < source.n_rows or design.n_columns < 100) else None
    is_needed = not penalty.ridge[:-1].all() or settings.solver != "auto"
    return skip if is_needed or design.is_dense or passes < 150 else None


def is_wide(source: Source, penalty: Penalty, settings: Settings, max_rows: int | None = None) -> bool:
    """Whether the problem is better solved in the span of its rows."""
    design, n_rows = source.design, source.n_rows
    if penalty.kinks is not None or penalty.tikhonov is not None or settings.solver != "auto":
        return False
    width = design.n_columns - costs.exact_skip(design, penalty)
    free = np.count_nonzero(penalty.ridge[:-1] == 0)
    if width < max(1.5 * n_rows, 64) or n_rows < free < design.n_columns - 1:
        return False
    return n_rows <= (max_rows or (costs.MAX_FACTORED if free else 4096 if design.is_dense else 600))


@dataclass(frozen=True)
class _Route:
    source: Source
    loss: Loss
    penalty: Penalty
    settings: Settings
    moments: Moments | None = None

    def solve(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        source, loss, penalty, settings = self.source, self.loss, self.penalty, self.settings
        if settings.solver in ("normal", "qr"):
            self._check_direct()
        while strengths and (solution := self._small(strengths[0], start)):
            strengths, start = strengths[1:], solution.coef
            yield solution
        if not strengths:
            return
        if is_wide(source, penalty, settings):
            space = RowSpace(source, penalty)
            yield from map(
                space.expand, _Route(space.source, loss, space.penalty, settings).solve(strengths, None)
            )
            return
        moments = self.moments
        if (
            moments is None
            and (skip := moments_skip(source, loss, penalty, settings, len(strengths))) is not None
        ):
            moments = Moments.of(source, skip) if settings.solver != "qr" else None
        if settings.solver == "qr" or (moments is not None and penalty.kinks is None):
            yield from (_finish(self._direct(moments, strength), source) for strength in strengths)
        elif source.n_targets > 1:
            yield from self._each_target(moments, strengths, start)
        elif moments is not None:
            lasso = TallLasso(moments, self._feasible(start), settings.tol)
            yield from (_finish(lasso.solve(penalty.scaled(strength)), source) for strength in strengths)
        else:
            iteration = _Iteration(Objective(source, loss), penalty.repeated(loss.n_outputs), settings)
            yield from (_finish(solution, source) for solution in iteration.solve(strengths, start))

    def _small(self, strength: float, start: Array | None) -> Solution | None:
        source, loss, penalty, design = self.source, self.loss, self.penalty, self.source.design
        if not (isinstance(design, Dense) and isinstance(loss, ClosedFormLoss)) or loss.is_quadratic:
            return None
        if penalty.kinks is not None or penalty.tikhonov is not None or self.settings.solver != "auto":
            return None
        if source.n_rows * (design.gram_cost() + loss.cost) + design.n_columns**3 / 6 > _SMALL_ITERATION:
            return None
        block = source.load()
        assert isinstance(block.design, Dense)
        columns = np.ascontiguousarray(block.design.tile(np.ones(source.n_rows)).T)
        start = first_guess(source, loss) if start is None else start.ravel()
        ridge, limit = penalty.scaled(strength).ridge, self.settings.iteration_limit
        solution = small_newton(loss, columns, block.y, block.weights, block.offset, ridge, start, limit)
        return solution and _finish(solution, source)

    def _check_direct(self) -> None:
        if not self.loss.is_quadratic or self.penalty.kinks is not None:
            raise ValueError(
                f"solver={self.settings.solver!r} is for least squares and ridge, without an L1 penalty or "
                "bounds. Use solver='auto'."
            )
        if not costs.can_factor(self.source.design, 0):
            raise ValueError(
                f"solver={self.settings.solver!r} takes at most {costs.MAX_FACTORED:,} columns. Use solver='auto'."
            )

    def _direct(self, moments: Moments | None, strength: float) -> Solution:
        penalty = self.penalty.scaled(strength)
        if self.settings.solver == "qr" and (solution := least_squares_by_qr(self.source, penalty)):
            return solution
        return least_squares(
            self.source, moments or Moments.of(self.source), penalty, self.settings.solver != "normal"
        )

    def _each_target(
        self, moments: Moments | None, strengths: list[float], start: Array | None
    ) -> Iterator[Solution]:
        paths = [
            replace(
                self, source=self.source.target(index), moments=moments and moments.targets([index])
            ).solve(strengths, None if start is None else start[:, [index]])
            for index in range(self.source.n_targets)
        ]
        return (Solution.side_by_side(solutions) for solutions in zip(*paths, strict=True))

    def _feasible(self, start: Array | None) -> Array:
        return self.penalty.clip(np.zeros(len(self.penalty.ridge)) if start is None else start.ravel())


class _Iteration:
    """The routes that pass over the rows again and again."""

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

    def _smooth(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        objective, sample = self.objective, self._sample(self.objective)
        if start is None and sample:
            start = self._fit_sample(sample, strengths[0])
        curvature = Curvature(
            objective, costs.ladder(objective, self.penalty, sample), self.penalty.kinks is None
        )
        for strength in strengths:
            solution = quasi_newton(
                objective, self._at(strength), self._first_point(start), curvature, self.stopping
            )
            start = solution.coef
            yield solution

    def _kinked(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        objective, penalty, source = self.objective, self.penalty, self.objective.source
        sample = self._sample(objective)
        if objective.size <= _SPARSE_WORKING_SET and costs.rung(objective, sample or objective, 0).cost < 12:
            if start is None and sample and len(strengths) == 1:
                start = self._fit_sample(sample, strengths[0])
            solver = self._proximal_newton(objective, self._first_point(start), sample)
            yield from (solver.solve(self._at(strength)) for strength in strengths)
            return

        restricted: Restricted
        if objective.loss.is_quadratic and source.design.is_dense and source.n_rows < 4 * objective.size:
            restricted = WideLasso(source, self.settings.tol)
        else:
            restricted = Reselected(objective, self._proximal_newton)
        is_dense = source.design.is_dense and objective.n_outputs == 1
        capacity = (
            costs.MAX_FACTORED
            if is_dense
            else max(_SPARSE_WORKING_SET, min(4 * source.n_rows, 4096) * (source.n_rows < 1000))
        )
        point, done = self._first_point(start), 0
        if is_dense or source.n_rows < 1000 or _count_objections(self._at(strengths[0]), point) <= capacity:
            for solution in working_set_path(objective, penalty, strengths, point, restricted, capacity):
                start, done = solution.coef, done + 1
                yield solution
        if done < len(strengths):
            yield from self._smooth(strengths[done:], point.coef if start is None else start)

    def _proximal_newton(
        self, objective: Objective, start: Point | Array, sample: Objective | None = None
    ) -> ProximalNewton:
        if not isinstance(start, Point):
            start, sample = Point.at(objective, start).checked(), self._sample(objective)
        curvature = Curvature(objective, costs.ladder(objective, self.penalty, sample, full_only=True), False)
        return ProximalNewton(objective, start, curvature, self.stopping)

    def _first_point(self, start: Array | None, trust: bool = False) -> Point:
        """`start` unless it is worse than a constant, which a bad sample or a stale warm start can be."""
        objective, clip = self.objective, self.penalty.clip
        if start is not None:
            point = Point.at(objective, clip(start.ravel()))
            if point.is_finite() and (trust or point.loss <= self.stopping.null_value):
                return point
        has_intercept = objective.source.design.constant
        point = Point.at(objective, clip(self.null_coef * has_intercept))
        if not point.is_finite() and not has_intercept and objective.n_outputs == 1:
            point = Point.at(objective, clip(imitate_intercept(objective, self.null_coef[-1])))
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
        # A level that is rare in the sample must not run off, or the full fit would spend its time coming back.
        unit_curvature = self.stopping.null_value / self.objective.source.n_rows
        penalty.ridge[: sum(design.factor_widths) * outputs] += 30 * unit_curvature
        try:
            rough = _Iteration(sample, penalty, replace(self.settings, max_iter=15))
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


def _finish(solution: Solution, source: Source) -> Solution:
    """Give coefficients their shape and, among equally good ones, the least norm in the user's units."""

    def shape(values: Array) -> Array:
        return values.reshape(source.design.n_columns, -1)

    coef, step, null = shape(solution.coef), solution.last_step, solution.null
    if null is not None:
        outputs = len(null) // len(coef)
        null = null / np.maximum(np.abs(null[:-outputs]).max(axis=0, initial=0), 1e-300)

        def least_norm(values: Array) -> Array:
            flat = values.reshape(len(null), -1)
            return flat - np.dot(
                null, lstsq(null[:-outputs], flat[:-outputs], cond=1e-30, lapack_driver="gelsy")[0]
            )

        coef, step = shape(least_norm(coef)), None if step is None else least_norm(step)
        solution.aliased = shape(null.any(axis=1)).any(axis=1)
    solution.coef, solution.last_step = coef, None if step is None else shape(step)
    return solution
