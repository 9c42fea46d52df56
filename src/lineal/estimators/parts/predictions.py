"""Predictions and scores for rows that come in parts."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from lineal.estimators.input.responses import read_numbers
from lineal.estimators.parts.reading import without_splitter
from lineal.fitting.partitioning import NeedsAllRows, in_step
from lineal.fitting.rows import read_later_rows, unless_no_rows
from lineal.losses.families import Tweedie
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.totals import Totals
from lineal.sources.partitioned import Partitioned


def predictions(
    estimator: Any, method: Callable[..., Any], X: Partitioned, per_row: dict[str, Any], is_lazy: bool
) -> Any:
    """A Dask array if `is_lazy`, and else a NumPy one."""
    empty, names = _no_predictions(estimator, method.__name__), list(per_row)

    estimator = without_splitter(estimator)
    if is_lazy:
        estimator = copy.deepcopy(estimator)  # It may be fitted again before the result is computed.

    def predict(part: list[Any]) -> Array:
        return np.asarray(method(estimator, part[0], **dict(zip(names, part[1:], strict=True))))

    def counted(part: list[Any]) -> Array:
        with totals.piece():
            return predict(part)

    parts: Any = in_step(X, list(per_row.values()))
    if is_lazy:
        return parts.map(predict).to_array(empty, X.sizes if X.knows_sizes else None)
    totals = Totals()
    found = [each for each in parts.gather(counted) if each is not None]
    totals.warn()
    return np.concatenate(found or [empty])


def _no_predictions(estimator: Any, name: str) -> Array:
    """For no rows. It shows the shape and the type without a look at X."""
    model = getattr(estimator, "estimator_", estimator).model_
    classes, outputs = getattr(estimator, "classes_", np.empty(0)), model.coef.shape[1:]
    is_multilabel = getattr(estimator, "_label_dtype", None) is not None
    if name == "transform":
        return np.empty((0, len(estimator.explained_variance_ratio_)))
    if not is_classifier(estimator):
        return np.empty((0, *outputs))
    if name == "predict" and is_multilabel and model.missing != "drop":
        return np.empty((0, len(classes)), estimator._label_dtype)
    if name != "predict" or is_multilabel:
        is_vector = name == "decision_function" and len(classes) == 2 and not is_multilabel
        return np.empty(0 if is_vector else (0, len(classes)))
    if model.missing != "drop":
        return classes[:0]
    return np.empty(0, np.float64 if classes.dtype.kind in "fiu" and abs(classes).max() <= 2**53 else object)


def score(estimator: Any, core: Any, X: Partitioned, per_row: dict[str, Any]) -> float:
    """The accuracy, or the share of deviance explained."""
    if not is_classifier(estimator) and hasattr(estimator, "classes_"):
        raise NeedsAllRows("score")
    if is_classifier(estimator) and getattr(estimator, "scoring", None) is not None:
        raise NeedsAllRows("scoring=")
    estimator, core = without_splitter(estimator), without_splitter(core)
    model, names = getattr(estimator, "estimator_", estimator).model_, list(per_row)

    def read(part: list[Any]) -> Any:
        named = dict(zip(names, part[1:], strict=True))
        given = core._given(part[0], *map(named.get, ("y", "sample_weight", "offset", "exposure")))
        rows = read_later_rows(given, model.schema, model.offsets, model.missing)
        if rows.y is None:
            raise ValueError("score needs y, unless the model has a formula with a response.")
        return rows, named, len(rows.places()) if rows.weights is None else rows.weights.sum()

    parts = in_step(X, list(per_row.values())).map(unless_no_rows(read))
    if is_classifier(estimator):
        hits, weight = parts.sum(lambda each: [estimator.score(each[0].X, **each[1]) * each[2], each[2]])
        return float(hits / weight)

    def response(rows: Any) -> Array:
        return read_numbers(rows.y, rows, several=True).astype(np.float64).reshape(len(rows.places()), -1)

    total, weight = parts.sum(
        lambda each: [scale_rows(response(each[0]), each[0].weights).sum(axis=0), each[2]]
    )
    family = getattr(estimator, "family_", Tweedie(0))

    def deviances(each: Any) -> list[Array]:
        (rows, named, _), y = each, response(each[0])
        family.check_range(y)
        known = {name: named[name] for name in ("offset", "exposure") if name in named}
        mean = estimator.predict(rows.X, **known)[rows.places()].reshape(y.shape)
        means = mean, np.broadcast_to(total / weight, y.shape)
        return [scale_rows(family.deviance(y, each), rows.weights).sum(axis=0) for each in means]

    with np.errstate(all="ignore"):
        own, null = parts.sum(deviances)
        return float(np.where(null > 0, 1 - own / null, own == 0).mean())
