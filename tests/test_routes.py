"""Each shortcut reaches the optimum, as a gradient written out here shows."""

import numpy as np
import pandas as pd
import pytest
from reference import draw, loss_gradient
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

import lineal
from lineal.design.sparse import Sparse
from lineal.fitting import costs, iteration, minimum_norm
from lineal.losses.softmax import cross_entropy
from lineal.runtime import memory
from lineal.solvers.direct import factor


@pytest.fixture
def only_kernels(monkeypatch):
    monkeypatch.delattr(iteration.Iteration, "solve")


def words(random, n_rows, width):
    X = sparse.random_array((n_rows, width), density=12 / width, rng=random, format="csr")
    return X, X @ random.normal(size=width)


def assert_stationary(X, residuals, coef, ridge, has_intercept=True, within=1e-6):
    size = np.abs(X.T @ residuals).max()
    assert np.abs(X.T @ residuals + ridge * coef).max() < within * size
    assert not has_intercept or np.abs(residuals.sum(axis=0)).max() < within * size


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_classes", [3, 40])
def test_cross_entropy_in_either_layout(order, n_classes):
    random = np.random.default_rng(0)
    eta = np.array(random.normal(size=(700, n_classes)) * random.choice([1, 900], (700, 1)), order=order)
    y, weights = random.integers(n_classes, size=700), random.uniform(size=700)
    value, slopes, shares = cross_entropy(eta, y.astype(float), weights)
    assert value == pytest.approx(weights @ (logsumexp(eta, axis=1) - eta[np.arange(700), y]), rel=1e-13)
    assert shares == pytest.approx(softmax(eta, axis=1), abs=1e-14)
    assert slopes == pytest.approx(weights[:, None] * (shares - np.eye(n_classes)[y]), abs=1e-14)
    eta[5, 1] = np.nan
    assert np.isnan(cross_entropy(eta, y.astype(float), weights)[0])


@pytest.mark.parametrize("has_intercept", [True, False])
def test_small_softmax(only_kernels, has_intercept):
    random = np.random.default_rng(1)
    y, weights = random.integers(4, size=120), random.uniform(0.1, 3, 120)
    frame = pd.DataFrame({"a": random.normal(y, 1), "b": random.choice(list("pqr"), 120)})
    model = lineal.LogisticRegression(fit_intercept=has_intercept).fit(frame, y, sample_weight=weights)
    residuals = weights[:, None] * (model.predict_proba(frame) - np.eye(4)[y])
    assert_stationary(pd.get_dummies(frame).to_numpy(float), residuals, model.coef_.T, 1, has_intercept)
    assert abs(model.intercept_.sum()) < 1e-10


@pytest.mark.parametrize("has_intercept", [True, False])
def test_small_sparse_fits(only_kernels, has_intercept):
    random = np.random.default_rng(2)
    X, eta = words(random, 300, 2000)
    weights, offset = random.uniform(0.1, 3, 300), random.normal(0, 0.3, 300)
    options = {"fit_intercept": has_intercept}
    model = lineal.LogisticRegression(**options).fit(X, eta > 1, sample_weight=weights)
    residuals = weights * (expit(model.decision_function(X)) - (eta > 1))
    assert_stationary(X, residuals, model.coef_[0], 1, has_intercept, 1e-5)
    model = lineal.Ridge(**options).fit(X, eta + 50, sample_weight=weights)
    assert_stationary(X, weights * (model.predict(X) - eta - 50), model.coef_, 1, has_intercept)
    counts = random.poisson(np.exp(eta / 3))
    model = lineal.GLM("poisson", alpha=1 / 300, **options).fit(X, counts, offset=offset)
    assert_stationary(X, model.predict(X, offset=offset) - counts, model.coef_, 1, has_intercept, 1e-5)


def test_many_classes_on_words():
    random = np.random.default_rng(3)
    X = words(random, 900, 700)[0]
    y = np.argmax(X @ random.normal(size=(700, 15)), axis=1)
    model = lineal.LogisticRegression(C=20, tol=1e-7).fit(X, y)
    assert_stationary(X, model.predict_proba(X) - np.eye(15)[y], model.coef_.T, 1 / 20, within=1e-4)


def test_class_diagonals_add_up_repeated_entries():
    matrix = sparse.csr_array(([1.0, 2, 3, -4, 5], [1, 0, 1, 2, 2], [0, 1, 3, 5]), shape=(3, 3))
    weights, dense = np.array([[1.0, 2], [3, 4], [5, 6]]), matrix.toarray()
    sums, squares = Sparse(matrix, np.zeros(4), 1.0).block(1, 3).grams(weights[1:], skip=3)
    assert squares == pytest.approx(weights[1:].T @ dense[1:] ** 2)
    assert sums[:, :3, 0] == pytest.approx(weights[1:].T @ dense[1:])


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(costs, "MAX_FACTORED", 20)
    monkeypatch.setattr(minimum_norm, "_MAX_SUSPECTS", 15)


def least_norm(X, y):
    return np.linalg.pinv(X - X.mean(axis=0), rcond=1e-11) @ (y - y.mean())


@pytest.mark.parametrize(("n_rows", "n_twins"), [(400, 0), (400, 2), (400, 25), (40, 2)])
def test_least_norm_without_a_factorisation(small_limits, n_rows, n_twins):
    random = np.random.default_rng(4)
    X = random.poisson(0.4, (n_rows, 60)) * random.uniform(0.3, 3, 60)
    X = np.column_stack([X, X[:, :n_twins] * random.uniform(2, 9, n_twins) + 1, np.full(n_rows, 3.0)])
    y = X @ random.normal(size=X.shape[1]) + random.normal(size=n_rows)
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.LinearRegression().fit(sparse.csr_array(X), y)
    expected = least_norm(X, y)
    assert model.coef_ == pytest.approx(expected, abs=1e-5)
    assert model.predict(X) == pytest.approx((X - X.mean(axis=0)) @ expected + y.mean(), abs=1e-5)
    collinear = [*range(n_twins), *range(60, X.shape[1])] if n_rows > 60 else range(X.shape[1])
    assert model.aliased_ == [model.coef_names_[index] for index in collinear]


def test_least_norm_never_costs_the_fit_a_column_of_small_units(small_limits):
    random = np.random.default_rng(5)
    X = random.normal(size=(300, 30))
    y = X.sum(axis=1) + random.normal(size=300)
    twins = np.hstack([X, 2 * X]) * np.tile(10.0 ** random.integers(-8, 8, 30), 2)
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.LinearRegression().fit(twins, y)
    assert model.predict(twins) == pytest.approx((X - X.mean(axis=0)) @ least_norm(X, y) + y.mean(), abs=1e-5)


def test_collinear_columns_of_many_classes_are_named(small_limits):
    random = np.random.default_rng(6)
    X, y = random.normal(size=(900, 5)), random.integers(6, size=900)
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.LogisticRegression(C=np.inf).fit(np.column_stack([X, 3 * X[:, 0]]), y)
    assert model.aliased_ == model.coef_names_[::5]
    assert model.coef_[:, 5] == pytest.approx(3 * model.coef_[:, 0])


def test_a_fit_too_large_for_memory_is_refused_with_its_size():
    X = sparse.eye_array(30_000, 3_000_000, format="csr")
    with pytest.raises(MemoryError, match=r"30,000,000,000 coefficients would take about 9,600\.\d GB"):
        lineal.LogisticRegression().fit(X, np.arange(30_000) // 3)


def test_a_container_sets_what_is_free(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", (tmp_path / "absent", limit))
    limit.write_text("max\n")
    memory.check_memory(3e8, "This")
    limit.write_text("300000000\n")  # Part of it is taken already.
    with pytest.raises(MemoryError, match=r"This would take about 0\.3 GB"):
        memory.check_memory(3e8, "This")


def test_newton_recovers_from_a_step_that_saturates_light_rows():
    random = np.random.default_rng(38)
    levels = np.arange(600) % 30
    X = np.column_stack([random.normal(size=(600, 3)), np.eye(30)[levels, 1:]])
    y, weights = draw(random, "binomial", X[:, 0] - 1), np.exp(4 * random.normal(size=600))
    model = lineal.GLM("binomial").fit(X, y, weights)
    assert abs(loss_gradient(X, y, model.coef_, model.intercept_, "binomial", None, weights)[0]).max() < 1e-8


def test_cholesky_by_strips(monkeypatch):
    monkeypatch.setattr(factor, "_PARALLEL_SIDE", 1)
    monkeypatch.setattr(factor, "_STRIP", 7)
    random = np.random.default_rng(7)
    X, y = random.normal(size=(300, 45)), random.normal(size=300)
    assert lineal.LinearRegression().fit(X, y).coef_ == pytest.approx(least_norm(X, y), abs=1e-13)
    X[:, 40] = X[:, 3]
    with pytest.warns(lineal.CollinearityWarning):
        assert lineal.LinearRegression().fit(X, y).coef_ == pytest.approx(least_norm(X, y), abs=1e-12)
