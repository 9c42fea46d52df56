"""What a user must be told about a fit: collinear columns, separation, and lack of convergence."""

from typing import NamedTuple

import numpy as np

from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import column_spread
from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, portable
from lineal.runtime.errors import CollinearityWarning, SeparationWarning, listing, warn
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source


class Findings(NamedTuple):
    """Names of coefficients that the data does not determine, and of those without a finite optimum."""

    aliased: list[str]
    separated: list[str]


def report(problem: Problem, loss: Loss, penalty: Penalty, strength: float, solution: Solution) -> Findings:
    """Warn, and return the same facts."""
    source = problem.source
    penalty = penalty if strength else penalty.without_strength()
    is_free = penalty.unpenalised()
    if not np.count_nonzero(is_free[:-1]):
        return Findings([], [])
    if (
        solution.loss_curve is not None
    ):  # Gradient descent sees neither, so ask Newton's method from where it ended.
        (solution,) = solve_path(source, loss, penalty, [strength or 1.0], Settings(), solution.coef)
    is_aliased = solution.aliased
    is_short = (
        penalty.tikhonov is None and penalty.kinks is None and np.count_nonzero(is_free) > source.n_rows
    )
    aliased = problem.names(is_free) if is_short else [] if is_aliased is None else problem.names(is_aliased)
    if aliased:
        cause = (
            f"with {len(is_free) - 1:,} columns and only {source.n_rows:,} rows"
            if is_short
            else "or constant"
        )
        warn(
            f"{listing(aliased)}: collinear, {cause}, so the data does not determine these coefficients. "
            "This is the fit of minimum norm. To get a unique one, drop columns or add a penalty.",
            CollinearityWarning,
        )
    separated = []
    if loss.can_separate and solution.converged and penalty.kinks and not is_free[:-1].all():
        solution = _without_penalised(source, loss, penalty)
    if loss.can_separate and solution.converged and solution.last_step is not None:
        direction = solution.last_step * is_free[:, None]
        if _is_escaping(source, loss, solution.coef, direction):
            reach = column_spread(source)
            reach[: sum(source.design.factor_widths)] = 1
            movement = np.abs(direction).max(axis=1) * reach
            separated = problem.names(movement > 1e-3 * movement.max())
    if separated:
        warn(
            f"Separation: {listing(separated)} can fit some rows perfectly, so no finite optimum exists and "
            "these coefficients only grow with more iterations. Add a penalty, or merge or drop those terms.",
            SeparationWarning,
        )
    return Findings(aliased, separated)


def _without_penalised(source: Source, loss: Loss, penalty: Penalty) -> Solution:
    """Only the other columns can separate. Among many, their last step is lost in the working sets."""
    kept = np.append(np.flatnonzero(penalty.unpenalised()[:-1]), -1)
    within = penalty.take(kept).without_strength()
    (fit,) = solve_path(source.select(kept[:-1]), loss, within, [1.0], Settings())
    coef, step = np.zeros((2, len(penalty.ridge), loss.n_outputs))
    coef[kept], step[kept] = fit.coef, 0.0 if fit.last_step is None else fit.last_step
    return Solution(coef, converged=fit.converged, last_step=step)


def _is_escaping(source: Source, loss: Loss, coef: Array, direction: Array) -> bool:
    """Whether the last step still moved, by a whole unit or so, the rows that it was taken for.

    Near a finite optimum, a step that gains nothing also moves nothing.
    """
    coef, direction = map(Objective(source, loss).shaped, (coef, direction))

    @portable
    def task(block: Block) -> tuple[float, float]:
        xp, eta, change = namespace(block.y), block.predictor(coef), block.design.matvec(direction)
        _, slope, _ = loss.evaluate(eta, block.y, block.weights)
        if change.ndim == 2:
            change -= xp.take_along_axis(change, xp.astype(block.y, xp.int64)[:, None], axis=1)
        gain = abs(slope) * change**2
        return xp.sum(gain), xp.sum(gain * xp.minimum(change**2, 1.0))

    gain, weighted_movement = source.reduce(task)
    return bool(weighted_movement > 1e-3 * gain)
