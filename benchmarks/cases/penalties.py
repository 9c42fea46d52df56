"""Paths, cross-validation and other families."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from benchmarks import peers
from benchmarks.generators import coin, numbers, policies, signal
from benchmarks.harness import Case, Setting
from benchmarks.peers import MANY, load, one_hot


def _ours_path(X: Any, y: Any, family: str, alphas: np.ndarray, **options: Any) -> Callable[[], Any]:
    return lambda: load("lineal").glm_path(X, y, family, alphas=alphas, **options)[1:3]


def _poisson_cv(frame: Any, y: np.ndarray, count: int) -> Case:
    """Five folds. The error is the curve of held-out deviance."""
    X, n_rows = one_hot(frame), len(y)
    top = np.abs((y - y.mean()) @ X).max() / n_rows
    alphas, folds = np.geomspace(top, top / 1000, count), np.arange(n_rows) % 5
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]

    def by_glum(tol: float) -> np.ndarray:
        model = load("glum").GeneralizedLinearRegressorCV(
            family="poisson", l1_ratio=1, alphas=alphas, cv=splits, gradient_tol=tol / 100, max_iter=MANY
        )
        deviances = model.fit(frame, y).deviance_path_
        return deviances.mean(axis=0).ravel()

    def by_adelie(tol: float) -> np.ndarray:
        curves, rows = [], X.tocsr()
        for train, test in splits:
            slopes, intercepts = peers.adelie(rows[train], y[train], "poisson", alphas, tol)
            mean, observed = np.exp(rows[test] @ slopes + intercepts), y[test, None]
            curves.append(2 * np.mean(xlogy(observed, observed / mean) - observed + mean, axis=0))
        curve = np.mean(curves, axis=0)
        peers.adelie(X, y, "poisson", alphas[: curve.argmin() + 1], tol)
        return curve

    return Case(
        lambda curve: curve,
        lambda: (
            load("lineal")
            .GLMCV("poisson", l1_ratio=1, alphas=alphas, cv=splits)
            .fit(frame, y)
            .error_path_.mean(1)
        ),
        {
            "glum": by_glum,
            "adelie": by_adelie,
            "glmnet": lambda tol: peers.glmnet(X, y, "poisson", alphas, tol, folds + 1),
        },
        accuracy=1e-5,
        two_sided=True,
    )


def poisson_lasso_cv(setting: Setting) -> Case:
    """A frame of 100,000 rows and 176 levels, 30 strengths."""
    frame, eta = policies(setting.random, setting.rows(100_000), (4, 12, 40, 120))
    return _poisson_cv(frame, setting.random.poisson(np.exp(eta - 1)).astype(float), 30)


def motor_lasso_cv(setting: Setting) -> Case:
    """freMTPL2freq: four scaled numbers and five factors, 20 strengths."""
    table = setting.table("freMTPL2freq")
    frame = (
        table[["VehAge", "DrivAge", "BonusMalus", "Density"]]
        .astype(float)
        .apply(lambda x: (x - x.mean()) / x.std())
    )
    for name in ("VehPower", "VehBrand", "VehGas", "Area", "Region"):
        frame[name] = table[name].astype(str).astype("category")
    return _poisson_cv(frame, table["ClaimNb"].to_numpy(float), 20)


def _logistic_path(X: np.ndarray, y: np.ndarray) -> Case:
    top = np.abs((y - y.mean()) @ X).max() / len(y)
    alphas = np.geomspace(top, top / 100, 100)

    def error(path: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        eta = X @ path[0] + path[1]
        return np.mean(np.logaddexp(0, eta) - y[:, None] * eta, axis=0) + alphas * np.abs(path[0]).sum(axis=0)

    return Case(
        error,
        _ours_path(X, y, "binomial", alphas),
        {
            "adelie": lambda tol: peers.adelie(X, y, "binomial", alphas, tol),
            "glmnet": lambda tol: peers.glmnet(X, y, "binomial", alphas, tol),
            "skglm": lambda tol: peers.warm_path(
                load("skglm").SparseLogisticRegression(tol=tol / 1000), X, y, alphas
            ),
            "glum": lambda tol: peers.glum(X, y, "binomial", alphas, tol),
        },
    )


def wide_logistic_path(setting: Setting) -> Case:
    """500 x 10,000, 100 strengths."""
    X = numbers(setting.random, 500, setting.rows(10_000))
    return _logistic_path(X, coin(setting.random, signal(setting.random, X, 30, 4)))


def tumour_logistic_path(setting: Setting) -> Case:
    """khan, 83 x 2,308: the commonest tumour against the rest, 100 strengths."""
    table = setting.table("khan")
    labels = table.pop("tumor")
    return _logistic_path(np.ascontiguousarray(table, float), (labels == labels.mode()[0]).to_numpy(int))


def group_lasso_path(setting: Setting) -> Case:
    """10,000 x 1,000 in groups of five, 100 strengths."""
    return _group_path(setting, numbers(setting.random, setting.rows(10_000), 1000))


def wide_group_lasso_path(setting: Setting) -> Case:
    """1,000 x 10,000 in groups of five, 100 strengths. It ends with more active columns than rows."""
    return _group_path(setting, numbers(setting.random, 1000, 5 * setting.rows(2000)))


def wide_logistic_group_path(setting: Setting) -> Case:
    """500 x 5,000 in groups of five, 100 strengths."""
    return _group_path(setting, numbers(setting.random, 500, 5 * setting.rows(1000)), "binomial")


def _group_path(setting: Setting, X: np.ndarray, family: str = "gaussian") -> Case:
    truth, is_gaussian = signal(setting.random, X[:, :100], 100, 3), family == "gaussian"
    y = truth + setting.random.standard_normal(len(X)) if is_gaussian else coin(setting.random, truth)

    def norms(values: np.ndarray) -> np.ndarray:
        return np.sqrt((values.reshape(X.shape[1] // 5, 5, -1) ** 2).sum(axis=1))

    top = norms((y - y.mean()) @ X).max() / len(y) / np.sqrt(5)
    alphas, weights = np.geomspace(top, top / 100, 100), np.full(X.shape[1] // 5, np.sqrt(5))

    def error(path: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        eta, observed = X @ path[0] + path[1], y[:, None]
        losses = (observed - eta) ** 2 / 2 if is_gaussian else np.logaddexp(0, eta) - observed * eta
        return losses.mean(axis=0) + alphas * np.sqrt(5) * norms(path[0]).sum(axis=0)

    others = {
        "adelie": lambda tol: peers.adelie(X, y, family, alphas, tol, groups=np.arange(0, X.shape[1], 5))
    }
    if is_gaussian:
        others["skglm"] = lambda tol: peers.warm_path(
            load("skglm").GroupLasso(5, tol=tol / 100, weights=weights), X, y, alphas
        )
    return Case(error, _ours_path(X, y, family, alphas, group_lasso=np.arange(X.shape[1]) // 5), others)


def tweedie(setting: Setting) -> Case:
    """A frame of 500,000 rows and 256 levels, power 1.5, with a ridge."""
    frame, eta = policies(setting.random, setting.rows(500_000), (4, 12, 40, 200))
    y, X, alpha = (
        setting.random.gamma(2 * setting.random.poisson(np.exp(eta - 1.5)), 1.0),
        one_hot(frame),
        1e-4,
    )

    def error(model: Any) -> float:
        root = np.exp((X @ model.coef_ + model.intercept_) / 2)
        return np.mean(2 * (root - np.sqrt(y)) ** 2 / root) + alpha * np.sum(model.coef_**2) / 2

    def by_glum(tol: float) -> Any:
        glum = load("glum")
        return glum.GeneralizedLinearRegressor(
            family=glum.TweedieDistribution(1.5), alpha=alpha, gradient_tol=tol
        ).fit(frame, y)

    def by_sklearn(tol: float) -> Any:
        model = load("sklearn.linear_model").TweedieRegressor(
            power=1.5, alpha=alpha, solver="newton-cholesky", tol=tol
        )
        return model.fit(one_hot(frame), y)

    return Case(
        error,
        lambda: load("lineal").TweedieRegressor(power=1.5, alpha=alpha).fit(frame, y),
        {"glum": by_glum, "sklearn-newton-cholesky": by_sklearn},
    )


def _intents(setting: Setting, l1_ratio: float, solvers: list[str]) -> Case:
    table = setting.table("banking77")
    X = load("sklearn.feature_extraction.text").TfidfVectorizer().fit_transform(table["text"])
    y, options = (
        np.unique(table["label"], return_inverse=True)[1],
        {"C": 10.0 if not l1_ratio else 1.0, "l1_ratio": l1_ratio},
    )

    def error(model: Any) -> float:
        eta = X @ model.coef_.T + model.intercept_
        penalty = np.abs(model.coef_).sum() if l1_ratio else np.sum(model.coef_**2) / 2
        return np.sum(logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]) + penalty / options["C"]

    def by_sklearn(solver: str) -> Callable[[float], Any]:
        model = load("sklearn.linear_model").LogisticRegression(solver=solver, max_iter=MANY, **options)
        return lambda tol: model.set_params(tol=tol).fit(X, y)

    ours = lambda: load("lineal").LogisticRegression(**options).fit(X, y)  # noqa: E731
    return Case(error, ours, {f"sklearn-{solver}": by_sklearn(solver) for solver in solvers})


def intents_ridge(setting: Setting) -> Case:
    """banking77 as tf-idf: 13,083 texts, 77 classes."""
    return _intents(setting, 0.0, ["lbfgs", "newton-cg"])


def intents_lasso(setting: Setting) -> Case:
    """The same with an L1 penalty."""
    return _intents(setting, 1.0, ["saga"])


CASES = [
    poisson_lasso_cv,
    wide_logistic_path,
    group_lasso_path,
    wide_group_lasso_path,
    wide_logistic_group_path,
    tweedie,
    motor_lasso_cv,
    tumour_logistic_path,
    intents_ridge,
    intents_lasso,
]
