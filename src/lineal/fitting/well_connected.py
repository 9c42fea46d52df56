"""Fits without a penalty on several long factors, without factorising.

If their levels are well mixed, a few dozen passes show that no columns are collinear and reach the last
digits, where a factorisation takes the cube of the second factor's width. If not, little is lost.
"""

from dataclasses import replace

from lineal.fitting import costs
from lineal.fitting.separation import has_pure_level, has_saturated_rows
from lineal.fitting.settings import Settings
from lineal.fitting.start import null_model
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.solvers.curvature import Curvature
from lineal.solvers.direct.null_space import NullSpace
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.smooth.quasi_newton import STEPS_PER_ITERATION, quasi_newton
from lineal.solvers.solution import Solution, Stopping
from lineal.sources.base import Source

_LONG = 800  # Columns beside the widest factor.
_SHARE = 0.15  # Of a factorisation's cost, for the search and again for least squares.
_FEWEST_PASSES = 20
_TOL = 1e-11  # It stands in for a direct solve.
_CURVED_TOL, _LEAST_CURVATURE = 1e-9, 1e-6  # That tolerance takes a separated row far below this.


def well_connected_fit(source: Source, loss: Loss, penalty: Penalty, settings: Settings) -> Solution | None:
    """None if the problem is of another kind, or turns out to need the factorisation."""
    design = source.design
    if len(design.factor_widths) < 2 or sum(design.factor_widths[1:]) < _LONG:
        return None
    is_plain = penalty.kinks is None and penalty.tikhonov is None and not penalty.ridge[:-1].any()
    is_single = loss.is_closed_form and loss.n_outputs == source.n_targets == 1
    skip = costs.exact_skip(design, penalty)
    if not (is_plain and is_single and settings.solver == "auto" and costs.can_factor(design, skip)):
        return None
    objective = Objective(source, loss)
    passes = int(_SHARE * costs.rung(objective, objective, skip).cost)
    if passes < _FEWEST_PASSES or has_pure_level(source, loss):
        return None
    if not NullSpace(source, is_weighted=True).is_soon_empty(passes):
        return None
    coef, null_value = null_model(objective)
    start = Point.at(objective, coef * design.constant).checked()
    curvature = Curvature(objective, [costs.diagonal_rung(objective)], symmetric=True)
    tol, passes = (_TOL, passes) if loss.is_quadratic else (min(settings.tol, _CURVED_TOL), 3 * passes)
    stopping = Stopping(tol, min(-(-passes // STEPS_PER_ITERATION), settings.iteration_limit), null_value)
    solution = quasi_newton(objective, penalty, start, curvature, stopping)
    # Only exact Newton steps can tell whether saturated rows are separated.
    if not solution.converged or has_saturated_rows(objective, solution.coef, null_value, _LEAST_CURVATURE):
        return None
    return replace(solution, last_step=None)
