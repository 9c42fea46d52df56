"""Classes in a plane: decision regions, and the projection of discriminant analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from lineal.plots.style import MAX_POINTS, colours, dots, finish, legend, some_rows
from lineal.runtime.arrays import Array

_MAX_LISTED = 16


def regions(
    ax: Axes, decided: Array, points: Array, codes: Array, classes: Sequence[Any], names: Sequence[Any]
) -> Axes:
    """`decided` holds class numbers on a grid over the range of `points`, with the first name along rows."""
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    shades = to_rgba_array(colours(len(classes)), 0.2)[decided]
    ax.imshow(shades, origin="lower", extent=(left, right, bottom, top), aspect="auto", interpolation="none")
    _by_class(ax, points, codes, classes).set_clip_on(False)
    return finish(ax, "Decision regions", names[0], names[1], grid=None)


def projection(ax: Axes, points: Array, codes: Array, classes: Sequence[Any], ratios: Array) -> Axes:
    """Two classes have one direction, along which each gets a histogram."""
    labels = [f"direction {n} ({ratio:.0%} of the separation)" for n, ratio in enumerate(ratios[:2], 1)]
    if points.shape[1] > 1:
        _by_class(ax, points, codes, classes)
        return finish(ax, "Discriminant projection", *labels)
    edges = np.histogram_bin_edges(points[:, 0], int(np.clip(np.sqrt(len(points)) * 1.5, 8, 60)))
    for index, colour in enumerate(colours(len(classes))):
        if len(own := points[codes == index, 0]):
            ax.stairs(np.histogram(own, edges, density=True)[0], edges, color=colour, fill=True, alpha=0.45)
    _list_classes(ax, classes)
    return finish(ax, "Discriminant projection", "direction 1", "density within the class")


def _by_class(ax: Axes, points: Array, codes: Array, classes: Sequence[Any]) -> Any:
    """Each class gets its share of the points, so that a rare one is seen, and lies on top."""
    counts, shades = np.bincount(codes), colours(len(classes))
    limit = len(codes) if len(codes) <= MAX_POINTS else 1 + MAX_POINTS // int(np.count_nonzero(counts))
    members = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    rows = np.concatenate([members[i][some_rows(counts[i], limit)] for i in np.argsort(-counts)])
    _list_classes(ax, classes)
    return dots(ax, points[rows, 0], points[rows, 1], to_rgba_array(shades)[codes[rows]], len(rows) // 3)


def _list_classes(ax: Axes, classes: Sequence[Any]) -> None:
    if len(classes) <= _MAX_LISTED:
        legend(ax, [Patch(color=colour) for colour in colours(len(classes))], classes)
