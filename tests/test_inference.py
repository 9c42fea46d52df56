"""Covariances, tests and diagnostics against textbook formulas on a dense model matrix."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import lineal

FAMILIES = {  # The response, and the variance and the link's inverse's slope as functions of the mean.
    "gaussian": ("y", np.ones_like, np.ones_like),
    "poisson": ("count", lambda mean: mean, lambda mean: mean),
    "gamma": ("size", np.square, lambda mean: mean),
}


@functools.cache
def table(n_levels=4, n_rows=600):
    random = np.random.default_rng(n_levels)
    level = random.permutation(np.arange(n_rows) % n_levels)
    x, z, kind = random.normal(size=n_rows), random.uniform(1, 3, n_rows), random.integers(3, size=n_rows)
    eta = 0.3 * x + 0.2 * z + 0.2 * kind + 0.3 * random.normal(size=n_levels)[level]
    return pd.DataFrame(
        {
            "x": x,
            "z": z + 20,
            "kind": np.array(list("abc"))[kind],
            "shop": [f"s{each:03}" for each in level],
            "firm": random.integers(25, size=n_rows),
            "year": random.integers(12, size=n_rows),
            "w": random.integers(1, 4, n_rows),
            "y": eta + random.normal(size=n_rows) * z,
            "count": random.poisson(3 * np.exp(eta)),
            "size": random.gamma(4, np.exp(eta)),
            "event": (eta + random.logistic(size=n_rows) > 0.6).astype(int),
            "choice": np.array(list("pqr"))[
                (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(n_rows, 3))).argmax(1)
            ],
        }
    )


def matrix_of(model, data):
    encoded = model.schema_.encode(data).matrix()
    return np.column_stack([np.ones(len(data)), encoded.toarray() if sparse.issparse(encoded) else encoded])


class Textbook:
    def __init__(self, model, data, family="gaussian"):
        response, variance, slope = FAMILIES[family]
        self.X, mean = matrix_of(model, data), model.predict(data)
        weights = data[model.weights].to_numpy() if model.weights else 1.0
        self.curvature = weights * slope(mean) ** 2 / variance(mean)
        self.scores = weights * (data[response].to_numpy() - mean) * slope(mean) / variance(mean)
        self.bread = np.linalg.inv(self.X.T @ (self.curvature[:, None] * self.X))
        self.leverage = self.curvature * np.einsum("ij,jk,ik->i", self.X, self.bread, self.X)
        self.n, self.k = self.X.shape
        self.dispersion = (
            1 if family == "poisson" else (self.scores**2 / self.curvature).sum() / (self.n - self.k)
        )

    def covariance(self, kind):
        if kind == "classical":
            return self.dispersion * self.bread
        rows = self.X * (self.scores / (1 - self.leverage) ** {"HC2": 0.5, "HC3": 1}.get(kind, 0))[:, None]
        return self.bread @ rows.T @ rows @ self.bread * (self.n / (self.n - self.k) if kind == "HC1" else 1)

    def clustered(self, *columns):
        sums = pd.DataFrame(self.X * self.scores[:, None]).groupby(list(columns)).sum().to_numpy()
        factor = len(sums) / (len(sums) - 1) * (self.n - 1) / (self.n - self.k)
        return factor * self.bread @ sums.T @ sums @ self.bread


def close(actual, expected, rtol=1e-6):
    expected = np.asarray(expected, float)
    assert_allclose(np.asarray(actual, float), expected, rtol=rtol, atol=1e-9 * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("n_levels", [4, 70], ids=["narrow", "eliminated"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_covariance(family, n_levels):
    data = table(n_levels)
    model = lineal.fit(f"{FAMILIES[family][0]} ~ x * kind + shop + z", data, family, weights="w")
    book = Textbook(model, data, family)
    firm, year = data["firm"], data["year"]
    cases = [({"cov": kind}, book.covariance(kind)) for kind in ("classical", "HC0", "HC1", "HC2", "HC3")]
    cases += [({"cluster": "firm"}, book.clustered(firm)), ({"cluster": firm.tolist()}, book.clustered(firm))]
    cases += [
        (
            {"cluster": ["firm", "year"]},
            book.clustered(firm) + book.clustered(year) - book.clustered(firm, year),
        )
    ]
    for options, expected in cases:
        summary = model.summary(data, **options)
        is_positive = expected.diagonal() > 0  # Two-way clustering does not promise it.
        close(
            summary.covariance.to_numpy()[is_positive][:, is_positive], expected[is_positive][:, is_positive]
        )
        close(summary.coefficients["std_error"] ** 2, np.where(is_positive, expected.diagonal(), np.nan))
        variances = np.einsum("ij,jk,ik->i", book.X, expected, book.X)
        band = model.predict_interval(data, "link", summary=summary)
        close(band["std_error"] ** 2, np.where(variances > 0, variances, np.nan))
    close(model.summary().covariance, book.covariance("classical"))
    influence = model.influence(data)
    close(influence["leverage"], book.leverage)
    pearson = book.scores**2 / book.curvature
    close(
        influence["cooks_distance"],
        pearson * book.leverage / (1 - book.leverage) ** 2 / (book.dispersion * book.k),
    )


def test_every_storage_gives_the_same_summary():
    data = table()
    X, y = data[["x", "z", "w"]], data["event"]
    expected = lineal.fit("event ~ x + z + w", data).summary(data, cluster="firm").coefficients
    for rows in (X, X.to_numpy(), np.asfortranarray(X), sparse.csr_matrix(X.to_numpy()), pl.from_pandas(X)):
        model = lineal.LogisticRegression(C=np.inf).fit(rows, y)
        assert not hasattr(model, "statistics_")
        close(model.summary(rows, y, cluster=data["firm"]).coefficients, expected, 1e-5)


def test_many_blocks_add_up_like_one():
    data = table(70)
    model = lineal.fit("y ~ x + shop", data)
    copies = pd.concat([data] * 100, ignore_index=True)
    large = lineal.fit("y ~ x + shop", copies)
    for options, factor in (({"cov": "HC0"}, 10), ({"cov": "HC0", "cluster": "firm"}, 1)):
        errors = [
            m.summary(rows, **options).coefficients["std_error"]
            for m, rows in ((model, data), (large, copies))
        ]
        close(errors[1] * factor, errors[0])
    close(large.influence(copies)["leverage"] * 100, np.tile(model.influence(data)["leverage"], 100))


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "firm"}])
def test_errors_ignore_the_origin_of_a_column(options):
    data = table().assign(x=lambda data: (data["x"] * 1000).round())
    moved = data.assign(x=data["x"] + 1.7e9)
    results = []
    for rows in (data, moved):
        model = lineal.fit("y ~ x + kind", rows)
        summary = model.summary(rows, **options)
        results.append((summary.coefficients.iloc[1:], model.predict_interval(rows, summary=summary)))
    for near, far in zip(*results, strict=True):
        close(far, near, 1e-5)


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "auto"), ("count", "poisson"), ("size", "gamma"), ("event", "auto"), ("choice", "auto")],
)
def test_frequency_weights_equal_repeated_rows(response, family):
    data = table()
    repeated = data.loc[data.index.repeat(data["w"])]
    counted = lineal.fit(f"{response} ~ x + kind", data, family, frequency_weights="w")
    plain = lineal.fit(f"{response} ~ x + kind", repeated, family)
    for options in ({}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "firm"}):
        ours, theirs = counted.summary(data, **options), plain.summary(repeated, **options)
        close(ours.coefficients, theirs.coefficients, 1e-4)
    for name in (
        "n_obs",
        "df_residual",
        "deviance",
        "null_deviance",
        "dispersion",
        "aic",
        "bic",
        "adj_r_squared",
    ):
        close(getattr(ours, name), getattr(theirs, name))
    close(counted.anova(data), plain.anova(repeated), 1e-4)
    close(counted.influence(data).loc[repeated.index], plain.influence(repeated), 1e-4)
    close(counted.marginal_effects(data), plain.marginal_effects(repeated), 1e-4)


def test_log_likelihoods_are_those_of_the_distributions():
    data = table().assign(
        share=lambda data: np.minimum(data["count"], 3 * data["w"]) / (3 * data["w"]),
        trials=lambda data: 3 * data["w"],
    )
    densities = {
        ("y", "gaussian"): lambda y, mean, scale, _: stats.norm.logpdf(y, mean, scale**0.5),
        ("count", "poisson"): lambda y, mean, *_: stats.poisson.logpmf(y, mean),
        ("size", "gamma"): lambda y, mean, scale, _: stats.gamma.logpdf(y, 1 / scale, scale=mean * scale),
        ("size", "inverse_gaussian"): lambda y, mean, scale, _: stats.invgauss.logpdf(
            y, mean * scale, scale=1 / scale
        ),
        ("count", "negative_binomial"): lambda y, mean, _, theta: stats.nbinom.logpmf(
            y, theta, theta / (theta + mean)
        ),
    }
    for (response, family), density in densities.items():
        model = lineal.fit(f"{response} ~ x", data, family)
        summary = model.summary()
        expected = density(
            data[response], model.predict(data), summary.deviance / len(data), summary.theta
        ).sum()
        close(
            [summary.log_likelihood, summary.aic], [expected, 2 * (2 + (family != "poisson")) - 2 * expected]
        )
    model = lineal.fit("share ~ x", data, "binomial", weights="trials")
    successes = (data["share"] * data["trials"]).round()
    close(
        model.summary().log_likelihood,
        stats.binom.logpmf(successes, data["trials"], model.predict(data)).sum(),
    )


@pytest.mark.parametrize(
    ("formula", "family"), [("event ~ {} offset(x / 2)", "auto"), ("size ~ {} offset(x)", "gamma")]
)
def test_the_null_model_keeps_the_offset(formula, family):
    full, null = (lineal.fit(formula.format(terms), table(), family).summary() for terms in ("z +", ""))
    close(full.null_deviance, null.deviance)


def test_a_model_without_an_intercept():
    data = table()
    summary = lineal.fit("y ~ 0 + x + z", data).summary()
    X, y = data[["x", "z"]].to_numpy(), data["y"].to_numpy()
    squares = np.linalg.lstsq(X, y)[1][0]
    close(summary.covariance, squares / 598 * np.linalg.inv(X.T @ X))
    close(
        [summary.r_squared, summary.f_statistic],
        [1 - squares / (y @ y), (y @ y - squares) / 2 / (squares / 598)],
    )


def test_two_class_softmax_is_logistic_regression():
    data = table()
    X, y = data[["x", "kind"]], data["event"]
    softmax, logistic = lineal.GLM("multinomial").fit(X, y), lineal.LogisticRegression(C=np.inf).fit(X, y)
    for options in ({}, {"cov": "HC0"}, {"cov": "HC2"}, {"cov": "HC3"}, {"cluster": data["firm"]}):
        close(
            softmax.summary(X, y, **options).coefficients,
            logistic.summary(X, y, **options).coefficients,
            1e-4,
        )
    for method in ("anova", "influence", "marginal_effects"):
        ours, theirs = (getattr(model, method)(X, y) for model in (softmax, logistic))
        close(np.abs(ours.loc[1] if method == "marginal_effects" else ours), np.abs(theirs), 1e-4)
    bands = [model.predict_interval(X, summary=model.summary(X, y)) for model in (softmax, logistic)]
    close(bands[0][1], bands[1], 1e-5)


def test_multinomial_covariance():
    data = table()
    model = lineal.fit("choice ~ x + z", data)
    X, shares = matrix_of(model, data), model.predict_proba(data)[:, 1:]
    curvature = shares[:, :, None] * (np.eye(2) - shares[:, None, :])
    bread = np.linalg.inv(np.einsum("iab,ij,ik->ajbk", curvature, X, X).reshape(6, 6))
    scores = np.einsum("ia,ij->iaj", (data[["choice"]].to_numpy() == ["q", "r"]) - shares, X).reshape(-1, 6)
    close(model.summary().covariance, bread)
    close(model.summary(data, cov="HC0").covariance, bread @ scores.T @ scores @ bread)
    sums = pd.DataFrame(scores).groupby(data["firm"]).sum().to_numpy()
    close(model.summary(data, cov="HC0", cluster="firm").covariance, bread @ sums.T @ sums @ bread)
    close(model.influence(data)["leverage"].sum(), 6)
    assert model.hypothesis("q: x = r: x").p_value < 1e-6


@pytest.mark.parametrize("n_levels", [4, 70])
@pytest.mark.parametrize(
    ("response", "family"), [("y", "auto"), ("count", "poisson"), ("size", "gamma"), ("choice", "auto")]
)
def test_type_two_tests_equal_separate_fits(response, family, n_levels):
    data = table(n_levels, 600 if response != "choice" else 3000)

    def summary(terms):
        return lineal.fit(f"{response} ~ {terms}", data, family).summary()

    full = lineal.fit(f"{response} ~ x * kind + shop", data, family)
    pairs = {
        "x": ("x + kind + shop", "kind + shop"),
        "kind": ("x + kind + shop", "x + shop"),
        "shop": ("x * kind + shop", "x * kind"),
        "x:kind": ("x * kind + shop", "x + kind + shop"),
    }
    result = full.anova(data, test="LR")
    for term, (larger, smaller) in pairs.items():
        larger, smaller = summary(larger), summary(smaller)
        gain, df = (
            (smaller.deviance - larger.deviance) / full.summary().dispersion,
            larger.df_model - smaller.df_model,
        )
        close(result.loc[term, ["df", "statistic"]], [df, gain], 1e-5)
        assert result.loc[term, "p_value"] == pytest.approx(stats.chi2.sf(gain, df), rel=1e-3)


def test_f_tests_agree_however_they_are_asked():
    data = table()
    small, large = lineal.fit("y ~ x", data), lineal.fit("y ~ x + kind", data)
    compared = large.compare(small)
    assert list(compared.index) == ["y ~ x", "y ~ x + kind"]
    expected = compared.iloc[1][["df", "statistic", "p_value"]]
    for test in ("F", "Wald"):
        close(large.anova(data, test=test).loc["kind", expected.index], expected)
    for statement in (
        ["kind[b]", "kind[c] = 0"],
        "kind[b] = kind[c] = 0",
        np.eye(4)[2:],
        ["kind[b]", "kind[c]", "kind[b] = kind[c]"],
    ):
        found = large.hypothesis(statement)
        close([found.df, found.statistic, found.p_value], expected)
    robust = large.hypothesis(["kind[b]", "kind[c]"], data, cov="HC3")
    close(large.anova(data, cov="HC3").loc["kind", "statistic"], robust.statistic)
    close(
        large.summary(data, cov="HC3").f_statistic, large.hypothesis(np.eye(4)[1:], data, cov="HC3").statistic
    )


def test_negative_binomial_models_are_compared_by_likelihood():
    small, large = (lineal.fit(f"count ~ {terms}", table(), "negative_binomial") for terms in ("x", "x + z"))
    gain = 2 * (large.summary().log_likelihood - small.summary().log_likelihood)
    close(small.compare(large).iloc[1][["statistic", "p_value"]], [gain, stats.chi2.sf(gain, 1)])


def test_hypotheses_read_awkward_names():
    data = table().assign(band=lambda data: data["kind"].map({"a": "1-2", "b": "<3", "c": "=4*"}))
    summary = lineal.fit("y ~ x * band + I(z - 20)", data).summary()
    written = summary.hypothesis("2 * band[<3] - x/4 + 1 == -`band[=4*]` + 1e-1 * I(z - 20) - x:band[<3]")
    row = pd.Series({"band[<3]": 2, "x": -0.25, "band[=4*]": 1, "I(z - 20)": -0.1, "x:band[<3]": 1})
    row = row.reindex(summary.coefficients.index, fill_value=0)
    close(written.contrasts["estimate"], row @ summary.coefficients["estimate"] + 1)
    close(written.contrasts, summary.hypothesis(row.to_numpy(), -1).contrasts)
    assert "F(1, 593)" in repr(written)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("kind[bb] = 0", r"Did you mean 'kind\[b\]'"),
        ("x * x = 0", "not a sum"),
        ("1 / x", "not a sum"),
        ("x = ", "lacks"),
        ("x / 0", "finite"),
        ("1 = 1", "at least one coefficient"),
        (["x = 0", "x = 1"], "contradict"),
        ([[1, 0]], "a column for each of the 4"),
        ([], "1 to"),
    ],
)
def test_bad_hypotheses(statement, message):
    with pytest.raises(ValueError, match=message):
        lineal.fit("y ~ x + kind", table()).hypothesis(statement)


def test_influence_equals_leaving_each_row_out():
    data = table().head(25).set_index(pd.Index(list("abcdefghijklmnopqrstuvwxy")))
    model = lineal.fit("y ~ x + z", data, weights="w")
    found, dispersion = model.influence(data), model.summary().dispersion
    for label in "ahy":
        without = lineal.fit("y ~ x + z", data.drop(label), weights="w")
        band = without.predict_interval(data.loc[[label]], "prediction").loc[label]
        close(
            found.loc[label, "studentized"], (data.loc[label, "y"] - band["prediction"]) / band["std_error"]
        )
        change = data["w"] @ (model.predict(data) - without.predict(data)) ** 2
        close(found.loc[label, "cooks_distance"], change / (3 * dispersion))


def test_residuals():
    data = table()
    model = lineal.fit("size ~ x + kind", data, "gamma", weights="w")
    summary, mean, y = model.summary(), model.predict(data), data["size"]
    close(model.residuals(data), y - mean)
    close(model.residuals(data, kind="working"), (y - mean) / mean)
    close((model.residuals(data, kind="pearson") ** 2).sum(), summary.dispersion * summary.df_residual)
    deviance = model.residuals(data, kind="deviance")
    close((deviance**2).sum(), summary.deviance)
    leverage = model.influence(data)["leverage"]
    close(model.residuals(data, kind="standardized"), deviance / np.sqrt(summary.dispersion * (1 - leverage)))
    new = data.head(5).assign(kind="new")
    with pytest.warns(lineal.UnseenLevelWarning):
        close(model.residuals(new), new["size"] - model.predict(new))


@pytest.mark.parametrize("n_levels", [4, 70])
def test_variance_inflation(n_levels):
    data = table(n_levels).assign(u=lambda data: data["x"] + data["z"] + (data["kind"] == "a"))
    model = lineal.fit("y ~ x + u + kind + shop", data)
    correlation, found = np.corrcoef(matrix_of(model, data)[:, 1:].T), model.variance_inflation(data)
    for term in model.schema_.terms:
        rest = np.delete(np.arange(len(correlation)), term.positions)
        own, others = (np.linalg.det(correlation[np.ix_(each, each)]) for each in (term.positions, rest))
        close(found.loc[term.name, "vif"], own * others / np.linalg.det(correlation))


@pytest.mark.parametrize(
    ("response", "options"),
    [("event", {"link": "probit"}), ("count", {"family": "poisson", "exposure": "w"}), ("choice", {})],
)
def test_marginal_effects_by_brute_force(response, options):
    data = table().assign(flag=lambda data: data["year"] > 5, cost=lambda data: data["size"])
    model = lineal.fit(f"{response} ~ x * kind + I(x^2) + log(cost) + z + flag + shop", data, **options)
    found, summary = model.marginal_effects(data), model.summary()

    def mean(**changes):
        rows = data.assign(**changes)
        if response == "count":
            return model.predict(rows).mean(keepdims=True)
        return model.predict_proba(rows).mean(axis=0)[int(response == "event") :]

    def effects():
        parts = {
            name: (mean(**{name: data[name] + 1e-4}) - mean(**{name: data[name] - 1e-4})) / 2e-4
            for name in ("x", "cost", "z")
        }
        parts |= {f"kind[{level}]": mean(kind=level) - mean(kind="a") for level in "bc"}
        parts |= {f"shop[s00{level}]": mean(shop=f"s00{level}") - mean(shop="s000") for level in "123"}
        parts["flag"] = mean(flag=True) - mean(flag=False)
        return np.transpose([parts[name] for name in found.index.unique("term")]).ravel()

    close(found["estimate"], effects(), 1e-5)
    # Along the columns of a root of the covariance, the squared slopes add up to the variance.
    coef, intercept, slopes = model.coef_.copy(), np.copy(model.intercept_), []
    for direction in np.linalg.cholesky(summary.covariance).T:
        step = direction.reshape(-1, len(model.coef_names_) + 1) * 1e-3
        step = np.vstack([0 * step[:1], step]) if response == "choice" else step
        model.coef_, model.intercept_ = (
            coef + step[:, 1:].reshape(coef.shape),
            intercept + step[:, 0].reshape(intercept.shape),
        )
        slopes.append((effects() - found["estimate"]) / 1e-3)
    close(found["std_error"], np.linalg.norm(slopes, axis=0), 5e-3)


def test_marginal_effects_skip_what_has_no_derivative():
    model = lineal.fit("y ~ x + cut(year, [3, 6])", table())
    with pytest.warns(lineal.LinealWarning, match="No marginal effect for 'year'"):
        close(model.marginal_effects(table()), model.summary().coefficients.loc[["x"]], 1e-5)


@pytest.mark.parametrize("shape", [(60, 5), (20, 100)], ids=["tall", "wide"])
def test_ridge_degrees_of_freedom(shape):
    random = np.random.default_rng(0)
    X, y = random.normal(size=shape), random.normal(size=shape[0])
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    for model in (lineal.Ridge(alpha=7.0), lineal.RidgeCV(alphas=[7.0])):
        summary = model.fit(X, y).summary(X, y)
        close(summary.df_model, 1 + (squares / (squares + 7)).sum())
        assert summary.coefficients.drop(columns="estimate").isna().all(axis=None)
    close(model.influence(X, y)["leverage"].sum(), summary.df_model)


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 0.5},
        {"group_lasso": True},
        {"alpha": 0, "upper_bounds": 0.1},
        {"l1_ratio": 0},
    ],
    ids=str,
)
def test_effective_degrees_of_freedom_are_the_divergence_of_the_fit(options):
    data = table(4, 40)
    model = lineal.GLM(**{"alpha": 0.05, "tol": 1e-10, **options})
    X, y = data[["x", "z", "kind", "shop"]], data["y"].to_numpy()
    if "upper_bounds" in options:
        X = X[["x", "z"]]
    moved = [model.fit(X, y + 1e-4 * row).predict(X)[index] for index, row in enumerate(np.eye(40))]
    close(model.fit(X, y).summary(X, y).df_model, (moved - model.predict(X)).sum() / 1e-4, 1e-3)


def test_weak_and_strong_penalties_bound_the_degrees_of_freedom():
    for formula, data, least, most in (
        ("choice ~ x + kind", table(), 2, 8),
        ("event ~ x + shop", table(70, 3000), 1, 71),
    ):
        close(
            [lineal.fit(formula, data, alpha=alpha).summary().df_model for alpha in (1e5, 1e-8)],
            [least, most],
            1e-3,
        )


def test_bootstrap_agrees_with_the_sandwich():
    data = table()
    model = lineal.fit("y ~ x + kind", data, weights="w")
    for cluster in (None, "firm"):
        found = model.bootstrap(data, n_resamples=250, cluster=cluster)
        expected = model.summary(data, cov="HC0", cluster=cluster).coefficients
        assert_allclose(found["std_error"], expected["std_error"], rtol=0.15)
        assert (
            (found - expected)[["conf_low", "conf_high"]].abs().max(axis=1) < 0.7 * found["std_error"]
        ).all()
    counted = lineal.fit("y ~ x", data, frequency_weights="w")
    expected = counted.summary(data, cov="HC0").coefficients["std_error"]
    assert_allclose(counted.bootstrap(data, n_resamples=250)["std_error"], expected, rtol=0.15)


def test_bootstrap_is_the_same_on_any_number_of_threads():
    data = table()
    one, two = (
        lineal.fit("choice ~ x + z", data, alpha=0.02, l1_ratio=1, n_jobs=n).bootstrap(data, n_resamples=20)
        for n in (1, 2)
    )
    close(one, two, 1e-9)
    assert one["selected"].between(0, 1).all()
    assert (one["conf_low"] <= one["estimate"]).all()
    assert (one["estimate"] <= one["conf_high"]).all()


def test_bootstrap_leaves_out_resamples_without_a_level():
    data = table().assign(
        kind=["rare"] * 2 + ["common"] * 598, y=lambda data: data["y"] + 50 * (data.index < 2)
    )
    with pytest.warns(lineal.LinealWarning, match="not estimable"):
        found = lineal.fit("y ~ kind", data).bootstrap(data, n_resamples=100)
    assert found.loc["kind[rare]", "conf_low"] > 40


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_errors_beside_factors_too_wide_to_factorise(family, monkeypatch, tmp_path):
    random, n = np.random.default_rng(0), 3000
    table = pd.DataFrame(
        {name: random.integers(70, size=n).astype(str) for name in ("worker", "firm", "town")}
    )
    table["stamp"] = 1.7e9 + 1e6 * random.normal(size=n) + 1e4 * table["firm"].astype(int)
    table["shift"], table["y"] = random.choice(["day", "night"], n), random.poisson(3, n)
    formula, options = "y ~ stamp + shift + worker + firm", [{}, {"cov": "HC1"}, {"cluster": "town"}]
    whole = lineal.fit(formula, table, family=family)
    expected = [whole.summary(table, **each) for each in options]

    monkeypatch.setattr("lineal.fitting.costs.MAX_FACTORED", 50)
    monkeypatch.setattr("lineal.inference.absorbed.MAX_OTHERS", 10)
    model = lineal.fit(formula, table, family=family)
    for each, full in zip(options, expected, strict=True):
        summary = model.summary(table, **each)
        errors = summary.coefficients["std_error"].dropna()
        assert list(errors.index) == ["(Intercept)", "stamp", "shift[night]"]
        np.testing.assert_allclose(errors, full.coefficients["std_error"][errors.index], rtol=1e-6)
        assert summary.df_residual == full.df_residual
        assert summary.hypothesis("stamp = 0").p_value == pytest.approx(
            full.hypothesis("stamp = 0").p_value, 1e-4
        )
    assert model.predict_interval(table[table["firm"] == "7"])["std_error"].isna().all()
    model.save(tmp_path / "model.json")
    assert str(lineal.load(tmp_path / "model.json").summary()) == str(model.summary())
