import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from lineal import (
    LinealWarning,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    OneVsOneClassifier,
    RidgeClassifier,
)
from lineal import ThresholdMovingClassifier as Moving


def rare(n_rows=3000):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 2))
    return X, (random.random(n_rows) < expit(X @ [1.5, -1] - 3.5)).astype(int)


def three(n_rows=1500):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 2))
    cumulative = softmax(X @ [[0, 2, 0], [0, 0, 2]] + [0, -2, -4], axis=1).cumsum(axis=1)
    return X, (random.random((n_rows, 1)) > cumulative).sum(axis=1)


@pytest.mark.parametrize("data", [rare, three])
def test_prior_rule_moves_decisions_and_not_probabilities(data):
    X, y = data()
    plain, moved = LogisticRegression().fit(X, y), Moving(LogisticRegression()).fit(X, y)
    assert_array_equal(moved.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(moved.predict(X), (plain.predict_proba(X) / np.bincount(y)).argmax(axis=1))


@pytest.mark.parametrize("costs", [[[0, 1], [50, 0]], [[-1, 3], [9, 2]], [[0, 1, 2], [8, 0, 1], [30, 5, 0]]])
def test_costs(costs):
    X, y = rare() if len(costs) == 2 else three()
    model = Moving(LogisticRegression(), costs=costs).fit(X, y)
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))


def test_fixed_thresholds():
    X, y = rare()
    labels = np.array(["ok", "fraud"])[y]
    model = Moving(LogisticRegression(), 0.2, pos_label="fraud").fit(X, labels)
    assert_array_equal(model.predict(X) == "fraud", model.predict_proba(X)[:, 0] > 0.2)
    assert not Moving(LogisticRegression(), 1).fit(X, y).predict(X).any()
    X, y = three()
    model = Moving(LogisticRegression(), {0: 5, 1: 2, 2: 1}).fit(X, y)
    assert_array_equal(model.predict(X), (model.predict_proba(X) / [5, 2, 1]).argmax(axis=1))


BALANCED = LogisticRegression(class_weight="balanced")


@pytest.mark.parametrize(
    "base",
    [
        BALANCED,
        make_pipeline(StandardScaler(), BALANCED),
        GridSearchCV(BALANCED, {"C": [1.0]}, cv=2),
        LinearDiscriminantAnalysis(priors=[0.5, 0.5]),
        GaussianNB(priors=[0.5, 0.5]),
    ],
    ids=lambda base: type(base).__name__,
)
def test_a_balanced_base_is_not_corrected_twice(base):
    X, y = rare()
    model = Moving(base).fit(X, y)
    assert_array_equal(model.predict(X), model.estimator_.predict(X))
    assert_allclose(model.predict_proba(X)[:, 1].mean(), y.mean(), rtol=0.15)


def test_weights_deep_inside_the_base_are_measured():
    X, y = three()
    model = Moving(OneVsOneClassifier(BALANCED)).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), rtol=1e-6)
    assert np.mean(model.predict(X) == model.estimator_.predict(X)) > 0.95


class Repeater(BaseEstimator):
    """A sampler by imbalanced-learn's protocol. It repeats class 1 until the classes are level."""

    def fit_resample(self, X, y):
        rows = np.append(np.flatnonzero(y == 0), np.resize(np.flatnonzero(y), np.sum(y == 0)))
        return X[rows], y[rows]


class Resampling(Pipeline):
    """As imbalanced-learn's, which may lag behind scikit-learn: samplers act in fit only."""

    def fit_resample(self, X, y):
        return self[0].fit_resample(X, y)

    def fit(self, X, y):
        self[-1].fit(*self.fit_resample(X, y))
        return self

    def predict(self, X):
        return self[-1].predict(X)

    def predict_proba(self, X):
        return self[-1].predict_proba(X)


def repeating(last):
    return Resampling([("sampler", Repeater()), ("last", last)])


def smote(last):
    pipeline = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    from imblearn.over_sampling import SMOTE

    return pipeline.make_pipeline(SMOTE(random_state=0), last)


@pytest.mark.parametrize("resampled", [repeating, smote])
def test_pipelines_that_resample(resampled):
    X, y = rare()
    model = Moving(resampled(LogisticRegression())).fit(X, y)
    assert_array_equal(model.predict(X), model.estimator_.predict(X))
    assert_allclose(model.predict_proba(X)[:, 1].mean(), y.mean(), rtol=0.15)
    last = Moving(LogisticRegression(), priors=np.bincount(y) / len(y))
    assert_allclose(resampled(last).fit(X, y).predict_proba(X), model.predict_proba(X))
    for final in (LinearDiscriminantAnalysis(), OneVsOneClassifier(LogisticRegression())):
        assert metrics.recall_score(y, resampled(final).fit(X, y).predict(X)) > 0.7


def test_other_priors_give_the_posterior_under_them():
    X, y = three()
    priors = [0.2, 0.3, 0.5]
    model = Moving(LinearDiscriminantAnalysis(), priors=priors).fit(X, y)
    assert_allclose(
        model.predict_proba(X), LinearDiscriminantAnalysis(priors=priors).fit(X, y).predict_proba(X)
    )


def recall_at_precision(y, predicted):
    return metrics.recall_score(y, predicted) * (
        metrics.precision_score(y, predicted, zero_division=0) >= 0.4
    )


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({"threshold": "f1"}, metrics.f1_score),
        ({"threshold": "fbeta", "beta": 3}, functools.partial(metrics.fbeta_score, beta=3)),
        ({"threshold": "balanced_accuracy"}, metrics.balanced_accuracy_score),
        ({"threshold": "recall", "min_precision": 0.4}, recall_at_precision),
        ({"threshold": lambda y, predicted: np.mean(y == predicted)}, metrics.accuracy_score),
    ],
)
def test_tuned_threshold_is_the_best_on_held_out_rows(options, metric):
    X, y = rare(250)
    model = Moving(LogisticRegression(), **options).fit(X, y)
    held_out = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")[:, 1]
    best = max(metric(y, held_out > cut) for cut in [*np.nextafter(held_out[y == 1], 0), 1])
    assert_allclose([metric(y, held_out > model.threshold_), model.best_score_], best)


def test_tuned_thresholds_of_three_classes():
    X, y = three()
    model = Moving(LogisticRegression(), "f1").fit(X, y)
    held_out = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")
    reached, plain = (
        metrics.f1_score(y, (held_out / by).argmax(axis=1), average="macro") for by in (model.threshold_, 1)
    )
    assert_allclose(reached, model.best_score_)
    assert reached > plain


def test_weights_are_repeats():
    X, y = rare(600)
    copies = np.random.default_rng(1).integers(0, 3, len(y))
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    for threshold in ("prior", "f1"):
        repeated = Moving(frozen, threshold).fit(X.repeat(copies, axis=0), y.repeat(copies))
        assert_allclose(Moving(frozen, threshold).fit(X, y, copies).threshold_, repeated.threshold_)


def test_formulas():
    X, y = rare(600)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "event": y})
    model = Moving(LogisticRegression(formula="event ~ a + b"), "f1").fit(frame)
    expected = Moving(LogisticRegression(), "f1").fit(X, y)
    assert_allclose(model.threshold_, expected.threshold_)
    assert model.score(frame) == expected.score(X, y)
    assert "Threshold" in str(model.summary())


def test_a_precision_out_of_reach_is_reported():
    X, y = rare(600)
    with pytest.warns(LinealWarning, match="No threshold reaches"):
        Moving(LogisticRegression(), "recall", min_precision=0.99).fit(np.sign(X), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": RidgeClassifier()}, "must have predict_proba"),
        ({"threshold": "auc"}, "threshold must"),
        ({"threshold": 1.5}, "between 0 and 1"),
        ({"threshold": 0.3, "costs": [[0, 1], [1, 0]]}, "not both"),
        ({"costs": [[0, 1]]}, "2 x 2"),
        ({"costs": [[1, 0], [0, 1]]}, "diagonal"),
        ({"priors": [0, 1]}, "above zero"),
        ({"pos_label": "yes"}, "pos_label"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        Moving(**{"estimator": LogisticRegression(), **options}).fit(*rare(300))
