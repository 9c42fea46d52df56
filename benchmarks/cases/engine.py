"""Single fits, one for each route."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.generators import coin, numbers, policies, signal, texts
from benchmarks.harness import Case, Setting
from benchmarks.peers import MANY, load, one_hot


def _eta(model: Any, X: Any) -> np.ndarray:
    return X @ np.transpose(np.atleast_2d(model.coef_)) + model.intercept_


def _logistic(X: Any, y: np.ndarray, solvers: list[str], given: Any = None, **options: Any) -> Case:
    """`given` is what lineal gets, if X is its expansion for the peers."""

    def error(model: Any) -> float:
        eta = _eta(model, X)
        eta = np.hstack([0 * eta, eta]) if eta.shape[1] == 1 else eta
        penalty = np.abs(model.coef_).sum() if options.get("l1_ratio") else np.sum(model.coef_**2) / 2
        return np.sum(logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]) + penalty / options.get("C", 1)

    def by_sklearn(solver: str) -> Any:
        def fit(tol: float) -> Any:
            make = load("sklearn.linear_model").LogisticRegression
            model = make(solver=solver, tol=tol, max_iter=MANY, intercept_scaling=30, **options)
            return model.fit(X if given is None else one_hot(given), y)

        return fit

    return Case(
        error,
        lambda: load("lineal").LogisticRegression(**options).fit(X if given is None else given, y),
        {f"sklearn-{solver}": by_sklearn(solver) for solver in solvers},
    )


def least_squares(setting: Setting) -> Case:
    """1M x 80."""
    X = numbers(setting.random, setting.rows(1_000_000), 80, decades=2)
    y = signal(setting.random, X, 80, 3) + setting.random.standard_normal(len(X))
    return Case(
        lambda model: np.mean((y - _eta(model, X)[:, 0]) ** 2),
        lambda: load("lineal").LinearRegression().fit(X, y),
        {
            "sklearn": lambda tol: load("sklearn.linear_model").LinearRegression().fit(X, y),
            "sklearn-cholesky": lambda tol: load("sklearn.linear_model").Ridge(1e-9).fit(X, y),
        },
    )


def wide_lasso(setting: Setting) -> Case:
    """800 x 30,000."""
    X = numbers(setting.random, 800, setting.rows(30_000))
    y = signal(setting.random, X, 50, 3) + setting.random.standard_normal(len(X))
    alpha = np.abs((y - y.mean()) @ X).max() / len(y) / 15
    return Case(
        lambda model: np.mean((y - _eta(model, X)[:, 0]) ** 2) / 2 + alpha * np.abs(model.coef_).sum(),
        lambda: load("lineal").Lasso(alpha).fit(X, y),
        {
            "skglm": lambda tol: load("skglm").Lasso(alpha, tol=tol).fit(X, y),
            "sklearn": lambda tol: (
                load("sklearn.linear_model").Lasso(alpha, tol=tol, max_iter=MANY).fit(X, y)
            ),
        },
    )


def dense_logistic(setting: Setting) -> Case:
    """400,000 x 120."""
    X = numbers(setting.random, setting.rows(400_000), 120, decades=1)
    return _logistic(
        X, coin(setting.random, signal(setting.random, X, 60, 2) - 1), ["newton-cholesky", "lbfgs"]
    )


def softmax(setting: Setting) -> Case:
    """150,000 x 40, 8 classes."""
    X = numbers(setting.random, setting.rows(150_000), 40, decades=1)
    eta = np.column_stack([signal(setting.random, X, 20, 1.5) for _ in range(8)])
    return _logistic(
        X, np.argmax(eta + setting.random.gumbel(size=eta.shape), axis=1), ["newton-cholesky", "lbfgs"]
    )


def sparse_logistic(setting: Setting) -> Case:
    """150,000 x 80,000, 60 words a row."""
    X = texts(setting.random, setting.rows(150_000), 80_000, 60)
    return _logistic(
        X, coin(setting.random, signal(setting.random, X, 20_000, 3)), ["newton-cg", "lbfgs"], C=10.0
    )


def many_levels(setting: Setting) -> Case:
    """A frame of 300,000 rows, with factors of 3,000, 80 and 12 levels."""
    frame, eta = policies(setting.random, setting.rows(300_000), (12, 80, 3000))
    return _logistic(one_hot(frame), coin(setting.random, eta), ["newton-cholesky", "newton-cg"], frame)


def small_logistic(setting: Setting) -> Case:
    """300 x 10."""
    X = numbers(setting.random, 300, 10)
    return _logistic(X, coin(setting.random, signal(setting.random, X, 5, 2)), ["liblinear", "lbfgs"])


CASES = [least_squares, wide_lasso, dense_logistic, softmax, sparse_logistic, many_levels, small_logistic]
