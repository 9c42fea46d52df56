"""From a fitted estimator to the plain data of `lineal.export`."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

import lineal
from lineal.estimators.members import Constant
from lineal.export.format.record import Record
from lineal.export.format.values import write_value
from lineal.export.predictors import Classifier, Moved, Predictor, Reduced, Regression
from lineal.export.refusal import Unsupported

REGRESSORS = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("GLM", "GLMCV", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
)
CLASSIFIERS = ("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "LinearDiscriminantAnalysis")
REDUCTIONS = ("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier")
NAMES = (*REGRESSORS, *CLASSIFIERS, *REDUCTIONS, "ThresholdMovingClassifier")
FROZEN, CONSTANT = "frozen", "constant"

# A file's name for each result, and the attribute that holds it today. The names on the left never change.
# `cv_results_` is not among them, since it has an entry for every training row.
RESULTS = {
    "formula": "formula_",
    "family": "family_",
    "labels": "classes_",
    "has_intercept": "_has_intercept",
    "dropped_rows": "n_dropped_",
    "aliased": "aliased_",
    "separated": "separated_",
    "rank": "rank_",
    "solver": "solver_",
    "iterations": "n_iter_",
    "loss_curve": "loss_curve_",
    "duality_gap": "dual_gap_",
    "alpha": "alpha_",
    "C": "C_",
    "l1_ratio": "l1_ratio_",
    "tried_alphas": "alphas_",
    "tried_Cs": "Cs_",
    "tried_l1_ratios": "l1_ratios_",
    "fold_errors": "error_path_",
    "fold_scores": "scores_",
    "fold_coefficients": "coefs_paths_",
    "best_score": "best_score_",
    "priors": "priors_",
    "class_means": "means_",
    "overall_mean": "xbar_",
    "within_covariance": "covariance_",
    "directions": "scalings_",
    "explained_variance": "explained_variance_ratio_",
    "shrinkage": "shrinkage_",
    "sparse_labels": "_has_sparse_labels",
    "code_distance": "min_distance_",
    "correctable_errors": "correctable_errors_",
    "thresholds": "threshold_",
}


def predictor_of(estimator: Any) -> Any:
    """A `Predictor`; or for the constant member of a reduction, its log odds."""
    if isinstance(estimator, FrozenEstimator):
        return predictor_of(estimator.estimator)
    if isinstance(estimator, Constant):
        return float(estimator.margin)
    name, state = _name(estimator), vars(estimator)
    if name in REGRESSORS:
        return Regression(estimator.model_)
    if name in CLASSIFIERS and "decoder_" not in state:
        return Classifier(estimator.model_, estimator.classes_, state.get("_label_dtype"))
    check_is_fitted(estimator)
    if "decoder_" in state:
        problems = estimator.model_ if "coef_" in state else tuple(map(predictor_of, estimator.estimators_))
        return Reduced(problems, estimator.classes_, estimator.decoder_, state.get("_label_dtype"))
    return _moved(estimator)


def _moved(estimator: Any) -> Predictor:
    base, positive = predictor_of(estimator.estimator_), estimator._positive(estimator.classes_)
    threshold = estimator.threshold_ if isinstance(estimator.threshold_, float) else None
    return Moved(
        base, estimator.correction_, estimator.costs_, threshold, 1 if positive is None else positive
    )


def record_of(estimator: Any, is_fitted: bool = True) -> Record:
    if isinstance(estimator, FrozenEstimator):
        return Record(FROZEN, {}, parts=(record_of(estimator.estimator),) if is_fitted else ())
    if isinstance(estimator, Constant):
        return Record(CONSTANT, {})
    name, parameters, state = _name(estimator), estimator.get_params(deep=False), vars(estimator)
    base = record_of(parameters.pop("estimator"), False) if "estimator" in parameters else None
    parameters = {key: _storable(key, value) for key, value in parameters.items()}
    if not is_fitted:
        return Record(name, parameters, base)
    results = {key: state[attribute] for key, attribute in RESULTS.items() if attribute in state}
    if name not in REGRESSORS:
        del results["labels"]  # The predictor has them.
    parts = state.get("estimators_", [state["estimator_"]] if "estimator_" in state else [])
    return Record(name, parameters, base, results, state.get("statistics_", ()), tuple(map(record_of, parts)))


def _name(estimator: Any) -> str:
    """A subclass may predict in its own way, so only our very classes will do."""
    name = type(estimator).__name__
    if name not in NAMES or type(estimator) is not getattr(lineal, name):
        raise Unsupported(f"{type(estimator).__module__}.{name} is not one of lineal's estimators")
    return name


def _storable(name: str, value: Any) -> Any:
    """Code, and folds that list the rows, give way to a note. A new fit then stops and shows it."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if name != "cv" or isinstance(value, int | np.integer | str | None):
        try:
            write_value(value)
        except Unsupported:
            pass
        else:
            return value
    return f"<not saved: {getattr(value, '__name__', type(value).__name__)}>"
