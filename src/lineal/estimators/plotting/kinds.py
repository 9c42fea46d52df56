"""`plot`: from the name of a kind to the function that draws it."""

import inspect
from collections.abc import Callable
from typing import Any

from lineal.estimators.plotting import of_columns, of_model, of_quality
from lineal.estimators.plotting.columns import Columns
from lineal.estimators.plotting.subject import Subject
from lineal.plots import effects
from lineal.plots.style import new_axes
from lineal.runtime.errors import listing


def _effects(subject: Subject, ax: Any, columns: Any = None, level: float = 0.95) -> Any:
    table = Columns(subject)
    if columns is None:
        names = of_columns.strongest(table, 6)
    else:
        names = [table.find(name) for name in ([columns] if isinstance(columns, str) else columns)]
    with new_axes(ax, len(names)) as panels:
        for panel, name in zip(panels, names, strict=True):
            effects.effect(panel, of_columns.partial_effect(table, name, None, level))
    return panels


def _diagnostics(subject: Subject, ax: Any) -> Any:
    parts = of_quality.against_fitted, of_quality.qq, of_quality.scale_location, of_quality.leverage
    with new_axes(ax, len(parts)) as panels:
        for panel, part in zip(panels, parts, strict=True):
            part(subject, panel)
    return panels


_PANELS: dict[str, Callable[..., Any]] = {"effects": _effects, "diagnostics": _diagnostics}
KINDS: dict[str, Callable[..., Any]] = {
    "coefficients": of_model.coefficients,
    "effect": of_columns.effect,
    "path": of_model.path,
    "cv": of_model.cv,
    "loss": of_model.loss,
    "code": of_model.code,
    "predicted": of_quality.predicted,
    "residuals": of_quality.against_fitted,
    "qq": of_quality.qq,
    "scale_location": of_quality.scale_location,
    "leverage": of_quality.leverage,
    "roc": of_quality.roc,
    "precision_recall": of_quality.precision_recall,
    "calibration": of_quality.calibration,
    "confusion": of_quality.confusion,
    "regions": of_columns.regions,
    "projection": of_columns.projection,
    **_PANELS,
}
_OF_EVERY_KIND = ("sample_weight", "offset", "exposure", "output", "summary")


def draw(estimator: Any, kind: str, X: Any, y: Any, ax: Any, options: dict[str, Any]) -> Any:
    if not isinstance(kind, str):
        raise ValueError("plot takes the kind first, then the rows: plot('residuals', data).")
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {listing(list(KINDS), len(KINDS))}; got {kind!r}.")
    known = [*list(inspect.signature(KINDS[kind]).parameters)[2:], *_OF_EVERY_KIND]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"The plot {kind!r} has no option {listing(unknown)}, only {listing(known)}.")
    subject = Subject(estimator, X, y, *(options.pop(name, None) for name in _OF_EVERY_KIND))
    if kind in _PANELS:
        return KINDS[kind](subject, ax, **options)
    with new_axes(ax) as (axes,):
        return KINDS[kind](subject, axes, **options)
