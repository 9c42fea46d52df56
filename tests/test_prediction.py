"""Predictions are the same by every way in, in one piece or in many."""

import gc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.exceptions import NotFittedError

import lineal
from lineal.runtime.startup import collection_paused

random = np.random.default_rng(0)
MANY = (random.normal(size=(70_000, 3)) * (random.random((70_000, 3)) < 0.7)).astype(np.float32).astype(float)
STORAGES = [np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_matrix, pd.DataFrame]


def by_hand(model, coef, intercept, classes=None):
    model.coef_, model.intercept_ = coef, intercept
    if classes is not None:
        model.classes_ = classes
    return model


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n_classes", [2, 5, 40])
def test_classes_of_many_rows(n_classes, storage):
    X, outputs = MANY[: 140_000 // n_classes], 1 if n_classes == 2 else n_classes
    coef, intercept = random.normal(size=(outputs, 3)), random.normal(size=outputs)
    model = by_hand(lineal.LogisticRegression(), coef, intercept, 10 + np.arange(n_classes))
    eta = X @ coef.T + intercept
    expected = special.softmax(np.column_stack([0 * eta, eta]) if outputs == 1 else eta, axis=1)
    for rows in (slice(1), slice(None)):
        given = storage(X[rows])
        probabilities = model.predict_proba(given)
        assert probabilities.flags.c_contiguous
        assert np.allclose(probabilities, expected[rows], rtol=1e-12, atol=0)
        assert_array_equal(model.predict(given), 10 + expected[rows].argmax(axis=1))


def test_many_sparse_columns_are_summed_in_spans():
    X = sparse.csc_array(random.poisson(1.0, (12_000, 90)) * (np.arange(90) % 30 > 0), dtype=float)
    coef, model = random.normal(size=90), lineal.LogisticRegression().fit([[0] * 90, [1] * 90], [0, 1])
    assert_allclose(by_hand(model, coef[None], np.ones(1)).decision_function(X), X @ coef + 1, atol=1e-12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_one_row_of_a_frame_is_read_like_many(frame):
    model = lineal.LinearRegression().fit(frame({"a": [0.0, 1, 0], "b": [0, 0, 1]}), [1, 3, 11])
    for row in ({"a": [2.0], "b": [3]}, {"b": [3.0], "a": [2.0]}, {"a": [2], "b": [3], "c": ["text"]}):
        assert_allclose(model.predict(frame(row)), [35])
    for value, message in ((None, "missing values"), (np.nan, "missing values"), ("3", "held numbers")):
        with pytest.raises(ValueError, match=message):
            model.predict(frame({"a": [2.0], "b": [value]}))


def test_a_tie_goes_to_the_first_class():
    model = by_hand(lineal.LogisticRegression(), np.zeros((4, 3)), np.array([0.0, 1, 1, 0]), np.arange(4))
    assert (model.predict(MANY) == 1).all()


def test_offsets_and_gaps_keep_their_rows():
    X, offset = MANY.copy(), random.normal(size=len(MANY))
    model = lineal.PoissonRegressor(missing="drop").fit(X[:50], np.arange(50) % 4, offset=offset[:50])
    X[[3, 69_000], 1] = np.nan
    assert_allclose(model.predict(X, offset), np.exp(X @ model.coef_ + model.intercept_ + offset))


@pytest.mark.parametrize("storage", STORAGES)
def test_a_bad_value_is_named_even_where_its_coefficient_is_zero(storage):
    X = MANY.copy()
    X[[5, 69_000], 2] = np.nan
    with pytest.raises(ValueError, match=r"'x2' \(2 rows\)"):
        by_hand(lineal.Lasso(), np.array([1.0, 2.0, 0.0]), 0.0).predict(storage(X))


def test_a_mean_that_overflows_is_reported():
    with pytest.warns(lineal.LinealWarning, match="1 row"):
        assert by_hand(lineal.GammaRegressor(), np.ones(1), 0.0).predict([[0], [1e4]]).tolist() == [1, np.inf]


def test_coefficients_set_by_hand_can_be_scored():
    X, y = MANY[:20], np.exp(MANY[:20, 0] + 1)
    assert by_hand(lineal.PoissonRegressor(), np.array([1.0, 0, 0]), 1.0).score(X, y) == pytest.approx(1)
    assert (
        by_hand(lineal.RidgeClassifier(), [[1, 0, 0]], [0], np.array([False, True])).score(X, y > np.e) == 1
    )
    with pytest.raises(NotFittedError):
        lineal.Ridge().predict(X)


def test_a_pause_leaves_the_collector_as_it_was():
    with collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()
