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
    clusters: Array | None,
    n_resamples: int,
    level: float,
    seed: Any,
) -> dict[str, Array]:
    """A resample is a set of weights on the encoded rows, and each has a random stream of its own."""
    source, tail, design = fitted.problem.source, tail_probability(level), fitted.source.design
    if not isinstance(n_resamples, int | np.integer) or not 2 <= n_resamples <= _MAX_ENTRIES // len(fitted.coef):
        raise ValueError(
            f"n_resamples must be a whole number from 2 to {_MAX_ENTRIES // len(fitted.coef):,}; got {n_resamples!r}."
        )

    def resample(random: np.random.Generator) -> Array:
        try:
            solution = refit(source.reweighted(_draw(fitted, clusters, random)))
        except ValueError:  # As when no event was drawn.
            return np.full(len(fitted.coef), np.nan)
        coef = solution.coef.copy()
        if solution.aliased is not None and fitted.penalty is None:
            coef[solution.aliased] = np.nan
        return coef.ravel()

    coefs = np.column_stack(parallel_map(resample, np.random.default_rng(seed).spawn(n_resamples)))
    is_lost = np.isnan(coefs).reshape(design.n_columns, -1, n_resamples).any(axis=1)
    is_lost[-1] |= is_lost[design.shift != 0].any(axis=0)
    draws = fitted.to_estimates(np.nan_to_num(coefs, copy=False)).reshape(-1, design.n_columns - 1 + fitted.has_intercept, n_resamples)
    if fitted.has_intercept and len(draws) > 1 and not fitted.has_reference_class:
        draws[:, 0] -= draws[:, 0].mean(axis=0)  # Only the intercepts' differences are determined.
    rows = np.argsort(np.append(fitted.positions(), [0] if fitted.has_intercept else []))
    draws[:, is_lost[rows]] = np.nan
    draws = draws.reshape(-1, n_resamples)
    if (lost := int(np.isnan(draws).sum(axis=1).max())) > n_resamples / 100:
        warn(
            f"Some coefficients were not estimable in up to {lost:,} of {n_resamples:,} resamples, as when a rare "
            "level is not drawn. Their intervals rest on the other resamples."
        )
    is_known = (~np.isnan(draws)).sum(axis=1) > 1
    table = np.full((4, len(draws)), np.nan)
    known = draws[is_known]
    if len(known):
        table[0, is_known] = np.nanstd(known, axis=1, ddof=1)
        table[1:3, is_known] = np.nanquantile(known, [tail, 1 - tail], axis=1)
        table[3, is_known] = (np.abs(known) > 0).sum(axis=1) / (~np.isnan(known)).sum(axis=1)
    columns = dict(zip(("std_error", "conf_low", "conf_high", "selected"), table, strict=True))
    if fitted.penalty is None or fitted.penalty.kinks is None:
        del columns["selected"]
    return columns


def _draw(fitted: Fitted, clusters: Array | None, random: np.random.Generator) -> Array:
    """The factor by which each row's weight is multiplied."""
    weights = fitted.problem.source.weights
    if clusters is None and fitted.weights_are_counts and weights is not None:
        return random.multinomial(max(1, round(weights.sum())), weights / weights.sum()) / weights
    count = fitted.source.n_rows if clusters is None else int(clusters.max()) + 1
    times = np.bincount(random.integers(count, size=count), minlength=count).astype(np.float64)
    return times if clusters is None else times[clusters]
