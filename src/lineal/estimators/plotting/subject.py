"""What is plotted: a fitted estimator of any kind, and perhaps some rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from lineal.estimators.base import LinearEstimator
from lineal.estimators.classifier_base import any_rows
from lineal.estimators.discriminant import LinearDiscriminantAnalysis
from lineal.estimators.inference.description import describe, fitted_penalty
from lineal.estimators.input.responses import read_labels, read_numbers
from lineal.estimators.tuning.held_out import Predictions, Truth
from lineal.fitting.rows import Rows
from lineal.inference.summary import Summary
from lineal.losses.families import GAUSSIAN, Binomial, Family
from lineal.model import LinearModel
from lineal.plots.style import some_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import is_sparse, per_row

_MAX_CELLS = 10_000_000  # Rows times classes. Past this, a classifier is judged on a sample of the rows.
_ENOUGH_ROWS = 50_000


class Unsuited(ValueError):
    """This model, or these rows, have no such plot."""


@dataclass
class Subject:
    """`output` names the class, label or target that a plot of only one is about."""

    estimator: Any
    X: Any = None
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    exposure: Any = None
    output: Any = None
    given: Summary | None = None
    held_out: tuple[Truth, Predictions, str] | None = None

    def __post_init__(self) -> None:
        check_is_fitted(self.estimator)
        self.X = self.X.tocsr() if is_sparse(self.X) else self.X
        core = getattr(self.estimator, "estimator_", self.estimator)
        self.core: Any = core.estimator if isinstance(core, FrozenEstimator) else core  # Under any threshold.
        self.model: LinearModel | None = getattr(self.core, "model_", None)
        self.is_multilabel: bool = getattr(self.core, "multilabel_", False)
        self.is_classifier = is_classifier(self.estimator)
        self.has_probabilities = hasattr(self.estimator, "predict_proba")
        self.family: Family = Binomial() if self.is_classifier else getattr(self.core, "family_", GAUSSIAN)
        if self.output is not None and self.output not in (self.outputs or ()):
            raise ValueError(f"output must be one of {listing(self.outputs or [None])}; got {self.output!r}.")
        if self.given is not None and not isinstance(self.given, Summary):
            raise ValueError("summary must be what the model's summary() returned.")
        if (
            self.given is not None
            and list(self.given.estimates.names[self.given.estimates.has_intercept :])
            != self.linear.schema.coefficient_names
        ):
            raise ValueError("summary= is that of another model.")

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def linear(self) -> LinearModel:
        if self.model is None:
            raise Unsuited(
                f"This {self.name} wraps a classifier that is not lineal's, so it has no coefficients."
            )
        return self.model

    @cached_property
    def outputs(self) -> list[Any] | None:
        """The classes or labels, or the numbers of several targets."""
        if self.is_classifier:
            return list(self.estimator.classes_.tolist())
        return list(range(self.linear.coef.shape[1])) if self.linear.coef.ndim == 2 else None

    @property
    def has_targets(self) -> bool:
        """Whether y is a matrix, whose columns are judged one at a time."""
        return self.is_multilabel or (not self.is_classifier and self.outputs is not None)

    @property
    def is_one_fit(self) -> bool:
        """Whether the coefficients minimise one loss, unlike a reduction's or a discriminant's."""
        is_other = hasattr(self.core, "decoder_") or isinstance(self.core, LinearDiscriminantAnalysis)
        return isinstance(self.core, LinearEstimator) and not is_other

    @property
    def place(self) -> int | None:
        return None if self.output is None or not self.outputs else self.outputs.index(self.output)

    @property
    def response(self) -> str:
        if self.has_targets:
            return f"y{self.place or 0}"
        if self.model is not None and self.model.schema.response is not None:
            return self.model.schema.response.name
        return name if isinstance(name := getattr(self.y, "name", None), str) and name else "y"

    @cached_property
    def summary(self) -> Summary | None:
        """With intervals if the model kept them or these are its training rows; else of estimates alone."""
        core = self.core
        if self.given is not None or self.model is None:
            return self.given
        if hasattr(core, "statistics_") or not self.is_one_fit:
            return core.summary()
        if self.X is not None and self.y is not None and not np.any(fitted_penalty(core)[1]):
            inquiry = core._inquiry(
                self.X, self.y, None, None, self.sample_weight, self.offset, self.exposure
            )
            with suppress(ValueError):  # They are not the training rows, which only an exact fit can tell.
                if inquiry.parts[0].tol is not None and not inquiry.parts[0].is_separated:
                    return inquiry.summary(0.95)
        description = describe(core)
        return Summary(type(core).__name__, description.estimates(None, True), facts=description.facts)

    @cached_property
    def rows(self) -> Rows:
        """Those of X that count, with their weights and any y."""
        if self.X is None:
            raise Unsuited("This plot needs rows: pass a data frame, or X and y, after the kind.")
        if self.model is None:
            return any_rows(self.X, self.sample_weight)._replace(y=self.y)
        y = self.y
        if y is None and self.model.schema.response is None:
            y = np.zeros(any_rows(self.X).n_rows)  # Some plots need none.
        reader = getattr(self.core, "estimators_", [self.core])[0]
        rows, found = reader._scored(self.X, y, self.sample_weight, self.offset, self.exposure)
        return rows._replace(y=found if y is self.y else None)

    @cached_property
    def kept(self) -> Array:
        return np.arange(self.rows.n_rows) if self.rows.kept is None else self.rows.kept

    @cached_property
    def labels(self) -> Array:
        """The class number of each kept row."""
        return read_labels(self._given_y, self.rows, self.estimator.classes_)[1]

    @property
    def _given_y(self) -> Any:
        if self.rows.y is None:
            raise ValueError("This needs y too, since the model has no formula with a response.")
        return self.rows.y

    @property
    def is_sampled(self) -> bool:
        return self.held_out is None and len(self.truth.y) < len(self.kept)

    @cached_property
    def truth(self) -> Truth:
        if self.held_out is not None:
            return self.held_out[0]
        rows, kept, classes = self.rows, self.kept, None
        if self.is_multilabel:
            y, classes = self._target(self._given_y)[kept], np.arange(2)
        elif self.is_classifier:
            classes, y = self.estimator.classes_, self.labels
        elif hasattr(self.estimator, "classes_"):  # A binomial GLM, which predicts the mean of two labels.
            y = self.labels
        else:
            y = read_numbers(self._given_y, rows, several=True).reshape(len(kept), -1)[:, self.place or 0]
        known = self.model and self.model.offsets.total(
            rows.table, rows.n_rows, self.offset, self.exposure, rows.kept
        )
        weights = np.ones(len(kept)) if rows.weights is None else rows.weights
        truth = Truth(kept, y.astype(np.float64 if classes is None else np.intp), weights, classes, known)
        limit = len(kept) if classes is None else max(_ENOUGH_ROWS, _MAX_CELLS // len(classes))
        return truth if len(kept) <= limit else truth.take(some_rows(len(kept), limit))

    @cached_property
    def predictions(self) -> Predictions:
        if self.held_out is not None:
            return self.held_out[1]
        values, classes = self.apply("predict", self.truth.places), self.truth.classes
        if classes is None:
            return Predictions(self._target(values))
        chances = self.apply("predict_proba", self.truth.places) if self.has_probabilities else None
        if not self.is_multilabel:
            return Predictions(self.class_numbers(values), chances)
        both = (
            None if chances is None else np.column_stack([1 - self._target(chances), self._target(chances)])
        )
        return Predictions(self._target(values).astype(np.intp), both)

    def class_numbers(self, labels: Array) -> Array:
        return read_labels(labels, any_rows(labels), self.estimator.classes_)[1].astype(np.intp)

    def apply(self, method: str, places: Array) -> Any:
        """A method of the estimator, on these rows of X."""
        count, known = self.rows.n_rows, {"offset": self.offset, "exposure": self.exposure}
        known = {
            role: given if isinstance(given, str) else per_row(given, count, role)[places]
            for role, given in known.items()
            if given is not None
        }
        return getattr(self.estimator, method)(self.some_of_x(places), **known)

    def some_of_x(self, places: Array) -> Any:
        return self.X if len(places) == self.rows.n_rows else _safe_indexing(self.X, places)

    def about(self, output: Any) -> "Subject":
        return replace(self, output=output)

    def _target(self, values: Any) -> Array:
        values = values.toarray() if is_sparse(values) else np.asarray(values)
        return values if values.ndim == 1 else values[:, self.place or 0]


def check_top(top: Any) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be a whole number, 1 or more; got {top!r}.")
