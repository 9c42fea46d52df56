"""What a fitted estimator says of itself, in the terms of `lineal.inference`."""

from dataclasses import replace
from typing import Any

import numpy as np

from lineal.fitting.regularisation import Regularisation
from lineal.inference.description import Description
from lineal.inference.rendering import number
from lineal.losses.families import GAUSSIAN, Binomial, Multinomial
from lineal.losses.links import IDENTITY, Softmax
from lineal.runtime.arrays import Array


def describe(estimator: Any) -> Description:
    model, classes = estimator.model_, getattr(estimator, "classes_", None)
    implied = Multinomial() if model.link == Softmax() else Binomial()
    is_least_squares = model.link == IDENTITY and not hasattr(estimator, "predict_proba")
    slopes, intercept = coefficients(estimator)
    return Description(
        getattr(estimator, "formula_", None),
        getattr(estimator, "family_", GAUSSIAN if is_least_squares else implied),
        model.link,
        model.schema.column_names,
        model.schema.coefficient_names,
        slopes,
        intercept if estimator._has_intercept else None,
        None if classes is None else classes.tolist(),
        _facts(estimator),
        getattr(estimator, "aliased_", ()),
        getattr(estimator, "separated_", ()),
        estimator.n_dropped_,
    )


def coefficients(estimator: Any) -> tuple[Array, Array]:
    """The slopes with a column per output, and the intercepts."""
    model = estimator.model_
    slopes = model.coef if model.coef.ndim == 2 else model.coef[:, None]
    return slopes, np.resize(model.intercept, slopes.shape[1]).astype(np.float64)


def fitted_penalty(estimator: Any) -> tuple[Regularisation, Any]:
    """The penalty at strength one and its strength, as given or as tuned."""
    if not hasattr(estimator, "cv"):
        return estimator._regularisation(), estimator._strength()
    chosen = estimator._candidates()[0]
    if hasattr(estimator, "l1_ratio_"):
        chosen = replace(chosen, l1_ratio=float(np.ravel(estimator.l1_ratio_)[0]))
    return chosen, 1 / np.ravel(estimator.C_)[0] if hasattr(estimator, "C_") else estimator.alpha_


def _facts(estimator: Any) -> dict[str, Any]:
    facts, offsets = {}, estimator.offsets_
    for label, used in (
        ("Weights", estimator.weights),
        ("Frequency weights", estimator.frequency_weights),
        ("Offset", offsets.offset),
        ("Exposure", offsets.exposure),
    ):
        if used:
            facts[label] = used if isinstance(used, str) else "given"
    penalty, strength = fitted_penalty(estimator)
    if np.any(strength):
        kind = {0.0: "ridge", 1.0: "lasso"}.get(
            penalty.l1_ratio, f"elastic net, l1_ratio = {penalty.l1_ratio:g}"
        )
        size = (
            f"C = {number(1 / strength)}" if hasattr(estimator, "penalty") else f"alpha = {number(strength)}"
        )
        facts["Penalty"] = f"{kind}, {size}" + (", by cross-validation" if hasattr(estimator, "cv") else "")
    if getattr(estimator, "firth", False):
        facts["Bias reduction"] = "Firth"
    return facts
