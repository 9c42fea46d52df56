"""Closed forms for the usual pairs of family and link.

Each gives half the deviance of a row and its first two derivatives in `eta`, in a form that holds far
into the tails. They are written in `elementwise` terms, so they run on arrays or inside one kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import exp, log, log1p, where
from lineal.runtime.jit import Kernel, helper

Terms = tuple[Any, Any, Any]
Formula = Callable[[Any, Any, float], Terms]


@helper
def squared_error(eta: Any, y: Any, unused: float) -> Terms:
    residual = eta - y
    return 0.5 * residual * residual, residual, 1.0


@helper
def logistic(eta: Any, y: Any, unused: float) -> Terms:
    odds = exp(-abs(eta))
    likelier = 1.0 / (1.0 + odds)
    rarer = odds * likelier
    miss = where(eta > 0, 1.0 - y, y)  # The share of the row on the less likely side.
    slope = miss * likelier - (1.0 - miss) * rarer
    return miss * abs(eta) + log1p(odds), where(eta > 0, slope, -slope), likelier * rarer


@helper
def logistic_proportion(eta: Any, y: Any, unused: float) -> Terms:
    value, slope, curvature = logistic(eta, y, unused)
    return value + y * log(y) + (1.0 - y) * log(1.0 - y), slope, curvature


@helper
def poisson_log(eta: Any, y: Any, unused: float) -> Terms:
    mean = exp(eta)
    return y * (log(y) - eta) + (mean - y), mean - y, mean


@helper
def gamma_log(eta: Any, y: Any, unused: float) -> Terms:
    ratio = y * exp(-eta)
    return ratio - 1.0 - (log(y) - eta), 1.0 - ratio, ratio


@helper
def tweedie_log(eta: Any, y: Any, power: float) -> Terms:
    """For powers between 1 and 2, where it is convex."""
    fitted, observed = exp((2.0 - power) * eta), y * exp((1.0 - power) * where(y > 0, eta, 0.0 * y))
    saturated = where(y > 0, exp((2.0 - power) * log(y)), 0.0 * y)
    value = (observed - saturated) * (1.0 / (power - 1.0)) + (fitted - saturated) * (1.0 / (2.0 - power))
    return value, fitted - observed, (2.0 - power) * fitted + (power - 1.0) * observed


@helper
def negative_binomial_log(eta: Any, y: Any, theta: float) -> Terms:
    mean = exp(eta)
    share = theta / (mean + theta)
    value = y * (log(y) - eta) + (y + theta) * (log1p(mean / theta) - log1p(y / theta))
    return value, (mean - y) * share, (1.0 + y / theta) * mean * share * share


@functools.cache
def summed(formula: Formula) -> Callable[..., float]:
    """A loop that sums `formula` over rows and stores its derivatives."""

    def loop(
        eta: Array, y: Array, weights: Array | None, parameter: float, slopes: Array, curves: Array
    ) -> float:
        total = 0.0
        for i in range(len(eta)):
            value, slope, curvature = formula(eta[i], y[i], parameter)
            weight = 1.0 if weights is None else weights[i]
            total += weight * value
            slopes[i], curves[i] = weight * slope, weight * curvature
        return total

    # Numba's cache key pickles a kernel's closure, which is stable only for a function found by name.
    loop.__name__ = loop.__qualname__ = f"summed_{formula.__name__}"
    globals()[loop.__name__] = loop
    return helper(loop)


@functools.cache
def compiled(formula: Formula) -> Kernel:
    return Kernel(summed(formula), variant=formula)
