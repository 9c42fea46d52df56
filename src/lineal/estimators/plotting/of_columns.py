"""Plots along the columns of X: partial effects, decision regions, and the discriminant projection."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lineal.estimators.plotting.columns import Columns
from lineal.estimators.plotting.subject import Subject, Unsuited
from lineal.inference.estimates import tail_probability
from lineal.plots import effects, planes
from lineal.plots.style import PALETTE, some_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import UnseenLevelWarning, listing
from lineal.schema.columns import Kind

_GRID, _MAX_LEVELS, _RUG = 80, 12, 120


def effect(subject: Subject, ax: Axes, column: Any = None, by: Any = None, level: float = 0.95) -> Axes:
    columns = Columns(subject)
    name = strongest(columns, 1)[0] if column is None else columns.find(column)
    return effects.effect(ax, partial_effect(columns, name, by, level))


def strongest(columns: Columns, count: int) -> list[Any]:
    if not columns.ranked:
        raise Unsuited("No column changes this model's prediction.")
    return columns.ranked[:count]


def partial_effect(columns: Columns, name: Any, by: Any = None, level: float = 0.95) -> effects.Effect:
    """The prediction along one column, with the others at their median or most common level."""
    tail_probability(level)
    subject, title, observed = columns.subject, str(name), None
    if columns.kind(name) is Kind.LABEL:
        grid, count = columns.labels(name, _MAX_LEVELS)
        title += f": {len(grid)} of {count:,} levels" if count > len(grid) else ""
    else:
        values = np.sort(_known(columns, name))
        observed, grid = values[some_rows(len(values), _RUG)], _spanning(values)
    changed, groups = {name: grid}, []
    if by is not None:
        if (by := columns.find(by)) == name:
            raise ValueError("by must be another column.")
        if columns.kind(by) is Kind.LABEL:
            held = shown = columns.labels(by, len(PALETTE))[0]
        else:
            held = np.unique(np.quantile(_known(columns, by), [0.1, 0.5, 0.9], method="nearest"))
            shown = np.char.mod("%.4g", held) if columns.kind(by) is Kind.NUMBER else columns.typed(by, held)
        changed = {name: np.tile(grid, len(held)), by: np.repeat(held, len(grid))}
        groups = [f"{by} = {each}" for each in shown]

    with _made_up_rows():
        values, lines, label = _predicted(subject, *columns.rows(changed), level)
    if groups and len(lines) > 1:
        raise ValueError(f"With by=, choose one class as output=, from {listing(subject.outputs or [])}.")
    values = values.reshape(3, -1, len(grid))
    if observed is not None and len(grid) <= 2 and columns.kind(name) is Kind.NUMBER:
        observed, grid = None, np.array([f"{each:g}" for each in grid])  # Nothing lies between.
    if observed is not None and columns.kind(name) is Kind.DATE:
        observed, grid = columns.typed(name, observed), columns.typed(name, grid)
    return effects.Effect(
        title + " (days)" * (columns.kind(name) is Kind.DURATION),
        grid,
        values,
        groups or lines,
        label,
        observed,
    )


@contextmanager
def _made_up_rows() -> Iterator[None]:
    """Values that each occur may not occur together, and a term such as `log(a - b)` may refuse them."""
    try:
        with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
            yield
    except ValueError as error:
        raise Unsuited(f"The model cannot predict with the other columns held typical: {error}") from None


def _known(columns: Columns, name: Any) -> Array:
    values = columns.numbers(name)
    if np.isnan(values).all():
        raise Unsuited(f"Column {name!r} has no values in these rows.")
    return values[~np.isnan(values)]


def _spanning(ordered: Array) -> Array:
    """Values that occur, so that any formula takes them, evenly along the axis and without far outliers."""
    cut = len(ordered) // 500
    inner = ordered[cut : len(ordered) - cut]
    inner = ordered if inner[0] == inner[-1] else inner
    even = np.searchsorted(inner, np.linspace(inner[0], inner[-1], _GRID))
    return np.unique(np.concatenate([inner[even], inner[:: max(1, len(inner) // 20)]]))


def _predicted(subject: Subject, X: Any, known: dict[str, Any], level: float) -> tuple[Array, list[Any], str]:
    """The prediction and the ends of its interval, by line and row; the lines' names; and what they show."""
    estimator, summary, outputs = subject.estimator, subject.summary, subject.outputs
    method = (
        "predict_proba"
        if subject.has_probabilities
        else "decision_function"
        if subject.is_classifier
        else "predict"
    )
    middle = getattr(estimator, method)(X, **known)
    middle = middle.reshape(len(middle), -1).T
    if subject.is_classifier and len(middle) == 1:
        middle = np.vstack([-middle, middle])
    values = np.stack([middle, *np.full((2, *middle.shape), np.nan)])
    if summary is not None and summary.likelihood is not None and method != "decision_function":
        band = subject.core.predict_interval(X, level=level, summary=summary, **known).to_numpy()
        ends = band.reshape(len(band), -1, 4).T[2:]
        if len(middle) == 2 and ends.shape[1] == 1:
            ends = np.concatenate([1 - ends[::-1], ends], axis=1)
        # A threshold's correction for priors multiplies the odds of each class.
        factors = getattr(estimator, "correction_", np.ones(1))
        if len(factors) == 2:
            odds = (factors / factors[::-1])[:, None]
            ends = ends * odds / (1 - ends + ends * odds)
        values[1:] = ends if len(factors) == 2 or np.allclose(factors, factors[0]) else np.nan
    if outputs is None:
        return values, [None], subject.response + " per unit of exposure" * ("exposure" in known)
    places = np.sort(np.argsort(-np.ptp(middle, axis=1), kind="stable")[: len(PALETTE)]).tolist()
    if subject.place is not None or (len(outputs) == 2 and not subject.has_targets):
        places = [1 if subject.place is None else subject.place]
    lines = [outputs[place] if subject.is_classifier else f"y{place}" for place in places]
    label = {"predict_proba": "probability", "decision_function": "score", "predict": "prediction"}[method]
    return values[:, places], lines, label + (f" of {lines[0]}" if len(lines) == 1 else "")


def regions(subject: Subject, ax: Axes, columns: Any = None) -> Axes:
    """Of two columns of numbers, with any others typical."""
    if not subject.is_classifier or subject.is_multilabel:
        raise Unsuited("Only a classifier that gives each row one class has decision regions.")
    table = Columns(subject)
    if columns is None:
        names = [
            name for name in dict.fromkeys([*table.ranked, *table.names]) if table.kind(name) is Kind.NUMBER
        ]
        names = sorted(names[:2], key=table.names.index)
    else:
        names = [table.find(name) for name in ([columns] if isinstance(columns, str) else columns)]
    if len(names) != 2 or names[0] == names[1] or any(table.kind(name) is not Kind.NUMBER for name in names):
        raise Unsuited(f"Decision regions need two columns of numbers; got {listing(names) or 'none'}.")
    points = np.column_stack([table.numbers(name) for name in names])
    is_known = ~np.isnan(points).any(axis=1)
    if not is_known.any() or not np.ptp(points[is_known], axis=0).all():
        raise Unsuited(f"Both of {listing(names)} must vary in these rows.")
    codes, classes = subject.labels[np.searchsorted(subject.kept, table.places)], subject.outputs or []
    size = int(np.clip(np.sqrt(2e6 / max(len(table.names), len(classes) ** 2 / 10)), 40, 300))
    sides = np.linspace(points[is_known].min(axis=0), points[is_known].max(axis=0), size).T
    X, known = table.rows({name: side.ravel() for name, side in zip(names, np.meshgrid(*sides), strict=True)})
    with _made_up_rows():
        decided = subject.class_numbers(subject.estimator.predict(X, **known)).reshape(size, size)
    return planes.regions(ax, decided, points[is_known], codes[is_known], classes, names)


def projection(subject: Subject, ax: Axes) -> Axes:
    core = subject.core
    if not len(getattr(core, "explained_variance_ratio_", ())):
        raise Unsuited("Only LinearDiscriminantAnalysis has a projection.")
    rows = some_rows(len(subject.kept), 50_000)
    points = np.asarray(core.transform(subject.some_of_x(subject.kept[rows])))
    classes, ratios = core.classes_.tolist(), core.explained_variance_ratio_
    return planes.projection(ax, points, subject.labels[rows], classes, ratios)
