"""The routes for sparse paths and wide problems, against optimality conditions and each other."""

import numpy as np
import pytest
from reference import draw, loss_gradient, optimality_error
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import lineal
from lineal.solvers.kinked import active_set, swept_newton


def wide(family, n_rows=60, width=600, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width)) + 0.5 * random.normal(size=(n_rows, 1))
    return X, draw(random, family, 0.5 + X[:, :4] @ [0.8, -0.6, 0.5, -0.4]), random.uniform(0.3, 2, n_rows)


def worst_error(path, X, y, family, weights=None, ratio=1.0, factors=1.0, **limits):
    """As a share of each strength."""
    errors = []
    for alpha, coef, intercept in zip(path.alphas, path.coefs.T, path.intercepts, strict=True):
        gradient, last = loss_gradient(X, y, coef, intercept, family, None, weights, 0.0)
        strength = alpha * np.broadcast_to(factors, coef.shape)[:, None]
        gradient += (1 - ratio) * strength * coef[:, None]
        l1 = ratio * (alpha if "groups" in limits else strength)
        errors.append(max(optimality_error(coef[:, None], gradient, l1, **limits), abs(last).max()) / alpha)
    return max(errors)


@pytest.fixture
def outcomes(monkeypatch):
    """Whether each call of a fast route got anywhere. A test of one must not pass on its fallback."""
    found = []

    def record(owner, name):
        method = getattr(owner, name)

        def recorded(*arguments):
            found.append(bool(result := method(*arguments)))
            return result

        monkeypatch.setattr(owner, name, recorded)

    record(active_set.ActiveSet, "solve")
    record(swept_newton.SweptNewton, "_minimise")
    return found


@pytest.mark.parametrize("shape", [(60, 600), (300, 12)])
@pytest.mark.parametrize("ratio", [1.0, 0.4])
@pytest.mark.parametrize("bounds", [{}, {"lower": 0.0}, {"lower": -0.1, "upper": 0.2}, {"lower": 0.002}])
def test_a_path_is_optimal_at_every_strength(shape, ratio, bounds, outcomes):
    X, y, weights = wide("poisson", *shape)
    factors = np.minimum(np.arange(X.shape[1]), 1.0)
    options = {f"{name}_bounds": value for name, value in bounds.items()}
    path = lineal.glm_path(
        X, y, "poisson", l1_ratio=ratio, alphas=20, sample_weight=weights, penalty_factor=factors, **options
    )
    assert outcomes
    assert all(outcomes)
    assert worst_error(path, X, y, "poisson", weights, ratio, factors, **bounds) < 1e-4


def test_twin_columns_do_not_both_enter():
    X, y, _ = wide("poisson", width=100)
    once, twice = (lineal.glm_path(each, y, "poisson", alphas=20).coefs for each in (X, np.hstack([X, X])))
    assert not (twice[:100] * twice[100:]).any()
    np.testing.assert_allclose(twice[:100] + twice[100:], once, atol=1e-5)


def test_the_general_solver_takes_over_where_the_path_gives_up(monkeypatch):
    X, y, _ = wide("poisson")
    solve = active_set.ActiveSet.solve
    whole = lineal.glm_path(X, y, "poisson", alphas=20)

    def halfway(self, penalty, strengths, is_rough):
        kept = [strength for strength in strengths if strength > whole.alphas[10]]
        return solve(self, penalty, kept, is_rough) if kept else []

    monkeypatch.setattr(active_set.ActiveSet, "solve", halfway)
    np.testing.assert_allclose(lineal.glm_path(X, y, "poisson", alphas=20).coefs, whole.coefs, atol=1e-5)


@pytest.mark.parametrize("ratio", [1.0, 0.7])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_group_path_with_more_active_columns_than_rows(family, ratio, outcomes):
    X, y, weights = wide(family, 100, 900)
    labels = np.random.default_rng(1).integers(150, size=900)
    path = lineal.glm_path(X, y, family, l1_ratio=ratio, alphas=20, sample_weight=weights, group_lasso=labels)
    assert outcomes
    assert all(outcomes)
    assert np.count_nonzero(path.coefs[:, -1]) > len(y)
    assert worst_error(path, X, y, family, weights, ratio, groups=labels[:, None]) < 1e-3


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_sweeps_over_sparse_columns_with_repeated_entries(family, intercept, outcomes):
    random = np.random.default_rng(5)
    columns, values = random.integers(1, 400, (200, 12)), random.random((200, 12))
    columns[:, 1], columns[:, 0], values[:, 0] = columns[:, 2], 0, 4 * values[:, 0] + 5 * intercept
    X = sparse.csr_array((values.ravel(), columns.ravel(), np.arange(0, 2401, 12)), (200, 400))
    eta, weights = X @ random.normal(size=400), random.uniform(0.3, 2, 200)
    y = draw(random, family, eta - eta.mean())
    model = lineal.GLM(family, alpha=0.004, l1_ratio=1, fit_intercept=intercept).fit(X, y, weights)
    gradient, last = loss_gradient(X.toarray(), y, model.coef_, model.intercept_, family, None, weights, 0.0)
    assert outcomes == [True]
    assert np.count_nonzero(model.coef_) > 20
    assert max(optimality_error(model.coef_[:, None], gradient, 0.004), abs(last).max() * intercept) < 1e-7


@pytest.mark.parametrize("groups", [False, np.arange(600) // 3])
def test_a_hessian_takes_over_where_sweeps_give_up(groups, monkeypatch, outcomes):
    X, y, _ = wide("poisson")
    model = lineal.GLM("poisson", alpha=0.1, l1_ratio=1, group_lasso=groups)
    swept = model.fit(X, y).coef_
    assert all(outcomes)
    monkeypatch.setattr(swept_newton, "_MAX_STEPS", 2)
    np.testing.assert_allclose(model.fit(X, y).coef_, swept, atol=1e-5)
    assert not all(outcomes)


@pytest.mark.parametrize("shape", [(200, 8), (600, 20)])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_tiny_lasso_is_solved_to_the_last_digits(family, shape):
    X, y, _ = wide(family, *shape)
    model = lineal.GLM(family, alpha=0.03, l1_ratio=1).fit(X, y)
    gradient, _ = loss_gradient(X, y, model.coef_, model.intercept_, family, None, None, 0.0)
    assert optimality_error(model.coef_[:, None], gradient, 0.03) < 1e-11
    assert model.n_iter_ > 2


@pytest.mark.parametrize(
    ("shape", "limit", "words"),
    [
        ((60, 600), 2, "after 2 iterations"),
        ((60, 600), 1, "after 1 iteration,"),
        ((60, 200), 1, "after 1 iteration,"),
    ],
)
def test_a_lasso_stops_at_max_iter_and_says_so(shape, limit, words):
    X, y, _ = wide("poisson", *shape)
    with pytest.warns(ConvergenceWarning, match=words):
        lineal.GLM("poisson", alpha=0.1, l1_ratio=1, max_iter=limit).fit(X, y)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1.0, 1.0), (1e-60, 1e50), (1e60, 1e-50)])
@pytest.mark.parametrize("groups", [False, np.arange(2000) // 4])
def test_sweeps_in_single_precision_reach_any_tolerance_in_any_units(x_unit, y_unit, groups, outcomes):
    X, y, _ = wide("gaussian", 200, 2000)
    model = lineal.Lasso(0.1 * x_unit * y_unit, group_lasso=groups, tol=1e-10).fit(X * x_unit, y * y_unit)
    coef, labels = model.coef_ * x_unit / y_unit, None if groups is False else groups[:, None]
    gradient = loss_gradient(X, y, coef, model.intercept_ / y_unit, "gaussian", None, None, 0.0)[0]
    assert outcomes
    assert all(outcomes)
    assert optimality_error(coef[:, None], gradient, 0.1, groups=labels) < 1e-9


def test_a_weak_elastic_net_under_weights_of_many_sizes():
    X, _, _ = wide("poisson", 80, 150)
    random = np.random.default_rng(2)
    y, weights = random.poisson(np.exp(8 + X[:, 0])), 10 ** random.uniform(-6, 5, 80)
    coef = lineal.GLM("poisson", alpha=0.01, l1_ratio=0.5, fit_intercept=False).fit(X, y, weights).coef_
    slope = X.T @ (weights * (np.exp(X @ coef) - y)) / weights.sum() + 0.005 * coef
    least = np.where(coef == 0, np.maximum(abs(slope) - 0.005, 0), slope + 0.005 * np.sign(coef))
    assert least @ least / 0.01 < 1e-8 * 0.005 * abs(coef).sum()  # The ridge makes this bound the excess.


def test_weak_groups_on_columns_of_many_sizes():
    X, y, _ = wide("poisson", 30, 120)
    X = np.exp(1.5 * X) * 10 ** np.random.default_rng(3).uniform(-4, 4, 120)
    path = lineal.glm_path(X, y, "poisson", alphas=[0.1], group_lasso=np.arange(120) // 2)
    assert worst_error(path, X, y, "poisson", groups=np.arange(120)[:, None] // 2) < 1e-3


def test_a_group_yields_to_its_twin_that_is_slightly_cheaper():
    """The second group lacks one column that hardly matters, so the valley between them is nearly flat."""
    random = np.random.default_rng(6)
    Z = random.normal(size=(300, 20)) + 2 * random.normal(size=(300, 1))
    y = Z[:, :5] @ [5, 0.5, -2, 2, 3] + 0.01 * Z[:, -1] + 0.01 * random.normal(size=300)
    X = np.hstack([Z, Z * (np.arange(20) < 19)])
    coef = lineal.Lasso(0.03, group_lasso=np.arange(40) // 20).fit(X, y).coef_
    assert not coef[20:].any()


def test_sweeps_find_the_cheaper_of_two_columns_that_differ_by_little():
    X, y, _ = wide("binomial", 300, 1500)
    X[:, -1] = X[:, 0] * (1 + 2e-4)
    coef = lineal.GLM("binomial", alpha=0.02, l1_ratio=1).fit(X, y).coef_
    assert coef[0] == 0 < coef[-1]


def test_a_path_names_the_option_that_it_does_not_take():
    with pytest.raises(ValueError, match="fit_intercept"):
        lineal.enet_path([[0.0], [1.0]], [0, 1], fit_intercept=True)


def test_separation_by_an_unpenalised_column_is_reported():
    X, y, _ = wide("poisson")
    X[:, 0] = np.arange(len(y)) == y.argmin()
    model = lineal.GLM("poisson", alpha=0.003, l1_ratio=1, penalty_factor=np.arange(600) > 0)
    with pytest.warns(lineal.SeparationWarning):
        model.fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_small_moves_do_not_end_a_fit_that_nearly_interpolates(l1_ratio):
    X, y, _ = wide("gaussian", 120, 700)
    X *= 10 ** np.random.default_rng(4).uniform(-4, 4, 700)
    model = lineal.GLM(alpha=1e-3, l1_ratio=l1_ratio, lower_bounds=-0.05, upper_bounds=0.1)
    default, tight = (model.set_params(tol=tol).fit(X, y).coef_.copy() for tol in (1e-5, 1e-12))
    np.testing.assert_allclose(default, tight, atol=1e-3 * abs(tight).max())
