"""The methods for inference that every estimator has. The mathematics is in `lineal.inference`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lineal.estimators.base import Fit, Training


class InferenceMethods:
    def _after_fit(self, training: "Training", fit: "Fit") -> None:
        self._fitted_strength = fit.strength
