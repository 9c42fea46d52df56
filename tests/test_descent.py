"""Gradient descent is the textbook's, and needs no help with scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import draw, loss_gradient, slope_error
from sklearn.base import clone

import lineal

random = np.random.default_rng(0)
Z = random.normal(size=(4000, 3)) + 0.5 * random.normal(size=(4000, 1))
RAW = Z * [1e6, 1, 1e-3] + [1.7e9, 0, 5]
ETA = Z @ [0.5, -0.4, 0.3]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("solver", "batch_size"), [("gd", "auto"), ("sgd", 4000)])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_given_rate_takes_exactly_the_textbook_steps(family, solver, batch_size):
    X, y = Z * [1, 1, 0.1] + [0, 0, 2], draw(random, family, ETA)
    coef, intercept = np.zeros(3), 0.0
    for _ in range(7):
        slopes, constant = loss_gradient(X, y, coef, intercept, family)
        coef, intercept = coef - 0.05 * (slopes[:, 0] + 0.05 * coef), intercept - 0.05 * constant[0]
        coef = np.sign(coef) * np.maximum(np.abs(coef) - 0.05 * 0.05, 0)
    options = {"solver": solver, "batch_size": batch_size, "learning_rate": 0.05, "max_iter": 7}
    model = lineal.GLM(family, alpha=0.1, l1_ratio=0.5, **options).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], atol=1e-12)
    assert len(model.loss_curve_) == model.n_iter_ == 7


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize(
    ("model", "family"),
    [
        (lineal.LinearRegression(), "gaussian"),
        (lineal.LogisticRegression(), "binomial"),
        (lineal.GammaRegressor(alpha=0), "gamma"),
    ],
)
def test_unscaled_columns(model, family, solver):
    y = draw(random, family, ETA)
    descended = clone(model).set_params(solver=solver, random_state=0).fit(RAW, y)
    assert slope_error(descended.coef_, np.ravel(model.fit(RAW, y).coef_), RAW) < 1e-4


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize(
    "model", [lineal.LinearRegression(), lineal.LogisticRegression(), lineal.PoissonRegressor()]
)
def test_divergence_is_an_error(model, solver):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate=0\.1"):
        model.set_params(solver=solver, learning_rate=0.1, max_iter=50).fit(RAW, ETA > 0)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial"])
def test_partial_fit_approaches_the_full_fit(family):
    y = draw(random, family, ETA)
    is_classes = family in ("binomial", "multinomial")
    model = lineal.LogisticRegression(C=np.inf) if is_classes else lineal.GLM(family)
    stream = clone(model).set_params(solver="sgd", random_state=0)
    for rows in np.array_split(np.arange(4000), 20) * 6:
        stream.partial_fit(RAW[rows], y[rows], **({"classes": np.unique(y)} if is_classes else {}))
    assert_allclose((stream.coef_ - model.fit(RAW, y).coef_) * RAW.std(axis=0), 0, atol=0.04)
    assert len(stream.loss_curve_) == 120


def test_partial_fit_row_by_row_with_declared_levels():
    frame = pd.DataFrame({"shop": pd.Categorical(np.tile(["a", "b", "c"], 100))})
    y, model = np.tile([1.0, 5.0, 2.0], 100), lineal.LinearRegression(solver="sgd")
    for row in range(300):
        model.partial_fit(frame[row : row + 1], y[row : row + 1])
    assert_allclose(model.predict(frame[:3]), [1, 5, 2], atol=0.1)


def test_only_sgd_has_partial_fit():
    assert not hasattr(lineal.Ridge(), "partial_fit")
    with pytest.raises(ValueError, match="classes must be passed"):
        lineal.LogisticRegression(solver="sgd").partial_fit(Z, ETA > 0)


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_partial_fit_row_by_row_does_not_run_away(family):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    y = draw(random, family, X @ [0.7, -0.5, 0.2])
    model = lineal.GLM(family, solver="sgd")
    for row in range(200):
        model.partial_fit(X[[row]], y[[row]])
    assert np.abs(model.coef_ - lineal.GLM(family).fit(X, y).coef_).max() < 0.4
