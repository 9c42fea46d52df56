"""Automatic grids of penalty strengths."""

from dataclasses import replace

import numpy as np

from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.fitting.start import null_model
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.sources.base import Source


def automatic_grid(
    source: Source,
    loss: Loss,
    penalty: Penalty,
    count: int,
    eps: float | None,
    moments: Moments | None = None,
) -> Array:
    """From the strength that leaves an empty model, down to `eps` times that, in equal ratios.

    The source's `moments`, if they are known, spare a pass.
    """
    if penalty.kinks is not None and penalty.kinks.thresholds().any():
        top = emptying_strength(source, loss, penalty, moments)
        eps = eps or (1e-4 if source.n_rows > source.design.n_columns else 1e-2)
    else:
        top, bottom = _ridge_range(
            source if source.n_targets == 1 else source.target(0), loss, penalty, moments
        )
        eps = eps or bottom / top
    return np.geomspace(top, top * eps, count)


def emptying_strength(source: Source, loss: Loss, penalty: Penalty, moments: Moments | None = None) -> float:
    """The least strength at which every coefficient with a kink is zero."""
    assert penalty.kinks is not None
    is_free = penalty.kinks.thresholds() == 0
    columns = np.flatnonzero(is_free[:-1])
    coef = np.zeros((len(is_free), loss.n_outputs))
    objective = Objective(source, loss)
    if len(columns) or source.has_offset:
        within = penalty.take(np.flatnonzero(is_free)).without_strength()
        coef[is_free] = next(solve_path(source.select(columns), loss, within, [1.0], Settings())).coef
    elif source.design.constant and moments is None:
        coef = null_model(objective)[0]
    if moments is None or len(columns) or source.has_offset:
        gradient = Point.at(objective, coef.ravel()).checked().loss_gradient
    else:  # They are centred on the mean, which is the empty model.
        gradient = -moments.correlation.ravel()
    kinks = replace(penalty, tikhonov=None).repeated(loss.n_outputs).kinks
    assert kinks is not None
    # The margin keeps rounding from letting one coefficient in.
    return float(kinks.pressure(gradient)[kinks.thresholds() > 0].max()) * (1 + 1e-12) or 1.0


def _ridge_range(
    source: Source, loss: Loss, penalty: Penalty, moments: Moments | None
) -> tuple[float, float]:
    """A ridge halves a coefficient when it equals the loss's curvature. Go well past that on both sides."""
    objective = Objective(source, loss)
    skip = source.design.n_columns - 1
    hessian = (
        moments.gram if moments else objective.hessians(null_model(objective)[0], skip, coupled=False)[0]
    )
    curvature, ridge = (hessian.spread() ** 2 * (hessian.cross[-1, -1] or 1.0))[:-1], penalty.diagonal()[:-1]
    ratios = (curvature / ridge)[(ridge > 0) & (curvature > 0)]
    if not len(ratios):
        return 1.0, 1e-4
    width = max(1.0, len(ratios) / source.n_rows)
    return 100 * width * float(np.quantile(ratios, 0.9)), 1e-4 * width * float(np.median(ratios))
