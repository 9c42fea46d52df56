"""Deviance, log-likelihood and dispersion, by R's conventions."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, polygamma, xlogy

from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.fitting.start import null_model
from lineal.inference.fitted import Fitted
from lineal.inference.statistics import Measures
from lineal.losses.families import Binomial, Family, Multinomial, NegativeBinomial, Tweedie
from lineal.losses.links import Log
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.solvers.objective import Objective
from lineal.sources.base import Block


def measure(fitted: Fitted, df_model: float) -> tuple[Measures, Array]:
    """The measures of fit, and the gradient of the loss."""
    family, outputs = fitted.loss.family, fitted.loss.n_outputs
    fitted = replace(fitted, gram=None)  # It would travel with the task.

    def task(block: Block) -> tuple[float | Array, ...]:
        value, slope, curvature = fitted.evaluate(block)
        return (
            2 * value,
            np.nan if outputs > 1 else np.dot(slope, slope / np.maximum(curvature, 1e-300)),
            _response_term(fitted, block),
            _theta_information(fitted, block) if fitted.estimates_theta else np.nan,
            int(block.weights is not None),
            scale_rows(np.abs(block.y), block.weights).sum(),
            block.design.rmatvec(slope).ravel(),
        )

    *sums, gradient = fitted.source.reduce(task, len(fitted.coef))
    deviance, pearson, response_term, theta_information, weighted_blocks, total = map(float, sums)
    has_dispersion = not (
        isinstance(family, Binomial | Multinomial | NegativeBinomial) or family == Tweedie(1)
    )
    measures = Measures(
        fitted.n_obs,
        df_model,
        fitted.has_intercept * max(1, outputs - 1),
        deviance,
        _null_deviance(fitted),
        pearson,
        float(response_term + _deviance_term(fitted, np.float64(deviance), has_dispersion)),
        has_dispersion,
        int(has_dispersion or fitted.estimates_theta),
        float(1 / np.sqrt(theta_information)),
        bool(weighted_blocks) and not fitted.weights_are_counts,
        total,
    )
    return measures, gradient


def _null_deviance(fitted: Fitted) -> float:
    """Of the intercept and the offset, whichever of them the model has."""
    loss, source = fitted.loss, fitted.source
    is_closed = not source.has_offset or loss.is_quadratic or (loss.family, loss.link) == (Tweedie(1), Log())
    if fitted.has_intercept and is_closed:
        return 2 * float(null_model(Objective(source, loss))[1])
    bare, coef = source.select(np.empty(0, np.intp)), np.zeros(loss.n_outputs)
    if fitted.has_intercept:
        coef = next(solve_path(bare, loss, Penalty(np.zeros(1)), [0.0], Settings())).coef.ravel()
    return 2 * float(Objective(bare, loss).evaluate(coef)[0])


def _response_term(fitted: Fitted, block: Block) -> float:
    """The part of the log-likelihood that depends on y and the weights alone."""
    y, weights = block.y, block.weights
    match fitted.loss.family:
        case Tweedie(power=0):
            return 0.0 if weights is None or fitted.weights_are_counts else np.log(weights).sum() / 2
        case Tweedie(power=2 | 3 as power):
            return -power / 2 * scale_rows(np.log(y), weights).sum()
        case Binomial():
            rows = np.flatnonzero((y > 0) & (y < 1))
            trials, share = 1.0 if weights is None else weights[rows], y[rows]
            return np.sum(
                _saturated(trials * share) + _saturated(trials * (1 - share)) - _saturated(trials + 0 * share)
            )
        case Tweedie(power=1) | NegativeBinomial() as family:
            rows = np.flatnonzero(y)
            return scale_rows(
                _saturated_count(family, y[rows]), None if weights is None else weights[rows]
            ).sum()
    return 0.0


def _saturated(count: Array) -> Array:
    """The log-probability of a count under a Poisson distribution of that mean."""
    return xlogy(count, count) - count - gammaln(count + 1)


def _saturated_count(family: Family, y: Array) -> Array:
    if not isinstance(family, NegativeBinomial):
        return _saturated(y)
    theta = family.theta
    return (
        _saturated(y)
        + y
        + gammaln(y + theta)
        - gammaln(theta)
        - y * np.log(y + theta)
        - theta * np.log1p(y / theta)
    )


def _deviance_term(fitted: Fitted, deviance: float, has_dispersion: bool) -> float:
    """The rest of the log-likelihood. An unknown dispersion is taken as the mean deviance."""
    if not has_dispersion:
        return -deviance / 2
    weight = fitted.source.total_weight
    match fitted.loss.family:
        case Tweedie(power=0 | 3 as power):
            count = weight if power else fitted.n_obs
            return -count / 2 * (np.log(2 * np.pi * deviance / count) + 1)
        case Tweedie(power=2):
            shape = weight / deviance
            return weight * (shape * np.log(shape) - gammaln(shape) - shape - 0.5)
    return np.nan


def _theta_information(fitted: Fitted, block: Block) -> float:
    """Minus the second derivative of the negative binomial's log-likelihood in theta."""
    assert isinstance(fitted.loss.family, NegativeBinomial)
    theta, y, mean = fitted.loss.family.theta, block.y, fitted.loss.link.inverse(fitted.predictor(block))
    counts, places = np.unique(y, return_inverse=True)  # Counts repeat, and polygamma is slow.
    terms = (polygamma(1, theta) - polygamma(1, counts + theta))[places]
    terms += (mean - y) / (mean + theta) ** 2 - mean / (theta * (mean + theta))
    return scale_rows(terms, block.weights).sum()
