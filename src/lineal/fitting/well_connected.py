"""Least squares on several long factors, without factorising.

If their levels are well mixed, a few dozen passes show that no columns are collinear and reach the last
digits, where a factorisation takes the cube of the second factor's width. If not, little is lost.
"""

from lineal.fitting import costs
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
_SHARE = 0.15  # Of a factorisation's cost, for the search and again for the fit.
_FEWEST_PASSES = 20
_TOL = 1e-11  # It stands in for a direct solve.


def well_connected_fit(source: Source, loss: Loss, penalty: Penalty, settings: Settings) -> Solution | None:
    """None if the problem is of another kind, or turns out to need the factorisation."""
    design = source.design
    if len(design.factor_widths) < 2 or sum(design.factor_widths[1:]) < _LONG:
        return None
    is_plain = penalty.kinks is None and penalty.tikhonov is None and not penalty.ridge[:-1].any()
    if not (is_plain and loss.is_quadratic and source.n_targets == 1 and settings.solver == "auto"):
        return None
    objective = Objective(source, loss)
    passes = int(_SHARE * costs.rung(objective, objective, costs.exact_skip(design, penalty)).cost)
    if passes < _FEWEST_PASSES or not NullSpace(source, is_weighted=True).is_soon_empty(passes):
        return None
    coef, null_value = null_model(objective)
    start = Point.at(objective, coef * design.constant).checked()
    curvature = Curvature(objective, [costs.diagonal_rung(objective)], symmetric=True)
    stopping = Stopping(_TOL, -(-passes // STEPS_PER_ITERATION), null_value)
    solution = quasi_newton(objective, penalty, start, curvature, stopping)
    return solution if solution.converged else None
