"""Logistic regression and the ridge classifier."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from lineal.estimators.base import (
    Fit,
    GeneralPenalty,
    LinearEstimator,
    Response,
    Training,
    if_stochastic,
    with_parameters,
)
from lineal.estimators.least_squares import RidgePenalised
from lineal.estimators.parameters import single
from lineal.estimators.responses import class_loss, read_labels, read_numbers, weigh_classes
from lineal.fitting.problem import Rows
from lineal.fitting.regularisation import Regularisation
from lineal.losses.loss import SQUARED_ERROR
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.schema.labels import encode_labels


@with_parameters
class LinearClassifier(ClassifierMixin, LinearEstimator):
    class_weight: Any = None

    def _labels(self, y: Any, rows: Rows) -> tuple[Rows, Array, Array]:
        classes, codes = read_labels(y, rows, vars(self).get("_stream_classes"))
        rows, codes = weigh_classes(self.class_weight, rows, classes, codes)
        return rows, classes, codes

    def _partial_fit_classes(self, classes: Any, *arguments: Any) -> Self:
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all rows at once. With partial_fit, give a dict.")
        given = None if classes is None else encode_labels(np.asarray(classes))[0]
        known = getattr(self, "classes_", given)
        if known is None or (given is not None and not np.array_equal(given, known)):
            raise ValueError("classes must be passed on the first call to partial_fit, and stay the same.")
        self._stream_classes = known
        try:
            return self._partial_fit(*arguments)
        finally:
            del self._stream_classes

    @property
    def model_(self) -> LinearModel:
        model = super().model_
        if model.coef.shape[1:] == (1,):
            return model._replace(coef=model.coef[:, 0], intercept=np.ravel(model.intercept)[0])
        return model

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        from scipy.sparse import csr_matrix

        self.coef_ = csr_matrix(np.atleast_2d(self.model_.coef.T))
        return self

    def densify(self) -> Self:
        self.coef_ = np.atleast_2d(self.model_.coef.T)
        return self


@with_parameters
class Logistic(LinearClassifier, GeneralPenalty):
    """What `LogisticRegression` and `LogisticRegressionCV` share."""

    penalty: str | None = "auto"
    link: Any = "logit"
    multi_class: str = "auto"
    offset: str | None = None
    verbose: int = 0
    dual: bool = False  # These two tune liblinear's route. The optimum does not depend on them.
    intercept_scaling: float = 1

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The linear predictor: one column per class, or for two classes a vector that favours the second."""
        return self.model_.linear_predictor(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class."""
        model = self.model_
        eta = model.linear_predictor(X, offset)
        return self.classes_[
            eta.argmax(axis=1) if eta.ndim == 2 else (model.link.inverse(eta) > 0.5).view(np.uint8)
        ]

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """One column per class, in the order of `classes_`."""
        model = self.model_
        eta = model.linear_predictor(X, offset)
        if eta.ndim == 2:
            return model.link.inverse(eta)
        probabilities = np.empty((len(eta), 2))
        probabilities[:, 0], probabilities[:, 1] = model.link.complement(eta), model.link.inverse(eta)
        return probabilities

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _response(self, y: Any, rows: Rows) -> Response:
        rows, classes, codes = self._labels(y, rows)
        return Response(rows, codes, class_loss(len(classes), self.link), classes)

    def _l1_ratio(self, given: Any) -> Any:
        """`penalty` has the last word where it is given."""
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio between 0 and 1.")
        if self.penalty in ("l1", "l2"):
            return float(self.penalty == "l1")
        return self._default_l1_ratio() if given is None else given

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        return coef, intercept - intercept.mean() if len(coef) > 1 else intercept

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        super()._set_diagnostics(training, fit)
        self.n_iter_ = np.array([self.n_iter_], np.int32)


@with_parameters
class LogisticRegression(Logistic):
    """Logistic regression: minimises `C * sum(weight * log_loss) + penalty`, by default `|coef_| ** 2 / 2`.

    With more than two classes the model is multinomial (softmax).

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "auto" leaves the choice to `C` and `l1_ratio`.
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for none.
    l1_ratio : float between 0 and 1, optional
        The share of the L1 penalty: 0 unless given, or 1 with `group_lasso`.
    class_weight : dict or "balanced", optional
    link : str or Link, default="logit"
        For two classes, "probit" and "cloglog" are common too.
    offset : str, optional
        A column of X that is added to the linear predictor, in `fit` and at predict.
    warm_start : bool, default=False
    penalty_factor, standardize, tikhonov, lower_bounds, upper_bounds, group_lasso
        See `docs/penalties.md`.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"plan": ["free", "free", "free", "paid", "paid", "paid"]})
    >>> model = LogisticRegression(C=np.inf).fit(X, ["left", "left", "stayed", "left", "stayed", "stayed"])
    >>> model.coef_names_, model.predict_proba(X[:1]).round(3)
    (['plan[paid]'], array([[0.667, 0.333]]))
    """

    penalty: str | None = field(default="auto", kw_only=False)
    C: float = 1.0
    l1_ratio: float | None = None
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame."""
        return self._fit(X, y, sample_weight, offset)

    @if_stochastic
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Make one pass of mini-batch descent over these rows. The first call must list all `classes`."""
        return self._partial_fit_classes(classes, X, y, sample_weight, offset)

    def _strength(self) -> float:
        return 0.0 if self.penalty in (None, "none") else 1 / self.C

    def _regularisation(self) -> Regularisation:
        return self._penalty_options(single(self._l1_ratio(self.l1_ratio), "l1_ratio"))


@with_parameters
class RidgeClassifier(LinearClassifier, RidgePenalised):
    """Ridge regression on +1 and -1 for each class. y may also be a matrix of 0/1 labels, one per column.

    Parameters
    ----------
    alpha : float, default=1.0
    class_weight : dict or "balanced", optional

    Examples
    --------
    >>> RidgeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[0.5], [2.5]])
    array([0, 1])
    """

    alpha: Any = field(default=1.0, kw_only=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame."""
        return self._fit(X, y, sample_weight)

    @if_stochastic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass of mini-batch descent over these rows. The first call must list all `classes`."""
        return self._partial_fit_classes(classes, X, y, sample_weight)

    def decision_function(self, X: Any) -> Array:
        return self.model_.linear_predictor(X)

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        if self._label_dtype is not None:
            return (scores > 0).astype(self._label_dtype)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).view(np.uint8)]

    def _response(self, y: Any, rows: Rows) -> Response:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if len(shape) == 2 and shape[1] > 1:
            indicators = read_numbers(y, rows, several=True)
            if not np.isin(indicators, (0, 1)).all() or self.class_weight is not None:
                raise ValueError(
                    "Unknown label type: y of several columns must hold 0 and 1, without class_weight."
                )
            signs = np.where(indicators, np.int8(1), np.int8(-1))
            return Response(rows, signs, SQUARED_ERROR, np.arange(shape[1]), label_dtype=indicators.dtype)
        rows, classes, codes = self._labels(y, rows)
        signs = 2 * np.eye(len(classes), dtype=np.int8) - 1
        return Response(rows, (signs[1] if len(classes) == 2 else signs)[codes], SQUARED_ERROR, classes)

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        self._label_dtype = response.label_dtype
        return coef if len(coef) > 1 else coef[0], intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
