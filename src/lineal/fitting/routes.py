"""The one place that chooses how a problem is solved.

A single fit is a path of one strength. Every route reaches the same optimum.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lineal.fitting import costs
from lineal.fitting.fill_values import FillValues
from lineal.fitting.iteration import Iteration
from lineal.fitting.minimum_norm import finish, finish_unfactored, flat_directions
from lineal.fitting.row_space import RowSpace
from lineal.fitting.settings import Settings
from lineal.fitting.small import small_path
from lineal.fitting.start import response_mean
from lineal.fitting.well_connected import well_connected_fit
from lineal.losses.loss import BarrierLoss, Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.memory import check_memory
from lineal.solvers.direct.least_squares import Moments, least_squares, least_squares_by_qr
from lineal.solvers.kinked.gram_lasso import TallLasso
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_VECTORS = 40  # As long as the coefficients: about what an iterative solver holds at once.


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
    size = source.design.n_columns * (_VECTORS * loss.n_outputs + 3 * source.n_targets)
    count = (source.design.n_columns - 1) * loss.n_outputs * source.n_targets
    check_memory(8 * size, f"Fitting {count:,} coefficients", "Use fewer columns, classes or targets.")
    route = _Route(source, loss, penalty, settings, moments)
    positive = [strength for strength in strengths if strength > 0]
    for solution in route.checked(positive, start) if positive else ():
        start = solution.coef
        yield solution
    if zeros := len(strengths) - len(positive):
        yield from replace(route, penalty=penalty.without_strength()).checked([1.0] * zeros, start)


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
    source: Source,
    loss: Loss,
    penalty: Penalty,
    settings: Settings,
    n_fits: int = 1,
    is_reduced: bool = False,
) -> int | None:
    """If the route goes through the moments of all columns, how many it keeps as a diagonal; else None."""
    design = source.design
    if (
        not loss.is_quadratic
        or settings.is_descent
        or (not is_reduced and is_wide(source, penalty, settings))
    ):
        return None
    skip = costs.exact_skip(design, penalty) if penalty.kinks is None else 0
    if not costs.can_factor(design, skip):
        return None
    objective = Objective(source, loss)
    passes = costs.rung(objective, objective, skip).cost / (n_fits * source.n_targets) ** 0.5
    if penalty.kinks is not None:
        return skip if passes < 25 and (design.n_columns < source.n_rows or design.n_columns < 100) else None
    is_needed = is_reduced or not penalty.ridge[:-1].all() or settings.solver != "auto"
    return skip if is_needed or passes < (50 if design.is_dense else 150) else None


def is_wide(source: Source, penalty: Penalty, settings: Settings, max_rows: int | None = None) -> bool:
    """Whether the problem is better solved in the span of its rows."""
    design, n_rows = source.design, source.n_rows
    if penalty.kinks is not None or penalty.tikhonov is not None or settings.solver != "auto":
        return False
    width = design.n_columns - costs.exact_skip(design, penalty)
    if width < max(1.5 * n_rows, 64):
        return False
    if n_rows < (free := np.count_nonzero(penalty.ridge[:-1] == 0)) < design.n_columns - 1:
        return False
    return n_rows <= (max_rows or (costs.MAX_FACTORED if free else 4096 if design.is_dense else 600))


@dataclass(frozen=True)
class _Route:
    source: Source
    loss: Loss
    penalty: Penalty
    settings: Settings
    moments: Moments | None = None
    is_reduced: bool = False  # To the span of the rows. Dominant columns may leave it wide.

    def checked(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        """`solve`, which a few huge values can mislead."""
        fill_values = FillValues(self.source)
        may_mask = self.loss.can_separate and not self.settings.is_descent
        for strength, solution in zip(strengths, self.solve(strengths, start), strict=True):
            if may_mask:
                solution = fill_values.corrected(solution, self.loss, partial(self._on_rows, strength))
            elif strength == strengths[-1]:  # Huge columns are the first to enter, so they are in this fit.
                fill_values.check(solution.coef)
            yield solution

    def _on_rows(self, strength: float, source: Source, start: Array) -> Solution:
        settings = replace(self.settings, tol=min(self.settings.tol, 1e-9))
        return next(replace(self, source=source, settings=settings).solve([strength], start))

    def solve(self, strengths: list[float], start: Array | None) -> Iterator[Solution]:
        source, loss, penalty, settings = self.source, self.loss, self.penalty, self.settings
        if settings.solver in ("normal", "qr"):
            self._check_direct()
        for solution in () if self.moments else small_path(source, loss, penalty, strengths, settings, start):
            strengths, start = strengths[1:], solution.coef
            yield solution
        if not strengths:
            return
        if not self.is_reduced and is_wide(source, penalty, settings):
            space = RowSpace(source, penalty)
            yield from map(
                space.expand,
                _Route(space.source, loss, space.penalty, settings, is_reduced=True).solve(strengths, None),
            )
            return
        moments = self.moments
        if moments is None and (found := well_connected_fit(source, loss, penalty, settings)):
            yield from [finish(found, source)] * len(strengths)
            return
        if (
            moments is None
            and (skip := moments_skip(source, loss, penalty, settings, len(strengths), self.is_reduced))
            is not None
        ):
            moments = Moments.of(source, skip) if settings.solver != "qr" else None
        if settings.solver == "qr" or (moments is not None and penalty.kinks is None):
            yield from (finish(self._direct(moments, strength), source) for strength in strengths)
        elif source.n_targets > 1:
            yield from self._each_target(moments, strengths, start)
        else:
            null = None if penalty.kinks is None else flat_directions(source, penalty, moments)
            for solution in self._iterate(moments, strengths, start):
                if null is not None:
                    solution.null = null
                solution = finish(solution, source, penalty)
                yield finish_unfactored(solution, source, penalty) if self._hides_rank() else solution

    def _hides_rank(self) -> bool:
        """Whether some slopes have no penalty, and yet no solver factorises their Hessian."""
        design, penalty, outputs = self.source.design, self.penalty, self.loss.n_outputs
        if penalty.kinks is not None or penalty.tikhonov is not None or penalty.ridge[:-1].all():
            return False
        return not costs.can_factor(design, costs.exact_skip(design, penalty) if outputs == 1 else 0, outputs)

    def _iterate(
        self, moments: Moments | None, strengths: list[float], start: Array | None
    ) -> Iterator[Solution]:
        source, loss, penalty = self.source, self.loss, self.penalty
        if not self.settings.is_descent and not isinstance(loss, BarrierLoss) and loss.walls():
            return (self._approach_walls(strength) for strength in strengths)
        if moments is None:
            iteration = Iteration(Objective(source, loss), penalty.repeated(loss.n_outputs), self.settings)
            return iteration.solve(strengths, start)
        first = penalty.clip(np.zeros(len(penalty.ridge)) if start is None else start.ravel())
        return TallLasso(moments, first, self.settings.tol).solve(penalty, strengths)

    def _approach_walls(self, strength: float) -> Solution:
        """The optimum may lie on the edge of the link's domain, where Newton's method alone gets stuck."""
        unit, start = response_mean(self.source, self.loss)[0], None
        for gap in 10.0 ** np.arange(-1, -10, -2):
            solution = next(
                replace(self, loss=BarrierLoss(self.loss, gap * unit))._iterate(None, [strength], start)
            )
            start = solution.coef
        return solution

    def _check_direct(self) -> None:
        if not self.loss.is_quadratic or self.penalty.kinks is not None:
            raise ValueError(
                f"solver={self.settings.solver!r} is for least squares and ridge, without an L1 penalty or "
                "bounds. Use solver='auto'."
            )
        if not costs.can_factor(self.source.design, 0):
            raise ValueError(
                f"solver={self.settings.solver!r} takes at most {costs.MAX_FACTORED:,} columns. Use 'auto'."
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
