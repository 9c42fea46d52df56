"""Softmax cross-entropy on the host, for either layout of the predictor. Its loops run along memory."""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import exp, log
from lineal.runtime.jit import helper, kernel

_TILE_ENTRIES = 2048  # They stay in the first cache through the steps of the formula.


def cross_entropy(eta: Array, y: Array, weights: Array | None) -> tuple[float, Array, Array]:
    """The weighted sum, its slopes and the probabilities. `y` holds the classes' numbers."""
    eta_is_by_class = eta.flags.f_contiguous
    eta = eta.T if eta_is_by_class else np.ascontiguousarray(eta)
    slopes, shares = np.empty(eta.shape), np.empty(eta.shape)
    weights = np.ones(len(y)) if weights is None else np.array(weights)
    if eta_is_by_class:
        return _by_class(eta, y, weights, 0.0, slopes, shares), slopes.T, shares.T
    return _by_row(eta, y, weights, slopes, shares), slopes, shares


@helper
def by_class(eta: Array, y: Array, weights: Array, unused: float, slopes: Array, shares: Array) -> float:
    """With a row of `eta` for each class. It is called as the sums of `formulas` are."""
    value, top, total = 0.0, np.empty(256), np.empty(256)
    for start in range(0, len(y), len(top)):
        count, weight = min(len(top), len(y) - start), weights[start:]
        for i in range(count):
            top[i], total[i] = -np.inf, 0.0
        for k in range(len(eta)):
            scores = eta[k, start:]
            for i in range(count):
                top[i] = scores[i] if scores[i] > top[i] else top[i]
        for k in range(len(eta)):
            scores, odds = eta[k, start:], shares[k, start:]
            for i in range(count):
                odds[i] = exp(scores[i] - top[i])
                total[i] += odds[i]
        for i in range(count):
            value += weight[i] * log(total[i])
            total[i] = 1.0 / total[i]
        for k in range(len(eta)):
            odds, slope = shares[k, start:], slopes[k, start:]
            for i in range(count):
                odds[i] *= total[i]
                slope[i] = weight[i] * odds[i]
        for i in range(count):
            k = int(y[start + i])
            value += weight[i] * (top[i] - eta[k, start + i])
            slopes[k, start + i] = weight[i] * (shares[k, start + i] - 1.0)
    return value


_by_class = kernel(by_class)


@kernel
def _by_row(eta: Array, y: Array, weights: Array, slopes: Array, shares: Array) -> float:
    value, width, flat = 0.0, eta.shape[1], shares.ravel()
    step = max(1, _TILE_ENTRIES // width)
    for start in range(0, len(y), step):
        stop = min(start + step, len(y))
        for i in range(start, stop):
            scores, odds = eta[i], shares[i]
            a = b = scores[width - 1]
            for k in range(width // 2):  # Two chains of comparisons overlap.
                a, b = max(a, scores[2 * k]), max(b, scores[2 * k + 1])
            top = max(a, b)
            for k in range(width):
                odds[k] = scores[k] - top
            value -= weights[i] * odds[int(y[i])]
        tile = flat[start * width : stop * width]
        for entry in range(len(tile)):
            tile[entry] = exp(tile[entry])
        for i in range(start, stop):
            odds, slope, weight, total = shares[i], slopes[i], weights[i], 0.0
            for k in range(width):
                total += odds[k]
            value += weight * log(total)
            total = 1.0 / total
            for k in range(width):
                odds[k] *= total
                slope[k] = weight * odds[k]
            slope[int(y[i])] = weight * (odds[int(y[i])] - 1.0)
    return value
