"""Inference against answers computed elsewhere: R's figures, and NIST's certified standard errors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
if not DATA.is_dir():
    pytest.skip("needs the reference data in ../shared", allow_module_level=True)

CASES = json.loads((DATA / "reference" / "r_reference.json").read_text())["cases"]
NIST = json.loads((DATA / "nist" / "certified.json").read_text())


def having(key):
    cases = [case for case in CASES if key in case]
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def fitted(case):
    data = pd.read_csv(DATA / "reference" / case["data"], keep_default_na=False)
    options = {
        key: case[key] for key in ("family", "link", "weights", "offset", "var_power") if case.get(key)
    }
    return lineal.fit(case["formula"], data, **options), data


def r_name(term):
    return ":".join(sorted(term.replace("[", "").replace("]", "").split(":")))


def matches(ours, theirs, rtol=1e-5):
    if isinstance(theirs, dict):
        assert len(ours) == len(theirs)
        ours, theirs = ours.rename(index=r_name)[[r_name(term) for term in theirs]], list(theirs.values())
    assert_allclose(ours, theirs, rtol=rtol, atol=1e-30)


@having("statistic")
def test_tables_and_measures(case):
    model, data = fitted(case)
    for summary in (model.summary(), model.summary(data)):
        for ours, theirs in (("estimate", "coef"), ("std_error", "se"), ("statistic",) * 2, ("p_value",) * 2):
            matches(summary.coefficients[ours], case[theirs])
        renamed = {"log_likelihood": "loglik", "theta_std_error": "theta_se", "n_obs": "n"}
        for name in summary.to_dict().keys() - {"coefficients"}:
            if (key := renamed.get(name, name)) in case:
                matches(getattr(summary, name), np.nan if case[key] is None else case[key])


@having("robust_se")
def test_robust_errors(case):
    model, data = fitted(case)
    for kind, errors in case["robust_se"].items():
        matches(model.summary(data, cov=kind).coefficients["std_error"], errors)


@having("cluster")
def test_clustered_errors(case):
    (model, data), expected = fitted(case), case["cluster"]
    for cov, key in ((None, "se_HC1"), ("HC0", "se_HC0_unadjusted")):
        summary = model.summary(data, cov=cov, cluster=expected["column"])
        matches(summary.coefficients["std_error"], expected[key])
        assert f"{expected['column']} ({expected['groups']})" in str(summary)


@having("type2")
def test_type_two(case):
    model, data = fitted(case)
    columns = {"F": "statistic", "chisq": "statistic", "p": "p_value"}
    for test, key in (("auto", "type2"), ("Wald", "type2_wald" if "type2_wald" in case else "type2")):
        table = model.anova(data, test=test)
        for name, expected in pd.DataFrame(case[key]).iterrows():
            if (test, name) != ("Wald", "sum_sq"):
                matches(table[columns.get(name, name)], expected.to_dict())


@having("conf_int")
def test_intervals(case):
    model, data = fitted(case)
    for ours, end in (("conf_low", "lower"), ("conf_high", "upper")):
        matches(
            model.summary().coefficients[ours], {term: ends[end] for term, ends in case["conf_int"].items()}
        )
        for kind in ("confidence", "prediction"):
            matches(model.predict_interval(data.head(5), kind)[end], case[f"{kind}_interval"][end])


@having("linear_predictor_se")
def test_linear_predictor(case):
    model, data = fitted(case)
    band = model.predict_interval(data.head(5), "link")
    matches(band["prediction"], case["linear_predictor"])
    matches(band["std_error"], case["linear_predictor_se"])


@having("leverage")
def test_influence(case):
    model, data = fitted(case)
    table = model.influence(data)
    matches(table["leverage"], case["leverage"])
    matches(table["cooks_distance"], case["cooks_distance"])
    if "studentized_residuals" in case:
        matches(table["studentized"], case["studentized_residuals"])


def test_multinomial():
    (case,) = (case for case in CASES if case["kind"] == "multinom")
    model, data = fitted(case)
    summary = model.summary()
    for label in case["classes"][1:]:
        matches(summary.coefficients.loc[label]["estimate"], case["coef"][label])
        matches(summary.coefficients.loc[label]["std_error"], case["se"][label])
    matches(
        [summary.deviance, summary.log_likelihood, summary.aic],
        [case[k] for k in ("deviance", "loglik", "aic")],
    )
    matches(model.predict_interval(data.head(5)).xs("prediction", axis=1, level=1), case["predictions"])


@pytest.mark.parametrize("name", NIST)
def test_nist_standard_errors(name):
    case = NIST[name]
    X, y = np.array(list(case["x"].values()), float).T, np.array(case["y"], float)
    X = X ** np.arange(1, case["degree"] + 1) if X.shape[1] == 1 else X
    table = lineal.LinearRegression(fit_intercept=case["intercept"]).fit(X, y).summary(X, y).coefficients
    certified = np.array(case["se"], float)
    if certified.any():
        matches(table["std_error"], certified, rtol=1e-6 if name == "Filip" else 1e-7)
    else:
        assert (table["std_error"] < 1e-9 * table["estimate"].abs()).all()
