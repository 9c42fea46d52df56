"""How a fit went: the errors of cross-validation, and the loss of gradient descent."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lineal.plots.coefficients import strength_axis
from lineal.plots.style import BLUE, GUIDE, MAX_POINTS, colours, finish, legend, log_axis
from lineal.runtime.arrays import Array


def cross_validation(
    ax: Axes, strengths: Array, errors: Array, names: Sequence[str], chosen: Array, labels: tuple[str, str]
) -> Axes:
    """`errors` is by curve, strength and fold. `labels` name the strength and the error."""
    handles, folds = [], errors.shape[2]
    for grid, by_fold, colour in zip(strengths, errors, colours(len(errors)), strict=True):
        mean = by_fold.mean(axis=1)
        handles += ax.plot(grid, mean, color=colour, marker="o" if len(grid) < 25 else "", markersize=3)
        if folds > 1:
            spread = by_fold.std(axis=1, ddof=1) / np.sqrt(folds)
            ax.fill_between(grid, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    lines = [ax.axvline(strength, **GUIDE) for strength in chosen]
    choice = f"{labels[0]} = {', '.join(f'{strength:.3g}' for strength in chosen)}"
    legend(ax, [*handles, lines[0]], [*names, choice], "best")
    strength_axis(ax, strengths)
    return finish(ax, "Cross-validation", f"{labels[0]} (the penalty weakens to the right)", labels[1])


def descent(ax: Axes, curves: Sequence[Array]) -> Axes:
    """A reduction has a curve for each binary problem."""
    for losses in curves:
        steps = np.unique(np.geomspace(1, len(losses), MAX_POINTS).round().astype(int))
        ax.plot(
            steps,
            losses[steps - 1],
            color=BLUE,
            marker="o" if len(losses) < 25 else "",
            ms=3,
            lw=1.8 if len(curves) == 1 else 0.7,
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if all(0 < 100 * losses.min() < losses.max() for losses in curves):
        log_axis(ax.yaxis)
    return finish(ax, "Gradient descent", "pass over the rows", "loss")
