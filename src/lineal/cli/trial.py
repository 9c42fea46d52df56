"""The folds of a study, and the quality of models on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.cli.study import Study
from lineal.estimators import held_out
from lineal.estimators.held_out import Predictions, Truth
from lineal.losses.families import Family
from lineal.runtime.errors import counted
from lineal.runtime.progress import Bar


class Trial:
    """With `once`, only the first fold is held out. `truth` is that of the rows which are."""

    def __init__(self, study: Study, usable: Truth, n_folds: int, seed: int, once: bool = False) -> None:
        self._study, self._usable, groups = study, usable, None
        if study.cluster is not None:
            groups = study.data[study.cluster].rank("dense").fill_null(0).to_numpy()[usable.places]
        folds = held_out.assign_folds(usable, n_folds, seed, groups)
        self._folds = np.where(folds > 0, -1, folds) if once else folds
        self.n_fits = int(np.count_nonzero(np.bincount(self._folds[self._folds >= 0])))
        self.truth = usable.take(np.flatnonzero(self._folds >= 0))
        if len(self.truth.y) < 2 or (self.n_fits < 2 and not once):
            raise ValueError("There are too few rows, or clusters, to hold some out.")

    @property
    def description(self) -> str:
        rows = counted(len(self.truth.y), "row")
        whole = "" if self._study.cluster is None else f", each {self._study.cluster!r} in one fold"
        if self.n_fits == 1:
            return f"{rows} held out of a second fit{whole}"
        return f"{self.n_fits}-fold cross-validation of {rows}{whole}"

    def predict(self, fit: Callable[[Any], Any], bar: Bar) -> Predictions:
        return held_out.predict_held_out(fit, self._study.data, self._usable, self._folds, bar)

    def baseline(self, family: Family, link: Any, costs: Any = None) -> Predictions:
        return held_out.baseline(self.truth, family, link, costs)

    def measure(self, predicted: Predictions, family: Family, costs: Any = None) -> dict[str, float]:
        return held_out.measure(self.truth, predicted, family, costs)
