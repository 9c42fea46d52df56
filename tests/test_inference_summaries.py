"""What a summary says and refuses to say, and how often its intervals cover."""

import json
import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealWarning


def table(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    x, kind = random.normal(size=n_rows), random.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "x": x,
            "kind": np.array(list("abc"))[kind],
            "firm": np.arange(n_rows) % 20,
            "w": random.uniform(1, 2, n_rows),
            "y": x + kind + random.normal(size=n_rows),
            "count": random.poisson(np.exp(0.5 * x + 1)),
            "event": (x + random.logistic(size=n_rows) > 0).astype(int),
        }
    )


def without_errors(summary):
    return summary.coefficients.index[summary.coefficients["p_value"].isna()].tolist()


@pytest.mark.parametrize("model", ["linear", "logistic", "poisson", "clustered"])
def test_intervals_cover(model):
    random, truth, n_rows, hits = np.random.default_rng(0), np.array([0.3, 0.5, -0.4, 0.0]), 400, []
    firm = np.arange(n_rows) % 80 if model == "clustered" else None
    for _ in range(250):
        X = random.normal(size=(n_rows, 3)) + (0 if firm is None else random.normal(size=(80, 3))[firm])
        eta = truth[0] + X @ truth[1:]
        if model == "logistic":
            estimator, y = lineal.LogisticRegression(C=np.inf), eta + random.logistic(size=n_rows) > 0
        elif model == "poisson":
            estimator, y = lineal.GLM("poisson"), random.poisson(np.exp(eta))
        else:
            shared = 0 if firm is None else random.normal(size=80)[firm]
            estimator, y = lineal.LinearRegression(), eta + shared + random.normal(size=n_rows)
        ends = estimator.fit(X, y).summary(X, y, cluster=firm).coefficients
        hits.append((ends["conf_low"].to_numpy() < truth) & (truth < ends["conf_high"].to_numpy()))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    "family", ["gaussian", "poisson", "gamma", "inverse_gaussian", "negative_binomial", "binomial"]
)
def test_prediction_intervals_cover(family):
    random = np.random.default_rng(1)
    data = pd.DataFrame({"x": random.uniform(size=8000), "w": random.integers(1, 4, 8000) * 100.0})
    mean, w = np.exp(4 + data["x"]), data["w"]
    data["y"] = {
        "gaussian": lambda: random.normal(data["x"], w**-0.5),
        "poisson": lambda: random.poisson(mean * w) / w,
        "gamma": lambda: random.gamma(w / 50, mean * 50 / w),
        "inverse_gaussian": lambda: random.wald(mean, w),
        "negative_binomial": lambda: random.poisson(random.gamma(5, mean / 5)),
        "binomial": lambda: random.binomial(w.astype(int), 1 / (1 + np.exp(-data["x"]))) / w,
    }[family]()
    model = lineal.fit("y ~ x", data[:4000], family, weights=None if family == "negative_binomial" else "w")
    band, y = model.predict_interval(data[4000:], "prediction", level=0.9), data["y"][4000:]
    assert (y < band["lower"]).mean() == pytest.approx(0.05, abs=0.017)
    assert (y > band["upper"]).mean() == pytest.approx(0.05, abs=0.017)


def test_an_unseen_level_widens_the_interval_by_the_spread_of_the_levels():
    random = np.random.default_rng(0)
    shop = np.arange(4000) % 400
    data = pd.DataFrame(
        {"shop": shop.astype(str), "y": 3 * random.normal(size=400)[shop] + random.normal(size=4000)}
    )
    model, new = lineal.fit("y ~ shop", data[shop < 200]), data[shop >= 200]
    with pytest.warns(lineal.UnseenLevelWarning):
        band = model.predict_interval(new, "prediction")
    assert new["y"].between(band["lower"], band["upper"]).mean() == pytest.approx(0.95, abs=0.03)


def test_intervals_in_the_units_of_a_logged_response():
    data = table().assign(price=lambda data: np.exp(data["y"]))
    model = lineal.fit("log(price) ~ x", data)
    logged, original = (model.predict_interval(data, "prediction", original=flag) for flag in (False, True))
    assert_allclose(original[["lower", "upper"]], np.exp(logged[["lower", "upper"]]))
    assert_allclose(original["prediction"], model.predict_original(data))


def test_an_interval_that_crosses_the_pole_of_the_link_is_unbounded():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [1, 2, 1, 3, 1.5, 4, 2, 5]})
    band = lineal.fit("y ~ x", data, "gamma", link="inverse").predict_interval(
        pd.DataFrame({"x": [3.0, 9.0]})
    )
    assert (band["lower"] > 0).all()
    assert (band["lower"] < band["prediction"]).all()
    assert band["prediction"][0] < band["upper"][0] < np.inf == band["upper"][1]


def test_incomplete_rows_are_counted_and_stay_in_place():
    data = table()
    data.loc[[3, 8], "x"], data.loc[5, "w"] = np.nan, 0
    with pytest.warns(LinealWarning, match="Left out"):
        model = lineal.fit("y ~ x", data, weights="w")
    complete = data.drop([3, 5, 8])
    clean = lineal.fit("y ~ x", complete, weights="w")
    assert model.summary().n_obs == 197
    assert "missing values: 2 rows" in str(model.summary())
    assert_allclose(
        model.summary(data, cluster="firm").coefficients, clean.summary(complete, cluster="firm").coefficients
    )
    assert_allclose(model.influence(data), clean.influence(complete).reindex(data.index))
    assert_allclose(model.marginal_effects(data), clean.marginal_effects(complete))
    assert np.flatnonzero(np.isnan(model.residuals(data))).tolist() == [3, 5, 8]
    assert np.flatnonzero(model.predict_interval(data).isna().all(axis=1)).tolist() == [3, 8]
    assert model.predict_interval(data.loc[[3]]).isna().all(axis=None)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "firm"}])
def test_collinear_columns_cost_only_their_own_errors(options):
    data = table().assign(twice=lambda data: 2 * data["x"])
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.fit("y ~ x + twice + kind", data)
    clean = lineal.fit("y ~ x + kind", data)
    summary, expected = model.summary(data, **options), clean.summary(data, **options)
    assert without_errors(summary) == ["x", "twice"]
    assert "Collinear" in str(summary)
    assert_allclose(summary.coefficients.drop(["x", "twice"]), expected.coefficients.drop("x"), rtol=1e-6)
    assert_allclose([summary.aic, summary.f_statistic], [expected.aic, expected.f_statistic])
    assert summary.hypothesis("x + 2 * twice = 1").p_value == pytest.approx(
        expected.hypothesis("x = 1").p_value
    )
    with pytest.raises(ValueError, match="does not determine"):
        summary.hypothesis("x = 0")
    assert model.anova(data, **options)["df"].tolist() == [0, 0, 2]
    assert model.variance_inflation(data)["vif"].tolist()[:2] == [np.inf, np.inf]
    new = data.head(2).assign(twice=[2 * data["x"][0], 99])
    band = model.predict_interval(new, summary=summary)
    assert_allclose(band.head(1), clean.predict_interval(new, summary=expected).head(1))
    assert band.loc[1, ["lower", "upper"]].isna().all()


@pytest.mark.filterwarnings("ignore::lineal.CollinearityWarning")
def test_an_empty_column_of_a_wide_term_has_no_error():
    data = table(700).assign(shop=lambda data: data.index % 70)
    model = lineal.fit("y ~ C(shop):x", data.assign(x=data["x"] * (data["shop"] != 3)))
    assert without_errors(model.summary()) == ["C(shop)[3]:x"]
    assert "'C(shop)[3]:x'" in model.summary().notes[0]
    assert (model.predict_interval(data)["upper"].isna() == (data["shop"] == 3)).all()


def test_the_intercept_can_be_collinear_too():
    data = table().assign(rest=lambda data: 100 - data["x"])
    with pytest.warns(lineal.CollinearityWarning):
        assert without_errors(lineal.fit("y ~ x + rest + w", data).summary()) == ["(Intercept)", "x", "rest"]


@pytest.mark.parametrize(
    ("level", "lost"), [("c", ["kind[c]"]), ("a", ["(Intercept)", "kind[b]", "kind[c]"])]
)
def test_separated_coefficients_have_no_p_value(level, lost):
    data = table().assign(count=lambda data: data["count"] * (data["kind"] != level))
    with pytest.warns(lineal.SeparationWarning):
        model = lineal.fit("count ~ x + kind", data, "poisson")
    rest = lineal.fit("count ~ x + kind", data[data["kind"] != level], "poisson").summary()
    for summary in (model.summary(), model.summary(data)):
        assert without_errors(summary) == lost
        assert summary.df_model == 4
        assert "Separation" in str(summary)
        assert_allclose(summary.coefficients.loc["x"], rest.coefficients.loc["x"], rtol=1e-3)
    assert without_errors(model.summary(data, cov="HC3")) == lost
    assert model.anova(data).loc["kind", "p_value"] < 1e-20
    assert model.marginal_effects(data)["p_value"].isna().tolist() == [False, True, True]
    band = model.predict_interval(data)
    assert (band["upper"].isna() == (data["kind"] == level)).all()
    with pytest.warns(LinealWarning, match="No Wald test for 'kind'"):
        model.anova(data, test="Wald")


def test_a_level_with_one_row_does_not_spoil_robust_errors():
    data = table()
    data.loc[0, "kind"] = "single"
    model, rest = lineal.fit("y ~ x + kind", data), lineal.fit("y ~ x + kind", data[1:])
    errors = model.summary(data, cov="HC3").coefficients["std_error"]
    assert_allclose(errors.drop("kind[single]"), rest.summary(data[1:], cov="HC3").coefficients["std_error"])
    assert errors["kind[single]"] > 0.9
    assert model.influence(data).loc[0].isna().tolist() == [False, True, True, True]


def test_no_rows_to_spare():
    for formula in ("y ~ x + w", "y ~ x + w + count + event"):
        with pytest.warns(lineal.CollinearityWarning) if "event" in formula else np.errstate():
            model = lineal.fit(formula, table().head(3))
        for summary in (model.summary(), model.summary(table().head(3), cov="HC0")):
            assert summary.coefficients["std_error"].isna().all()
            assert "estimate" in str(summary)


def test_class_weights_get_robust_errors():
    data = table()
    for model in (
        lineal.fit("event ~ x", data, class_weight={0: 100, 1: 100}),
        lineal.fit("event ~ x", data),
    ):
        found = model.summary(data, cov=None if model.class_weight else "HC1").coefficients
        assert_allclose(
            found, lineal.fit("event ~ x", data, class_weight={0: 9, 1: 9}).summary().coefficients, rtol=1e-4
        )


def test_overdispersion_is_pointed_out():
    data = table()
    assert not lineal.fit("count ~ x", data, "poisson").summary().notes
    assert "too small" in str(
        lineal.fit("count ~ x", data.assign(count=5 * data["count"]), "poisson").summary()
    )


@pytest.mark.parametrize(
    "name",
    [
        "Ridge",
        "RidgeCV",
        "Lasso",
        "LassoCV",
        "ElasticNet",
        "ElasticNetCV",
        "PoissonRegressor",
        "GLMCV",
        "RidgeClassifier",
        "LogisticRegression",
        "LogisticRegressionCV",
    ],
)
def test_every_penalised_estimator_has_a_summary_without_p_values(name):
    data = table()
    X, y = data[["x", "w"]], data["kind" if "Logistic" in name or "Classifier" in name else "count"]
    model = getattr(lineal, name)().fit(X, y)
    summary = model.summary(X, y)
    assert_allclose(
        summary.coefficients["estimate"].drop("(Intercept)", level=-1 if y.name == "kind" else None),
        model.coef_.ravel(),
    )
    assert summary.coefficients["p_value"].isna().all()
    assert "Effective df" in str(summary)
    assert "Penalty" in summary.to_html()
    json.dumps(summary.to_dict(), allow_nan=False)
    with pytest.raises(ValueError, match=r"penalty|one target"):
        model.anova(X, y)


def test_several_targets():
    data = table(1000).assign(shop=lambda data: (data.index % 70).astype(str))
    X, Y = data[["x", "shop"]], data[["y", "count"]]
    for options in ({}, {"cov": "HC1"}, {"cluster": data["firm"] // 3}):
        both = lineal.LinearRegression().fit(X, Y).summary(X, Y, **options)
        for index, name in enumerate(Y):
            alone = lineal.LinearRegression().fit(X, Y[name]).summary(X, Y[name], **options)
            assert_allclose(both.coefficients.loc[f"y{index}"], alone.coefficients, rtol=1e-6)
            assert_allclose([both.aic[index], both.f_statistic[index]], [alone.aic, alone.f_statistic])
    assert "y1:" in str(both)


def test_text_lines_up_with_chinese_names():
    data = (
        table()
        .rename(columns={"x": "密度"})
        .assign(kind=lambda data: data["kind"].map({"a": "乌黑", "b": "浅白色", "c": "e\u0301"}))
    )
    lines = str(lineal.fit("y ~ 密度 + kind", data).summary()).split("\n\n")[1].splitlines()

    def width(line):
        return sum(
            2 if unicodedata.east_asian_width(c) == "W" else 1 - bool(unicodedata.combining(c)) for c in line
        )

    assert len(lines) == 5
    assert len(set(map(width, lines))) == 1


def test_names_stay_text():
    data = table().assign(kind=lambda data: data["kind"].map({"a": "!", "b": "<script>", "c": "\x1b[2J\n"}))
    summary = lineal.fit("y ~ kind", data).summary()
    assert "<script>" not in summary._repr_html_()
    assert "kind[&lt;script&gt;]" in summary._repr_html_()
    assert "\x1b" not in str(summary)


def test_a_huge_factor_stays_small_and_hides_no_other_term():
    data = table(60_000).assign(shop=lambda data: (data.index % 20_000).astype(str))
    model = lineal.fit("y ~ shop + x + kind", data)
    assert len(pickle.dumps(model.statistics_)) < 20_000 * 8 * 8
    text = str(model.summary())
    assert len(text.splitlines()) < 40
    assert all(part in text for part in ("\nx ", "kind[c]", "more"))
    assert len(model.summary().to_text(None).splitlines()) > 20_000
    assert model.anova(data)["df"].tolist() == [19_999, 1, 2]
    clustered = model.summary(data, cluster="shop")
    assert clustered.coefficients.loc["x", "std_error"] < 0.01
    assert "Each level of 'shop' is one cluster" in clustered.notes[0]


def test_ratios():
    summary = lineal.fit("event ~ x", table()).summary(level=0.9)
    assert_allclose(summary.ratios, np.exp(summary.coefficients[["estimate", "conf_low", "conf_high"]]))
    assert all(part in str(summary) for part in ("odds ratio", " 5%", " 95%"))


def test_a_refit_forgets_the_statistics():
    data = table()
    model = lineal.fit("y ~ x", data)
    assert model.fit(data.head(50), None).summary().n_obs == 50
    model.set_params(formula=None).fit(data[["x"]], data["y"])
    assert without_errors(model.summary()) == ["(Intercept)", "x"]
    assert "summary(X, y)" in str(model.summary())
    with pytest.raises(ValueError, match=r"summary\(X, y\)"):
        model.predict_interval(data)


@pytest.mark.parametrize("options", [{"estimator": "lda"}, {"multi_class": "ovr"}], ids=str)
def test_a_model_without_a_likelihood_is_not_taken_for_a_multinomial_one(options):
    model = lineal.fit("kind ~ y", table(), **options)
    assert model.summary().coefficients["std_error"].isna().all()
    with pytest.raises(ValueError, match="only summary"):
        model.anova(table())


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model, data: model.summary(cov="HC3"), "needs the rows"),
        (lambda model, data: model.summary(data, cov="HC9"), "cov must be one of"),
        (lambda model, data: model.summary(level=95), "level must lie"),
        (lambda model, data: model.summary(data.head(150)), "not fitted on these rows"),
        (lambda model, data: model.anova(table(seed=1)), "not fitted on these rows"),
        (lambda model, data: model.influence(data, sample_weight=data["w"]), "not fitted on these rows"),
        (lambda model, data: model.summary(data.assign(x=np.inf)), "x"),
        (lambda model, data: model.summary(data, cluster="frim"), "'frim'"),
        (lambda model, data: model.summary(data, cluster=[1] * 200), "one cluster"),
        (lambda model, data: model.summary(data, cluster=[1] * 7), "cluster"),
        (
            lambda model, data: model.summary(data, cluster=data["firm"].where(data.index > 1)),
            "missing in 2 rows",
        ),
        (lambda model, data: model.summary(data, cluster="firm", cov="HC3"), "'HC1' or 'HC0'"),
        (lambda model, data: model.anova(data, test="LR", cov="HC3"), "Wald"),
        (lambda model, data: model.anova(data, test="F"), "dispersion"),
        (lambda model, data: model.residuals(data, kind="raw"), "kind must be"),
        (lambda model, data: model.predict_interval(data, "credible"), "kind must be"),
        (
            lambda model, data: model.predict_interval(data, summary=lineal.fit("y ~ x", data).summary()),
            "another model",
        ),
        (lambda model, data: model.marginal_effects(data, columns="w"), "does not use 'w'"),
        (lambda model, data: model.bootstrap(data, n_resamples=1), "n_resamples"),
        (lambda model, data: model.compare(lineal.fit("count ~ w", data, "poisson")), "not nested"),
        (lambda model, data: model.compare(lineal.fit("count ~ w + kind", data, "poisson")), "not nested"),
        (lambda model, data: model.compare(lineal.fit("count ~ x + w", data)), "family"),
        (lambda model, data: model.compare(lineal.fit("firm ~ x + w", data, "poisson")), "response"),
        (lambda model, data: model.compare(lineal.fit("count ~ x + w", data[1:], "poisson")), "200 and 199"),
        (lambda model, data: model.compare(lineal.fit("count ~ x + w", data, "poisson", alpha=1)), "penalty"),
    ],
)
def test_mistakes_are_named(ask, message):
    data = table()
    with pytest.raises(ValueError, match=message):
        ask(lineal.fit("count ~ x", data, "poisson"), data)


def test_comparing_models_of_different_columns_warns():
    with pytest.warns(LinealWarning, match="lacks 'w'"):
        lineal.fit("y ~ w", table()).compare(lineal.fit("y ~ x + kind", table()))


def test_a_pricing_model_in_a_few_lines():
    random = np.random.default_rng(0)
    policies = table(3000).rename(columns={"kind": "region"}).assign(years=random.uniform(0.1, 1, 3000))
    policies["claims"] = random.poisson(
        policies["years"] * np.exp(0.4 * policies["x"] + (policies["region"] == "b"))
    )
    abroad = policies.head(3).assign(region="abroad")

    formula, options = "claims ~ bs(x, df=5) + region * w", {"family": "poisson", "exposure": "years"}
    model = lineal.fit(formula, policies, **options)
    summary, tests = model.summary(policies, cov="HC3"), model.anova(policies)
    tuned = lineal.fit(formula, policies, alpha="cv", **options)
    with pytest.warns(lineal.UnseenLevelWarning):
        prices = tuned.predict(abroad)

    assert not without_errors(summary)
    assert tests.index[tests["p_value"] < 1e-4].tolist() == ["bs(x, df=5)", "region"]
    assert tuned.predict(policies).sum() == pytest.approx(policies["claims"].sum(), rel=1e-4)
    known = [tuned.predict(abroad.assign(region=region)) for region in "abc"]
    assert ((np.min(known, axis=0) < prices) & (prices < np.max(known, axis=0))).all()
