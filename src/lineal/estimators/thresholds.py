"""Decisions for imbalanced classes and unequal costs, with the probabilities left honest."""

from dataclasses import field
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lineal.classification import decisions
from lineal.estimators.base import with_parameters
from lineal.estimators.classifier_base import accuracy, any_rows, labelled_rows, read_shares, require_labels
from lineal.estimators.export.methods import ExportMethods
from lineal.estimators.input.door import TakesRowsAnywhere
from lineal.estimators.plotting.methods import PlotMethods
from lineal.estimators.rebalancing import assumed_shares
from lineal.estimators.tuning.judged import Judged, fit_clone
from lineal.fitting.rows import Given
from lineal.model import choose_labels
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing, warn
from lineal.schema.arrays import as_floats
from lineal.sources.partitioned import Partitioned

_FORWARDED = {
    *("anova", "bootstrap", "hypothesis", "influence", "marginal_effects", "residuals", "variance_inflation"),
    *("compare", "predict_interval"),
    *("coef_names_", "feature_names_in_", "formula_", "n_dropped_", "n_features_in_"),
}


@with_parameters
class ThresholdMovingClassifier(
    ExportMethods, PlotMethods, TakesRowsAnywhere, MetaEstimatorMixin, ClassifierMixin, BaseEstimator
):
    """Moves the decisions of a probabilistic classifier, and keeps its probabilities calibrated.

    Any class weights, priors or resampling in `estimator` are first undone, so nothing is corrected twice.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Wrap it in `sklearn.frozen.FrozenEstimator` if it is already fitted.
    threshold : "prior", float, list, metric name or function, default="prior"
        "prior" predicts the class of the largest `p / prior`: for two, positive if `p / (1 - p) > m+ / m-`.
        A number predicts positive above it; a list or dict, the class of the largest `p / threshold`.
        "balanced_accuracy", "f1", "fbeta", "recall" or a `function(y, predicted)` is maximised on
        held-out probabilities.
    costs : matrix, optional
        Rows are the truth and columns the decision. If given, expected cost is minimised.
    priors : list or dict, optional
        The classes' shares where the model is used, if not those of y. `predict_proba` follows them.
    beta : float, default=1.0
        For "fbeta".
    min_precision : float, default=0.5
        For "recall".
    pos_label : label, optional
        The positive one of two classes; by default the second.
    cv : int or splitter, default=5

    Attributes
    ----------
    estimator_ : classifier
    threshold_ : float, or ndarray for more than two classes
        On the scale of `predict_proba`. None for a cost matrix of more than two classes.
    costs_ : ndarray
        Every rule comes down to a cost matrix.
    priors_, correction_ : ndarray
        `predict_proba` is the estimator's, times `correction_`, normalised.
    best_score_ : float
        Of a tuned threshold, on the held-out probabilities.

    Examples
    --------
    >>> from lineal import LogisticRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 0, 0, 1, 0, 1]
    >>> model = ThresholdMovingClassifier(LogisticRegression()).fit(X, y)
    >>> model.threshold_, model.predict([[5]]), model.estimator_.predict([[5]])
    (0.25, array([1]), array([0]))
    """

    estimator: Any = field(kw_only=False)
    threshold: Any = field(default="prior", kw_only=False)
    costs: Any = None
    priors: Any = None
    beta: float = 1.0
    min_precision: float = 0.5
    pos_label: Any = None
    cv: Any = 5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the estimator to all rows, and set the rule. `groups` stay together in the splits."""
        self._check_parameters()
        require_labels(self, y)
        call = Given(X if isinstance(X, Partitioned) else any_rows(X, sample_weight).X, y, sample_weight)
        fitted = fit_clone(self.estimator, X, y, sample_weight)
        judged, classes = Judged.of(fitted, call), np.asarray(fitted.classes_)
        codes, weights = judged.codes, judged.weights
        totals = np.bincount(codes, weights, len(classes))
        if not totals.all():
            raise ValueError(
                f"y has no rows of {listing(classes[totals == 0].tolist())}, which the estimator predicts."
            )
        priors = totals / totals.sum() if self.priors is None else read_shares(self.priors, classes, "priors")
        if not priors.all():
            raise ValueError("priors must be above zero for every class.")
        shares = assumed_shares(fitted, totals, (X, y), lambda: (judged.probabilities(fitted), weights))
        correction, positive, score = priors / shares, self._positive(classes), None

        if self.costs is not None:
            costs, thresholds = _read_costs(self.costs, len(classes))
        else:
            if callable(self.threshold) or (isinstance(self.threshold, str) and self.threshold != "prior"):
                held_out, probabilities = judged.held_out(self.estimator, self.cv, groups)
                importance = (weights * (priors * totals.sum() / totals)[codes])[held_out]
                metric = self._metric(positive, classes, codes[held_out], importance)
                probabilities = decisions.reweighted(probabilities, correction)
                thresholds, score = decisions.tune(probabilities, codes[held_out], importance, metric)
            else:
                thresholds = priors if isinstance(self.threshold, str) else self._fixed(classes, positive)
            costs = decisions.threshold_costs(thresholds)
        if isinstance(self.threshold, str) and self.threshold == "recall" and score is not None and score < 0:
            warn(f"No threshold reaches a precision of {self.min_precision:g}. This one comes nearest.")

        self.estimator_, self.classes_, self.priors_, self.correction_ = fitted, classes, priors, correction
        self.costs_, self.best_score_ = costs, score
        self.threshold_ = (
            thresholds if positive is None or thresholds is None else float(thresholds[positive])
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        """Probabilities for classes as common as `priors_`. The threshold does not change them."""
        check_is_fitted(self)
        return decisions.reweighted(self.estimator_.predict_proba(X), self.correction_)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The decision of least expected cost."""
        probabilities = self.predict_proba(X)
        if isinstance(self.threshold_, float) and (positive := self._positive(self.classes_)) is not None:
            places = np.where(probabilities[:, positive] > self.threshold_, positive, 1 - positive)
        else:
            places = decisions.cheapest(probabilities, self.costs_)
        return choose_labels(self.classes_, places, probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, which moving a threshold usually lowers."""
        return accuracy(self.predict(X), *labelled_rows(self.estimator_, X, y, sample_weight))

    @available_if(lambda self: hasattr(self.estimator, "summary"))
    def summary(self, *arguments: Any, **options: Any) -> Any:
        """That of the estimator, with the threshold."""
        check_is_fitted(self)
        threshold = "by cost" if self.threshold_ is None else self.threshold_
        shown = (
            ", ".join(f"{each:.4g}" for each in threshold) if isinstance(threshold, np.ndarray) else threshold
        )
        return self.estimator_.summary(*arguments, **options).with_facts({"Threshold": shown})

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED and "estimator_" in vars(self):
            if name in ("predict_interval", "marginal_effects") and np.ptp(self.correction_) > 1e-12:
                raise AttributeError(
                    f"{name} would not describe the corrected probabilities. Ask estimator_."
                )
            return getattr(self.estimator_, name)
        return object.__getattribute__(self, name)

    def _check_parameters(self) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"estimator must have predict_proba, and {self.estimator!r} has none. Wrap it in "
                "sklearn.calibration.CalibratedClassifierCV."
            )
        is_name = isinstance(self.threshold, str)
        if is_name and self.threshold not in (names := ("prior", *decisions.METRICS)):
            raise ValueError(
                f"threshold must be a number, a function or one of {listing(names)}; got {self.threshold!r}."
            )
        if self.costs is not None and not (is_name and self.threshold == "prior"):
            raise ValueError("costs settle the threshold. Give either costs or threshold, not both.")
        if not (isinstance(self.beta, Real) and 0 < self.beta < np.inf):
            raise ValueError(f"beta must be a number above 0; got {self.beta!r}.")
        if not (isinstance(self.min_precision, Real) and 0 <= self.min_precision <= 1):
            raise ValueError(f"min_precision must be a number between 0 and 1; got {self.min_precision!r}.")

    def _positive(self, classes: Array) -> int | None:
        if self.pos_label is None:
            return 1 if len(classes) == 2 else None
        if len(classes) > 2 or self.pos_label not in classes.tolist():
            raise ValueError(
                f"pos_label must be one of two classes; got {self.pos_label!r}, "
                f"and y has {listing(classes.tolist())}."
            )
        return int(classes.tolist().index(self.pos_label))

    def _fixed(self, classes: Array, positive: int | None) -> Array:
        if not isinstance(self.threshold, Real):
            return read_shares(self.threshold, classes, "threshold", any_sum=True)
        value = float(self.threshold)
        if positive is None or not 0 <= value <= 1:
            raise ValueError(
                "A threshold that is one number must be between 0 and 1, and needs two classes. For more, "
                f"give one per class; got {value!r} and {len(classes)} classes."
            )
        return np.where(np.arange(2) == positive, value, 1 - value)

    def _metric(self, positive: int | None, classes: Array, codes: Array, weights: Array) -> Any:
        if isinstance(self.threshold, str):
            return decisions.Metric(self.threshold, positive, self.beta, self.min_precision)
        options = {} if np.allclose(weights, weights[0]) else {"sample_weight": weights}
        return lambda places: self.threshold(classes[codes], classes[places], **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _read_costs(given: Any, n_classes: int) -> tuple[Array, Array | None]:
    """The matrix; and for two classes, the thresholds that it comes to."""
    costs = as_floats(given, "costs")
    if costs.shape != (n_classes, n_classes) or not np.isfinite(costs).all():
        raise ValueError(
            f"costs must be a {n_classes} x {n_classes} matrix of finite numbers, with the truth in rows and "
            f"the decision in columns; got shape {costs.shape}."
        )
    regrets = costs - costs.diagonal()[:, None]
    if (regrets < 0).any() or not regrets.any():
        raise ValueError(
            "In each row of costs the right decision, on the diagonal, must cost least. Negate gains."
        )
    return costs.copy(), regrets.sum(axis=0) / regrets.sum() if n_classes == 2 else None
