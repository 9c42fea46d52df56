"""Coefficients: with their intervals, and along a path of penalties."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lineal.plots.matrices import heat
from lineal.plots.style import GREY, GUIDE, PALETTE, SIGNS, finish, legend, log_axis, name_ticks
from lineal.runtime.arrays import Array

_SIDE_BY_SIDE = 4  # With more outputs, intervals would be too thin to tell apart.
_MAX_LINES = 200


def estimates(
    ax: Axes,
    title: str,
    names: Sequence[str],
    outputs: Sequence[Any] | None,
    values: Array,
    label: str,
    skip: int = 0,
) -> Axes:
    """`values` holds the estimate and the two ends of its interval, each by output and name.

    The first `skip` colours go unused, so that a class has the colour that it has in other plots.
    """
    count = values.shape[1]
    if outputs is not None and count > _SIDE_BY_SIDE:
        limit = np.abs(values[0]).max() or 1.0
        heat(ax, values[0].T, names, outputs, SIGNS, (-limit, limit), "{:.2g}".format, has_scale=True)
        return finish(ax, title, grid=None)
    handles, shades = [], PALETTE[skip:]
    for index, (middle, low, high) in enumerate(values.swapaxes(0, 1)):
        places = np.arange(len(names)) + (index - (count - 1) / 2) * 0.7 / count
        ax.hlines(places, low, high, color=shades[index], linewidth=2, alpha=0.55)
        if np.isnan(values[1]).all():  # A stem leads the eye, and cannot be taken for an interval here.
            ax.hlines(places, 0, middle, color=shades[index], linewidth=0.7, alpha=0.6)
        handles += ax.plot(middle, places, "o", color=shades[index], markersize=6 if count == 1 else 4)
    ax.axvline(0, **GUIDE)
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)
    if outputs is not None:
        legend(ax, handles, outputs)
    return finish(ax, title, label)


def path(
    ax: Axes,
    strengths: Array,
    coefs: Array,
    names: Sequence[str],
    chosen: float | None = None,
    label: str = "alpha",
    whose: str = "",
) -> Axes:
    """`coefs` is by name and strength, strongest first. The first to leave zero are named."""
    sizes = np.abs(coefs).max(axis=1)
    order = np.lexsort([-sizes, (coefs != 0).argmax(axis=1)])
    order = order[sizes[order] > 0]
    named, others = order[: len(PALETTE)], order[len(PALETTE) : _MAX_LINES]
    ax.plot(strengths, coefs[others].T, color=GREY, linewidth=0.7, alpha=0.45)
    handles = [ax.plot(strengths, coefs[i], color=c)[0] for i, c in zip(named, PALETTE, strict=False)]
    labels = [names[index] for index in named]
    if chosen:
        handles, labels = [*handles, ax.axvline(chosen, **GUIDE)], [*labels, f"{label} = {chosen:.3g}"]
    legend(ax, handles, labels)
    strength_axis(ax, strengths)
    shown = f": the first {_MAX_LINES} of {len(order):,}" if len(order) > _MAX_LINES else ""
    return finish(
        ax, f"Coefficient path{whose}{shown}", f"{label} (the penalty weakens to the right)", "coefficient"
    )


def strength_axis(ax: Axes, strengths: Array) -> None:
    if (positive := strengths[strengths > 0]).size == np.count_nonzero(~np.isnan(strengths)):
        log_axis(ax.xaxis)
    elif positive.size:
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.xaxis.set_inverted(True)
