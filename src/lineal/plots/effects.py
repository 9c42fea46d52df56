"""How the prediction moves with one column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from lineal.plots.style import GREY, PALETTE, finish, legend, name_ticks
from lineal.runtime.arrays import Array


class Effect(NamedTuple):
    """`values` holds the prediction and the two ends of its interval, each by line and place on the grid."""

    title: str
    grid: Array
    values: Array
    lines: Sequence[Any]
    label: str
    observed: Array | None  # Some of the column's numbers. None for a factor.


def common_limits(shown: Sequence[Effect]) -> tuple[float, float] | None:
    """One scale, so that effects can be compared. A very wide interval may run off it."""
    values = np.concatenate([each.values.reshape(3, -1) for each in shown], axis=1)
    middle = values[0][np.isfinite(values[0])]
    if not middle.size or not (span := np.ptp(middle)):
        return None
    ends = values[np.isfinite(values)].clip(middle.min() - span / 2, middle.max() + span / 2)
    return ends.min() - 0.08 * span, ends.max() + 0.05 * span


def effect(ax: Axes, shown: Effect, limits: tuple[float, float] | None = None) -> Axes:
    handles, count = [], shown.values.shape[1]
    for index, (middle, low, high) in enumerate(shown.values.swapaxes(0, 1)):
        colour = PALETTE[index]
        if shown.observed is None:
            places = np.arange(len(middle)) + (index - (count - 1) / 2) * 0.6 / count
            ax.vlines(places, low, high, color=colour, linewidth=2, alpha=0.5)
            handles += ax.plot(places, middle, "o", color=colour, markersize=6 if count == 1 else 4)
        else:
            ax.fill_between(
                shown.grid, low, high, color=colour, alpha=0.16 if count < 4 else 0.08, linewidth=0
            )
            handles += ax.plot(shown.grid, middle, color=colour, linewidth=1.8)
    if shown.observed is None:
        name_ticks(ax.xaxis, shown.grid.tolist())
        ax.set_xlim(-0.6, len(shown.grid) - 0.4)
    else:
        floor, along = np.full(len(shown.observed), 0.015), ax.get_xaxis_transform()
        ax.plot(shown.observed, floor, "|", color=GREY, alpha=0.5, markersize=6, transform=along)
        if shown.grid.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.set_ylim(limits or ax.get_ylim())
    if count > 1:
        legend(ax, handles, shown.lines)
    return finish(ax, shown.title, y=shown.label, grid="y" if shown.observed is None else "both")
