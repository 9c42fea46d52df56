"""Every family, penalty and storage, judged by the conditions that only the optimum meets."""

import numpy as np
import pandas as pd
import pytest
from reference import STORAGES, VARIANCES, draw, dummies, loss_gradient, optimality_error
from scipy import sparse

import lineal

FAMILIES = [*VARIANCES, "multinomial"]
WIDTH = 8
FACTORS = np.array([0, 1, 2, 1, 0.5, 1, 1, 1])
DIFFERENCES = np.diff(np.eye(WIDTH), axis=0)
PENALTIES = {
    "none": {"alpha": 0.0},
    "ridge": {"alpha": 0.05},
    "lasso": {"alpha": 0.02, "l1_ratio": 1.0},
    "elastic_net": {"alpha": 0.04, "l1_ratio": 0.5},
    "factors": {"alpha": 0.03, "l1_ratio": 0.7, "penalty_factor": FACTORS},
    "standardized": {"alpha": 0.03, "l1_ratio": 0.7, "standardize": True},
    "tikhonov": {"alpha": 0.1, "tikhonov": DIFFERENCES},
    "sparse_tikhonov_lasso": {"alpha": 0.03, "l1_ratio": 0.5, "tikhonov": sparse.csr_array(DIFFERENCES)},
    "bounds": {"alpha": 0.0, "lower_bounds": -0.1, "upper_bounds": np.linspace(0.05, 0.4, WIDTH)},
    "bounded_lasso": {"alpha": 0.01, "l1_ratio": 1.0, "lower_bounds": np.linspace(-0.1, 0.05, WIDTH)},
    "groups": {"alpha": 0.03, "l1_ratio": 1.0, "group_lasso": [0, 0, 1, 1, 1, 2, 3, 3]},
    "positive_groups": {
        "alpha": 0.02,
        "l1_ratio": 0.8,
        "group_lasso": [0, 1, 0, 1, 2, 2, 3, 3],
        "lower_bounds": 0,
    },
}


def distance_from_optimum(model, X, y, family, link=None, weights=None, offset=0.0, groups=None):
    coef = np.atleast_2d(model.coef_).T
    gradient, intercept_gradient = loss_gradient(
        X, y, model.coef_, model.intercept_, family, link, weights, offset
    )

    def per_entry(values):
        return np.broadcast_to(np.reshape(values, (-1, 1)), coef.shape)

    ratio, unit = model.l1_ratio or 0.0, 1.0
    if model.standardize:
        unit = np.sqrt(np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights))
    strength = per_entry(model.alpha * (1.0 if model.penalty_factor is None else model.penalty_factor))
    smooth = coef if model.tikhonov is None else model.tikhonov.T @ (model.tikhonov @ coef)
    gradient += (1 - ratio) * strength * per_entry(unit) ** 2 * smooth
    bounds = {
        name: per_entry(given)
        for name, given in (("lower", model.lower_bounds), ("upper", model.upper_bounds))
        if given is not None
    }
    if model.group_lasso is False:
        error = optimality_error(coef, gradient, ratio * strength * per_entry(unit), **bounds)
    else:
        labels = per_entry(model.group_lasso if groups is None else groups)
        error = optimality_error(
            coef, gradient, ratio * model.alpha / coef.shape[1] ** 0.5, groups=labels, **bounds
        )
    return max(error, np.abs(intercept_gradient).max() * model.fit_intercept)


def problem(family, n_rows=300, width=WIDTH, seed=0, density=0.7):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(n_rows, width)) + 0.6 * random.normal(size=(n_rows, 1))) * (
        random.random((n_rows, width)) < density
    )
    offset = random.normal(0, 0.2, n_rows)
    y = draw(random, family, 0.2 + X[:, :3] @ [0.5, -0.4, 0.3] + offset)
    return X, y, random.uniform(0.3, 2, n_rows), offset


@pytest.mark.parametrize("storage", ["c", "fortran", "csr", "frame"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("family", FAMILIES)
def test_family_by_penalty_by_storage(family, penalty, storage):
    X, y, weights, offset = problem(family)
    model = lineal.GLM(family, theta=2.0, **PENALTIES[penalty]).fit(STORAGES[storage](X), y, weights, offset)
    assert distance_from_optimum(model, X, y, family, None, weights, offset) < 1e-6


@pytest.mark.parametrize("storage", ["c", "csr"])
@pytest.mark.parametrize("penalty", ["lasso", "factors", "bounds", "bounded_lasso"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_kinks_on_too_many_rows_for_one_kernel(family, penalty, storage):
    X, y, weights, offset = problem(family, n_rows=2500)
    model = lineal.GLM(family, **PENALTIES[penalty]).fit(STORAGES[storage](X), y, weights, offset)
    assert distance_from_optimum(model, X, y, family, None, weights, offset) < 1e-6


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.01},
        {"alpha": 0.004, "l1_ratio": 1.0},
        {"alpha": 0.004, "l1_ratio": 1.0, "group_lasso": True},
        {"alpha": 0.004, "l1_ratio": 0.5, "standardize": True, "lower_bounds": -0.05},
    ],
    ids=["ridge", "lasso", "groups", "bounded"],
)
@pytest.mark.parametrize("levels", [5, 150])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "tweedie", "multinomial"])
def test_factors(family, levels, options, intercept):
    random = np.random.default_rng(1)
    shop, day, size = (
        random.integers(levels, size=1500),
        random.integers(4, size=1500),
        random.normal(size=1500),
    )
    frame = pd.DataFrame(
        {
            "day": day.astype(str),
            "size": size,
            "shop": shop.astype(str),
            "noise": random.choice(["a", "b"], 1500),
        }
    )
    y = draw(random, family, random.normal(0, 0.6, levels)[shop] + 0.2 * day + 0.4 * size)
    model = lineal.GLM(family, fit_intercept=intercept, **options).fit(frame, y)
    X, groups = (
        dummies(frame, model.coef_names_),
        np.array([name.split("[")[0] for name in model.coef_names_]),
    )
    if model.standardize and not intercept:
        model.standardize, model.penalty_factor = False, np.sqrt(np.mean(X**2, axis=0))
        gradient = loss_gradient(X, y, model.coef_, 0.0, family)[0]
        coef, unit = np.atleast_2d(model.coef_).T, model.penalty_factor[:, None]
        assert optimality_error(coef, gradient + 0.002 * unit**2 * coef, 0.002 * unit, -0.05) < 2e-6
    else:
        assert distance_from_optimum(model, X, y, family, groups=groups) < 2e-6


@pytest.mark.parametrize("storage", ["c", "fortran", "csr"])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.05},
        {"alpha": 0.02, "l1_ratio": 1.0},
        {"alpha": 0.001, "l1_ratio": 1.0},
        {"alpha": 0.01, "l1_ratio": 0.3, "penalty_factor": np.arange(900) > 1},
        {"alpha": 0.01, "l1_ratio": 1.0, "group_lasso": np.arange(900) // 5},
        {"alpha": 0.02, "l1_ratio": 1.0, "lower_bounds": 0, "fit_intercept": False},
    ],
    ids=["ridge", "lasso", "saturated", "factors", "groups", "positive"],
)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
def test_more_columns_than_rows(family, options, storage):
    X, y, weights, offset = problem(family, 60, 900, density=0.4)
    model = lineal.GLM(family, **options).fit(STORAGES[storage](X), y, weights, offset)
    assert distance_from_optimum(model, X, y, family, None, weights, offset) < 2e-6


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 1e-3},
        {"alpha": 1e-4, "l1_ratio": 1.0},
        {"alpha": 2e-4, "l1_ratio": 0.5, "lower_bounds": 0},
        {"alpha": 1e-4, "l1_ratio": 1.0, "group_lasso": np.arange(9000) // 3},
    ],
    ids=["ridge", "lasso", "positive", "groups"],
)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_too_many_sparse_columns_for_a_hessian(family, options):
    random = np.random.default_rng(2)
    columns = (9000 ** random.random(6000 * 15)).astype(int) - 1
    X = sparse.csr_array(
        (random.random(len(columns)), columns, np.arange(0, len(columns) + 1, 15)), (6000, 9000)
    )
    y = draw(random, family, X @ random.normal(0, 0.5, 9000))
    model = lineal.GLM(family, **options).fit(X, y)
    assert distance_from_optimum(model, X, y, family) < 2e-6


@pytest.mark.parametrize("penalty", ["none", "elastic_net"])
@pytest.mark.parametrize(
    ("family", "link", "centre", "spread"),
    [
        ("binomial", "probit", 0, 1),
        ("binomial", "cloglog", -0.5, 0.8),
        ("binomial", "log", -1.5, 0.2),
        ("poisson", "identity", 4, 0.8),
        ("poisson", "sqrt", 2, 0.4),
        ("gamma", "inverse", 2, 0.4),
        ("gamma", "identity", 3, 0.6),
        ("inverse_gaussian", "inverse_squared", 2, 0.4),
        ("gaussian", "log", 0, 0.6),
        ("gaussian", 2, 9, 2),
        ("negative_binomial", "sqrt", 2, 0.4),
    ],
)
def test_other_links(family, link, centre, spread, penalty):
    random = np.random.default_rng(3)
    X, offset = random.uniform(-1, 1, (400, WIDTH)), random.uniform(-0.3, 0.3, 400) * spread
    y = draw(random, family, centre + spread * (X[:, :3] @ [1.5, -1, 1]) + offset, link)
    model = lineal.GLM(family, link=link, theta=2.0, **PENALTIES[penalty]).fit(X, y, offset=offset)
    assert distance_from_optimum(model, X, y, family, link, offset=offset) < 1e-6


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("penalty", ["none", "elastic_net", "tikhonov", "bounds", "positive_groups"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "inverse_gaussian", "multinomial"])
def test_gradient_descent_reaches_the_same_optimum(family, penalty, solver):
    X, y, weights, offset = problem(family)
    model = lineal.GLM(family, solver=solver, random_state=0, **PENALTIES[penalty]).fit(X, y, weights, offset)
    assert distance_from_optimum(model, X, y, family, None, weights, offset) < 2e-5
    assert (np.diff(model.loss_curve_) <= 1e-12).all()


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_rare_words_that_give_away_rare_classes(l1_ratio):
    random = np.random.default_rng(4)
    y = random.integers(60, size=3000)
    columns = np.column_stack([3 * y + random.integers(3, size=3000), random.integers(400, size=(3000, 4))])
    X = sparse.csr_array((np.full(15_000, 0.45), columns.ravel(), np.arange(0, 15_001, 5)), (3000, 400))
    model = lineal.GLM("multinomial", alpha=1 / 3000, l1_ratio=l1_ratio).fit(X, y)
    assert distance_from_optimum(model, X, y, "multinomial") < 1e-6
