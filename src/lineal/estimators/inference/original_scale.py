"""Predictions in the units of the column, for a response such as `log(y)`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.losses.links import IDENTITY
from lineal.runtime.arrays import Array
from lineal.sources.base import Block

if TYPE_CHECKING:
    from lineal.estimators.base import Fit, Training


class OriginalScale:
    model_: Any
    schema_: Any

    def predict_original(self, X: Any, offset: Any = None) -> Array:
        """The mean of y, where the formula's response is a logarithm or the square root of y.

        Undoing the transformation alone would give about the median, and totals that are too low. This
        corrects it by the training residuals (Duan's smearing), which need not be normal, but
        should have the same spread in all rows.

        Examples
        --------
        >>> import lineal, polars as pl
        >>> model = lineal.fit("log(y) ~ 1", {"y": [1.0, 10.0, 100.0]})
        >>> new = pl.DataFrame({"id": [1]})
        >>> np.exp(model.predict(new)).round(6), model.predict_original(new).round(6)
        (array([10.]), array([37.]))
        """
        model = self.model_
        response = model.schema.response
        if response is None or hasattr(self, "classes_"):
            raise ValueError("predict_original needs a formula with a numeric response, such as log(y) ~ x.")
        if response.is_curved and response.correction is None:
            raise ValueError("The bias can be corrected only after fit, and with the identity link.")
        return response.inverse(model.mean(X, offset), response.correction)

    def _learn_correction(self, training: "Training", fit: "Fit") -> None:
        response, source = self.schema_.response, training.problem.source
        if response is None or not response.is_curved or fit.loss.link != IDENTITY or source.n_targets > 1:
            return

        def task(block: Block) -> tuple[float]:
            with np.errstate(over="ignore"):
                bias = response.bias_of(block.y - block.predictor(fit.solution.coef[:, 0]))
            return (bias.sum() if block.weights is None else np.dot(bias, block.weights),)

        correction = float(source.reduce(task)[0] / source.total_weight)
        self.schema_ = replace(self.schema_, response=response._replace(correction=correction))
