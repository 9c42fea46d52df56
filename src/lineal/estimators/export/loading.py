"""`lineal.load`: from a model file back to an estimator."""

import os
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

import lineal
from lineal.estimators.export.saving import (
    CLASSIFIERS,
    CONSTANT,
    FROZEN,
    NAMES,
    REDUCTIONS,
    REGRESSORS,
    RESULTS,
)
from lineal.estimators.members import Constant
from lineal.estimators.parameters import check_parameters
from lineal.export.format.fields import Damage
from lineal.export.format.record import Record
from lineal.export.model_file import SavedModel, read_model, reporting_damage
from lineal.export.predictors import Classifier, Moved, Reduced, Regression
from lineal.losses.families import Family
from lineal.model import LinearModel
from lineal.runtime.errors import listing


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that a model's `save` wrote. No code in it is ever run. See `docs/deployment.md`.

    Returns
    -------
    A fitted estimator of the saved class, with the same parameters, predictions and summary.

    Raises
    ------
    ValueError
        If the file is damaged, too large, or of a newer format.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.json")
    ...     lineal.Ridge(alpha=2.0).fit([[0], [2]], [0, 4]).save(path)
    ...     model = load(path)
    >>> model, model.predict([[3]]).round(6)
    (Ridge(alpha=2.0), array([4.]))
    """
    saved = read_model(path)
    with reporting_damage(path):
        return restored(saved)


def restored(saved: SavedModel) -> Any:
    _require(saved.record.name != FROZEN, "the estimator is only a wrapper")
    return _fitted(saved.record, saved.predictor)


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise Damage(complaint)


def _unfitted(record: Record, frozen: Any = None) -> Any:
    if record.name == FROZEN and frozen is not None:
        return frozen
    _require(record.name in NAMES, f"the estimator {record.name[:80]!r} is unknown")
    kind, parameters = getattr(lineal, record.name), dict(record.parameters)
    known = kind._get_param_names()
    _require(("estimator" in known) == bool(record.base), f"the base does not suit a {record.name}")
    if record.base:
        parameters["estimator"] = _unfitted(record.base, frozen)
    if unknown := sorted(parameters.keys() - known):
        raise Damage(f"a {record.name} has no parameter {listing(unknown)}")
    return kind(**parameters)


def _fitted(record: Record, predictor: Any) -> Any:
    name, count = record.name, len(record.parts)
    if name == FROZEN and count == 1:
        return FrozenEstimator(_fitted(record.parts[0], predictor))
    if name == CONSTANT and isinstance(predictor, float):
        return Constant(predictor)
    is_joint = isinstance(predictor, Reduced) and isinstance(predictor.problems, LinearModel)
    names: Any = {
        Regression: REGRESSORS,
        Classifier: CLASSIFIERS,
        Reduced: REDUCTIONS + CLASSIFIERS[:2] * is_joint,
        Moved: ("ThresholdMovingClassifier",),
    }.get(type(predictor), ())
    inner = _inner(predictor)
    _require(name in names and count == len(inner), f"the estimator {name[:80]!r} does not suit the model")
    parts = [_fitted(*pair) for pair in zip(record.parts, inner, strict=True)]
    estimator = _unfitted(record, parts[0] if parts else None)
    if unknown := sorted((record.results or {}).keys() - RESULTS.keys()):
        raise Damage(f"the result {listing(unknown)} is unknown")
    state = vars(estimator)
    state.update({RESULTS[key]: value for key, value in (record.results or {}).items()})
    if record.statistics:
        state["statistics_"] = record.statistics
    if predictor.classes is not None:
        state["classes_"] = predictor.classes
    if name in (*REDUCTIONS, "RidgeClassifier"):
        state["_label_dtype"] = predictor.label_dtype
    if isinstance(predictor, Moved):
        state.update(estimator_=parts[0], correction_=predictor.correction, costs_=predictor.costs)
    else:
        _set_linear(estimator, predictor, is_joint)
    if isinstance(predictor, Reduced):
        state.update(estimators_=parts, code_book_=predictor.decoder.code, decoder_=predictor.decoder)
    if name in REDUCTIONS:
        state.update(n_classes_=len(predictor.classes), multilabel_=predictor.label_dtype is not None)
    _check(estimator, predictor)
    return estimator


def _inner(predictor: Any) -> list[Any]:
    """What the `parts` of a record predict with."""
    if not isinstance(predictor, Reduced):
        return [predictor.base] if isinstance(predictor, Moved) else []
    if not isinstance(model := predictor.problems, LinearModel):
        return list(model)
    rows = np.atleast_2d(model.coef.T)
    return [
        Classifier(model._replace(coef=coef, intercept=intercept), np.arange(2))
        for coef, intercept in zip(rows, np.resize(model.intercept, len(rows)), strict=True)
    ]


def _set_linear(estimator: Any, predictor: Any, is_joint: bool) -> None:
    state, name, model = vars(estimator), type(estimator).__name__, predictor.model
    schema = model.schema
    state["n_features_in_"] = schema.n_columns
    if schema.has_names and all(isinstance(each, str) for each in schema.column_names):
        state["feature_names_in_"] = np.array(schema.column_names, object)
    if name not in REDUCTIONS:
        state.update(schema_=schema, link_=model.link, offsets_=model.offsets)
        state.update(unseen=model.unseen, missing=model.missing)
    elif not is_joint:
        return
    coef, intercept = model.coef.T, model.intercept
    if name not in REGRESSORS:
        coef, intercept = coef if name == "RidgeClassifier" else np.atleast_2d(coef), np.atleast_1d(intercept)
    state.update(coef_=coef, intercept_=intercept)


def _check(estimator: Any, predictor: Any) -> None:
    """Parameters and results are free in form. What matters is that the estimator's own code accepts them."""
    state, name = vars(estimator), type(estimator).__name__
    try:
        if name == "LinearDiscriminantAnalysis":
            estimator._check_parameters()
            shape = len(predictor.model.coef), len(estimator.explained_variance_ratio_)
            is_valid = np.dot(estimator.xbar_, estimator.scalings_[:, : shape[1]]).shape == shape[1:]
            _require(is_valid and len(estimator.scalings_) == shape[0], "its directions have the wrong shape")
            estimator.summary()
        else:
            check_parameters(estimator)
        if isinstance(predictor, Moved):
            is_cut = isinstance(estimator.threshold_, float)
            found = estimator.threshold_ if is_cut else None, estimator._positive(predictor.classes)
            is_same = found[0] == predictor.threshold and found[1] in (None, predictor.positive)
            _require(is_same, "its threshold is not that of the model")
        elif name in REDUCTIONS:
            is_valid = type(state.get("_has_sparse_labels")) is bool or not estimator.multilabel_
            _require(is_valid, "sparse_labels must be true or false")
        else:
            is_valid = type(estimator._has_intercept) is bool and type(estimator.n_dropped_) is int
            _require(is_valid, "its intercept or dropped rows are unclear")
            findings = state.get("aliased_", []) + state.get("separated_", [])
            _require(all(type(each) is str for each in findings), "its findings are not names")
            if hasattr(estimator, "_family"):
                _require(isinstance(estimator.family_, Family), "it has no family")
        if "statistics_" in state:
            _check_statistics(estimator)
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise Damage(f"the {name} is inconsistent ({str(error).rstrip('.')})") from None


def _check_statistics(estimator: Any) -> None:
    from lineal.estimators.inference.description import describe

    description, statistics = describe(estimator), estimator.statistics_
    count = len(description.estimates(None, statistics[0].is_penalised).values)
    sizes = [None if each.covariance is None else len(each.covariance.root) for each in statistics]
    is_valid = set(sizes) in ({None}, {count / len(sizes)}) and len(sizes) in (1, description.slopes.shape[1])
    _require(is_valid, "its covariance does not suit its coefficients")
    with np.errstate(all="ignore"):
        description.summary(statistics, 0.95)
