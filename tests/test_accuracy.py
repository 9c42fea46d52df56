"""Hard but well-posed problems get their optimum at default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import STORAGES, draw, dummies, exact_least_squares, loss_gradient, newton, slope_error
from scipy import optimize, sparse

import lineal
from lineal.losses.families import Tweedie
from lineal.losses.links import Log
from lineal.losses.loss import make_loss
from lineal.runtime import elementwise
from lineal.runtime.arrays import frozen
from lineal.runtime.jit import Kernel


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("degree", [3, 7, 10])
def test_polynomials_get_every_digit(degree, storage):
    random = np.random.default_rng(degree)
    x = random.uniform(-9, -3, 80)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.sin(x) + random.normal(0, 0.01, 80)
    model = lineal.LinearRegression().fit(STORAGES[storage](X), y)
    assert_allclose([*model.coef_, model.intercept_], exact_least_squares(X, y), rtol=1e-11)


def test_ill_conditioned_rows_in_many_blocks():
    random = np.random.default_rng(0)
    X, y = np.linspace(2000, 2020, 41)[:, None] ** np.arange(1, 5), random.normal(size=41)
    model = lineal.LinearRegression().fit(np.repeat(X, 2000, axis=0), np.repeat(y, 2000))
    assert_allclose([*model.coef_, model.intercept_], exact_least_squares(X, y), rtol=1e-10)


@pytest.mark.parametrize("solver", ["normal", "qr"])
def test_forced_direct_routes(solver):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 3)) * [1, 1e6, 1e-4] + [0, 1.7e9, 0], random.normal(size=60)
    model = lineal.LinearRegression(solver=solver).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], exact_least_squares(X, y), rtol=1e-9)
    assert_allclose(
        lineal.Ridge(5.0, solver=solver).fit(X, y).coef_, lineal.Ridge(5.0).fit(X, y).coef_, rtol=1e-9
    )


@pytest.mark.parametrize("n_rows", [200, 30_000])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "multinomial"])
def test_units_and_offsets_do_not_matter(family, storage, n_rows):
    random = np.random.default_rng(1)
    X = random.integers(-64, 64, (n_rows, 4)) / 32  # Exact under the change of units below.
    y = draw(random, family, X @ [0.5, -0.4, 0.3, 0.1])
    scale, shift = 2.0 ** np.array([-40, 40, 0, 10]), np.array([0, 0, 2.0**30, 1.7e9])
    plain, moved = (lineal.GLM(family).fit(STORAGES[storage](each), y) for each in (X, X * scale + shift))
    assert_allclose(moved.coef_ * scale, plain.coef_, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("storage", ["c", "fortran", "csr"])
def test_narrow_types_are_fitted_in_double_precision(storage, dtype):
    random = np.random.default_rng(2)
    X = np.column_stack([random.integers(2018, 2025, 9000), random.integers(-9, 9, (9000, 2))]).astype(float)
    y = draw(random, "binomial", (X - X.mean(axis=0)) @ [0.4, 0.1, -0.1])
    for model in (lineal.LogisticRegression(), lineal.Ridge(), lineal.Lasso(0.01)):
        assert_allclose(
            model.fit(STORAGES[storage](X.astype(dtype)), y).coef_, model.fit(X, y).coef_, rtol=1e-6
        )


def _sorted_rows(random, X):
    X[:, 1] = np.sort(X[:, 1])
    y = draw(random, "binomial", X @ np.linspace(-0.5, 0.5, 20))
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def _rare_events(random, X):
    return X, draw(random, "binomial", X[:, :3] @ [0.5, 0.5, -0.5] - 9.6)


def _heavy_tails(random, X):
    X[:, :3], X[:, 3] = random.standard_cauchy((len(X), 3)), np.exp(3 * X[:, 3])
    return X, draw(random, "binomial", X[:, :5] @ [0.1, -0.2, 0, 1e-3, 0.5])


def _rare_columns(random, X):
    X[:, :8] = random.random((len(X), 8)) < 2e-4
    return X, draw(random, "binomial", X @ np.linspace(1, -0.5, 20) / 2)


def _nearly_collinear(random, X):
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    return X, draw(random, "binomial", X[:, :4].sum(axis=1) / 3)


def _no_signal(random, X):
    return X, draw(random, "binomial", np.zeros(len(X)))


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize(
    "make", [_sorted_rows, _rare_events, _heavy_tails, _rare_columns, _nearly_collinear, _no_signal]
)
def test_rows_that_a_sample_misrepresents(make, ridge):
    random = np.random.default_rng(3)
    X, y = make(random, random.normal(size=(120_000, 20)))
    model = lineal.GLM("binomial", alpha=ridge / len(y)).fit(X, y)
    assert slope_error(model.coef_, newton(X, y, "binomial", ridge), X) < 3e-5


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_levels_seen_once_among_many_rows(family):
    random = np.random.default_rng(4)
    shop = np.sort(np.concatenate([random.integers(20, size=40_000), np.arange(20, 120)]))
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "size": random.normal(size=len(shop))})
    y = draw(random, family, random.normal(0, 1, 120)[shop] + 0.3 * frame["size"].to_numpy())
    model = lineal.GLM(family, alpha=0.1 / len(y)).fit(frame, y)
    assert_allclose(model.coef_, newton(dummies(frame, model.coef_names_), y, family, 0.1), atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_two_factors_too_wide_for_a_hessian(family):
    random = np.random.default_rng(5)
    first, second = random.permutation(np.arange(54_000) % 9000), np.arange(54_000) % 9000
    frame = pd.DataFrame(
        {"a": pd.Categorical(first), "b": pd.Categorical(second), "when": random.normal(1.7e9, 1e6, 54_000)}
    )
    y = draw(random, family, random.normal(size=9000)[first] + random.normal(size=9000)[second])
    model = lineal.GLM(family, alpha=1 / len(y)).fit(frame, y)
    residual = model.predict(frame) - y
    gradient = (
        np.concatenate([np.bincount(first, residual), np.bincount(second, residual)]) + model.coef_[:-1]
    )
    assert np.abs(gradient).max() < 2e-4


@pytest.mark.parametrize("storage", ["c", "csr"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_wide_ridge_with_a_timestamp(family, storage):
    random = np.random.default_rng(6)
    X = random.normal(size=(40, 200))
    y = draw(random, family, X[:, 0] + X[:, 1])
    X[:, 0] = 1.7e9 + 2e7 * X[:, 0]
    model = lineal.GLM(family, alpha=1 / 40).fit(STORAGES[storage](X), y)
    assert slope_error(model.coef_, newton(X, y, family, 1.0), X) < 1e-7


def test_a_logistic_polynomial_in_raw_powers():
    random = np.random.default_rng(7)
    x = random.uniform(-9, -3, 500)
    y = draw(random, "binomial", np.sin(2 * x))
    raw, orthogonal = x[:, None] ** np.arange(1, 10), np.polynomial.chebyshev.chebvander(x / 3 + 2, 9)[:, 1:]
    fitted = [lineal.GLM("binomial").fit(X, y).predict(X) for X in (raw, orthogonal)]
    assert_allclose(*fitted, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "tweedie", "inverse_gaussian"])
def test_the_unit_of_y_and_of_the_weights(family, unit):
    random = np.random.default_rng(8)
    X = random.normal(size=(8000, 3))
    y, weights = draw(random, family, 0.3 * X.sum(axis=1), "log"), random.random(8000)
    plain, scaled = (lineal.GLM(family, link="log").fit(X, y * u, weights * u).coef_ for u in (1, unit))
    assert_allclose(scaled, plain, rtol=2e-5)


@pytest.mark.parametrize("seed", range(12))
def test_weights_equal_repeated_rows(seed):
    random = np.random.default_rng(seed)
    family = ["gaussian", "binomial", "poisson", "multinomial"][seed % 4]
    X, copies = random.normal(size=(80, random.integers(2, 150))), random.integers(4, size=80)
    y, model = (
        draw(random, family, X[:, 0]),
        lineal.GLM(family, alpha=0.03, l1_ratio=[0, 0.5, 1][seed % 3], standardize=True),
    )
    repeated = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).coef_
    X[copies == 0] = np.nan
    assert_allclose(model.fit(X, y, copies).coef_, repeated, atol=1e-6)


def test_an_optimum_on_the_edge_of_the_links_domain():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 0, 3, 5, 12])
    model = lineal.GLM("poisson", link="identity").fit(X, y)
    assert_allclose(model.predict(X), X[:, 0] * y.sum() / X.sum(), atol=1e-5)


def test_a_link_that_is_undefined_at_zero_without_an_intercept():
    random = np.random.default_rng(9)
    X = random.uniform(0.5, 2, (200, 2))
    y = draw(random, "gamma", X @ [1, 2], "inverse")
    model = lineal.GLM("gamma", link="inverse", fit_intercept=False).fit(X, y)
    assert np.abs(loss_gradient(X, y, model.coef_, 0.0, "gamma", "inverse")[0]).max() < 1e-8


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_every_sparse_format(form):
    random = np.random.default_rng(10)
    X, y = random.normal(size=(30, 5)) * (random.random((30, 5)) < 0.5), random.normal(size=30)
    assert_allclose(
        lineal.Ridge().fit(sparse.coo_array(X).asformat(form), y).coef_, lineal.Ridge().fit(X, y).coef_
    )


@pytest.mark.parametrize("width", [6, 300])
def test_duplicate_unsorted_64_bit_sparse_entries(width):
    random = np.random.default_rng(11)
    X = sparse.csr_array(
        (random.random(400), random.integers(width, size=400), np.arange(0, 401, 10)), (40, width)
    )
    X.indices, X.indptr, y = X.indices.astype(np.int64), X.indptr.astype(np.int64), random.normal(size=40)
    for model in (lineal.Ridge(standardize=True), lineal.Lasso(0.05, standardize=True)):
        assert_allclose(model.fit(X, y).predict(X), model.fit(X.toarray(), y).predict(X), atol=1e-7)
    assert X.nnz == 400


def test_vectorised_functions_match_numpy():
    def apply(x, out):
        for i in range(len(x)):
            out[0, i], out[1, i], out[2, i] = (
                elementwise.exp(x[i]),
                elementwise.log(abs(x[i])),
                elementwise.log1p(abs(x[i])),
            )

    random = np.random.default_rng(12)
    x = np.concatenate(
        [random.uniform(-700, 700, 5000), 10 ** random.uniform(-300, 1, 5000), [1.0, np.nan, 800.0]]
    )
    out = np.empty((3, len(x)))
    Kernel(apply)(x, out)
    with np.errstate(over="ignore"):
        assert_allclose(out, [np.exp(x), np.log(abs(x)), np.log1p(abs(x))], rtol=1e-15)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(40, 81), (70, 400)])
def test_wide_ridge_with_columns_on_every_scale(family, shape):
    random = np.random.default_rng(13)
    X = random.normal(size=shape)
    y = draw(random, family, X[:, 0] + X[:, 1])
    X[:, : shape[0] - 3] *= 10 ** random.uniform(2.5, 4, shape[0] - 3)
    model = lineal.GLM(family, alpha=1 / len(y)).fit(X, y)
    assert slope_error(model.coef_, newton(X, y, family, 1.0), X) < 1e-5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "identity"), ("binomial", "log"), ("poisson", "identity")]
)
def test_several_rows_on_the_edge_of_the_domain(family, link, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(150, 3))
    y = draw(random, family, X @ [1.2, -0.8, 0.5])
    model = lineal.GLM(family, link=link).fit(X, y)
    mean, A = model.predict(X), np.column_stack([X, np.ones(150)])
    assert (mean > 0).all()
    assert family == "poisson" or (mean < 1).all()
    # At a constrained optimum, the gradient is balanced by pushes from the walls that rows lean on.
    low, high = (mean < 1e-6) & (link == "identity"), (mean > 1 - 1e-6) & (family == "binomial")
    slope = np.where(y > 0, -y / mean, 0) + (
        np.where(y < 1, 1 / (1 - mean), 0) if family == "binomial" else 1
    )
    gradient = A.T @ (slope * (mean if link == "log" else 1))
    assert optimize.nnls(np.vstack([A[low], -A[high], np.zeros(4)]).T, gradient)[1] < 1e-3


def test_groups_beside_one_huge_term():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 200))
    y = X[:, 3] + random.normal(size=300) + 1e4
    X[:, :3] += 1e4
    coef = lineal.GLM(alpha=1e-3, group_lasso=np.arange(200) // 2, fit_intercept=False).fit(X, y).coef_
    gradient = loss_gradient(X, y, coef, 0.0, "gaussian")[0]
    assert np.linalg.norm(gradient.reshape(-1, 2), axis=1).max() <= 1.01e-3 * np.sqrt(2)


def test_tweedie_loss_of_a_zero_far_in_the_tail():
    loss = make_loss(Tweedie(1.5), Log())
    assert loss.evaluate(np.array([-1500.0]), frozen(np.zeros(1)), None)[0] == pytest.approx(0)
