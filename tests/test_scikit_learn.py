"""The estimators keep scikit-learn's protocol, objectives and shapes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lineal

ESTIMATORS = [
    lineal.LinearRegression(),
    lineal.Ridge(),
    lineal.RidgeClassifier(),
    lineal.Lasso(),
    lineal.ElasticNet(),
    lineal.LogisticRegression(),
    lineal.PoissonRegressor(),
    lineal.GammaRegressor(),
    lineal.TweedieRegressor(),
    lineal.GLM(),
    lineal.RidgeCV(),
    lineal.LassoCV(alphas=8, cv=3),
    lineal.ElasticNetCV(alphas=8, cv=3),
    lineal.LogisticRegressionCV(Cs=[0.1, 1.0], cv=3),
    lineal.GLMCV(alphas=[1.0, 0.01], cv=3),
]
EXPECTED_FAILURES = {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(
        estimator, on_fail=None, expected_failed_checks=EXPECTED_FAILURES.get(repr(estimator))
    )
    assert not {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }


random = np.random.default_rng(0)
X = random.normal(size=(120, 4)) + 1
WEIGHTS = random.uniform(0.5, 2, 120)
NUMBERS = X @ random.normal(size=(4, 2)) + random.normal(size=(120, 2))
TARGETS = {
    "vector": NUMBERS[:, 0],
    "column": NUMBERS[:, :1],
    "matrix": NUMBERS,
    "positive": np.exp(NUMBERS[:, 0] / 3),
    "two": np.where(NUMBERS[:, 0] > 0, "yes", "no"),
    "three": np.digitize(NUMBERS[:, 0], np.quantile(NUMBERS[:, 0], [0.2, 0.6])),
    "multilabel": (NUMBERS > 0).astype(int),
}
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
BY_CLASS = {"use_legacy_attributes": True, **TIGHT}
needs_1_10 = pytest.mark.skipif(
    "alpha" not in linear_model.LogisticRegression().get_params(), reason="scikit-learn is older than 1.10"
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "options", "theirs", "target"),
    [
        *[("LinearRegression", {}, {}, target) for target in ("vector", "column", "matrix")],
        ("LinearRegression", {"positive": True}, {}, "matrix"),
        *[("Ridge", {"alpha": 3.0}, {}, target) for target in ("vector", "column", "matrix")],
        ("Ridge", {"alpha": np.array([1.0, 30.0])}, {}, "matrix"),
        ("Ridge", {"positive": True}, TIGHT, "vector"),
        *[("Lasso", {"alpha": 0.2}, TIGHT, target) for target in ("vector", "column", "matrix")],
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3, "positive": True}, TIGHT, "vector"),
        *[("RidgeClassifier", {}, {}, target) for target in ("two", "three", "multilabel")],
        ("RidgeClassifier", {"class_weight": {0: 3.0}}, {}, "three"),
        *[("LogisticRegression", {"C": 0.3}, TIGHT, target) for target in ("two", "three")],
        ("LogisticRegression", {"C": np.inf, "class_weight": "balanced"}, TIGHT, "three"),
        ("LogisticRegression", {"C": 0.2, "l1_ratio": 0.5, "solver": "saga"}, TIGHT, "three"),
        ("PoissonRegressor", {}, TIGHT, "positive"),
        ("GammaRegressor", {"alpha": 0.1}, TIGHT, "positive"),
        *[("TweedieRegressor", {"power": power}, TIGHT, "positive") for power in (0, 1.3, 3)],
        *[("RidgeCV", {"store_cv_results": True}, {}, target) for target in ("vector", "matrix")],
        ("RidgeCV", {"alphas": [30, 0.3, 3], "alpha_per_target": True}, {}, "matrix"),
        ("RidgeCV", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}, {}, "vector"),
        ("LassoCV", {"alphas": [0.01, 0.5, 0.1]}, TIGHT, "vector"),
        ("ElasticNetCV", {"alphas": [0.01, 0.1], "l1_ratio": [0.2, 0.9]}, TIGHT, "vector"),
        *[
            (
                "LogisticRegressionCV",
                {"Cs": [1.0, 0.01], "l1_ratios": [0.0], "scoring": "neg_log_loss", **more},
                BY_CLASS,
                target,
            )
            for target in ("two", "three")
            for more in ({}, {"use_legacy_attributes": False}, {"refit": False})
        ],
        *[
            pytest.param(name, options, TIGHT, target, marks=needs_1_10)
            for name, options, target in [
                ("LogisticRegression", {"alpha": 3.0}, "three"),
                ("LogisticRegression", {"alpha": 4, "l1_ratio": 0.5, "solver": "newton-cd"}, "two"),
                ("PoissonRegressor", {"alpha": 0.1, "l1_ratio": 0.5, "solver": "newton-cd-gram"}, "positive"),
                *[
                    ("LogisticRegressionCV", {"alphas": [1.0, 30, 0.1], "scoring": "neg_log_loss", **more}, y)
                    for more, y in [
                        ({}, "two"),
                        ({"refit": False}, "three"),
                        ({"use_legacy_attributes": True}, "three"),
                    ]
                ],
            ]
        ],
    ],
)
def test_same_numbers_and_shapes(name, options, theirs, target, intercept):
    ours = getattr(lineal, name)(fit_intercept=intercept, **options).fit(X, TARGETS[target], WEIGHTS)
    peer = getattr(linear_model, name)(fit_intercept=intercept, **theirs | options).fit(
        X, TARGETS[target], WEIGHTS
    )
    names = ["coef_", "intercept_", "rank_", "singular_", "alpha_", "best_score_", "cv_results_", "mse_path_"]
    for attribute in [*names, "alphas_", "C_", "Cs_", "scores_", "coefs_paths_"]:
        if (expected := getattr(peer, attribute, None)) is None or (
            attribute == "intercept_" and not intercept
        ):
            continue
        got = getattr(ours, attribute)
        if isinstance(expected, dict):
            got, expected = [got[key] for key in expected], list(expected.values())
        if attribute == "alpha_" and getattr(ours, "use_legacy_attributes", None) == "auto":
            expected = np.ravel(expected)[0]  # Only 1.10 has it, and there it is by default a number.
        assert np.shape(got) == np.shape(expected), attribute
        assert_allclose(got, expected, rtol=1e-5, atol=2e-5, err_msg=attribute)
    assert ours.predict(X).shape == peer.predict(X).shape
    assert ours.score(X, TARGETS[target], WEIGHTS) == pytest.approx(
        peer.score(X, TARGETS[target], WEIGHTS), abs=1e-5
    )


def test_the_textbook_signature():
    model = lineal.LogisticRegression(
        penalty="l2", dual=False, tol=0.0001, C=1.0, fit_intercept=True, intercept_scaling=1,
        class_weight=None, random_state=None, solver="lbfgs", max_iter=100, multi_class="auto", verbose=0,
        warm_start=False, n_jobs=None, l1_ratio=None,
    ).fit(X, TARGETS["three"])  # fmt: skip
    assert_allclose(model.coef_, lineal.LogisticRegression().fit(X, TARGETS["three"]).coef_, atol=1e-5)


@pytest.mark.parametrize("multi_class", ["auto", "ovr"])
def test_alpha_is_the_inverse_of_c(multi_class, tmp_path):
    def fitted(kind, **options):
        kind(multi_class=multi_class, **options).fit(X, TARGETS["three"]).save(tmp_path / "model.json")
        return lineal.load(tmp_path / "model.json")

    by_alpha, by_c = (fitted(lineal.LogisticRegression, **each) for each in ({"alpha": 4}, {"C": 0.25}))
    assert_array_equal(by_alpha.coef_, by_c.coef_)
    by_alpha, by_c = (
        fitted(lineal.LogisticRegressionCV, **each)
        for each in ({"alphas": [4, 0, 49, 4]}, {"Cs": [0.25, np.inf, 1 / 49, 0.25]})
    )
    assert_allclose(by_alpha.coef_, by_c.coef_)
    assert np.isin(by_alpha.alpha_, [0, 4, 49]).all()
    assert_allclose(by_alpha.alpha_, 1 / by_c.C_)
    assert str(by_alpha.summary()) == str(by_c.summary())


def test_a_reduction_keeps_no_search_of_an_earlier_fit():
    used, fresh = (
        lineal.LogisticRegressionCV(Cs=[1.0, 0.01], multi_class=scheme).fit(X, TARGETS["three"])
        for scheme in ("auto", "ovr")
    )
    used.set_params(multi_class="ovr").fit(X, TARGETS["three"])
    assert vars(used).keys() == vars(fresh).keys()


def test_tuned_logistic_attributes_have_the_shapes_of_1_9_by_default():
    model = lineal.LogisticRegressionCV(Cs=[1.0, 0.01]).fit(X, TARGETS["three"])
    assert (model.C_.shape, model.l1_ratio_.shape, model.n_iter_.shape) == ((3,), (3,), (1, 5, 2))
    assert (model.scores_[2].shape, model.coefs_paths_[2].shape) == ((5, 2), (5, 2, 5))
    assert model.alpha_ == 1 / model.C_[0]


def test_a_strength_is_given_in_one_way_only():
    for model in (lineal.LogisticRegression(alpha=2, C=2), lineal.LogisticRegressionCV(alphas=3, Cs=[1.0])):
        with pytest.raises(ValueError, match="not both"):
            model.fit(X, TARGETS["two"])
    with pytest.raises(ValueError, match=r"as alpha=\[...\]"):
        lineal.fit("y ~ x", {"y": TARGETS["two"], "x": X[:, 0]}, alpha="cv", alphas=[1.0])


def test_parallel_grid_search_over_a_pipeline():
    def search(model, n_jobs):
        grid = {"ridge__alpha": [0.1, 10, 1000]}
        return GridSearchCV(make_pipeline(StandardScaler(), model), grid, n_jobs=n_jobs).fit(X, NUMBERS[:, 0])

    ours, theirs = search(lineal.Ridge(), -1), search(linear_model.Ridge(), None)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-9)


def test_pickle_and_clone_of_a_frame_model():
    frame = pd.DataFrame({"x": X[:, 0], "label": TARGETS["two"]})
    model = lineal.GammaRegressor().fit(frame, TARGETS["positive"])
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(frame, TARGETS["positive"])):
        assert (copy.predict(frame) == model.predict(frame)).all()


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (lineal.LogisticRegression(), "three"),
        (lineal.PoissonRegressor(l1_ratio=0.1), "positive"),
        (lineal.Lasso(0.1, solver="gd"), "vector"),
    ],
)
def test_a_warm_start_saves_iterations(model, target):
    cold = clone(model).set_params(warm_start=True).fit(X + 1000, TARGETS[target])
    coef, n_iter = cold.coef_, cold.n_iter_
    warm = cold.fit(X + 1000, TARGETS[target])
    assert warm.n_iter_ < n_iter
    assert_allclose(warm.coef_, coef, atol=1e-5)


def test_predictions_follow_edited_coefficients():
    model = lineal.Ridge().fit(X, NUMBERS[:, 0])
    model.coef_, model.intercept_ = np.array([1.0, 0, 0, 0]), 2.0
    assert_allclose(model.predict(X), X[:, 0] + 2)


@pytest.mark.parametrize("options", [{"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}, {}])
def test_selecting_columns_by_a_logistic_regression(options):
    selector = SelectFromModel(lineal.LogisticRegression(C=0.1, **options)).fit(X, TARGETS["two"])
    sizes = np.abs(selector.estimator_.coef_[0])
    assert_array_equal(selector.get_support(), sizes > (0 if options else sizes.mean()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scoring", ["f1", "neg_brier_score", "neg_log_loss"])
def test_scoring_text_labels_on_a_fold_with_one_class(scoring):
    y = TARGETS["two"]
    folds = [(np.arange(60), 60 + np.flatnonzero(y[60:] == "yes"))]
    ours, theirs = (
        library.LogisticRegressionCV(Cs=[1.0], cv=folds, scoring=scoring, **BY_CLASS).fit(X, y).scores_["yes"]
        for library in (lineal, linear_model)
    )
    assert_allclose(ours.ravel(), theirs.ravel(), rtol=1e-5)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int32, pl.Int64])
def test_a_wide_polars_frame_of_mixed_numbers(dtype):
    values = random.integers(-9, 9, size=(40, 10)).astype(float)
    frame = pl.DataFrame(values).cast({"column_1": dtype, "column_2": pl.Float32})
    model = lineal.Ridge().fit(frame, X[:40, 0])
    assert_allclose(
        model.predict(frame[::-1, ::-1]), lineal.Ridge().fit(values, X[:40, 0]).predict(values[::-1])
    )
    frame[3, "column_1"] = None
    with pytest.raises(ValueError, match=r"'column_1' \(1 row\)"):
        model.predict(frame)


def test_positional_parameters_of_lda():
    model = lineal.LinearDiscriminantAnalysis("lsqr", 0.1, [0.5, 0.5], 1, True)
    assert (model.shrinkage, model.priors, model.n_components, model.store_covariance) == (
        0.1,
        [0.5, 0.5],
        1,
        True,
    )


def test_groups_make_the_default_penalty_a_group_lasso():
    unset, given = (
        lineal.LogisticRegression(C=0.05, group_lasso=[0, 0, 1, 1], **options).fit(X, TARGETS["two"])
        for options in ({}, {"l1_ratio": 1})
    )
    assert_array_equal(unset.coef_, given.coef_)


def test_a_covariance_estimator_needs_only_a_fit_method():
    class Plain:
        def fit(self, rows):
            self.covariance_ = np.cov(rows.T, bias=True)

    given = lineal.LinearDiscriminantAnalysis(covariance_estimator=Plain()).fit(X, TARGETS["three"])
    assert_allclose(given.coef_, lineal.LinearDiscriminantAnalysis().fit(X, TARGETS["three"]).coef_)
