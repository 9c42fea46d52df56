"""Many classes from binary classifiers: one engine on a code matrix."""

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lineal.classification import codes
from lineal.classification.decoding import DECODINGS, Decoder, Step, through
from lineal.classification.dichotomies import Dichotomies
from lineal.estimators import members
from lineal.estimators.base import with_parameters
from lineal.estimators.classifier_base import (
    LinearClassifier,
    accuracy,
    any_rows,
    labelled_rows,
    require_labels,
    stream_classes,
)
from lineal.estimators.export.methods import ExportMethods
from lineal.estimators.input.door import TakesRowsAnywhere
from lineal.estimators.input.reading import Response
from lineal.estimators.input.responses import read_labels
from lineal.estimators.parameters import check_parameters
from lineal.estimators.plotting.methods import PlotMethods
from lineal.losses.loss import SQUARED_ERROR
from lineal.model import LinearModel, labels_at
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.threads import own_threads
from lineal.schema.arrays import is_sparse
from lineal.schema.schema import ArraySchema


def _base_has(method: str) -> Any:
    return available_if(lambda self: getattr(self.estimator, method))


@with_parameters
class Reduction(
    ExportMethods, PlotMethods, TakesRowsAnywhere, MetaEstimatorMixin, ClassifierMixin, BaseEstimator
):
    """A face says which code it uses. With one of our linear classifiers as the base, it is linear too."""

    estimator: Any = field(kw_only=False)
    n_jobs: int | None = None

    _scheme: ClassVar[str]

    def _code(self) -> members.Code:
        return members.Code(self._scheme)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit a copy of `estimator` to each binary problem."""
        self._check_parameters()
        require_labels(self, y)
        (self._fit_own if self._has_own_base() else self._fit_foreign)(X, y, sample_weight)
        self._has_sparse_labels = is_sparse(y)
        return self

    @_base_has("partial_fit")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Show these rows to each member that they concern. The first call must list all `classes`."""
        self._check_parameters()
        known, rows = stream_classes(self, classes), any_rows(X, sample_weight)
        groups = read_labels(y, rows._replace(classes=known))[1]
        is_first = not hasattr(self, "estimators_")
        dichotomies = Dichotomies(
            self._code().book(known, groups, rows.weights) if is_first else self.code_book_, groups
        )
        fitted = (
            [clone(self.estimator) for _ in range(dichotomies.n_problems)] if is_first else self.estimators_
        )
        for index in np.flatnonzero(dichotomies.totals(None).any(axis=1)).tolist():
            part, labels, weights, _ = members.member_data(rows, dichotomies, index)
            fitted[index].partial_fit(part, labels, classes=np.arange(2), **weights)
        self._keep(fitted, Response(rows, groups, SQUARED_ERROR, known), dichotomies)
        # Each member learned from its own first rows, so only plain columns are sure to agree.
        schemas = [getattr(member, "schema_", None) for member in fitted]
        if self._has_own_base() and all(isinstance(each, ArraySchema) for each in schemas):
            self.coef_, self.intercept_ = members.stacked(fitted)
        return self

    def decision_function(self, X: Any) -> Array:
        """A column per class, highest for the predicted one; for two, a vector that favours the second."""
        check_is_fitted(self)
        return self._apply(X, self.decoder_.scores)

    def predict(self, X: Any) -> Any:
        """The best class; after multi-label training, a matrix of 0 and 1."""
        check_is_fitted(self)
        choices = self._apply(X, self.decoder_.choices)
        if not self.multilabel_:
            return labels_at(self.classes_, choices)
        labels = choices if np.isnan(choices).any() else choices.astype(self._label_dtype)
        if self._has_sparse_labels:
            from scipy.sparse import csr_array

            return csr_array(labels)
        return labels

    @_base_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """One column per class, in the order of `classes_`. Multi-label probabilities do not sum to one."""
        check_is_fitted(self)
        return self._apply(X, self.decoder_.probabilities)

    @_base_has("predict_proba")
    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy."""
        return accuracy(self.predict(X), *labelled_rows(self, X, y, sample_weight))

    def summary(self, *rows: Any, **options: Any) -> Any:
        """With a linear base of ours: the coefficients of each binary problem."""
        return members.summary(self, self.model_, options)

    @property
    def model_(self) -> LinearModel:
        """With a linear base of ours: all binary problems as one model, for `decoder_` to read."""
        check_is_fitted(self)
        if not hasattr(self, "coef_"):
            raise AttributeError("Only a reduction fitted on one of lineal's classifiers is a linear model.")
        return self.estimators_[0].model_._replace(coef=self.coef_.T, intercept=self.intercept_)

    @property
    def coef_names_(self) -> list[str]:
        return self.model_.schema.coefficient_names

    def _has_own_base(self) -> bool:
        return isinstance(self.estimator, LinearClassifier) and self.estimator._shares_encoding()

    def _fit_own(self, X: Any, y: Any, sample_weight: Any) -> None:
        with own_threads(self.n_jobs or self.estimator.n_jobs):
            template, training, dichotomies = members.prepare(
                self.estimator, self._code(), X, y, sample_weight
            )
            self._keep(members.fit_own(template, training, dichotomies), training.response, dichotomies)
        self.coef_, self.intercept_ = members.stacked(self.estimators_)
        if self.estimator.formula is not None:
            self.formula_ = self.estimator.formula

    def _fit_foreign(self, X: Any, y: Any, sample_weight: Any) -> None:
        rows = any_rows(X, sample_weight)
        response, dichotomies = self._code().problems(y, rows)
        verbose = getattr(self, "verbose", 0)
        fitted, columns = members.fit_foreign(self.estimator, rows, dichotomies, self.n_jobs, verbose)
        self._keep(fitted, response, dichotomies)
        if members.is_pairwise(self.estimator):
            self.pairwise_indices_, self.n_features_in_ = columns, rows.n_rows

    def _apply(self, X: Any, step: Step) -> Array:
        if hasattr(self, "coef_"):
            return through(self.model_, X, step)
        rows = any_rows(X)
        columns = getattr(self, "pairwise_indices_", [None] * len(self.estimators_))
        margins = np.empty((rows.n_rows, len(columns)))
        for index, (member, chosen) in enumerate(zip(self.estimators_, columns, strict=True)):
            margins[:, index] = members.margin(member, members.with_columns(X, chosen), rows.n_rows)
        complete = np.flatnonzero(~np.isnan(margins).any(axis=1))  # Our bases answer NaN for incomplete rows.
        values = step(margins[complete])
        result = np.full((rows.n_rows, *values.shape[1:]), np.nan)
        result[complete] = values
        return result

    def _check_parameters(self) -> None:
        check_parameters(self)
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise ValueError(
                f"estimator must be a classifier, such as LogisticRegression(); got {self.estimator!r}."
            )
        if (decoding := getattr(self, "decoding", "probability")) not in DECODINGS:
            raise ValueError(f"decoding must be one of {listing(DECODINGS)}; got {decoding!r}.")

    def _keep(self, fitted: list[Any], response: Response, dichotomies: Dichotomies) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        assert response.classes is not None
        self.estimators_, self.classes_, self.n_classes_ = fitted, response.classes, len(response.classes)
        self.multilabel_, self._label_dtype = dichotomies.groups is None, response.label_dtype
        self.code_book_ = codes.one_vs_rest(self.n_classes_) if self.multilabel_ else dichotomies.code
        scheme = "multilabel" if self.multilabel_ else self._scheme
        self.decoder_ = Decoder(self.code_book_, scheme, getattr(self, "decoding", "probability"))
        for name in ("n_features_in_", "feature_names_in_", "n_dropped_"):
            if (owner := next((each for each in fitted if hasattr(each, name)), None)) is not None:
                setattr(self, name, getattr(owner, name))

    def __sklearn_tags__(self) -> Any:
        tags, base = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = base.input_tags
        tags.classifier_tags.multi_label = self._scheme == "ovr"
        return tags
