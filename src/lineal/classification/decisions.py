"""Decisions from probabilities: by expected cost, or by thresholds tuned for a metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineal.runtime.arrays import Array

METRICS = ("balanced_accuracy", "f1", "fbeta", "recall")
_MAX_CUTS = 512  # Tried per class, where not every cut is.
_TINY = 1e-300


def reweighted(probabilities: Array, factors: Array) -> Array:
    """Bayes' rule, for classes that are `factors` times as common as the model believes."""
    if (factors == factors[0]).all():
        return probabilities
    scaled = probabilities * factors
    return scaled / scaled.sum(axis=1, keepdims=True)


def matching_factors(probabilities: Array, shares: Array, weights: Array) -> Array:
    """The factors under which the mean probabilities are `shares`, by proportional fitting."""
    factors, probabilities = np.ones(len(shares)), np.maximum(probabilities, _TINY)
    for _ in range(1000):
        ratios = shares * weights.sum() / np.dot(weights, reweighted(probabilities, factors))
        if np.abs(ratios - 1).max() < 1e-8:
            break
        factors *= np.clip(ratios, 1e-3, 1e3)
        factors = np.maximum(factors / factors.max(), 1e-12)
    return factors


def threshold_costs(thresholds: Array) -> Array:
    """The costs under which the best decision is the class of the largest `probability / threshold`."""
    return (1 - np.eye(len(thresholds))) / np.maximum(thresholds, _TINY)[:, None]


def cheapest(probabilities: Array, costs: Array) -> Array:
    """The decision of least expected cost; of equal ones, the first."""
    return np.dot(probabilities, costs - costs.max(axis=1, keepdims=True)).argmin(axis=1)


class Metric(NamedTuple):
    """One of `METRICS`: of the `positive` class if there is one, and else the mean over classes."""

    name: str
    positive: int | None
    beta: float = 1.0
    min_precision: float = 0.0

    def __call__(self, hits: Array, called: Array, totals: Array) -> Array:
        """From weights by candidate and class. A recall without the precision asked for is negative."""
        values = hits / totals
        if self.name == "balanced_accuracy":
            return values.mean(axis=1)
        if self.name == "recall":
            shortfall = hits / np.maximum(called, _TINY) - self.min_precision
            values = np.where(shortfall >= -1e-12, values + 1e-12 * shortfall, shortfall)
        else:
            square = self.beta**2 if self.name == "fbeta" else 1.0
            values = (1 + square) * hits / (square * totals + called)
        return values.mean(axis=1) if self.positive is None else values[:, self.positive]


def tune(
    probabilities: Array, y: Array, weights: Array, metric: Metric | Callable[[Array], float]
) -> tuple[Array, float]:
    """Thresholds that sum to one, and their score. A plain function scores a vector of decisions.

    Each class's threshold moves in turn to its best place, which for two classes is the exact optimum.
    """
    n_classes = probabilities.shape[1]
    logs, totals = np.log(np.maximum(probabilities, _TINY)), np.bincount(y, weights, n_classes)
    levels, best = np.zeros(n_classes), -np.inf  # The thresholds' logarithms.
    for _ in range(1 if n_classes == 2 else 10):
        before = best
        for index in np.argsort(totals)[: 1 if n_classes == 2 else None]:
            others = logs - levels
            others[:, index] = -np.inf
            rivals, leads = others.argmax(axis=1), logs[:, index] - others.max(axis=1)
            cuts = _cuts(leads, every=n_classes == 2 and isinstance(metric, Metric))
            if isinstance(metric, Metric):
                scores = metric(
                    *_counts(np.searchsorted(cuts, leads), index, rivals, y, weights, cuts, totals)
                )
            else:
                scores = np.array([metric(np.where(leads > cut, index, rivals)) for cut in cuts])
            if (top := np.nanmax(scores)) > best:
                tied = np.flatnonzero(scores == top)
                levels[index], best = cuts[tied[len(tied) // 2]], float(top)
        if best <= before:
            break
    thresholds = np.maximum(np.exp(levels - levels.max()), _TINY)
    return thresholds / thresholds.sum(), best


def _cuts(leads: Array, every: bool) -> Array:
    """Midway between neighbouring values, and beyond both ends."""
    values = np.unique(leads)
    cuts = np.concatenate([values[:1] - 1, (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    if every or len(cuts) <= _MAX_CUTS:
        return cuts
    # Half of them crowd towards the top, where the rows of a rare class are.
    ranks = np.append(np.geomspace(1, len(cuts), _MAX_CUTS // 2), np.linspace(1, len(cuts), _MAX_CUTS // 2))
    return np.unique(cuts[-ranks.astype(int)])


def _counts(
    passed: Array, index: int, rivals: Array, y: Array, weights: Array, cuts: Array, totals: Array
) -> tuple[Array, Array, Array]:
    """A row goes to class `index` under the first `passed` cuts, and to its rival under the others."""
    shape = (len(cuts) + 1, len(totals))

    def tally(as_rival: Array, as_index: Array) -> Array:
        counts = np.bincount(passed * shape[1] + rivals, as_rival, shape[0] * shape[1]).reshape(shape)
        counts = counts.cumsum(axis=0)[:-1]
        counts[:, index] = np.bincount(passed, as_index, shape[0])[:0:-1].cumsum()[::-1]
        return counts

    return tally(weights * (y == rivals), weights * (y == index)), tally(weights, weights), totals
