"""How well a classifier ranks rows, and whether its probabilities come true."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from lineal.plots.binning import bin_count, binned
from lineal.plots.style import BLUE, GUIDE, ORANGE, PALETTE, finish, legend, marker
from lineal.runtime.arrays import Array

_UNIT = (-0.02, 1.02)


class Curve(NamedTuple):
    """Of one class. The model's own decisions are at `point`; `share` of the rows are of this class."""

    label: str
    x: Array
    y: Array
    point: tuple[float, float]
    share: float


def roc(ax: Axes, title: str, curves: Sequence[Curve], rule: str) -> Axes:
    ax.plot([0, 1], [0, 1], **GUIDE)
    _draw(ax, curves, rule, "default", "lower right")
    return finish(ax, title, "false positive rate", "true positive rate (recall)")


def precision_recall(ax: Axes, title: str, curves: Sequence[Curve], rule: str) -> Axes:
    if len(curves) == 1:
        ax.axhline(curves[0].share, **GUIDE)
    is_low = np.mean([np.interp(0.6, curve.x, curve.y) for curve in curves]) < 0.55
    _draw(ax, curves, rule, "steps-pre", "upper right" if is_low else "lower left")
    return finish(ax, title, "recall", "precision")


def calibration(
    ax: Axes, title: str, probabilities: Array, happened: Array, weights: Array, threshold: float | None
) -> Axes:
    """With Wilson's 95% intervals. Bins are narrower where the rarer outcome is expected."""
    share = np.average(happened, weights=weights)
    rarer = probabilities if share < 0.5 else 1 - probabilities
    mass = 1 + rarer / (rarer.mean() or 1.0)
    bins = binned(probabilities, happened, weights, bin_count(len(happened), 10), mass)
    pull = 1.96**2 / bins.size
    middle = (bins.y + pull / 2) / (1 + pull)
    margin = np.sqrt(np.maximum(pull * bins.y * (1 - bins.y), 0) + pull**2 / 4) / (1 + pull)
    handles = [*ax.plot(bins.x, bins.y, "o-", color=BLUE, markersize=5), *ax.plot([0, 1], [0, 1], **GUIDE)]
    labels = ["observed, with 95% interval", "perfect calibration"]
    ax.vlines(bins.x, middle - margin, middle + margin, color=BLUE, alpha=0.45, linewidth=2)
    if threshold is not None:
        handles.append(ax.axvline(threshold, color=ORANGE, linewidth=1.2))
        labels.append(f"threshold {threshold:.3g}")
    end = min(1.0, 1.1 * max(bins.x.max(), (middle + margin).max(), threshold or 0))
    ax.set(xlim=np.multiply(_UNIT, end), ylim=np.multiply(_UNIT, end))
    legend(ax, handles, labels, "lower right" if threshold and threshold < end / 2 else "upper left")
    return finish(ax, title, "predicted probability", "observed share")


def _draw(ax: Axes, curves: Sequence[Curve], rule: str, steps: str, place: str) -> None:
    handles = []
    for curve, colour in zip(curves, PALETTE, strict=False):
        kept = _corners(curve.x, curve.y)
        handles += ax.plot(curve.x[kept], curve.y[kept], color=colour, linewidth=1.8, drawstyle=steps)
        point = marker(ax, *curve.point, ORANGE if len(curves) == 1 else colour)
    labels = [curve.label for curve in curves]
    if len(curves) == 1:
        handles, labels = [*handles, point], [*labels, rule]
    ax.set(xlim=_UNIT, ylim=_UNIT)
    legend(ax, handles, labels, place if len(curves) <= 4 else "beside")


def _corners(x: Array, y: Array) -> Array:
    """The points at which a curve has moved visibly: about a thousand at most."""
    travelled = np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))
    moves = np.flatnonzero(np.diff(np.floor(500 * travelled / travelled[-1]), prepend=0))
    return np.unique(np.concatenate([[0, len(x) - 1], moves, moves + 1]))
