"""Problems without a unique finite optimum, and input that is not a problem at all."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import STORAGES, draw, dummies
from sklearn.exceptions import ConvergenceWarning

import lineal


def data(n_rows=200, width=4):
    random = np.random.default_rng(0)
    return random, random.normal(size=(n_rows, width))


@pytest.mark.parametrize("n_rows", [100, 60_000])
@pytest.mark.parametrize("storage", ["c", "csr", "frame"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_collinear_columns_get_the_minimum_norm(family, storage, n_rows):
    random, X = data(n_rows)
    y = draw(random, family, X @ [0.3, 0.2, -0.3, 0])
    mixing = np.column_stack([np.eye(4), [1000, -2, 0, 0], np.zeros(4)])
    with pytest.warns(lineal.CollinearityWarning, match="'x0', 'x1', 'x4', 'x5': collinear"):
        model = lineal.GLM(family).fit(STORAGES[storage](X @ mixing + [0, 0, 0, 0, 0, 0.1]), y)
    assert_allclose(model.coef_, lineal.GLM(family).fit(X, y).coef_ @ np.linalg.pinv(mixing).T, atol=1e-5)
    assert model.aliased_ == ["x0", "x1", "x4", "x5"]


def test_timestamps_that_are_collinear_but_for_rounding():
    _, X = data()
    start, duration = 1.7e9 + 3600 * X[:, 0], 60 * np.exp(X[:, 1])
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.LinearRegression().fit(np.column_stack([start, duration, start + duration]), X[:, 2])
    assert model.rank_ == 2
    assert np.abs(model.coef_).max() < 0.1


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_nested_factors(family):
    random, X = data(3000)
    town = random.integers(100, size=3000)
    frame = pd.DataFrame({"region": (town // 25).astype(str), "town": town.astype(str), "size": X[:, 0]})
    y = draw(random, family, town / 100 + 0.2 * X[:, 0])
    with pytest.warns(lineal.CollinearityWarning, match=r"region\[1\]"):
        model = lineal.GLM(family).fit(frame, y)
    assert "size" not in model.aliased_
    matrix, eta = (
        dummies(frame, model.coef_names_),
        lineal.GLM(family).fit(frame[["town", "size"]], y).model_.linear_predictor(frame),
    )
    assert_allclose(
        model.coef_, np.linalg.lstsq(matrix - matrix.mean(axis=0), eta - eta.mean(), rcond=1e-9)[0], atol=1e-5
    )


@pytest.mark.parametrize("width", [30, 35, 200])
@pytest.mark.parametrize("storage", ["c", "csr"])
def test_more_columns_than_rows_without_a_penalty(storage, width):
    random, X = data(30, width)
    X, y = X * random.uniform(0.1, 10, width), random.normal(size=30)
    with pytest.warns(lineal.CollinearityWarning, match="only 30 rows"):
        model = lineal.LinearRegression().fit(STORAGES[storage](X), y)
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ (y - y.mean()), atol=1e-9)
    assert model.rank_ == 29


@pytest.mark.parametrize(
    "options", [{}, {"link": "probit"}, {"lower_bounds": -100}, {"solver": "gd", "max_iter": 300}]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_complete_separation(options):
    _, X = data(width=2)
    with pytest.warns(lineal.SeparationWarning, match="'x0', 'x1'"):
        model = lineal.LogisticRegression(C=np.inf, **options).fit(X, X.sum(axis=1) > 0)
    assert model.score(X, X.sum(axis=1) > 0) == 1


@pytest.mark.parametrize("n_rows", [300, 100_000])
@pytest.mark.parametrize("form", ["frame", "array"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "tweedie", "multinomial"])
def test_a_level_without_events(family, form, n_rows):
    random, X = data(n_rows)
    frame = pd.DataFrame({"size": X[:, 0], "shop": random.choice(["a", "b"], n_rows)})
    y = draw(random, family, 0.5 * X[:, 0])
    frame.loc[:2, "shop"], y[:3] = "c", 0
    given = frame if form == "frame" else dummies(frame, ["size", "shop[b]", "shop[c]"])
    with pytest.warns(lineal.SeparationWarning):
        model = lineal.GLM(family).fit(given, y)
    assert model.separated_ == ["shop[c]" if form == "frame" else "x2"]
    assert_allclose(model.coef_[..., :2], lineal.GLM(family).fit(frame[3:], y[3:]).coef_, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("by", ["nothing", "flag", "difference"])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_separation_by_a_few_rows_among_many(family, by, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(40_000, 3))
    y, rows = draw(random, family, X[:, :2] @ [3, 1.5]), random.choice(40_000, 3, replace=False)
    if by != "nothing":
        X[:, 2] = X[:, 1] if by == "difference" else 0
        X[rows, 2] += 1
        y[rows] = 0
    with warnings.catch_warnings(action="ignore", category=lineal.LinealWarning):
        model = lineal.GLM(family).fit(X, y)
    assert model.separated_ == {"nothing": [], "flag": ["x2"], "difference": ["x1", "x2"]}[by]


@pytest.mark.parametrize("outlier", [1e3, 1e10, 1e20])
def test_a_well_predicted_outlier_beside_twins_is_no_separation(outlier):
    random, X = data(500)
    y = draw(random, "binomial", X @ [2, 1, 0, 0])
    X[:, 2], X[0, 0], y[0] = 2 * X[:, 1], outlier, 1
    with pytest.warns(lineal.CollinearityWarning):
        assert lineal.GLM("binomial").fit(X, y).separated_ == []


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-8])
def test_separation_is_seen_at_any_tolerance(tol):
    random, X = data(30_000)
    y = draw(random, "binomial", X[:, 0])
    X[:, 3] = np.isin(np.arange(len(y)), np.flatnonzero(y)[:3])
    with pytest.warns(lineal.SeparationWarning):
        assert "x3" in lineal.GLM("binomial", tol=tol).fit(X, y).separated_


@pytest.mark.parametrize("seed", range(6))
def test_separation_while_theta_is_estimated(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=400), "shop": random.choice(list("abc"), 400)})
    y = random.poisson(np.exp(X["x"] / 2)) * (X["shop"] != "c")
    with pytest.warns(lineal.SeparationWarning):
        assert lineal.GLM("negative_binomial").fit(X, y).separated_ == ["shop[c]"]


def test_nearly_separated_classes_have_an_optimum():
    x = np.linspace(-1, 1, 400)
    y = x > 0
    y[[199, 200]] = True, False
    assert lineal.LogisticRegression(C=np.inf).fit(x[:, None], y).separated_ == []


def test_a_weak_penalty_on_separated_classes():
    model = lineal.LogisticRegression(C=1e9).fit([[-1], [1]], [0, 1])
    assert model.coef_[0, 0] * (1 + np.exp(model.coef_[0, 0])) == pytest.approx(2e9, rel=1e-4)


@pytest.mark.parametrize("value", [0.0, 3.5])
@pytest.mark.parametrize(
    "model", [lineal.LinearRegression(), lineal.Lasso(0.1), lineal.LassoCV(), lineal.RidgeCV(5)]
)
def test_a_constant_target(model, value):
    _, X = data()
    assert_allclose(model.fit(X, np.full(200, value)).predict(X), value, atol=1e-12)


def test_running_out_of_iterations_is_reported():
    random, X = data()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        lineal.LogisticRegression(max_iter=1).fit(X, draw(random, "binomial", 3 * X[:, 0]))


@pytest.mark.parametrize("shape", [(50, 4), (60_000, 4), (20, 400)])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "missing"), (np.inf, "infinity"), (1e200, "beyond")])
@pytest.mark.parametrize("storage", ["c", "csr"])
@pytest.mark.parametrize(
    "model",
    [
        lineal.Ridge(),
        lineal.Lasso(0.01),
        lineal.LogisticRegression(),
        lineal.LogisticRegression(l1_ratio=1),
        lineal.PoissonRegressor(fit_intercept=False),
        lineal.Ridge(solver="gd"),
        lineal.RidgeCV(),
        lineal.LassoCV(),
    ],
    ids=repr,
)
def test_bad_values_are_named(model, storage, value, cause, shape):
    _, X = data(*shape)
    X[[0, 7], 2] = value
    with pytest.raises(ValueError, match=rf"{cause}.*'x2' \(2 rows\)"):
        model.fit(STORAGES[storage](X), np.arange(len(X)) % 2)


def test_a_pull_that_overflows_is_traced_to_its_value():
    _, X = data(20, 400)
    X[7, 2] = 1e200
    with pytest.raises(ValueError, match=r"beyond.*'x2'"):
        lineal.Lasso(0.01, group_lasso=np.arange(400) // 2).fit(X, np.arange(20) % 2)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (lineal.PoissonRegressor(), [1, -2, 3], "poisson family, such as -2"),
        (lineal.PoissonRegressor(), [0, 0, 0], "Every value of y is 0"),
        (lineal.GammaRegressor(), [1, 0, 3], "above 0"),
        (lineal.GLM("binomial"), [0.5, 2, 0], "between 0 and 1"),
        (lineal.GLM("binomial"), ["a", "b", "c"], "multinomial"),
        (lineal.GLM("poison"), [1, 2, 3], "family must be"),
        (lineal.GLM(link="logg"), [1, 2, 3], "link must be"),
        (lineal.TweedieRegressor(power=0.5), [1, 2, 3], "between 0 and 1"),
        (lineal.LogisticRegression(), [1, 1, 1], "one class"),
        (lineal.LogisticRegression(link="probit"), [0, 1, 2], "only the logit"),
        (lineal.LogisticRegression(C=0), [0, 1, 1], "C must be"),
        (lineal.Ridge(-1), [1, 2, 3], "alpha must be"),
        (lineal.Ridge(tikhonov=np.eye(3)), [1, 2, 3], "each of the 2 coefficients"),
        (
            lineal.GLM(lower_bounds=[0, 2], upper_bounds=1),
            [1, 2, 3],
            "lower_bounds and upper_bounds for 'x1'",
        ),
        (lineal.Lasso(penalty_factor=[1, 1, 1]), [1, 2, 3], "penalty_factor has shape"),
        (lineal.Lasso(penalty_factor={"age": 0}), [1, 2, 3], "names 'age'"),
        (lineal.Lasso(group_lasso=[0, 0], penalty_factor=[0, 1]), [1, 2, 3], "all of a group"),
        (lineal.Lasso(solver="qr"), [1, 2, 3], "for least squares"),
    ],
)
def test_bad_combinations(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0, 1], [1, 0], [2, 2]], y)


def test_a_failed_fit_leaves_the_last_model():
    _, X = data()
    model = lineal.Ridge().fit(X, X[:, 0])
    before = model.predict(X)
    with pytest.raises(ValueError, match="missing"):
        model.fit(np.full((5, 2), np.nan), np.ones(5))
    assert (model.predict(X) == before).all()


def test_a_warm_start_close_to_the_optimum_still_gets_there():
    random, X = data()
    frame, y = pd.DataFrame({"x": X[:, 0], "label": random.choice(["a", "b"], 200)}), random.poisson(2, 200)
    model = lineal.GLM("poisson", warm_start=True).fit(frame, y)
    best = model.coef_.copy()
    model.coef_ += 3e-7
    assert_allclose(model.fit(frame, y).coef_, best, atol=1e-10)


def test_a_level_whose_numbers_are_all_zero():
    _, X = data(700)
    frame = pd.DataFrame({"shop": (np.arange(700) % 70).astype(str), "x": X[:, 0], "y": X[:, 1]})
    frame.loc[frame["shop"] == "7", "x"] = 0
    with pytest.warns(lineal.CollinearityWarning, match=r"shop\[7\]"):
        assert len(lineal.LinearRegression(formula="y ~ shop:x").fit(frame).aliased_) == 1


@pytest.mark.parametrize(
    "model",
    [
        lineal.LinearRegression(positive=True),
        lineal.Lasso(0.1, penalty_factor=[0, 1, 0]),
        lineal.GLM("poisson", alpha=0.1, l1_ratio=1, penalty_factor=[0, 1, 0]),
        lineal.GLM("multinomial", upper_bounds=5),
    ],
    ids=repr,
)
def test_collinear_columns_beside_kinks(model):
    random, X = data(width=3)
    X[:, 2] = X[:, 0]
    with pytest.warns(lineal.CollinearityWarning, match="'x0', 'x2'"):
        model.fit(X, draw(random, getattr(model, "family", "gaussian"), 0.5 * X[:, 0] + 0.3 * X[:, 1]))
    assert_allclose(model.coef_[..., 0], model.coef_[..., 2], atol=1e-9)
    assert np.abs(model.coef_[..., 0]).max() > 0.1


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_lasso_leaves_no_dust_on_the_twin_level(family, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=200), "side": random.choice(["east", "west"], 200)})
    y = draw(random, family, frame["x"].to_numpy() + 2 * (frame["side"] == "east").to_numpy())
    coef = lineal.GLM(family, alpha=0.01, l1_ratio=1, standardize=True).fit(frame, y).coef_
    assert (np.abs(coef[coef != 0]) > 1e-4).all()
