"""The error of a path on rows that it was not fitted to: the mean deviance, or the mean squared error."""

import numpy as np

from lineal.fitting.problem import Problem
from lineal.losses.loss import Loss
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import is_foreign, namespace, portable
from lineal.runtime.threads import spans
from lineal.solvers.direct.least_squares import Moments
from lineal.sources.base import Block, Source


def mean_deviance(test: Source, loss: Loss, coefs: Array) -> Array:
    """`coefs` are the design's, by strength, column and output."""
    outputs = coefs.shape[2]

    @portable
    def task(block: Block) -> tuple[Array]:
        totals = []
        for first, last in spans(len(coefs), max(1, 32 // outputs)):
            etas = block.design.matvec(np.hstack(list(coefs[first:last])))
            etas = etas if is_foreign(etas) else np.asfortranarray(etas)
            starts = range(0, etas.shape[1], outputs)
            totals += [_deviance(block, loss, etas[:, start : start + outputs]) for start in starts]
        return (np.array(totals),)

    return test.reduce(task, row_cost=test.design.row_cost * len(coefs))[0] / test.total_weight


def predicted_deviance(train: Problem, test: Problem, loss: Loss, coefs: Array) -> Array:
    """The same through prediction, for rows that may hold levels that `train` has no columns for."""
    fits = [train.to_user(coef) for coef in coefs]

    def task(part: Problem) -> tuple[Array]:
        block, kept = part.source.load(), slice(None) if part.kept is None else part.kept
        etas = (np.asfortranarray(part.encoded.times(slopes)[kept] + intercept) for slopes, intercept in fits)
        return (np.array([_deviance(block, loss, eta) for eta in etas]),)

    return test.sum(task)[0] / test.source.total_weight


def _deviance(block: Block, loss: Loss, eta: Array) -> float:
    eta = block.with_offset(eta)
    if block.y.ndim == 2:
        return float(namespace(eta).sum(scale_rows((block.y - eta) ** 2, block.weights)) / eta.shape[1])
    return 2 * loss.evaluate(eta if loss.n_outputs > 1 else eta[:, 0], block.y, block.weights)[0]


def average_unseen_levels(train: Source, coefs: Array, moments: Moments | None) -> None:
    """Give a level without training rows what it would get at predict."""
    if not (widths := train.design.factor_widths):
        return

    def task(block: Block) -> tuple[Array]:
        return (block.design.rmatvec(scale_rows(np.ones(len(block.y)), block.weights)),)

    totals = (
        moments.gram.cross[:, -1]
        if moments and train.design.constant
        else train.reduce(task, train.design.n_columns)[0]
    )
    for stop, width in zip(np.cumsum(widths), widths, strict=True):
        shares, effects = totals[stop - width : stop] / train.total_weight, coefs[:, stop - width : stop]
        effects[:, shares == 0] = np.einsum("l,slo->so", shares, effects)[:, None]
