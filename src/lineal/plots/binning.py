"""Means of one quantity in bins of another, which is how a plot sums up any number of rows."""

from typing import NamedTuple

import numpy as np

from lineal.plots.style import some_rows
from lineal.runtime.arrays import Array


class Bins(NamedTuple):
    """`size` is the number of equally weighted rows that would tell as much."""

    x: Array
    y: Array
    std_error: Array
    size: Array


def binned(x: Array, y: Array, weights: Array, count: int, mass: Array | None = None) -> Bins:
    """At most `count` bins, with equal numbers of rows, or equal sums of `mass`."""
    rows, shares = some_rows(len(x), 100_000), np.arange(1, count) / count
    edges = np.quantile(x[rows], shares, method="inverted_cdf", weights=None if mass is None else mass[rows])
    edges = np.minimum(edges, np.nextafter(x.max(), -np.inf))  # Or a tie at the top would leave one bin.
    places = np.searchsorted(np.unique(edges), x)
    is_used = np.bincount(places) > 0
    places = (is_used.cumsum() - 1)[places]
    totals = np.bincount(places, weights)
    middle, mean = (np.bincount(places, weights * values) / totals for values in (x, y))
    size = totals**2 / np.bincount(places, weights**2)
    variance = np.bincount(places, (weights * (y - mean[places])) ** 2) / totals**2
    return Bins(middle, mean, np.sqrt(variance * size / np.maximum(size - 1, 1)), size)


def bin_count(n_rows: int, most: int) -> int:
    return int(np.clip(np.sqrt(n_rows) / 2.5, 2, most))
