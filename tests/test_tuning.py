"""Paths and cross-validation equal the loops that one would write by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import STORAGES, draw
from scipy import optimize, stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.UnseenLevelWarning")


def table(family, n_rows=240, levels=60):
    """Some levels are so rare that a fold never sees them, and one column drifts."""
    random = np.random.default_rng(0)
    shop = (levels * random.random(n_rows) ** 3).astype(int)
    frame = pd.DataFrame(
        {"shop": shop.astype(str), "size": random.normal(size=n_rows), "trend": np.arange(n_rows) ** 2.0}
    )
    y = draw(random, family, random.normal(0.3, 0.5, levels)[shop] + 0.5 * frame["size"].to_numpy())
    return frame, y, random.integers(4, size=n_rows) * 1.0


@pytest.mark.parametrize(
    "cv",
    [KFold(3), ShuffleSplit(2, test_size=0.3, random_state=0), TimeSeriesSplit(2)],
    ids=["k", "shuffle", "time"],
)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.8])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_folds_equal_separate_fits(family, l1_ratio, cv):
    frame, y, weights = table(family)
    options, alphas = {"l1_ratio": l1_ratio, "standardize": True}, [0.1, 0.01]
    tuned = lineal.GLMCV(family, alphas=alphas, cv=cv, **options).fit(frame, y, weights)
    for fold, (train, test) in enumerate(cv.split(frame)):
        for index, alpha in enumerate(alphas):
            model = lineal.GLM(family, alpha=alpha, **options).fit(
                frame.iloc[train], y[train], weights[train]
            )
            deviance = model.family_.deviance(y[test] * 1.0, model.predict(frame.iloc[test]))
            assert tuned.error_path_[index, fold] == pytest.approx(
                np.average(deviance, weights=weights[test]), rel=1e-5
            )
    assert_allclose(
        tuned.coef_, lineal.GLM(family, alpha=tuned.alpha_, **options).fit(frame, y, weights).coef_, atol=1e-5
    )


def test_balanced_class_weights_are_learned_within_each_fold():
    frame, y, _ = table("binomial")
    order = np.argsort(y + np.linspace(0, 3, len(y)))
    frame, y = frame.iloc[order], y[order]
    tuned = lineal.LogisticRegressionCV(Cs=[0.5], cv=KFold(3), class_weight="balanced").fit(frame, y)
    for fold, (train, test) in enumerate(KFold(3).split(frame)):
        model = lineal.LogisticRegression(C=0.5, class_weight="balanced").fit(frame.iloc[train], y[train])
        assert -tuned.scores_[1][fold, 0] == pytest.approx(
            log_loss(y[test], model.predict_proba(frame.iloc[test]))
        )


def test_groups_stay_together_even_with_a_number_of_folds():
    frame, y, _ = table("gaussian")
    groups = np.arange(len(y)) % 7
    by_count, by_splitter = (
        lineal.LassoCV(cv=cv, alphas=5).fit(frame, y, groups=groups) for cv in (3, GroupKFold(3))
    )
    assert_allclose(by_count.mse_path_, by_splitter.mse_path_)


def test_a_scorer():
    frame, y, _ = table("binomial")
    cv = StratifiedKFold(3)
    plain, scored = (
        lineal.LogisticRegressionCV(Cs=[0.1, 1], cv=cv, scoring=s).fit(frame, y)
        for s in (None, "neg_log_loss")
    )
    assert_allclose(plain.scores_[1], scored.scores_[1])


def assert_same_by_name_and_by_scorer(model, scoring, data, attribute):
    by_name, by_scorer = (
        getattr(clone(model).set_params(scoring=each).fit(*data), attribute)
        for each in (scoring, get_scorer(scoring))
    )
    assert_allclose(by_name, by_scorer, rtol=1e-12)


@pytest.mark.parametrize(
    ("family", "link", "scoring"),
    [
        *[
            (*kind, scoring)
            for kind in (("binomial", "logit"), ("multinomial", "logit"))
            for scoring in ("accuracy", "balanced_accuracy", "neg_log_loss", "neg_brier_score")
        ],
        ("binomial", "logit", "roc_auc"),
        ("binomial", "cloglog", "accuracy"),
    ],
)
def test_named_scorers_of_classes_give_scikit_learns_values(family, link, scoring):
    frame, y, weights = table(family)
    tied = frame[["shop"]].assign(size=frame["size"].round())
    model = lineal.LogisticRegressionCV(alphas=[1e-3, 3], cv=2, link=link, class_weight="balanced")
    assert_same_by_name_and_by_scorer(model, scoring, (tied, y, weights), "scores_")


@pytest.mark.parametrize(
    "scoring", ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
)
def test_named_scorers_of_numbers_give_scikit_learns_values(scoring):
    frame, y, weights = table("poisson")
    constant = [(np.arange(100), 100 + np.flatnonzero(y[100:] == 1))]
    for model in (
        lineal.GLMCV("poisson", alphas=[1, 0.1], cv=2, exposure="years"),
        lineal.RidgeCV(cv=constant),
        lineal.RidgeCV(),
    ):
        data = frame.assign(years=weights + 1), y, weights
        assert_same_by_name_and_by_scorer(model, scoring, data, "error_path_")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_class_that_a_fold_never_saw_is_never_predicted():
    X, y = load_iris(return_X_y=True)  # Sorted by class.
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = lineal.LogisticRegressionCV(alphas=np.logspace(4, -4, 10), cv=KFold(3), scoring="accuracy")
    assert not model.fit(X, y).scores_.any()
    # Of two classes, a softmax has half the penalty of a logistic regression.
    others = linear_model.LogisticRegression(C=2 / model.alphas_[6], solver="newton-cholesky", tol=1e-10)
    slopes = model.coefs_paths_[0, 0, 6, :, :-1]
    assert_allclose(slopes[2] - slopes[1], others.fit(X[50:], y[50:]).coef_[0], rtol=1e-5)


@pytest.mark.parametrize("reduction", [lineal.OneVsRestClassifier, lineal.OneVsOneClassifier])
@pytest.mark.parametrize("options", [{"formula": "~ shop + bs(trend, df=5)"}, {"missing": "impute"}], ids=str)
def test_members_of_a_reduction_learn_from_their_training_rows_only(reduction, options):
    frame, y, weights = table("multinomial")
    frame.loc[::7, "size"] = np.nan
    base = lineal.LogisticRegressionCV(alphas=[3.0, 0.3], cv=KFold(2), standardize=True, **options)
    classes, member = np.unique(y), reduction(base).fit(frame, y, weights).estimators_[0]
    is_pair = reduction is lineal.OneVsOneClassifier
    rows = (weights > 0) & (np.isin(y, classes[:2]) | (not is_pair))
    alone = clone(base).fit(frame[rows], y[rows] == classes[int(is_pair)], weights[rows])
    assert_allclose(member.scores_, alone.scores_, rtol=1e-5)


def test_a_class_with_one_row():
    frame, y, _ = table("multinomial")
    y[0] = 3
    with pytest.warns(UserWarning, match="least populated"):
        tuned = lineal.LogisticRegressionCV(Cs=[1e-4, 1.0], cv=3).fit(frame[["size"]], y)
    assert tuned.C_[0] == 1
    assert np.isfinite(tuned.scores_[0]).all()


def test_the_one_standard_error_rule():
    frame, y, _ = table("gaussian")
    best, simpler = (lineal.LassoCV(rule=rule, standardize=True).fit(frame, y) for rule in ("min", "1se"))
    mean = best.mse_path_.mean(axis=1)
    limit = mean.min() + stats.sem(best.mse_path_[mean.argmin()])
    assert simpler.alpha_ == best.alphas_[mean <= limit].max() > best.alpha_


def test_grids_extend_themselves():
    random = np.random.default_rng(1)
    X = random.normal(size=(300, 10))
    y = X @ [100, 1, 1, 0, 0, 0, 0, 0, 0, 0] + random.normal(size=300)
    lasso = lineal.LassoCV(eps=0.05, alphas=10).fit(X, y)
    assert lasso.alphas_[-1] < lasso.alpha_ < lasso.alphas_[9]
    labels = draw(random, "binomial", X[:, 0])
    for unit, ratios in ((1e-4, None), (1e4, [0, 0.5])):
        logistic = lineal.LogisticRegressionCV(l1_ratios=ratios).fit(X * unit, labels)
        assert logistic.Cs_[0] < logistic.C_[0] < logistic.Cs_[-1]
        assert not 1e-4 < logistic.C_[0] < 1e4
    assert len(lineal.LassoCV(alphas=[50, 20]).fit(X, y).alphas_) == 2


@pytest.mark.parametrize("storage", ["c", "csr"])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"tikhonov": "differences"}, {"penalty_factor": {"x1": 0}}],
    ids=str,
)
@pytest.mark.parametrize(("width", "unit"), [(4, 1), (90, 1), (90, 1e6)])
def test_leave_one_out_is_exact(width, unit, options, storage):
    random = np.random.default_rng(2)
    X, weights = random.normal(size=(25, width)), random.uniform(0.5, 2, 25)
    y, alphas = X[:, 0] + X[:, 1] + random.normal(size=25), [1e-2, 1.0, 1e3]
    X[:, 0] = 1e7 * X[:, 0] + 1.7e9 * options.get("fit_intercept", True)
    X *= 1 if "tikhonov" in options else unit
    if "tikhonov" in options:
        options = {"tikhonov": np.diff(np.eye(width), axis=0)}
    tuned = lineal.RidgeCV(alphas, store_cv_results=True, **options).fit(STORAGES[storage](X), y, weights)
    for row in range(0, 25, 6):
        rest = np.arange(25) != row
        predictions = [
            lineal.Ridge(a, **options).fit(X[rest], y[rest], weights[rest]).predict(X[[row]])[0]
            for a in alphas
        ]
        assert_allclose(tuned.cv_results_[row], weights[row] * (y[row] - predictions) ** 2, rtol=1e-6)


def test_leave_one_out_with_many_levels():
    frame, y, _ = table("gaussian", 900, 200)
    frame = frame.drop(columns="trend")
    ours = lineal.RidgeCV([0.1, 1, 10]).fit(frame, y)
    assert ours.best_score_ == pytest.approx(
        linear_model.RidgeCV([0.1, 1, 10]).fit(pd.get_dummies(frame), y).best_score_
    )


@pytest.mark.parametrize("storage", ["c", "csc"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize(("shape", "targets"), [((80, 12), ()), ((40, 700), ()), ((50, 8), (3,))])
def test_paths_match_scikit_learn(shape, targets, l1_ratio, storage):
    random = np.random.default_rng(3)
    X = random.normal(size=shape) + 0.5 * random.normal(size=(shape[0], 1))
    y = X[:, :5] @ random.normal(size=(5, *targets)) + random.normal(size=(shape[0], *targets))
    options = {"l1_ratio": l1_ratio, "alphas": 20, "eps": 0.01}
    alphas, coefs, gaps = lineal.enet_path(STORAGES[storage](X), y, **options)
    expected = linear_model.enet_path(X, y, tol=1e-12, max_iter=100_000, **options)
    assert_allclose(alphas, expected[0], rtol=1e-9)
    assert_allclose(coefs, expected[1], atol=1e-5)
    assert gaps.max() < 1e-5
    assert not coefs[..., 0].any()


@pytest.mark.parametrize(
    "options", [{}, {"group_lasso": True}, {"l1_ratio": 0.0}, {"penalty_factor": {"size": 0}}], ids=str
)
@pytest.mark.parametrize("family", ["poisson", "multinomial", "negative_binomial"])
def test_a_glm_path_equals_separate_fits(family, options):
    frame, y, weights = table(family)
    options = {"l1_ratio": 1.0, "standardize": True} | options
    path = lineal.glm_path(frame, y, family, alphas=6, eps=0.02, sample_weight=weights, **options)
    for index in (1, 5):
        model = lineal.GLM(family, alpha=path.alphas[index], **options).fit(frame, y, weights)
        assert_allclose(path.coefs[..., index], model.coef_, atol=1e-4)
        assert path.names == model.coef_names_
    if options["l1_ratio"]:
        penalised = path.coefs[
            ..., [name != "size" or "penalty_factor" not in options for name in path.names], :
        ]
        assert penalised[..., 1].any()
        assert not penalised[..., 0].any()


def test_a_path_may_end_without_a_penalty():
    X = np.random.default_rng(4).normal(size=(30, 3))
    coefs = lineal.lasso_path(X, X[:, 0] ** 3, alphas=[0, 0.5])[1]
    assert_allclose(coefs[:, 1], np.linalg.lstsq(X, X[:, 0] ** 3)[0])


def test_theta_maximises_the_likelihood():
    frame, y, _ = table("negative_binomial", 2000)
    model = lineal.GLM("negative_binomial").fit(frame[["size"]], y)
    mean = model.predict(frame)
    best = optimize.minimize_scalar(
        lambda t: -stats.nbinom.logpmf(y, t, t / (t + mean)).sum(), bounds=(0.1, 50)
    )
    assert model.theta_ == pytest.approx(best.x, rel=1e-4)
    tuned = lineal.GLMCV("negative_binomial", alphas=[1e-6], cv=2).fit(frame[["size"]], y)
    assert tuned.theta_ == pytest.approx(best.x, rel=1e-3)


def test_progress_goes_to_standard_error(capsys):
    frame, y, _ = table("gaussian")
    lineal.LassoCV(alphas=[1, 0.1], cv=3, verbose=1).fit(frame, y)
    lineal.glm_path(frame, y, alphas=4, verbose=1)
    out, err = capsys.readouterr()
    assert not out
    assert "6/6" in err
    assert "4/4" in err


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ bs(trend, df=5) + shop"},
        {"formula": "y ~ scale(trend)"},
        {"formula": "y ~ size + shop", "missing": "impute"},
    ],
    ids=["knots", "scale", "impute"],
)
def test_what_terms_learn_comes_from_training_rows_only(options, scoring):
    frame, y, weights = table("binomial")
    frame["y"], frame["size"] = y, (frame["size"] + frame["trend"] / 1e4).mask(frame.index % 5 == 0)
    tuned = lineal.LogisticRegressionCV(Cs=[0.5], cv=KFold(3), scoring=scoring, **options).fit(
        frame, None, weights
    )
    for fold, (train, test) in enumerate(KFold(3).split(frame)):
        model = lineal.LogisticRegression(C=0.5, **options).fit(frame.iloc[train], None, weights[train])
        expected = log_loss(y[test], model.predict_proba(frame.iloc[test]), sample_weight=weights[test])
        assert -tuned.scores_[1][fold, 0] == pytest.approx(expected)


def test_rows_sorted_by_a_numeric_event():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4))
    y = draw(random, "binomial", 3 * X[:, 0] - 4)
    order = np.argsort(y)
    assert lineal.GLMCV("binomial", alphas=20).fit(X[order], y[order]).coef_[0] > 1.5
