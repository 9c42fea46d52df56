"""How much an estimator's own settings have tilted its probabilities towards some classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from lineal.classification.decisions import matching_factors
from lineal.estimators.input.responses import class_weights
from lineal.runtime.arrays import Array

# Parameters by which estimators of scikit-learn, imbalanced-learn and the boosting libraries rebalance.
_SWITCHES = {
    "auto_class_weights",
    "class_prior",
    "class_weight",
    "class_weights",
    "is_unbalance",
    "priors",
    "sampling_strategy",
    "scale_pos_weight",
}


def assumed_shares(
    fitted: Any, totals: Array, data: tuple[Any, Any], predict: Callable[[], tuple[Array, Array]]
) -> Array:
    """The class shares that `fitted` takes for granted, after training on `data` with these class totals.

    Where its settings do not tell, they are inferred from what `predict` gives: its probabilities on
    the training rows, and their weights.
    """
    shares = _declared(fitted, totals, data)
    if shares is None:
        probabilities, weights = predict()
        shares = totals / matching_factors(probabilities, totals / totals.sum(), weights)
    if not (shares > 0).all():
        raise ValueError("The estimator gives a class a weight or prior of zero, which cannot be undone.")
    return shares / shares.sum()


def _declared(fitted: Any, totals: Array, data: tuple[Any, Any]) -> Array | None:
    if isinstance(fitted, FrozenEstimator):
        return _declared(fitted.estimator, totals, data)
    if hasattr(fitted, "best_estimator_"):
        return _declared(fitted.best_estimator_, totals, data)
    if isinstance(fitted, Pipeline):
        samplers = [index for index, (_, step) in enumerate(fitted.steps) if hasattr(step, "fit_resample")]
        if samplers:  # They keep no count of what they returned, so they run again.
            labels = np.asarray(clone(fitted[: samplers[-1] + 1]).fit_resample(*data)[1])
            totals = np.array([np.count_nonzero(labels == label) for label in fitted.classes_], np.float64)
        return _declared(fitted.steps[-1][1], totals, data)
    settings = fitted.get_params()
    used = {
        name: value
        for name, value in settings.items()
        if name.rpartition("__")[2] in _SWITCHES and value is not None and value is not False
    }
    if settings.get("fit_prior") is False and not used:
        return np.ones(len(totals))
    if not used:
        return totals
    if list(used) in (["priors"], ["class_prior"]):
        return np.asarray(fitted.priors_ if hasattr(fitted, "priors_") else used.popitem()[1], np.float64)
    if list(used) == ["class_weight"] and "probability" not in settings:  # SVC calibrates its weights away.
        return totals * class_weights(used["class_weight"], fitted.classes_, totals)
    return None
