import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from lineal import CollinearityWarning, LogisticRegression


def separated(n_rows=40, width=3, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, width))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


def test_a_table_gets_half_a_count_in_each_cell():
    frame = pd.DataFrame({"group": list("aabbcc")})
    model = LogisticRegression(firth=True).fit(frame, [0, 1] * 3, sample_weight=[7, 0, 2, 5, 0, 1])
    assert_allclose(model.predict_proba(frame[::2])[:, 1], [0.5 / 8, 5.5 / 8, 1.5 / 2], rtol=1e-7)


def test_a_saturated_model_with_unequal_weights():
    X, y = separated(21, 20)
    weights = np.resize([0.01, 1, 30], 21)
    model = LogisticRegression(firth=True).fit(X, y, weights)
    assert_allclose(model.predict_proba(X)[:, 1], (weights * y + 0.5) / (weights + 1), rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n_rows", "width"), [(8, 3), (40, 3), (40, 20), (5000, 2)])
def test_the_modified_score_is_zero(n_rows, width, fit_intercept):
    X, y = separated(n_rows, width)
    offset = np.sin(np.arange(n_rows))
    model = LogisticRegression(C=np.inf, firth=True, fit_intercept=fit_intercept).fit(X, y, offset=offset)
    p = expit(model.decision_function(X, offset))
    A = np.column_stack([X, np.ones(n_rows)]) if fit_intercept else X
    leverage = np.square(np.linalg.qr(A * np.sqrt(p * (1 - p))[:, None])[0]).sum(axis=1)
    assert_allclose(A.T @ (y - p + leverage * (0.5 - p)), 0, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_units_and_collinear_columns_do_not_matter(form):
    X, y = separated()
    expected = LogisticRegression(firth=True).fit(X, y).predict_proba(X)
    moved = form(X * [3600, 1e-8, 1] + [1.7e9, 0, 0])
    assert_allclose(LogisticRegression(firth=True).fit(moved, y).predict_proba(moved), expected, atol=1e-6)
    doubled = form(X[:, [0, 1, 2, 0]])
    with pytest.warns(CollinearityWarning, match="'x0', 'x3'"):
        model = LogisticRegression(firth=True).fit(doubled, y)
    assert_allclose(model.predict_proba(doubled), expected, atol=1e-6)
    assert_allclose(model.coef_[0, 0], model.coef_[0, 3])


@pytest.mark.parametrize(
    "options", [{"C": 0.1}, {"l1_ratio": 1}, {"link": "probit"}, {"lower_bounds": 0}, {"solver": "sgd"}]
)
def test_what_firth_cannot_be_combined_with(options):
    with pytest.raises(ValueError, match=f"firth.*{next(iter(options))}"):
        LogisticRegression(firth=True, **options).fit(*separated())


def test_more_classes_need_a_reduction():
    with pytest.raises(ValueError, match="multi_class='ovr'"):
        LogisticRegression(firth=True).fit(separated()[0], np.arange(40) % 3)
