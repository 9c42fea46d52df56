"""All that a fitted model needs to predict, as plain data: what a file holds, and what is translated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.classification import decisions
from lineal.classification.decoding import Decoder, Step, log_odds, through
from lineal.losses.links import IDENTITY, Logit
from lineal.model import LinearModel, choose_labels, labels_at
from lineal.runtime.arrays import Array


@dataclass(frozen=True)
class Regression:
    model: LinearModel

    classes = label_dtype = None
    has_probabilities = False

    def predict(self, X: Any) -> Array:
        return self.model.mean(X)


@dataclass(frozen=True)
class Classifier:
    """With the identity link, the outputs are only scores. With a `label_dtype`, each is its own label."""

    model: LinearModel
    classes: Array
    label_dtype: Any = None

    @property
    def has_probabilities(self) -> bool:
        return self.model.link != IDENTITY

    @property
    def gives_log_odds(self) -> bool:
        """Whether the linear predictor of two classes is itself the evidence for the second."""
        return self.model.link in (Logit(), IDENTITY)

    def predict(self, X: Any) -> Array:
        if self.label_dtype is None:
            return self.model.labels(X, self.classes)
        return _indicators(self.model.apply(X, lambda eta: eta > 0), self.label_dtype)

    def predict_proba(self, X: Any) -> Array:
        return self.model.probabilities(X)


@dataclass(frozen=True)
class Reduced:
    """The binary `problems` are the outputs of one model, or else models of their own and fixed log odds."""

    problems: "LinearModel | tuple[Predictor | float, ...]"
    classes: Array
    decoder: Decoder
    label_dtype: Any = None

    @property
    def _fitted(self) -> "list[Predictor]":
        if isinstance(self.problems, LinearModel):
            return [Classifier(self.problems, self.classes)]
        return [each for each in self.problems if not isinstance(each, float)]

    @property
    def model(self) -> LinearModel:
        """It tells which columns are needed."""
        return self._fitted[0].model

    @property
    def has_probabilities(self) -> bool:
        return all(each.has_probabilities for each in self._fitted)

    def predict(self, X: Any) -> Array:
        choices = self._apply(X, self.decoder.choices)
        if self.label_dtype is not None:
            return _indicators(choices, self.label_dtype)
        return labels_at(self.classes, choices)

    def predict_proba(self, X: Any) -> Array:
        return self._apply(X, self.decoder.probabilities)

    def _apply(self, X: Any, step: Step) -> Array:
        if isinstance(self.problems, LinearModel):
            return through(self.problems, X, step)
        margins = np.column_stack(np.broadcast_arrays(*(_margin(each, X) for each in self.problems)))
        values = step(np.nan_to_num(margins))
        values[np.isnan(margins).any(axis=1)] = np.nan
        return values


@dataclass(frozen=True)
class Moved:
    """Decides for the `positive` class above `threshold` if there is one, and else by `costs`."""

    base: "Classifier | Reduced | Moved"
    correction: Array
    costs: Array
    threshold: float | None = None
    positive: int = 1

    label_dtype = None
    has_probabilities = True

    @property
    def model(self) -> LinearModel:
        return self.base.model

    @property
    def classes(self) -> Array:
        return self.base.classes

    def predict(self, X: Any) -> Array:
        probabilities = self.predict_proba(X)
        if self.threshold is None:
            places = decisions.cheapest(probabilities, self.costs)
        else:
            is_positive = probabilities[:, self.positive] > self.threshold
            places = np.where(is_positive, self.positive, 1 - self.positive)
        return choose_labels(self.classes, places, probabilities)

    def predict_proba(self, X: Any) -> Array:
        return decisions.reweighted(self.base.predict_proba(X), self.correction)


Predictor = Regression | Classifier | Reduced | Moved


def _margin(problem: Any, X: Any) -> Array | float:
    if isinstance(problem, float):
        return problem
    if isinstance(problem, Regression):
        return 2 * np.ravel(problem.predict(X)) - 1
    if isinstance(problem, Classifier) and problem.gives_log_odds:
        return problem.model.linear_predictor(X)
    if not problem.has_probabilities:
        return problem._apply(X, problem.decoder.scores)
    negative, positive = problem.predict_proba(X).T
    return log_odds(positive, negative)


def _indicators(choices: Array, dtype: Any) -> Array:
    return choices if np.isnan(choices).any() else choices.astype(dtype)
