"""Separation: directions in which the likelihood rises for ever."""

import numpy as np

from lineal.fitting import costs
from lineal.fitting.start import null_model
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, portable
from lineal.solvers.curvature import Curvature
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_SATURATED = 1e-5  # A row's curvature, against the mean loss of the model without columns.
_FEWEST_STEPS = 12  # A Newton step takes a separated row about one unit further.


def escape(source: Source, loss: Loss, penalty: Penalty, solution: Solution) -> Array | None:
    """The direction among the unpenalised coefficients in which a fit under `penalty` was running off."""
    if not solution.converged or solution.last_step is None:
        return None
    step, objective = solution.last_step, Objective(source, loss)
    flat = penalty.repeated(loss.n_outputs)
    best = costs.ladder(objective, flat, None)[-1]
    is_long = solution.n_iter >= _FEWEST_STEPS or not best.is_exact
    # Where Hessians are costly, steps come from an old one and are erratic.
    if is_long and penalty.kinks is None and has_saturated_rows(objective, solution.coef):
        coef, curvature = solution.coef.ravel(), Curvature(objective, [best], symmetric=True)
        value, gradient = objective.evaluate(coef)
        curvature.measure(coef, value)
        step = curvature.solver(flat)(gradient + flat.gradient(coef)).reshape(step.shape)
    direction = step * penalty.unpenalised()[:, None]
    return direction if _is_escaping(source, loss, solution.coef, direction) else None


def has_saturated_rows(objective: Objective, coef: Array) -> bool:
    """Without them, a finished fit is not separated."""
    source, loss, shaped = objective.source, objective.loss, objective.shaped(coef)
    least = _SATURATED * null_model(objective)[1] / source.total_weight

    @portable
    def task(block: Block) -> tuple[int]:
        curvature = loss.evaluate(block.predictor(shaped), block.y, None)[2]
        return (int(namespace(block.y).count_nonzero(curvature < least)),)

    return loss.can_separate and bool(source.reduce(task)[0])


def has_pure_level(source: Source, loss: Loss) -> bool:
    """One whose responses all lie at an end of their range: the usual separation, seen in one pass."""
    if not loss.can_separate:
        return False
    ends, levels = loss.family.response_range[:2], sum(source.design.factor_widths)

    @portable
    def task(block: Block) -> list[Array]:
        xp = namespace(block.y)
        return [block.design.rmatvec(xp.astype(block.y != end, xp.float64))[:levels] for end in ends]

    return not np.all(source.reduce(task, 2 * levels))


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
