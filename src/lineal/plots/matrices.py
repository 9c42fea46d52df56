"""Tables of shaded cells: the confusion matrix and the code matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lineal.plots.style import SHADES, SIGNS, finish, legend, name_ticks
from lineal.runtime.arrays import Array

_MAX_NAMED = 40
_MAX_WRITTEN = 21  # Rows or columns of cells that still have room for a number.


def confusion(ax: Axes, totals: Array, classes: Sequence[Any], top: int) -> Axes:
    """`totals` is by truth and decision. Shades are shares of a row, so that a rare class shows."""
    title, names = "Confusion matrix", list(classes)
    if len(classes) > top + 1:
        mistakes = totals.sum(axis=0) + totals.sum(axis=1) - 2 * totals.diagonal()
        kept = np.sort(np.argsort(-mistakes, kind="stable")[:top])
        members = np.arange(len(classes))[:, None] == kept
        members = np.column_stack([members, ~members.any(axis=1)]).astype(np.float64)
        totals, names = members.T @ totals @ members, [*(classes[index] for index in kept), "(others)"]
        title += f": the {top} most confused of {len(classes):,} classes"
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    texts = [_amount(total) if total or len(names) < 7 else "" for total in totals.flat]
    if len(names) < 5:
        texts = [f"{text}\n{share:.0%}" for text, share in zip(texts, shares.flat, strict=True)]
    cells = iter(texts)
    heat(ax, shares, names, names, SHADES, (0, 1), lambda _: next(cells))
    return finish(ax, title, "predicted", "observed", grid=None)


def code(ax: Axes, book: Array, classes: Sequence[Any]) -> Axes:
    heat(ax, book, classes, None, SIGNS, (-1.15, 1.15))
    sides = {"positive": 1, "negative": -1} | ({} if book.all() else {"left out": 0})
    legend(ax, [Patch(color=SIGNS(0.5 + side / 2.3)) for side in sides.values()], list(sides))
    return finish(ax, "Code matrix", "binary problem", "class", grid=None)


def heat(
    ax: Axes,
    values: Array,
    rows: Sequence[Any],
    columns: Sequence[Any] | None,
    shades: Colormap,
    limits: tuple[float, float],
    written: Callable[[float], str] | None = None,
    has_scale: bool = False,
) -> None:
    """`written` gives the text of each cell, row by row. Cells too small for it get a scale, if asked."""
    look: dict[str, Any] = {"cmap": shades, "vmin": limits[0], "vmax": limits[1]}
    if values.size <= 1000:
        edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
        image: Any = ax.pcolormesh(*edges, values, edgecolors=ax.get_facecolor(), linewidth=0.8, **look)
        ax.set_ylim(len(values) - 0.5, -0.5)
    else:
        image = ax.imshow(values, aspect="auto", interpolation="nearest", **look)
    for axis, names in ((ax.yaxis, rows), (ax.xaxis, columns)):
        if names is not None and len(names) <= _MAX_NAMED:
            name_ticks(axis, names)
        else:
            axis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[:].set_visible(False)
    if written and max(values.shape) <= _MAX_WRITTEN and not (has_scale and values.shape[1] > 12):
        size = "medium" if max(values.shape) < 5 else "small" if max(values.shape) < 13 else "x-small"
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if np.dot(image.to_rgba(value)[:3], [0.3, 0.6, 0.1]) < 0.58 else "#1d2733"
            if text := written(value):
                ax.text(column, row, text, color=ink, size=size, ha="center", va="center", in_layout=False)
    elif has_scale:
        ax.figure.colorbar(image, ax=ax, aspect=40, pad=0.02).ax.spines[:].set_visible(False)


def _amount(total: float) -> str:
    return f"{total:,.0f}" if total >= 100 else f"{total:.3g}"
