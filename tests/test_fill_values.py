"""Huge codes for missing numbers, such as 1e20: a fit is right, or refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import STORAGES, draw
from sklearn.base import clone

import lineal
from lineal.design.dense import Dense
from lineal.fitting.fill_values import FillValues
from lineal.sources.memory import MemorySource
from lineal.tables import parts

SEPARABLE = [
    ("binomial", lineal.LogisticRegression()),
    ("binomial", lineal.LogisticRegression(C=np.inf)),
    ("binomial", lineal.LogisticRegression(l1_ratio=1)),
    ("multinomial", lineal.LogisticRegression()),
    ("binomial", lineal.GLM("binomial", link="probit")),
    ("poisson", lineal.GLM("poisson")),
]
LOWEST_FLOAT32 = float(np.finfo(np.float32).min)


def data(family, n_rows=500):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    return X, draw(random, family, X @ [0.7, 0.2, -0.3, 0])


@pytest.mark.parametrize("storage", ["c", "csr"])
@pytest.mark.parametrize("columns", [[0], [0, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("fill", [1e9, 1e14, 1e20, 1e100])
@pytest.mark.parametrize(("family", "model"), SEPARABLE)
def test_a_well_predicted_row_hides_no_column(family, model, fill, columns, storage):
    X, y = data(family)
    expected = clone(model).fit(X[1:], y[1:])
    X[0, columns] = -fill
    y[0] = 0 if isinstance(model, lineal.GLM) else expected.predict(X[:1])[0]  # So the row costs nothing.
    assert_allclose(clone(model).fit(STORAGES[storage](X), y).coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize(("family", "model"), [*SEPARABLE, ("gaussian", lineal.Ridge())])
def test_rows_of_every_response_turn_their_column_into_a_flag(family, model):
    X, y = data(family)
    flagged = X.copy()
    X[:30, 0], flagged[:, 0] = 1e20, 1e6 * (np.arange(len(X)) < 30)
    found, expected = (clone(model).fit(each, y) for each in (X, flagged))
    assert_allclose(found.coef_[..., 1:], expected.coef_[..., 1:], atol=1e-5)
    assert_allclose(found.predict(X), expected.predict(flagged), atol=1e-5)


def test_a_member_of_a_reduction_is_not_misled():
    X, y = data("multinomial")
    expected = lineal.OneVsRestClassifier(lineal.LogisticRegression()).fit(X[1:], y[1:])
    X[0, 0] = 1e20
    y[0] = expected.predict(X[:1])[0]
    found = lineal.OneVsRestClassifier(lineal.LogisticRegression()).fit(X, y)
    assert_allclose(found.estimators_[int(y[0])].coef_, expected.estimators_[int(y[0])].coef_, atol=1e-5)


@pytest.mark.parametrize("fill", [1e20, LOWEST_FLOAT32])
@pytest.mark.parametrize(
    ("family", "model"),
    [
        *SEPARABLE,
        ("binomial", lineal.LogisticRegression(firth=True)),
        ("gamma", lineal.GLM("gamma", alpha=0.1)),
        ("gaussian", lineal.LinearRegression()),
        ("gaussian", lineal.Ridge()),
        ("gaussian", lineal.RidgeCV()),
        ("gaussian", lineal.Lasso(0.01)),
        ("gaussian", lineal.LassoCV()),
        ("binomial", lineal.LogisticRegressionCV(Cs=3, cv=2)),
        ("multinomial", lineal.LinearDiscriminantAnalysis()),
        ("multinomial", lineal.OneVsOneClassifier(lineal.LogisticRegression())),
    ],
)
def test_rows_that_fill_several_columns_are_refused(family, model, fill):
    X, y = data(family)
    X[::10, :3] = fill
    with pytest.raises(ValueError, match=r"huge values in 'red', 'green', 'blue', beside.*NaN"):
        clone(model).fit(pd.DataFrame(X, columns=["red", "green", "blue", "height"]), y)


@pytest.mark.parametrize("case", ["most rows", "large response", "partial_fit"])
def test_other_ways_to_lose_columns_are_refused(case):
    X, y = data("gaussian")
    X[: 420 if case == "most rows" else 50, :3] = 1e15
    model = lineal.Ridge(solver="sgd") if case == "partial_fit" else lineal.Ridge()
    with pytest.raises(ValueError, match="huge values in 'x0', 'x1', 'x2', beside"):
        getattr(model, "partial_fit", model.fit)(X, y * (1e9 if case == "large response" else 1))


def test_a_refused_part_leaves_no_trace():
    X, y = data("gaussian")
    filled = np.where(np.arange(len(X))[:, None] < 50, 1e20, X)
    model, expected = (lineal.Ridge(solver="sgd", random_state=0).partial_fit(X, y) for _ in range(2))
    with pytest.raises(ValueError, match="huge values"):
        model.partial_fit(filled, y)
    assert_allclose(model.partial_fit(X, y).coef_, expected.partial_fit(X, y).coef_, rtol=1e-12)


@pytest.mark.parametrize("residue", [0, 1e-14])
def test_rare_large_amounts_are_no_fill_values(residue):
    X, y = data("multinomial", 3000)
    random = np.random.default_rng(1)
    X[:, 3] = random.lognormal(17, 1, 3000) * (random.random(3000) < 0.01) * (y < 2)
    expected = lineal.LogisticRegression().fit(X, y).predict_proba(X)
    X[:, 3] += residue * random.normal(size=3000)
    assert_allclose(lineal.LogisticRegression().fit(X, y).predict_proba(X), expected, atol=1e-4)
    if not residue:
        assert FillValues(MemorySource(Dense(X, np.zeros(5), 1.0), y)).far_rows is None


def test_one_row_against_the_slopes_of_several_classes_is_refused():
    X, y = data("multinomial")
    model = lineal.LogisticRegression().fit(X, y)
    X[0, 0], y[0] = 1e20, model.classes_[model.coef_[:, 0].argmin()]
    with pytest.raises(ValueError, match="huge values in 'x0', beside"):
        model.fit(X, y)


def test_columns_that_are_filled_in_different_rows_are_fitted():
    X, y = data("gaussian")
    X[:20, 0], X[10:30, 1] = 1e20, 1e20
    flags = np.column_stack([X[:, :2] > 1e19, X[:, 2:]])
    assert_allclose(
        lineal.LinearRegression().fit(X, y).predict(X), lineal.Ridge(0).fit(flags, y).predict(flags)
    )


def test_heavy_tails_are_no_fill_values():
    random = np.random.default_rng(1)
    amount = random.lognormal(0, 6, 5000)
    X = np.column_stack([amount, amount * random.lognormal(size=5000), random.normal(size=5000)])
    y = draw(random, "binomial", X[:, 2] + np.minimum(amount, 30) / 3 - 1)
    model = lineal.LogisticRegression(C=np.inf).fit(X, y)
    terms = X.T * (model.predict_proba(X)[:, 1] - y)
    assert (np.abs(terms.sum(axis=1)) < 1e-6 * np.abs(terms).sum(axis=1)).all()


def test_files_are_judged_like_rows_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SMALL_BYTES", 0)
    X, y = data("binomial")
    expected = lineal.GLM("binomial").fit(X[1:], y[1:]).coef_
    X[0, :2], y[0] = 1e20, 1
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    frame[:200].to_parquet(tmp_path / "1.parquet")
    frame[200:].to_parquet(tmp_path / "2.parquet")
    assert_allclose(lineal.fit("y ~ .", tmp_path, family="binomial").coef_.ravel(), expected, atol=1e-6)
    frame.loc[200::10, ["a", "b"]] = 1e20
    frame[200:].to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="huge values in 'a', 'b', beside"):
        lineal.fit("y ~ .", tmp_path, family="binomial")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_entry_that_overflows_is_named_also_outside_the_sample(family):
    X, y = data(family, 60_000)
    X[30_001, 0], y[30_001] = 1e200, 0
    with pytest.raises(ValueError, match=r"values beyond 1e\+150 in column 'x0'"):
        lineal.GLM(family).fit(X, y)


@pytest.mark.parametrize("unit", [1e-140, 1e-100, 1e140])
@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_a_group_lasso_is_the_same_in_any_unit(family, unit):
    X, y = data(family)
    model = lineal.GLM(family, alpha=0.02, l1_ratio=1, group_lasso=[0, 0, 1, 1])
    expected = model.fit(X, y).coef_
    assert_allclose(model.set_params(alpha=0.02 * unit).fit(X * unit, y).coef_ * unit, expected, atol=1e-6)
