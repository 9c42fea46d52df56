"""What all plots share: colours, axes, legends, and a limit on the points that are drawn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FuncFormatter, NullFormatter

from lineal.plots.text import keep_as_text, shortened
from lineal.runtime.arrays import Array

PALETTE = ("#2a6fbb", "#e07b28", "#1f9e78", "#c8405a", "#8462c4", "#b8960c", "#3fb0d0", "#8a5a44")
BLUE, ORANGE, GREY = PALETTE[0], PALETTE[1], "#8b94a1"
SHADES = LinearSegmentedColormap.from_list("shades", ["#f6f9fc", "#8fb8e3", "#17497f"])
SIGNS = LinearSegmentedColormap.from_list("signs", [ORANGE, "#f5f5f3", BLUE])
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": (0, (4, 3)), "zorder": 1.5}
MAX_POINTS = 3000


@contextmanager
def new_axes(given: Any, count: int = 1) -> Iterator[Array]:
    """The user's axes, or those of a new figure, which is closed again if the plot fails."""
    if given is not None:
        panels = np.ravel(given)[:count]
        if len(panels) < count or not all(isinstance(panel, Axes) for panel in panels):
            raise ValueError(f"ax must hold {count} Matplotlib axes, or be None.")
        yield panels
        return
    from matplotlib import pyplot

    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    figure = pyplot.figure(figsize=None if count == 1 else (4.4 * across, 3.3 * down), layout="constrained")
    try:
        yield np.array([figure.add_subplot(down, across, index + 1) for index in range(count)])
    except BaseException:
        pyplot.close(figure)
        raise


def colours(count: int) -> list[Any]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps["turbo"](0.05 + 0.9 * (np.arange(count) * 0.381966 % 1)))  # Neighbours differ.


def finish(ax: Axes, title: str, x: str = "", y: str = "", grid: Any = "both") -> Axes:
    """The last step of every plot."""
    ax.set_title(shortened(title, 70), loc="left", fontweight="bold", fontsize="medium")
    ax.set(xlabel=shortened(x, 70), ylabel=shortened(y, 50), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    if grid:
        ax.grid(True, axis=grid, color=GREY, alpha=0.2, linewidth=0.6)
    keep_as_text(ax)
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], place: str = "beside") -> None:
    options: dict[str, Any] = {"loc": place, "edgecolor": "none", "framealpha": 0.8}
    if place == "beside":
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    # Matplotlib may drop an entry whose label starts with an underscore, so the labels go in afterwards.
    box = ax.legend(handles, [" "] * len(handles), fontsize="small", handlelength=1.3, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(shortened(label, _room(ax) if place == "beside" else 44))


def name_ticks(axis: Any, labels: Sequence[Any]) -> None:
    """Names at 0, 1, 2, ... Along the x axis they lean when they would not fit side by side."""
    is_x = axis.axis_name == "x"
    texts = [shortened(label, _room(axis.axes) * 2 // 3 if is_x else _room(axis.axes)) for label in labels]
    leans = is_x and max(len(text.encode()) for text in texts) * len(texts) > 40
    options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if leans else {}
    axis.set_ticks(range(len(texts)), texts, **options)
    axis.set_tick_params(length=0, labelsize="small" if len(texts) > 12 else None)


def _room(ax: Axes) -> int:
    """The characters that a name outside the axes may have, and still leave most of the figure to them."""
    return int(np.clip(4.5 * ax.figure.bbox.width / ax.figure.dpi, 20, 44))


def log_axis(axis: Any) -> None:
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = sorted(axis.get_view_interval())
    is_narrow = high < 10 * low  # Then there may be no power of ten to label.
    axis.set_minor_formatter(axis.get_major_formatter() if is_narrow else NullFormatter())


def some_rows(count: int, limit: int = MAX_POINTS) -> Array:
    """All rows or a random choice of them, the same every time."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def cloud(ax: Axes, x: Array, y: Array, colour: Any = BLUE) -> Any:
    """Of many points: a sample, and the extremes, which are what a diagnostic plot is read for."""
    rows = some_rows(len(x))
    if len(rows) < len(x):
        ends = [np.argpartition(values, [10, -10])[np.r_[:10, -10:0]] for values in (x, y)]
        rows = np.unique(np.concatenate([rows, *ends]))
    return dots(ax, x[rows], y[rows], colour, len(rows))


def dots(ax: Axes, x: Array, y: Array, colour: Any, crowd: int) -> Any:
    """The larger the `crowd` in the whole plot, the fainter each point."""
    size, alpha = (np.interp(crowd, [50, 500, MAX_POINTS], ends) for ends in ([24, 12, 7], [0.85, 0.5, 0.3]))
    return ax.scatter(x, y, size, color=colour, alpha=alpha, linewidths=0, rasterized=crowd > 300, zorder=2)


def marker(ax: Axes, x: Any, y: Any, colour: Any = ORANGE) -> Any:
    edge = rcParams["axes.facecolor"]
    return ax.plot(x, y, "o", color=colour, markersize=8, markeredgecolor=edge, zorder=5, clip_on=False)[0]
