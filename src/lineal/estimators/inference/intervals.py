"""`predict_interval`: new rows and their weights, read for `lineal.inference.intervals`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.estimators.inference.description import describe
from lineal.estimators.inference.inquiry import frame_like
from lineal.fitting.rows import Given
from lineal.inference import intervals as bands
from lineal.inference.summary import Summary
from lineal.losses.links import Softmax
from lineal.model import NewRows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.threads import own_threads
from lineal.schema.arrays import per_row
from lineal.schema.offsets import named_column

if TYPE_CHECKING:
    import pandas

_KINDS = ("confidence", "prediction", "link")


def intervals(
    estimator: Any, summary: Summary, given: Given, kind: str, level: float, original: bool
) -> "pandas.DataFrame":
    estimates, df = summary.estimates, summary.estimates.required_covariance().df
    model, description = estimator.model_, describe(estimator)
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {listing(_KINDS)}; got {kind!r}.")
    if summary.likelihood is None:
        raise ValueError("This is for a model of one target. Fit each target by itself.")
    if not np.array_equal(description.estimates(None, False).values, estimates.values):
        raise ValueError("summary= is that of another model.")
    if kind == "prediction" and description.classes is not None:
        raise ValueError("A label has no interval. Use kind='confidence' for that of its probability.")
    with own_threads(estimator.n_jobs):
        new = model.read(given.X, given.offset, given.exposure)
        eta, covariance = model.evaluate(new), bands.predictor_covariance(estimates, new.encoded)
        if model.link != Softmax():
            band, outputs = bands.on_link_scale(eta, covariance[:, 0, 0], df, level), None
            band = band if kind == "link" else bands.for_mean(model.link, band)
        elif kind == "link":
            variances, outputs = np.einsum("iaa->ia", covariance), estimates.outputs
            band = bands.on_link_scale(eta[:, 1:] - eta[:, :1], variances, df, level)
        else:
            band, outputs = bands.for_classes(eta, covariance, df, level), description.classes
        if kind == "prediction":
            weights = _weights(estimator, given, new, summary.likelihood.measures.has_precision_weights)
            band = bands.for_observation(description.family, band, summary.dispersion, weights, df, level)
        columns = dict(zip(bands.COLUMNS, band, strict=True))
        if original:
            columns = _in_original_units(model.schema.response, columns, kind)
    if outputs is None:
        return frame_like(given.X, {name: new.spread(values) for name, values in columns.items()})
    pairs = ((index, output, name) for index, output in enumerate(outputs) for name in columns)
    return frame_like(given.X, {(output, name): new.spread(columns[name][:, i]) for i, output, name in pairs})


def _weights(estimator: Any, given: Given, new: NewRows, is_needed: bool) -> Array | float:
    if given.weights is not None:
        weights = per_row(given.weights, new.n_rows, "sample_weight")
    elif not is_needed:
        return 1.0
    elif estimator.weights is not None:
        weights = named_column(given.X, estimator.weights, "weights")
    else:
        raise ValueError(
            "The model was fitted with weights, so a new observation has one: pass sample_weight=."
        )
    if (weights <= 0).any():
        raise ValueError("The weight of a new observation must be above zero.")
    return weights if new.rows is None else weights[new.rows]


def _in_original_units(response: Any, columns: dict[str, Array], kind: str) -> dict[str, Array]:
    """The ends for an observation are quantiles, which need no correction of bias. A mean does."""
    if response is None or kind == "link" or (response.is_curved and response.correction is None):
        raise ValueError("original=True is for a response such as log(y), fitted with the identity link.")
    correction = response.correction if kind == "confidence" else None
    ends = [response.inverse(columns[name], correction) for name in ("lower", "upper")]
    prediction = response.inverse(columns["prediction"], response.correction)
    return {"prediction": prediction, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}
