"""Where an iteration begins."""

import numpy as np

from lineal.losses.links import Log
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import beside, namespace, portable
from lineal.solvers.direct.least_squares import Moments, least_squares
from lineal.solvers.objective import Objective
from lineal.sources.base import Block, Source


def _means(source: Source, loss: Loss) -> tuple[Array, float]:
    """Of the response, and of the offset."""

    @portable
    def sums(block: Block) -> tuple[Array, float]:
        if block.offset is None:
            return loss.response_sum(block.y, block.weights), 0.0
        xp = namespace(block.offset)
        offset = xp.exp(block.offset) if loss.link == Log() else block.offset
        return loss.response_sum(block.y, block.weights), xp.sum(scale_rows(offset, block.weights))

    total, offset = source.without_columns().reduce(sums, loss.n_outputs)
    offset /= source.total_weight
    return total / source.total_weight, np.log(offset) if source.has_offset and loss.link == Log() else offset


def response_mean(source: Source, loss: Loss) -> Array:
    return _means(source, loss)[0]


def first_guess(source: Source, loss: Loss) -> Array:
    """For a link without limits on its domain."""
    mean, offset = _means(source, loss)
    coef = np.zeros(source.design.n_columns * loss.n_outputs)
    coef[-loss.n_outputs :] = source.design.constant * (loss.link.link(mean) - offset)
    return coef


def null_model(objective: Objective) -> tuple[Array, float]:
    """Coefficients with only an intercept, and the loss of a constant model."""
    loss = objective.loss
    mean, offset = _means(objective.source, loss)
    coef = np.zeros(objective.size)
    for guess in (
        mean,
        np.abs(mean),
        np.full(len(mean), 0.5),
    ):  # A Gaussian mean may be outside the link's range.
        eta = np.atleast_1d(loss.link.link(np.maximum(guess, 1e-300) if len(guess) > 1 else guess)) - offset
        for lift in _lifts(objective):
            if loss.n_outputs > 1 and not objective.source.has_offset:  # The shares are all that it takes.
                value = -objective.source.total_weight * np.dot(guess, np.log(np.maximum(guess, 1e-300)))
            else:
                value = _constant_loss(objective, eta + lift)
            if np.isfinite(value + eta.sum()):
                coef[-len(eta) :] = eta + lift
                return coef, value
    raise ValueError(f"No constant mean suits the {loss.family.name} family with this link and offset.")


def _lifts(objective: Objective) -> list[float]:
    """Changes of the intercept to try, in case the offset takes some rows out of the link's domain."""
    if not objective.source.has_offset:
        return [0.0]
    return [0.0, *(sign * 4.0**power for power in range(-10, 20) for sign in (1, -1))]


def _constant_loss(objective: Objective, eta: Array) -> float:
    loss = objective.loss

    @portable
    def task(block: Block) -> tuple[float]:
        by_output = beside(block.y, eta)[:, None] + namespace(block.y).zeros_like(block.y)
        predictor = by_output.T if len(eta) > 1 else by_output[0, :]
        return (loss.evaluate(block.with_offset(predictor), block.y, block.weights)[0],)

    return objective.source.without_columns().reduce(task, len(eta))[0]


def imitate_intercept(objective: Objective, intercept: float) -> Array:
    """For a link that is undefined at zero, in a model without an intercept: slopes that come near one."""
    source = objective.source

    def task(block: Block) -> tuple[Array]:
        return (block.design.rmatvec(scale_rows(np.full(len(block.y), intercept), block.weights)),)

    moments = Moments.of(source)
    moments = Moments(moments.gram, source.reduce(task)[0][:, None], moments.squares, moments.centre)
    return least_squares(source, moments, Penalty(np.eye(objective.size)[-1]), refine=False).coef.ravel()
