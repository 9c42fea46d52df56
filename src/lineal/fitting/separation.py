"""Separation: directions in which the likelihood rises for ever."""

import math

import numpy as np

from lineal.fitting import costs
from lineal.fitting.start import null_model, response_mean
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, portable
from lineal.solvers.curvature import Curvature, Rung
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_SATURATED, _FLAT = 1e-3, 1e-2  # Shares of the curvature without columns: of a row, and of a direction.
_LOST = 1e-12  # A reciprocal condition number.
_STILL = 1e-4  # A step this far below its coefficient is what `tol` left, or rounding.


def escape(source: Source, loss: Loss, penalty: Penalty, solution: Solution, tol: float) -> Array | None:
    """The direction among the unpenalised coefficients in which a fit under `penalty` was running off."""
    if not solution.converged or solution.last_step is None:
        return None
    objective, coef, step = Objective(source, loss), solution.coef, solution.last_step
    if penalty.kinks is None:
        flat = penalty.repeated(loss.n_outputs)
        best = costs.ladder(objective, flat, None)[-1]
        slack = 10 * source.n_rows * tol**2  # What one separated row may still gain when a fit stops.
        if _is_curved(objective, best, flat, coef.ravel(), max(_FLAT, slack)):
            return None
        if not has_saturated_rows(objective, coef, null_model(objective)[1], max(_SATURATED, slack)):
            return None
        curvature = Curvature(objective, [best], symmetric=True)
        step = _lasting_step(objective, curvature, flat, coef.ravel()).reshape(coef.shape)
        if curvature.rcond < _LOST:
            gone = _without_noise(_without_curvature(curvature.hessians[0].plus(flat), coef), coef)
            if _has_escaped(objective, coef, gone):
                return gone
    step = step * penalty.unpenalised()[:, None]
    # After an overshoot, the least noise in other coefficients gains more than the escape does.
    directions = _without_noise(step, coef), step
    return next((each for each in directions if _is_escaping(source, loss, coef, each)), None)


def has_saturated_rows(objective: Objective, coef: Array, null_value: float, share: float) -> bool:
    """Whether a row's curvature is below this share of the mean loss of the model without columns."""
    source, loss, shaped = objective.source, objective.loss, objective.shaped(coef)
    least = float(share * null_value / source.total_weight)

    @portable
    def task(block: Block) -> tuple[int]:
        curvature = loss.evaluate(block.predictor(shaped), block.y, None)[2]
        return (int(namespace(block.y).count_nonzero(curvature < least)),)

    return loss.can_separate and bool(source.reduce(task)[0])


def _is_curved(objective: Objective, best: Rung, penalty: Penalty, coef: Array, share: float) -> bool:
    """Whether a sample of the rows is enough to show that no direction has gone flat."""
    source, rows = objective.source, costs.sample_size(objective)
    if not rows or not best.is_exact:
        return False
    sample = Objective(source.sample(rows), objective.loss)
    try:
        null = null_model(sample)[0]
    except ValueError:  # It may hold no event at all.
        return False
    if objective.n_outputs > 1 and not response_mean(sample.source, sample.loss).all():
        return False
    now, before = (sample.hessians(each, best.skip)[0] for each in (coef, null * source.design.constant))
    excess = Hessian(now.cross - share * before.cross, now.leading - share * before.leading).plus(penalty)
    return bool((excess.diagonal() > 0).all()) and Factor(excess).is_trusted


def _lasting_step(objective: Objective, curvature: Curvature, penalty: Penalty, coef: Array) -> Array:
    """What is left of Newton's step after one more. A solver's own may come from an old or sampled Hessian.

    Near an optimum next to nothing is left. On an exponential tail, it is shorter only by a factor of e.
    """
    value, gradient = objective.evaluate(coef)
    curvature.measure(coef, value)
    solve = curvature.solver(penalty)
    coef = coef - solve(gradient + penalty.gradient(coef))
    return math.e * solve(objective.evaluate(coef)[1] + penalty.gradient(coef))


def _without_noise(direction: Array, coef: Array) -> Array:
    return direction * (np.abs(direction) > _STILL * np.abs(coef))


def _without_curvature(hessian: Hessian, coef: Array) -> Array:
    """The part of `coef` in which the pull of the rows is lost to rounding, so that no step shows it."""
    factor, part = Factor(hessian, damping=_LOST), coef.ravel()
    for _ in range(2):
        part = factor.solve(_LOST * hessian.diagonal() * part)
    return part.reshape(coef.shape)


def _has_escaped(objective: Objective, coef: Array, direction: Array) -> bool:
    """Whether it moves rows, as collinear columns would not, and only those that are fitted perfectly."""
    loss, (coef, direction) = objective.loss, map(objective.shaped, (coef, direction))

    @portable
    def task(block: Block) -> tuple[int, int]:
        xp, slope = namespace(block.y), loss.evaluate(block.predictor(coef), block.y, None)[1]
        is_moved = abs(_change(block, direction)) > 1
        return int(xp.count_nonzero(is_moved)), int(xp.count_nonzero(is_moved & (abs(slope) > 1e-6)))

    moved, unfitted = objective.source.reduce(task)
    return moved > 0 and not unfitted


def _change(block: Block, direction: Array) -> Array:
    """Of the linear predictor; with several classes, against that of the observed one."""
    xp, change = namespace(block.y), block.design.matvec(direction)
    if change.ndim == 2:
        change -= xp.take_along_axis(change, xp.astype(block.y, xp.int64)[:, None], axis=1)
    return change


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
    """Whether a step still moves, by a whole unit or so, the rows that it is taken for.

    Near a finite optimum, a step that gains nothing also moves nothing.
    """
    coef, direction = map(Objective(source, loss).shaped, (coef, direction))

    @portable
    def task(block: Block) -> tuple[float, float]:
        xp, eta, change = namespace(block.y), block.predictor(coef), _change(block, direction)
        _, slope, _ = loss.evaluate(eta, block.y, block.weights)
        gain = abs(slope) * change**2
        return xp.sum(gain), xp.sum(gain * xp.minimum(change**2, 1.0))

    gain, weighted_movement = source.reduce(task)
    return bool(weighted_movement > 1e-3 * gain)
