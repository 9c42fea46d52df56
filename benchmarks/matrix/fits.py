"""Single fits, paths and cross-validation. A peer's time includes encoding a frame, if it needs that."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy

from benchmarks import peers
from benchmarks.harness import Case
from benchmarks.matrix.data import Data, expanded, factors
from benchmarks.peers import MANY, load

_MAX_HESSIAN = 5000  # Past this side, a peer's Newton solver needs too much memory to be worth a try.


def log_loss(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    if eta.ndim == 1:
        return np.logaddexp(0, eta) - y * eta
    return logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]


LOSSES = {
    "number": lambda eta, y: (eta - y) ** 2 / 2,
    "label": log_loss,
    "count": lambda eta, y: xlogy(y, y) - y * eta - y + np.exp(eta),
    "amount": lambda eta, y: eta - np.log(y) + y * np.exp(-eta) - 1,
}


def _objective(data: Data, kind: str, l2: float = 0.0, l1: float = 0.0) -> Callable[[Any], float]:
    def objective(model: Any) -> float:
        coef = np.squeeze(model.coef_).astype(float)
        loss = LOSSES[kind](data.matrix @ coef.T + model.intercept_, data.responses[kind])
        return data.total(loss) + l2 * np.sum(coef**2) / 2 + l1 * np.abs(coef).sum()

    return objective


def _ours(data: Data, kind: str, name: str, **options: Any) -> Callable[[], Any]:
    return lambda: getattr(load("lineal"), name)(**options).fit(data.X, data.responses[kind], **data.weighing)


def _peer(data: Data, kind: str, name: str, library: str = "sklearn.linear_model", **options: Any) -> Any:
    def fit(tol: float) -> Any:
        model = getattr(load(library), name)(**options)
        limits = {"tol": tol, "max_iter": MANY}
        model.set_params(**{key: limits[key] for key in limits.keys() & model.get_params().keys()})
        return model.fit(expanded(data.X), data.responses[kind], **data.weighing)

    return fit


def _solvers(data: Data, kind: str, name: str, solvers: str, side: int, **options: Any) -> dict[str, Any]:
    return {
        f"sklearn {solver}": _peer(data, kind, name, solver=solver, **options)
        for solver in solvers.split()
        if side <= _MAX_HESSIAN or "cholesky" not in solver
    }


def _glum(data: Data, kind: str, family: str, alpha: float) -> dict[str, Any]:
    def fit(tol: float) -> Any:
        X = data.X.to_pandas() if hasattr(data.X, "to_pandas") else data.X
        model = load("glum").GeneralizedLinearRegressor(family=family, alpha=alpha, gradient_tol=tol)
        return model.fit(X.astype(dict.fromkeys(factors(X), "category")), data.responses[kind])

    return {"glum": fit} if factors(data.X) and data.matrix.shape[1] <= _MAX_HESSIAN else {}


def _ridge_solvers(data: Data, alpha: float) -> dict[str, Any]:
    solvers = "sparse_cg lsqr" if sparse.issparse(data.matrix) else "cholesky lsqr"
    return _solvers(data, "number", "Ridge", solvers, 0, alpha=alpha)


def _strongest(data: Data, y: np.ndarray) -> float:
    """The L1 strength, per row, at which the first slope enters."""
    weights = np.ones(len(y)) if data.weights is None else data.weights
    return np.abs((weights * (y - np.average(y, weights=weights))) @ data.matrix).max() / weights.sum()


def least_squares(data: Data) -> Case:
    y = data.responses["number"]

    def error(model: Any) -> float:
        return data.total((y - model.predict(data.X if hasattr(model, "schema_") else data.matrix)) ** 2)

    return Case(error, _ours(data, "number", "LinearRegression"), _ridge_solvers(data, 1e-9))


def ridge(data: Data) -> Case:
    """A wide problem gets a penalty that matters at its scale."""
    alpha = max(1.0, data.matrix.shape[1] / data.matrix.shape[0] * 20 - 20)
    ours = _ours(data, "number", "Ridge", alpha=alpha)
    return Case(_objective(data, "number", alpha), ours, _ridge_solvers(data, alpha))


def lasso(data: Data) -> Case:
    y = data.responses["number"]
    alpha = _strongest(data, y) / 30
    others = {"sklearn": _peer(data, "number", "Lasso", alpha=alpha)}
    if isinstance(data.matrix, np.ndarray) and data.matrix.shape[1] < len(y):
        others["sklearn Gram"] = _peer(data, "number", "Lasso", alpha=alpha, precompute=True)
    elif isinstance(data.matrix, np.ndarray):
        others["skglm"] = _peer(data, "number", "Lasso", "skglm", alpha=alpha)
    l1 = alpha * data.total(np.ones(len(y)))
    return Case(_objective(data, "number", l1=l1), _ours(data, "number", "Lasso", alpha=alpha), others)


def logistic(data: Data) -> Case:
    y, width = data.responses["label"], data.matrix.shape[1]
    is_binary = y.max() == 1
    solvers = "newton-cg lbfgs newton-cholesky" if width > 500 else "newton-cholesky newton-cg lbfgs"
    side = width * (1 if is_binary else y.max() + 1)
    others = _solvers(data, "label", "LogisticRegression", solvers, side)
    if is_binary and (sparse.issparse(data.matrix) or data.matrix.size < 1_000_000):
        others |= _solvers(data, "label", "LogisticRegression", "liblinear", 0, intercept_scaling=30)
    if is_binary:
        others |= _glum(data, "label", "binomial", 1 / len(y))
    return Case(_objective(data, "label", 1.0), _ours(data, "label", "LogisticRegression"), others)


def l1_logistic(data: Data) -> Case:
    others = _solvers(data, "label", "LogisticRegression", "liblinear", 0, l1_ratio=1, intercept_scaling=30)
    ours = _ours(data, "label", "LogisticRegression", l1_ratio=1)
    return Case(_objective(data, "label", l1=1.0), ours, others)


def _glm(kind: str, family: str, data: Data) -> Case:
    name, alpha, width = f"{family.title()}Regressor", 1e-4, data.matrix.shape[1]
    others = _glum(data, kind, family, alpha)
    others |= _solvers(data, kind, name, "newton-cholesky lbfgs", width, alpha=alpha)
    l2 = alpha * data.total(np.ones(data.matrix.shape[0]))
    return Case(_objective(data, kind, l2), _ours(data, kind, name, alpha=alpha), others)


poisson, gamma = partial(_glm, "count", "poisson"), partial(_glm, "amount", "gamma")


def lda(data: Data) -> Case:
    name, y = "LinearDiscriminantAnalysis", data.responses["label"]
    solvers = "eigen svd" if data.matrix.shape[1] < len(y) else "svd"

    def error(model: Any) -> float:
        scores = data.matrix[:2000] @ model.coef_.T + model.intercept_
        return log_loss(np.squeeze(scores), y[:2000]).mean() + 1

    others = _solvers(data, "label", name, solvers, 0, library="sklearn.discriminant_analysis")
    # The solvers differ in whether the covariance's divisor counts the classes.
    # With more columns than rows, the libraries define different models.
    accuracy = 2e-2 if data.matrix.shape[1] < len(y) else np.inf
    return Case(error, _ours(data, "label", name), others, accuracy, two_sided=True)


def _reduction(name: str, data: Data) -> Case:
    y = data.responses["label"]
    classes = range(y.max() + 1)

    def error(model: Any) -> float:
        sides = [(None, k) for k in classes] if "Rest" in name else itertools.combinations(classes, 2)
        total = 0.0
        for member, (negative, positive) in zip(model.estimators_, sides, strict=True):
            rows = slice(None) if negative is None else (y == negative) | (y == positive)
            eta = data.matrix[rows] @ member.coef_.ravel() + member.intercept_
            total += log_loss(eta, y[rows] == positive).sum() + np.sum(member.coef_**2) / 2
        return total

    def peer(solver: str, tol: float) -> Any:
        make = load("sklearn.linear_model").LogisticRegression
        member = make(solver=solver, tol=tol, max_iter=MANY, intercept_scaling=30)
        return getattr(load("sklearn.multiclass"), name)(member).fit(expanded(data.X), y)

    solver = "liblinear" if sparse.issparse(data.matrix) else "newton-cholesky"
    return Case(
        error,
        lambda: getattr(load("lineal"), name)(load("lineal").LogisticRegression()).fit(data.X, y),
        {f"sklearn {solver}": partial(peer, solver)},
    )


one_vs_rest, one_vs_one = (
    partial(_reduction, "OneVsRestClassifier"),
    partial(_reduction, "OneVsOneClassifier"),
)


def _path(kind: str, family: str, data: Data) -> Case:
    """50 strengths, down to a hundredth of the first."""
    y = data.responses[kind]
    alphas = _strongest(data, y) * np.geomspace(1, 0.01, 50)

    def error(path: tuple[np.ndarray, np.ndarray]) -> list[float]:
        fits = list(zip(alphas, path[0].T, path[1], strict=True))[4::5]
        return [LOSSES[kind](data.matrix @ w + b, y).mean() + a * np.abs(w).sum() for a, w, b in fits]

    return Case(
        error,
        lambda: load("lineal").glm_path(data.X, y, family, alphas=alphas)[1:3],
        {
            "adelie": lambda tol: peers.adelie(expanded(data.X), y, family, alphas, tol),
            "glmnet": lambda tol: peers.glmnet(data.matrix, y, family, alphas, tol),
        },
    )


lasso_path, logistic_path = partial(_path, "number", "gaussian"), partial(_path, "label", "binomial")


def _tuned(data: Data, kind: str, name: str, curve: Callable[[Any], Any], **options: Any) -> Case:
    others = {"sklearn": _peer(data, kind, name, **options)}
    return Case(curve, _ours(data, kind, name, **options), others, accuracy=1e-4, two_sided=True)


def lasso_cv(data: Data) -> Case:
    """5 folds of 50 strengths."""
    alphas = _strongest(data, data.responses["number"]) * np.geomspace(1, 0.01, 50)
    return _tuned(data, "number", "LassoCV", lambda model: model.mse_path_.mean(axis=1), alphas=alphas, cv=5)


def ridge_cv(data: Data) -> Case:
    """Leave-one-out, at 20 strengths."""
    return _tuned(data, "number", "RidgeCV", lambda model: model.best_score_, alphas=np.logspace(-1, 5, 20))


def logistic_cv(data: Data) -> Case:
    """5 folds of 10 strengths, by log loss."""
    name, options = "LogisticRegressionCV", {"alphas": np.logspace(4, -1, 10), "scoring": "neg_log_loss"}
    solvers = "newton-cg lbfgs" if sparse.issparse(data.matrix) else "newton-cholesky lbfgs"
    case = _tuned(data, "label", name, lambda model: model.scores_.mean(axis=0).ravel(), **options)
    case.peers = _solvers(data, "label", name, solvers, 0, **options)
    return case
