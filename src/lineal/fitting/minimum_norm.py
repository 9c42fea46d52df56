"""Among equally good coefficients, those of least norm in the user's units."""

import numpy as np
from scipy.linalg import qr

from lineal.fitting import costs
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.factor import Factor
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.direct.null_space import NullSpace
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_MAX_SUSPECTS = 2000  # Up to here, a factorisation takes no longer than a search without one.


def finish(solution: Solution, source: Source, bounds: Penalty | None = None) -> Solution:
    """Give coefficients a row per column of the design, and take out their part in flat directions."""

    def shape(values: Array) -> Array:
        return values.reshape(source.design.n_columns, -1)

    coef, step, null = shape(solution.coef), solution.last_step, solution.null
    outputs = 1 if null is None else len(null) // len(coef)
    if null is not None and (null := null[:, null[:-outputs].any(axis=0)]).size:
        # Intercepts follow along, but do not count in the norm.
        slopes, triangle = qr(null[:-outputs], mode="economic")
        intercepts = np.linalg.solve(triangle.T, null[-outputs:].T).T
        directions = np.vstack([slopes, intercepts])

        def least_norm(values: Array) -> Array:
            flat = values.reshape(len(null), -1)
            return flat - np.dot(directions, np.dot(slopes.T, flat[:-outputs]))

        best = least_norm(coef)
        if bounds is not None and bounds.kinks is not None:
            best = _within_bounds(coef, best, bounds.kinks.lower[:, None], bounds.kinks.upper[:, None])
        coef, step = shape(best), None if step is None else least_norm(step)
        is_flat = np.asarray(null.any(axis=1))
        solution.aliased = is_flat if solution.aliased is None else is_flat | solution.aliased
    if solution.aliased is not None:
        solution.aliased = np.asarray(shape(solution.aliased).any(axis=1))
    solution.coef, solution.last_step = coef, None if step is None else shape(step)
    return solution


def _within_bounds(coef: Array, best: Array, lower: Array, upper: Array) -> Array:
    """Go from `coef` towards `best` for as far as the bounds allow. Flat directions keep the fit as it is."""
    move = best - coef
    lengths = np.where(move != 0, (np.where(move > 0, upper, lower) - coef) / move, np.inf)
    lengths[np.abs(move) <= 1e-13 * np.abs(move).max(axis=0)] = np.inf
    return np.clip(coef + np.minimum(lengths.min(axis=0), 1) * move, lower, upper)


def flat_directions(source: Source, penalty: Penalty, moments: Moments | None) -> Array | None:
    """Collinearity among the columns that a penalty with kinks spares. Its solvers do not see it."""
    is_free = penalty.unpenalised()
    (columns,) = is_free[:-1].nonzero()
    if penalty.tikhonov is not None or not 0 < len(columns) < min(source.n_rows, costs.MAX_FACTORED):
        return None
    if len(columns) < len(is_free) - 1:
        source, moments = source.select(columns), None
    is_free[-1] = True
    gram = (moments or Moments.of(source)).gram.plus(Penalty(penalty.ridge[is_free]))
    if (null := Factor(gram, source.design.shift).null) is None:
        return None
    directions = np.zeros((len(is_free), null.shape[1]))
    directions[is_free] = null
    return directions


def finish_unfactored(solution: Solution, source: Source, penalty: Penalty) -> Solution:
    """The same for a finished fit with a smooth penalty, if its Hessian was too large to factorise.

    The collinear columns are usually few, and then they alone are factorised.
    """
    columns, aliased = np.flatnonzero(penalty.ridge[:-1] == 0), np.zeros(len(penalty.ridge), bool)

    def among(columns: Array) -> tuple[Source, Array]:
        chosen = source if len(columns) == len(aliased) - 1 else source.select(columns)
        return chosen, np.append(columns, -1)

    part, entries = among(columns)
    space = NullSpace(part)
    solution.coef[entries] -= space.with_intercept(solution.coef[columns] * space.is_constant[:, None])
    aliased[columns[space.is_constant]], is_suspect = True, ~space.is_constant
    if _MAX_SUSPECTS < np.count_nonzero(is_suspect) < source.n_rows:
        is_suspect &= found if (found := space.collinear()) is not None else False
    if len(columns := columns[is_suspect]):
        part, entries = among(columns)
        coef = solution.coef[entries]
        if len(columns) <= min(_MAX_SUSPECTS, source.n_rows - 1):
            null = flat_directions(part, penalty.take(entries), None)
            exact = finish(Solution(coef, null=null), part)
            coef, aliased[entries] = exact.coef, False if exact.aliased is None else exact.aliased
        else:
            space, aliased[columns] = NullSpace(part), True
            coef -= space.with_intercept(np.column_stack([space.project(each) for each in coef[:-1].T]))
        solution.coef[entries] = coef
    solution.aliased = aliased
    return solution
