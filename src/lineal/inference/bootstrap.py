"""Percentile intervals from refitting on resampled rows or clusters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.inference.estimates import tail_probability
from lineal.inference.fitted import Fitted
from lineal.runtime.arrays import Array
from lineal.runtime.errors import warn
from lineal.runtime.threads import parallel_map
from lineal.solvers.solution import Solution
from lineal.sources.memory import MemorySource

_MAX_ENTRIES = 250_000_000  # Of all the resamples' estimates together: 2 GB.


def bootstrap(
    fitted: Fitted,
    refit: Callable[[MemorySource], Solution],
    n_resamples: int,
    level: float,
    seed: Any,
) -> dict[str, Array]:
    """A resample is a set of weights on the encoded rows, and each has a random stream of its own."""
    tail, most = tail_probability(level), _MAX_ENTRIES // len(fitted.coef)
    if not isinstance(n_resamples, int | np.integer) or not 2 <= n_resamples <= most:
        raise ValueError(f"n_resamples must be a whole number from 2 to {most:,}; got {n_resamples!r}.")
    unknown = np.full(len(fitted.to_estimates(fitted.coef[:, None])), np.nan)

    def resample(random: np.random.Generator) -> Array:
        try:
            solution = refit(fitted.problem.source.reweighted(_draw(fitted, random)))
        except ValueError:  # As when no event was drawn.
            return unknown
        return _estimates(fitted, solution)

    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    draws = np.array(parallel_map(resample, np.random.default_rng(seed).spawn(n_resamples)))
    counts = np.count_nonzero(~np.isnan(draws), axis=0)
    if counts.min() < 0.99 * n_resamples:
        warn(
            f"Some coefficients were not estimable in up to {n_resamples - counts.min():,} of the resamples, "
            "as when a rare level is not drawn. Their intervals rest on the others."
        )
    draws[:, counts < 2] = 0
    low, high = np.nanquantile(draws, [tail, 1 - tail], axis=0)
    columns = {"std_error": np.nanstd(draws, axis=0, ddof=1), "conf_low": low, "conf_high": high}
    if fitted.penalty is not None and fitted.penalty.kinks is not None:
        columns["selected"] = np.count_nonzero(np.abs(draws) > 0, axis=0) / counts
    return {name: np.where(counts < 2, np.nan, values) for name, values in columns.items()}


def _estimates(fitted: Fitted, solution: Solution) -> Array:
    """With NaN for those that the resample does not determine."""
    problem, values = fitted.problem, fitted.to_estimates(solution.coef.reshape(-1, 1))
    by_output = values.reshape(-1, len(solution.coef) - 1 + fitted.has_intercept)
    if fitted.has_intercept and len(by_output) > 1 and not fitted.has_reference_class:
        by_output[:, 0] -= by_output[:, 0].mean()  # Only the intercepts' differences are determined.
    if (is_aliased := solution.aliased) is not None and fitted.penalty is None:
        intercept = is_aliased[-1] or is_aliased[problem.source.design.shift != 0].any()
        is_lost = np.append(intercept, problem.in_user_order(is_aliased))
        by_output[:, is_lost[not fitted.has_intercept :]] = np.nan
    return by_output.ravel()


def _draw(fitted: Fitted, random: np.random.Generator) -> Array:
    """The factor by which each row's weight is multiplied."""
    weights, tags = fitted.problem.source.weights, fitted.problem.source.tags
    clusters = None if tags is None else tags[:, 0]
    if clusters is None and fitted.weights_are_counts and weights is not None:
        return random.multinomial(max(1, round(weights.sum())), weights / weights.sum()) / weights
    count = fitted.source.n_rows if clusters is None else int(clusters.max()) + 1
    times = np.bincount(random.integers(count, size=count), minlength=count).astype(np.float64)
    return times if clusters is None else times[clusters]
