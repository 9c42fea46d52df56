"""Diagnostics of a regression. Points may be a sample, but every trend is of all rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from lineal.plots.binning import bin_count, binned
from lineal.plots.style import BLUE, GUIDE, ORANGE, cloud, dots, finish, legend, log_axis
from lineal.runtime.arrays import Array


def predicted(ax: Axes, mean: Array, y: Array, weights: Array, name: str, shows_rows: bool) -> Axes:
    """Counts and other lumpy responses are clearer without their rows."""
    if shows_rows:
        cloud(ax, mean, y)
    _trend(ax, mean, y, weights, ORANGE if shows_rows else BLUE)
    ax.axline((mean[0], mean[0]), slope=1, **GUIDE)
    return finish(ax, "Observed against predicted", f"predicted {name}", f"observed {name}")


def against_fitted(ax: Axes, mean: Array, residuals: Array, weights: Array, label: str) -> Axes:
    cloud(ax, mean, residuals)
    ax.axhline(0, **GUIDE)
    _trend(ax, mean, residuals, weights)
    _spread_out(ax, mean)
    return finish(ax, "Residuals", "predicted", label)


def scale_location(ax: Axes, mean: Array, residuals: Array, weights: Array) -> Axes:
    roots = np.sqrt(np.abs(residuals) / (np.sqrt(np.average(residuals**2, weights=weights)) or 1.0))
    cloud(ax, mean, roots)
    _trend(ax, mean, roots, weights)
    _spread_out(ax, mean)
    return finish(ax, "Spread of the residuals", "predicted", "√|scaled residual|")


def quantiles(ax: Axes, residuals: Array, label: str) -> Axes:
    """The line goes through the quartiles."""
    count, ordered = len(residuals), np.sort(residuals)
    # Evenly along the axis, so that the tails keep every point.
    ranks = np.unique((special.ndtr(np.linspace(-6, 6, 1200)) * count).astype(int).clip(0, count - 1))
    ranks = np.arange(count) if count <= 1000 else ranks
    dots(ax, special.ndtri((ranks + 0.5) / count), ordered[ranks], BLUE, min(len(ranks), 301))
    low, high = np.quantile(ordered, [0.25, 0.75])
    ax.axline((0, (low + high) / 2), slope=(high - low) / (2 * special.ndtri(0.75)), **GUIDE)
    return finish(ax, "Normal quantiles", "quantile of the normal distribution", label)


def leverage(ax: Axes, leverages: Array, residuals: Array, distances: Array, names: Any) -> Axes:
    cloud(ax, leverages, residuals)
    ax.axhline(0, **GUIDE)
    worst = np.argsort(-distances)[:3]
    dots(ax, leverages[worst], residuals[worst], ORANGE, 0)
    for row in worst:
        place = leverages[row], residuals[row]
        ax.annotate(
            str(names[row])[:20], place, (-4, 4), textcoords="offset points", size="small", ha="right"
        )
    return finish(
        ax, f"Influence: Cook's distance up to {distances.max():.2g}", "leverage", "standardized residual"
    )


def _spread_out(ax: Axes, mean: Array) -> None:
    """Predicted rates and amounts are often so skewed that most would crowd into a corner."""
    if mean.min() > 0 and mean.max() > 8 * np.median(mean):
        log_axis(ax.xaxis)


def _trend(ax: Axes, x: Array, y: Array, weights: Array, colour: str = ORANGE) -> None:
    bins = binned(x, y, weights, bin_count(len(x), 15))
    (line,) = ax.plot(bins.x, bins.y, "o-", color=colour, markersize=3.5, linewidth=1.5, zorder=3)
    margin = 1.96 * bins.std_error
    ax.fill_between(bins.x, bins.y - margin, bins.y + margin, color=colour, alpha=0.22, linewidth=0, zorder=2)
    legend(ax, [line], ["mean of similar rows, with 95% band"], "upper left")
