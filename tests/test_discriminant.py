import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer

from lineal import CollinearityWarning, LogisticRegression, SeparationWarning
from lineal import LinearDiscriminantAnalysis as LDA
from lineal.classification import discriminant, shrinkage

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="no public data beside the repository")


def blobs(n_rows=120, width=5, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = random.choice(n_classes, n_rows, p=np.arange(2, n_classes + 2) / np.arange(2, n_classes + 2).sum())
    X = random.normal(size=(n_rows, width)) + random.normal(size=(n_rows, 1))
    return (X + random.normal(size=(n_classes, width))[y]) * random.uniform(0.5, 3, width), y


def assert_same(model, other, X, other_X=None, tol=1e-8):
    other_X = X if other_X is None else other_X
    assert_allclose(model.decision_function(X), other.decision_function(other_X), rtol=tol, atol=tol)
    assert_allclose(model.transform(X), other.transform(other_X), rtol=tol, atol=tol)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("equal_priors", [False, True])
def test_attributes_are_those_of_scikit_learn(n_classes, equal_priors):
    X, y = blobs(n_classes=n_classes)
    options = {"priors": np.full(n_classes, 1 / n_classes) if equal_priors else None}
    ours, peer = LDA(**options).fit(X, y), Peer(**options).fit(X, y)
    for name in ("coef_", "intercept_", "means_", "priors_", "xbar_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-10, strict=True)
    assert_allclose(np.abs(ours.transform(X)), np.abs(peer.transform(X)), atol=1e-9)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("shape", [(120, 5), (40, 150)])
@pytest.mark.parametrize(
    "options", [{"shrinkage": 0.3}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}]
)
def test_shrinkage_is_that_of_scikit_learn(shape, options):
    X, y = blobs(*shape)
    ours, peer = LDA(store_covariance=True, **options).fit(X, y), Peer("lsqr", **options).fit(X, y)
    assert_allclose(ours.covariance_, peer.covariance_, atol=1e-10)
    assert_allclose(ours.coef_ - ours.coef_[0], peer.coef_ - peer.coef_[0], atol=1e-9)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-8)


def test_projection_whitens_classes_and_orders_directions():
    X, y = blobs(n_classes=4)
    model = LDA(n_components=2).set_output(transform="pandas").fit(X, y)
    scores = model.transform(X)
    assert list(scores) == ["lineardiscriminantanalysis0", "lineardiscriminantanalysis1"]
    centres = scores.groupby(y).transform("mean")
    assert_allclose(np.cov((scores - centres).T, ddof=0), np.eye(2), atol=1e-10)
    between, ratios = centres.var().to_numpy(), model.explained_variance_ratio_
    assert between[0] > between[1]
    assert_allclose(between / between.sum(), ratios / ratios.sum())


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"shrinkage": "auto"}, {"shrinkage": 0.2, "standardize": True}])
def test_units_and_offsets_do_not_matter(form, options):
    X, y = blobs()
    moved = form(X * [3600, 1e-9, 1, 1e7, 1] + [1.7e9, 0, 1e6, 0, 0])
    assert_same(LDA(**options).fit(moved, y), LDA(**options).fit(X, y), moved, X, tol=1e-7)


def test_classes_years_apart_and_seconds_wide():
    X, y = blobs(n_classes=2)
    near = LDA(store_covariance=True).fit(X, y)
    X[:, 0] += 1.7e9 + 3e8 * y
    gap = np.diff(near.means_, axis=0)[0] + [3e8, 0, 0, 0, 0]
    assert_allclose(LDA().fit(X, y).coef_[0], np.linalg.solve(near.covariance_, gap), rtol=1e-5)


@pytest.mark.parametrize("shape", [(90, 5), (30, 140)])
@pytest.mark.parametrize("intensity", [0.1, "auto"])
def test_weights_are_repeats(shape, intensity):
    X, y = blobs(*shape)
    copies = np.random.default_rng(1).integers(0, 4, len(y))
    repeated = LDA(shrinkage=intensity).fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_same(LDA(shrinkage=intensity).fit(X, y, sample_weight=copies), repeated, X)


@pytest.mark.parametrize("intensity", [0.1, "auto"])
def test_sparse_rows_that_are_never_spelled_out(monkeypatch, intensity):
    X, y = blobs(60, 200)
    X *= np.random.default_rng(2).random(X.shape) < 0.1
    X[:, 0] = 1e6 + np.sin(np.arange(60))
    X[:, 1] = (y == 1) * (1e4 + np.cos(np.arange(60)))
    expected = LDA(shrinkage=intensity).fit(X, y)
    monkeypatch.setattr(discriminant, "_SPELLED_OUT", 0)
    assert_same(LDA(shrinkage=intensity).fit(sparse.csr_array(X), y), expected, X, tol=1e-6)


def test_ledoit_wolf_in_several_passes(monkeypatch):
    X, y = blobs()
    expected = LDA(shrinkage="auto").fit(X, y)
    monkeypatch.setattr(shrinkage, "_MAX_ENTRIES", 50)
    assert_same(LDA(shrinkage="auto").fit(X, y), expected, X)


@pytest.mark.parametrize("intensity", [None, "auto"])
def test_factors_are_indicator_columns(intensity):
    X, y = blobs()
    frame = pd.DataFrame({"a": X[:, 0], "kind": pd.qcut(X[:, 1], 4, labels=list("pqrs")), "b": X[:, 2]})
    dummies = pd.get_dummies(frame, drop_first=intensity is None, dtype=float)
    dummies = dummies[["a", *dummies.columns[2:], "b"]].to_numpy()
    ours, plain = (LDA("lsqr", shrinkage=intensity).fit(each, y) for each in (frame, dummies))
    assert_same(ours, plain, frame, dummies)
    assert_allclose(ours.covariance_, plain.covariance_, atol=1e-12)
    assert_allclose(ours.means_, plain.means_, atol=1e-12)


def test_collinear_columns_are_named_and_change_nothing():
    X, y = blobs(5000)
    padded = np.column_stack([X, 0.1 * X[:, 0] - X[:, 1], np.full(len(y), 0.1)])
    with pytest.warns(CollinearityWarning, match="'x0', 'x1', 'x5', 'x6'"):
        model = LDA().fit(padded, y)
    assert_same(model, LDA().fit(X, y), padded, X)
    assert_allclose(model.coef_, Peer().fit(padded[:, :-1], y).coef_ @ np.eye(6, 7), atol=1e-8)


def test_a_column_constant_within_classes_decides_and_leaves_the_rest():
    X, y = blobs(3000)
    marked = np.column_stack([X, 0.1 + 0.7 * (y == 2)])
    with pytest.warns(SeparationWarning, match="'x5'"):
        model = LDA().fit(marked, y)
    assert model.separated_ == ["x5"]
    assert np.array_equal(model.predict(marked) == 2, y == 2)
    contrast = [-1, 1, 0]
    assert_allclose(
        model.decision_function(marked) @ contrast, LDA().fit(X, y).decision_function(X) @ contrast, atol=1e-3
    )


def test_more_columns_than_rows_without_shrinkage():
    X, y = blobs(140, 300)
    with pytest.warns(SeparationWarning, match="shrinkage='auto'"):
        model = LDA().fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shrinkage": 2}, "shrinkage must"),
        ({"solver": "gd"}, "solver must"),
        ({"n_components": 3}, "n_components cannot"),
        ({"priors": [0.5, 0.5]}, "priors"),
        ({"priors": [-1, 1, 1]}, "priors"),
        ({"shrinkage": 0.1, "covariance_estimator": OAS()}, "not both"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        LDA(**options).fit(*blobs())


@pytest.mark.parametrize("shape", [(50, 5), (20, 100)])
def test_missing_values_are_named(shape):
    X, y = blobs(*shape)
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match=r"missing.*'x2'"):
        LDA().fit(X, y)


def test_unbiased_divides_by_the_degrees_of_freedom():
    X, y = blobs()
    assert_allclose(LDA(unbiased=True).fit(X, y).coef_, LDA().fit(X, y).coef_ * 117 / 120)


@needs_data
@pytest.mark.parametrize("name", ["lda_iris", "lda_unequal_priors"])
def test_answers_of_r(name):
    cases = json.loads((DATA / "reference" / "r_reference.json").read_text())["cases"]
    case = next(each for each in cases if each["id"] == name)
    table = pd.read_csv(DATA / "reference" / case["data"])
    response, terms = case["formula"].split(" ~ ")
    X = table[terms.split(" + ")]
    model = LDA(unbiased=True).fit(X, table[response])
    assert_allclose(model.predict_proba(X), case["posterior"], atol=1e-10)
    assert_allclose(np.abs(model.scalings_), pd.DataFrame(case["scalings"]).abs(), rtol=1e-9)
    assert_allclose(np.abs(model.transform(X[:5])), np.abs(case["scores"]), rtol=1e-9)
    assert LDA().fit(X, table[response]).predict(X).tolist() == case["predicted_class"]


@needs_data
@pytest.mark.filterwarnings("ignore::lineal.CollinearityWarning")  # Two levels mark the same two melons.
@pytest.mark.parametrize("version", ["2.0", "3.0", "3.0a"])
@pytest.mark.parametrize("make", [LDA, LogisticRegression])
def test_watermelons(version, make):
    table = pd.read_csv(DATA / "watermelon" / f"watermelon_{version}.csv").drop(columns="编号")
    model = make().fit(table.drop(columns="好瓜"), table["好瓜"])
    assert model.classes_.tolist() == ["否", "是"]
    assert model.score(table, table["好瓜"]) > 9 / 17


def test_far_more_classes_than_columns():
    random = np.random.default_rng(0)
    y = np.arange(3000) % 300
    X = (random.normal(size=(300, 3))[y] * [3, 2, 1] + random.normal(size=(3000, 3))) * [1e-4, 1, 1e4]
    model = LDA().fit(X, y)
    scores = model.transform(X)
    centres = scores.reshape(10, 300, 3).mean(axis=0)
    within, between = (np.cov(each.T, bias=True) for each in (scores - centres[y], centres))
    assert_allclose(within, np.eye(3), atol=1e-9)
    assert_allclose(between / between.trace(), np.diag(model.explained_variance_ratio_), atol=1e-9)
