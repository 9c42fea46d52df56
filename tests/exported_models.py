"""Fitted models of every kind, and new rows for them, for the tests of files, SQL and ONNX."""

import functools
import warnings

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

import lineal
from lineal import (
    LinearDiscriminantAnalysis,
    LogisticRegression,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
    RidgeClassifier,
    ThresholdMovingClassifier,
)

AWKWARD = 'it\'s "a" name; --'
LEVELS = ["O'Brien", 'say "x"', "back\\slash", "北", "'); DROP TABLE t; --"]
NUMBERS, MIXED = ["x", "z", "age"], ["x", "region", "age", "fuel"]


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": random.normal(size=n_rows),
            "z": random.normal(size=n_rows),
            "age": random.integers(18, 80, n_rows),
            "size": random.lognormal(size=n_rows),
            "years": random.uniform(0.5, 2, n_rows),
            "member": random.random(n_rows) < 0.4,
            "grade": random.integers(1, 5, n_rows),
            "region": random.choice(["east", "north", "south", "west"], n_rows, p=[0.4, 0.3, 0.25, 0.05]),
            "fuel": random.choice(["diesel", "petrol"], n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 3e7, n_rows), "s"),
            AWKWARD: random.choice(LEVELS, n_rows),
        }
    )
    data["town"] = data["region"] + random.choice(["1", "2", "3"], n_rows)
    eta = 0.6 * data["x"] - 0.4 * data["z"] + 0.5 * (data["region"] == "north")
    noisy = eta + random.logistic(size=n_rows)
    return data.assign(
        month=data["day"].dt.to_period("M").dt.start_time,
        y=noisy,
        cost=random.gamma(8, np.exp(0.1 * eta)),
        count=random.poisson(random.gamma(2, np.exp(eta) * data["years"] / 2)),
        event=np.where(noisy > 1, "yes", "no"),
        flag=noisy > 0,
        kind=np.array(["a", "b's", "c", "d"])[np.digitize(noisy, [-1, 0, 1.5])],
        rank=np.digitize(noisy, [-1, 1]) * 10,
    )


def with_gaps(data, seed):
    random, data = np.random.default_rng(seed), data.copy()
    for name in ("x", "size", "region", "grade"):
        data[name] = data[name].mask(random.random(len(data)) < 0.08)
    return data


TRAIN = table(400, 0)
CLEAN = table(120, 1)
CLEAN.loc[:5, "region"] = "abroad"
CLEAN.loc[4:9, "town"] = "nowhere"
CLEAN.loc[10:19, "town"] = "east1"
CLEAN.loc[20:23, ["fuel", "grade"]] = "electric", 9
CLEAN.loc[24:25, "age"] = 5, 120
CLEAN.loc[26, "years"] = 0.0
GAPPY = with_gaps(CLEAN, 2)
GAPPY.loc[30, "z"], GAPPY.loc[31, "fuel"] = np.nan, None
TAGS = np.column_stack([TRAIN["y"] > 0, TRAIN["x"] > 1, TRAIN["z"] + TRAIN["y"] < 0]).astype(int)


def formula(text, data=TRAIN, **options):
    return lambda: (lineal.fit(text, data, **options), GAPPY)


def frame(estimator, y, columns=MIXED):
    target = TRAIN[y] if isinstance(y, str | list) else y
    return lambda: (estimator.fit(TRAIN[columns], target), CLEAN[columns])


def matrix(estimator, y, new=CLEAN):
    return lambda: (estimator.fit(TRAIN[NUMBERS].to_numpy(), TRAIN[y].to_numpy()), new[NUMBERS].to_numpy())


def frozen():
    base = LogisticRegression().fit(TRAIN[MIXED], TRAIN["event"])
    return frame(ThresholdMovingClassifier(FrozenEstimator(base), 0.3), "event")()


def streamed():
    model = OneVsRestClassifier(LogisticRegression(solver="sgd", random_state=0))
    model.partial_fit(TRAIN[NUMBERS].to_numpy(), TRAIN["rank"].to_numpy(), classes=[0, 10, 20])
    return model, CLEAN[NUMBERS].to_numpy()


CASES = {
    "intercept only": formula("y ~ 1"),
    "factors": formula(f"y ~ x + member + region * fuel + C(grade) + C(member):z + `{AWKWARD}`"),
    "nested": formula("y ~ region / town + x:fuel - 1"),
    "contrasts": formula("y ~ C(region, contrast='sum') * x + C(grade, contrast='poly') * fuel"),
    "splines": formula("y ~ bs(age, df=5) * fuel + ns(x, df=3):ns(z, df=2) + poly(size, 3)"),
    "bins": formula("y ~ cut(age, [30, 50]) + cut(grade, [2, 3], right=False):x + lump(town, keep=4)"),
    "functions": formula(
        "y ~ log(size) + log2(age) + log10(size + 1) + log1p(years) + sqrt(size) + abs(x) + exp(z) + sin(x)"
        " + cos(z) + floor(x) + ceil(z) + minimum(x, z) + maximum(x, 1) + I(x**3) + I(size**0.3) + scale(age)"
        " + I(x / size) + I((age - 40) % 7) + I(size**z) + I(-(z - x))"
    ),
    "conditions": formula(
        "y ~ I(x > 0) + I(age <= 40) + I(grade != 2) + I(region == 'north') + C(grade == 3)"
        " + I((x < z) & (age >= 30)) + I((x > 1) | (fuel != 'diesel')) + C(floor(age / 30))"
    ),
    "dates as levels": formula("y ~ C(month)"),
    "dates": formula("y ~ day + I(day > '2024-06-01')"),
    "imputed": formula(
        "y ~ x * region + log(size) + C(grade) + fuel + z", with_gaps(TRAIN, 3), missing="impute"
    ),
    "collinear": formula("y ~ x + I(2 * x) + region"),
    "log response": formula("log(cost) ~ x + region", weights="years"),
    "poisson": formula("count ~ bs(age, df=4) + region + fuel * x", family="poisson", exposure="years"),
    "offsets": formula("count ~ x + offset(log(size))", family="negative_binomial", offset="z"),
    "gamma": formula("cost ~ x + region", family="gamma", link="inverse"),
    "power link": formula("cost ~ x + region", family="tweedie", link=0.5),
    "tuned": formula("count ~ x + z + region", family="poisson", alpha="cv", l1_ratio=1, alphas=5, cv=3),
    "logit": formula("event ~ x + region"),
    "probit": formula("flag ~ x + z + region", link="probit"),
    "cloglog": formula("event ~ x + region", link="cloglog"),
    "firth": formula("event ~ x + region", firth=True),
    "class weights": formula("event ~ x + region", class_weight={"yes": 3.0, "no": 1}),
    "multinomial": formula("kind ~ x + ns(age, df=2) + region"),
    "lda": formula("kind ~ x + z + region", estimator="lda"),
    "ovr": formula("kind ~ x + region", multi_class="ovr", link="probit"),
    "ovo": formula("rank ~ x + region", multi_class="ovo"),
    "ecoc": formula("kind ~ x + region", multi_class="ecoc"),
    "prior": formula("event ~ x + region", threshold="prior", class_weight="balanced"),
    "costs": formula("rank ~ x + z", multi_class="ovr", costs=[[0, 1, 4], [2, 0, 1], [9, 3, 0]]),
    "least squares": matrix(lineal.LinearRegression(), "y"),
    "one column": matrix(lineal.LinearRegression(), ["y"]),
    "dropping array": matrix(lineal.Ridge(missing="drop", tikhonov=np.eye(3)), "y", GAPPY),
    "imputing array": matrix(lineal.Ridge(missing="impute"), "y", GAPPY),
    "descent": matrix(lineal.PoissonRegressor(solver="gd"), "count"),
    "targets": frame(lineal.Ridge(alpha=[1, 5]), ["y", "cost"]),
    "ridge cv": frame(lineal.RidgeCV(), "y"),
    "lasso": frame(lineal.Lasso(0.2, penalty_factor={"x": 0}), "y"),
    "net": frame(lineal.ElasticNet(0.1), "y"),
    "lasso cv": frame(lineal.LassoCV(alphas=5, cv=KFold(3)), "y"),
    "net cv": frame(lineal.ElasticNetCV(alphas=5, l1_ratio=[0.3, 1], cv=3), "y"),
    "gamma regressor": frame(lineal.GammaRegressor(), "cost"),
    "tweedie regressor": frame(lineal.TweedieRegressor(power=1.5), "count"),
    "glm of labels": frame(lineal.GLM("multinomial"), "kind"),
    "logistic cv": frame(lineal.LogisticRegressionCV(Cs=[0.1, 1], cv=3), "rank"),
    "binary ridge": matrix(RidgeClassifier(), "flag"),
    "ridge classes": frame(RidgeClassifier(), "kind"),
    "ridge tags": frame(RidgeClassifier(), TAGS),
    "binary lda": matrix(LinearDiscriminantAnalysis(store_covariance=True), "event"),
    "tags": frame(OneVsRestClassifier(LogisticRegression()), TAGS),
    "binary reduction": frame(OneVsOneClassifier(LogisticRegression()), "event"),
    "votes": frame(OneVsOneClassifier(RidgeClassifier(), decoding="vote"), "kind"),
    "pairs of lda": frame(OneVsOneClassifier(LinearDiscriminantAnalysis()), "kind"),
    **{
        decoding: frame(OutputCodeClassifier(LogisticRegression(), code=code, decoding=decoding), "kind")
        for decoding, code in [("hamming", "exhaustive"), ("euclidean", "sparse"), ("loss", "sparse")]
    },
    "separate members": frame(OneVsOneClassifier(ThresholdMovingClassifier(LogisticRegression())), "rank"),
    "regressors as members": frame(OneVsRestClassifier(lineal.Ridge()), "rank"),
    "streamed": streamed,
    "first is positive": frame(ThresholdMovingClassifier(LogisticRegression(), 0.8, pos_label="no"), "event"),
    "class thresholds": frame(ThresholdMovingClassifier(OneVsOneClassifier(LogisticRegression())), "kind"),
    "frozen": frozen,
}


def quietly(function, *arguments):
    """Unseen levels and dropped rows are the point of these cases."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lineal.LinealWarning)
        return function(*arguments)


@functools.cache
def case(name):
    return quietly(CASES[name])


def assert_agrees(model, new, predictions, probabilities, tolerance):
    """The last three are tables or arrays from another engine, with None or NaN for null."""
    expected = pd.DataFrame(quietly(model.predict, new))
    predictions = pd.DataFrame(predictions).set_axis(expected.columns, axis=1)
    assert np.array_equal(predictions.isna(), expected.isna())
    if expected.dtypes[0].kind == "O":
        assert predictions.dropna()[0].tolist() == expected.dropna()[0].tolist()
    else:
        np.testing.assert_allclose(predictions.astype(float), expected.astype(float), tolerance, tolerance)
    if hasattr(model, "predict_proba"):
        found = pd.DataFrame(probabilities).astype(float)
        np.testing.assert_allclose(found, quietly(model.predict_proba, new), 0, tolerance)
    else:
        assert not np.size(probabilities)
