"""What a user must be told about a fit: collinear columns, separation, and lack of convergence."""

from typing import NamedTuple

import numpy as np

from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import column_spread
from lineal.fitting.routes import solve_path
from lineal.fitting.separation import escape
from lineal.fitting.settings import DEFAULT_TOL, Settings
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import CollinearityWarning, SeparationWarning, listing, warn
from lineal.solvers.solution import Solution
from lineal.sources.base import Source


class Findings(NamedTuple):
    """Names of coefficients that the data does not determine, and of those without a finite optimum."""

    aliased: list[str]
    separated: list[str]


def report(
    problem: Problem, loss: Loss, penalty: Penalty, strength: float, solution: Solution, tol: float
) -> Findings:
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
    penalty = penalty.scaled(strength or 1.0)
    if loss.can_separate and (direction := _escape(source, loss, penalty, solution, tol)) is not None:
        is_level = np.arange(len(direction)) < sum(source.design.factor_widths)
        movement = np.abs(direction).max(axis=1) * np.where(is_level, 1.0, column_spread(source))
        # `tol` leaves a rare level more play than a number.
        separated = problem.names(movement > np.where(is_level, 0.05, 1e-3) * movement.max())
    if separated:
        warn(
            f"Separation: {listing(separated)} can fit some rows perfectly, so no finite optimum exists and "
            "these coefficients only grow with more iterations. Add a penalty, or merge or drop those terms.",
            SeparationWarning,
        )
    return Findings(aliased, separated)


def _escape(source: Source, loss: Loss, penalty: Penalty, fit: Solution, tol: float) -> Array | None:
    """Only unpenalised columns can separate. Alone, they are cheaper, and not lost in working sets."""
    is_free = penalty.unpenalised()[:-1]
    if not fit.converged or is_free.all() or (penalty.kinks is None and penalty.tikhonov is not None):
        return escape(source, loss, penalty, fit, tol)
    kept = np.append(np.flatnonzero(is_free), -1)
    source, within = source.select(kept[:-1]), penalty.take(kept).without_strength()
    (fit,) = solve_path(source, loss, within, [1.0], Settings())
    if (found := escape(source, loss, within, fit, DEFAULT_TOL)) is None:
        return None
    direction = np.zeros((len(penalty.ridge), loss.n_outputs))
    direction[kept] = found
    return direction
