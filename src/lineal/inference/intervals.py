"""Intervals for the mean of new rows, and for new observations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.inference.covariance import Covariance, is_determined
from lineal.inference.estimates import Estimates, critical_value, tail_probability
from lineal.losses.families import GAUSSIAN, Binomial, Family, NegativeBinomial, Tweedie
from lineal.losses.links import Link, Logit, Softmax
from lineal.runtime.arrays import Array
from lineal.runtime.threads import parallel_map, spans
from lineal.schema.encoded import UNSEEN, Encoded

COLUMNS = ("prediction", "std_error", "lower", "upper")
_TILE = 500_000
_SEPARATED = 1e4  # The variance of a linear predictor that is on its way to infinity is far above this.

Band = tuple[Array, Array, Array, Array]  # As in `COLUMNS`.


def predictor_covariance(estimates: Estimates, encoded: Encoded) -> Array:
    """For each row, the covariance matrix of its linear predictors; NaN if they are not estimable."""
    covariance = estimates.required_covariance()
    size = max(64, len(estimates.names), _TILE // (covariance.root.shape[1] * estimates.n_outputs or 1))

    def of_block(span: tuple[int, int]) -> Array:
        return _covariance(estimates, covariance, encoded.block(*span))

    return np.concatenate(parallel_map(of_block, spans(encoded.n_rows, size)))


def _covariance(estimates: Estimates, covariance: Covariance, rows: Encoded) -> Array:
    def times(rows: Encoded, matrix: Array) -> Array:
        """By row, output and column of `matrix`."""
        shaped = matrix.reshape(estimates.n_outputs, len(estimates.names), -1).swapaxes(0, 1)
        flat, first = shaped.reshape(len(shaped), -1), estimates.has_intercept
        return (rows.times(flat[first:]) + flat[0] * first).reshape(rows.n_rows, *shaped.shape[1:])

    root = times(rows, covariance.root)
    partner = root if covariance.partner is None else times(rows, covariance.partner)
    result = np.einsum("iaq,ibq->iab", root, partner)
    own = np.einsum("iaa->ia", result)
    if covariance.diagonal.any():
        own += times(_mapped(rows, lambda values: values**2), covariance.diagonal)[:, :, 0]
    if covariance.shared is not None:
        scores, factors = covariance.shared
        own[:, 0] += (rows.matrix() @ scores[:, estimates.has_intercept :].T) ** 2 @ factors
    own += _new_level_variance(estimates, rows)
    if estimates.is_infinite is not None:
        result[own.max(axis=1) > _SEPARATED] = np.nan
    if not covariance.is_estimable.all():
        sizes = _mapped(rows, abs)
        along = times(rows, covariance.null).reshape(rows.n_rows, -1)
        terms = times(sizes, np.abs(covariance.null)).reshape(along.shape)
        on_void = times(sizes, covariance.is_void.astype(np.float64)).sum(axis=(1, 2))
        result[~is_determined(along, terms, on_void)] = np.nan
    return result


def _mapped(rows: Encoded, function: Callable[[Any], Any]) -> Encoded:
    """With `function` applied to every entry of the model matrix. It keeps zeros and ones."""
    numbers = rows.numbers
    if not isinstance(numbers, np.ndarray):
        from scipy.sparse import csr_array

        numbers = csr_array(numbers)
    factors = [
        each._replace(
            shares=function(each.shares), values=None if each.values is None else function(each.values)
        )
        for each in rows.factors
    ]
    return rows._replace(numbers=function(numbers.astype(np.float64)), factors=factors)


def _new_level_variance(estimates: Estimates, rows: Encoded) -> Array:
    """An unseen level is predicted as the average one, but may be as far from it as the known ones are."""
    slopes = estimates.values.reshape(estimates.n_outputs, -1).T[estimates.has_intercept :]
    variance = np.zeros((rows.n_rows, estimates.n_outputs))
    for factor in rows.factors:
        if factor.values is None and (factor.lookup <= UNSEEN).any():
            alone = Encoded(np.empty((rows.n_rows, 0)), np.empty(0, np.intp), [factor])
            variance += alone.times(slopes**2) - alone.times(slopes) ** 2
    return variance


def on_link_scale(eta: Array, variance: Array, df: float | None, level: float) -> Band:
    error = np.sqrt(variance)
    margin = critical_value(level, df) * error
    return eta, error, eta - margin, eta + margin


def for_mean(link: Link, band: Band) -> Band:
    """The ends are transformed, so that they stay within the range of the mean."""
    eta, error, *ends = band
    mean, slope = link.inverse(eta), link.inverse_derivative(eta)
    low, high = (link.inverse(np.where(slope >= 0, near, far)) for near, far in (ends, ends[::-1]))
    # An end that has left the link's domain, or crossed its pole, bounds nothing on its side.
    is_known = np.isfinite(error * mean)
    low = np.where(is_known & ~(low <= mean), np.where(mean > 0, 0.0, -np.inf), low)
    return mean, error * np.abs(slope), low, np.where(is_known & ~(high >= mean), np.inf, high)


def for_classes(eta: Array, covariance: Array, df: float | None, level: float) -> Band:
    """For each class's probability, on the scale of its log-odds. `covariance` leaves out the first class."""
    from scipy.special import softmax

    count = eta.shape[1]
    log_odds, variance = np.empty(eta.shape), np.empty(eta.shape)
    for index in range(count):
        others = np.where(np.arange(count) == index, -np.inf, eta)
        log_odds[:, index] = eta[:, index] - np.logaddexp.reduce(others, axis=1)
        gradient = ((np.arange(count) == index) - softmax(others, axis=1))[:, 1:]
        variance[:, index] = np.einsum("ia,iab,ib->i", gradient, covariance, gradient)
    return Softmax().inverse(eta), *for_mean(Logit(), on_link_scale(log_odds, variance, df, level))[1:]


def for_observation(
    family: Family, band: Band, dispersion: float, weights: Array | float, df: float | None, level: float
) -> Band:
    """From a distribution of the family's kind whose variance includes the uncertainty of the mean."""
    from scipy import stats

    mean, mean_error = band[:2]
    variance = mean_error**2 + dispersion * family.variance(mean) / weights
    if family == GAUSSIAN:
        return on_link_scale(mean, variance, df, level)
    scale: Any = 1.0
    match family:
        case Tweedie(power=1) | NegativeBinomial():
            scale = weights  # A rate times its weight is a count.
            excess = np.maximum(variance * weights / mean - 1, 1e-9)
            distribution = stats.nbinom(mean * weights / excess, 1 / (1 + excess))
        case Binomial():
            # The uncertainty of the mean counts as fewer trials.
            scale = np.maximum(np.rint(family.variance(mean) / variance), 1)
            distribution = stats.binom(scale, mean)
        case Tweedie(power=2):
            distribution = stats.gamma(mean**2 / variance, scale=variance / mean)
        case Tweedie(power=3):
            distribution = stats.invgauss(variance / mean**2, scale=mean**3 / variance)
        case _:
            raise ValueError(f"The {family.name} family has no prediction intervals. Use kind='confidence'.")
    tail = tail_probability(level)
    low, high = (distribution.ppf(share) / scale for share in (tail, 1 - tail))
    return mean, np.sqrt(variance), np.where(mean == 0, 0.0, low), np.where(mean == 0, 0.0, high)
