"""`lineal.fit`: which estimator it builds, what its options reach, and what it does with the response."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_val_score

import lineal


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 300
    x, years, a = random.normal(size=n), random.uniform(0.5, 3, n), random.choice(["p", "q", "r"], n)
    score = x + (a == "q") + random.logistic(size=n)
    return pd.DataFrame(
        {
            "x": x * 1000,
            "a": a,
            "years": years,
            "trials": (trials := random.integers(1, 6, n)),
            "share": random.binomial(trials, 1 / (1 + np.exp(-x))) / trials,
            "y": np.exp(0.5 * x + random.normal(size=n)),
            "count": random.poisson(years * np.exp(0.3 * x)),
            "flag": score > 1,
            "two": np.where(score > 1, "yes", "no"),
            "three": np.array(["low", "mid", "top"])[np.digitize(score, [0, 1.5])],
        }
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("response", "classes"),
    [
        ("y", None),
        ("count", None),
        ("flag", [False, True]),
        ("I(flag * 1)", [0, 1]),
        ("I(y > 1)", [False, True]),
        ("two", ["no", "yes"]),
        ("three", ["low", "mid", "top"]),
        ("C(trials)", [1, 2, 3, 4, 5]),
    ],
)
def test_the_response_chooses_the_estimator(data, library, response, classes):
    model = lineal.fit(f"{response} ~ x + a", library(data))
    assert type(model) is (lineal.GLM if classes is None else lineal.LogisticRegression)
    assert classes is None or model.classes_.tolist() == classes
    assert model.feature_names_in_.tolist() == ["x", "a"]


def test_labels_are_fitted_without_a_penalty(data):
    model = lineal.fit("two ~ x + a", data)
    residuals = (data.two == "yes") - model.predict_proba(data)[:, 1]
    assert_allclose([residuals @ data.x / 1000, *residuals.groupby(data.a).sum()], 0, atol=1e-6)


def test_proportions_with_trials_equal_the_single_trials(data):
    grouped = lineal.fit("share ~ x", data, "binomial", weights="trials")
    single = data.loc[data.index.repeat(data.trials)]
    single = single.assign(won=single.groupby(level=0).cumcount() < (single.share * single.trials).round())
    assert type(grouped) is lineal.GLM
    assert_allclose(grouped.predict(data), lineal.fit("won ~ x", single).predict_proba(data)[:, 1], rtol=1e-7)


def test_every_spelling_of_an_exposure_agrees_and_is_applied_at_predict(data):
    rows = data[["count", "x", "years"]]
    expected = lineal.GLM("poisson").fit(rows[["x"]], rows["count"], exposure=rows.years)
    logged = rows.assign(years=np.log(rows.years))
    for model, new in [
        (lineal.fit("count ~ .", rows, "poisson", exposure="years"), rows),
        (lineal.fit("count ~ . + offset(log(years))", rows, "poisson"), rows),
        (lineal.fit("count ~ .", logged, "poisson", offset="years"), logged),
        (lineal.fit("count ~ x + offset(years / 4) + offset(0.75 * years)", logged, "poisson"), logged),
    ]:
        assert_allclose(model.predict(new), expected.predict(rows[["x"]], exposure=rows.years), rtol=1e-7)
        with pytest.raises(ValueError, match="'years'"):
            model.predict(new[["x"]])


@pytest.mark.parametrize("weights", [None, "trials"])
def test_alpha_means_the_same_for_labels_and_for_numbers(data, weights):
    options = {"alpha": 0.02, "l1_ratio": 0.5, "weights": weights}
    model = lineal.fit("two ~ x + a", data, **options)
    glm = lineal.GLM("binomial", standardize=True, **options).fit(
        data[["x", "a", *filter(None, [weights])]], data.flag
    )
    assert_allclose(model.predict_proba(data)[:, 1], glm.predict(data), rtol=1e-5)


def test_a_penalised_fit_does_not_depend_on_units(data):
    model, rescaled = (
        lineal.fit("y ~ x + a", rows, alpha=0.3) for rows in (data, data.assign(x=data.x / 50))
    )
    assert_allclose(rescaled.coef_, model.coef_ * [50, 1, 1, 1])


def test_penalty_options_name_terms(data):
    formula = "y ~ bs(x, 4) + a + years:a"
    model = lineal.fit(formula, data, alpha=100, group_lasso=True, penalty_factor={"bs(x, 4)": 0})
    assert_allclose(model.coef_[:4], lineal.fit("y ~ bs(x, 4)", data).coef_, rtol=1e-5)
    assert_array_equal(model.coef_[4:], np.zeros(6))
    assert lineal.fit("y ~ x + a", data, upper_bounds={"x": 0}).coef_[0] == 0


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_tuning_equals_the_estimator_on_the_complete_rows(data, scoring):
    rows = data.assign(x=data.x.mask(data.index % 7 == 0), firm=data.index % 10)
    folds = [(np.flatnonzero(rows.firm != firm), np.flatnonzero(rows.firm == firm)) for firm in range(3)]
    options = {"alpha": [1, 0.1], "scoring": scoring, "weights": "trials"}
    with pytest.warns(lineal.LinealWarning, match="Left out 43"):
        model = lineal.fit("log(y) ~ x + a", rows, cv=folds, **options)
    rows = rows.dropna()
    folds = [(np.flatnonzero(rows.firm != firm), np.flatnonzero(rows.firm == firm)) for firm in range(3)]
    plain = lineal.GLMCV(alphas=[1, 0.1], cv=folds, standardize=True, scoring=scoring)
    assert_allclose(model.error_path_, plain.fit(rows[["x", "a"]], np.log(rows.y), rows.trials).error_path_)


def test_tuning_a_classifier_and_groups(data):
    rows = data.assign(two=data.two.mask(data.index < 5))
    with pytest.warns(lineal.LinealWarning, match="Left out 5"):
        model = lineal.fit("two ~ x + a", rows, alpha="cv", l1_ratio=1, scoring="roc_auc")
    assert type(model) is lineal.LogisticRegressionCV
    assert model.l1_ratio_ == 1
    grouped = lineal.fit("y ~ x", data, alpha="cv", groups="trials")
    folds = list(GroupKFold().split(data, groups=data.trials))
    assert_allclose(
        np.sort(grouped.error_path_), np.sort(lineal.fit("y ~ x", data, alpha="cv", cv=folds).error_path_)
    )


def test_scikit_learn_cross_validates_a_formula(data):
    model = lineal.fit("log(y) ~ x + a", data)
    expected = cross_val_score(lineal.LinearRegression(), data[["x", "a"]], np.log(data.y))
    assert_allclose(cross_val_score(model, data), expected)
    assert_allclose(cross_val_score(model, data, np.log(data.y)), expected)
    with pytest.raises(ValueError, match=r"y must be 'log\(y\)'"):
        model.score(data, data.y)


@pytest.mark.parametrize(
    "response", ["log(y)", "log10(y)", "log1p(y)", "log(2 * y + 1)", "sqrt(y)", "log(99 - y)", "I(y / 9)"]
)
def test_the_original_scale_is_unbiased(data, response):
    model = lineal.fit(f"{response} ~ 1", data, weights="years")
    assert_allclose(model.predict_original(data[:1]), np.average(data.y, weights=data.years))


def test_smearing_with_predictors(data):
    model = lineal.fit("log(y) ~ x", data)
    median = np.exp(model.predict(data))
    assert_allclose(model.predict_original(data), median * np.mean(data.y / median))
    with pytest.raises(ValueError, match="can be undone"):
        lineal.fit("I(1 / y) ~ x", data).predict_original(data)


def test_data_may_be_a_path_or_a_dict(data, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    expected = lineal.fit("y ~ x * a", data).coef_
    for source in (tmp_path / "rows.csv", str(tmp_path / "rows.csv"), data.to_dict("list")):
        assert_allclose(lineal.fit("y ~ x * a", source).coef_, expected)
        with pytest.raises(ValueError, match="Did you mean 'years'"):
            lineal.fit("y ~ x + yaers", source)


def test_any_estimator_takes_a_formula(data):
    given = lineal.Lasso(alpha=0.1)
    model = lineal.fit("y ~ x + a", data, estimator=given)
    assert_allclose(model.coef_, lineal.Lasso(alpha=0.1).fit(data[["x", "a"]], data.y).coef_)
    assert given.formula is None


def test_partial_fit_keeps_the_first_schema(data):
    model = lineal.GLM("poisson", formula="count ~ scale(x) + a", solver="sgd", random_state=0)
    schema = model.partial_fit(data).schema_
    assert model.partial_fit(data[data["count"] == 0]).schema_ is schema


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("two ~ x", {"family": "poisson"}, "holds labels"),
        ("three ~ x", {"family": "binomial"}, "takes two classes"),
        ("y ~ x", {"family": "gauss"}, "family must be one of"),
        ("y ~ x", {"weights": "year"}, "Did you mean 'years'"),
        ("y ~ x", {"weights": [1, 2]}, "name of a column"),
        ("y ~ x", {"weights": "x"}, "negative"),
        ("y ~ x", {"l1ratio": 1}, "no option 'l1ratio'. Did you mean 'l1_ratio'"),
        ("y ~ x", {"alpha": "auto"}, "alpha must be"),
        ("y ~ x", {"alpha": -1}, "alpha must be"),
        ("y ~ x", {"missing": "skip"}, "missing must be"),
        ("y ~ x", {"groups": "a"}, "needs alpha='cv'"),
        ("y ~ x", {"family": "gamma", "threshold": 0.3}, "response of labels"),
        ("two ~ x", {"alpha": 1, "C": 1}, "not both"),
        ("two ~ x", {"estimator": "qda"}, "must be 'lda' or"),
    ],
)
def test_mistakes_are_explained(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        lineal.fit(formula, data, **options)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo", "ecoc"])
def test_multi_class(data, multi_class):
    options = {"multi_class": multi_class, "random_state": 0}
    plain = lineal.LogisticRegression(C=np.inf, **options).fit(data[["x", "a"]], data.three)
    assert_array_equal(lineal.fit("three ~ x + a", data, **options).predict(data), plain.predict(data))


def test_discriminant_analysis_and_thresholds(data):
    plain = lineal.LinearDiscriminantAnalysis().fit(np.c_[data.x, np.log(data.y)], data.three)
    assert_allclose(lineal.fit("three ~ x + log(y)", data, estimator="lda").coef_, plain.coef_)
    chance = lineal.fit("two ~ x", data).predict_proba(data)[:, 1]
    for options, cut in [
        ({"threshold": 0.2}, 0.2),
        ({"threshold": "prior"}, data.flag.mean()),
        ({"costs": [[0, 1], [9, 0]]}, 0.1),
    ]:
        assert_array_equal(lineal.fit("two ~ x", data, **options).predict(data) == "yes", chance > cut)


def test_codes_and_decodings(data):
    plain = lineal.OutputCodeClassifier(
        lineal.LogisticRegression(C=np.inf), code="exhaustive", decoding="hamming"
    )
    model = lineal.fit("three ~ x + a", data, multi_class="ecoc", code="exhaustive", decoding="hamming")
    assert_array_equal(model.predict(data), plain.fit(data[["x", "a"]], data.three).predict(data))


def test_sorted_rows_do_not_mislead_the_tuning(data):
    errors = [
        lineal.fit("log(y) ~ x", rows, alpha=[0.01, 1]).error_path_.mean(axis=1)
        for rows in (data, data.sort_values("y"))
    ]
    assert_allclose(*errors, rtol=0.05)
