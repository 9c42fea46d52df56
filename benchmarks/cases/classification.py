"""Discriminant analysis, and fitting and prediction for the reductions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Case, Setting


def _letters(setting: Setting) -> tuple[Any, Any]:
    table = setting.table("letter")
    X = np.ascontiguousarray(table.drop(columns="lettr").to_numpy(float))
    return X, np.unique(table["lettr"], return_inverse=True)[1]


def _gaussian_classes(setting: Setting, n_rows: int, width: int) -> tuple[Any, Any]:
    y = setting.random.integers(10, size=n_rows)
    X = setting.random.normal(size=(n_rows, width))
    X += setting.random.normal(size=(n_rows, 1))
    X += setting.random.normal(0, 0.1, (10, width))[y]
    return X, y


def _lda(X: Any, y: Any, solvers: list[str], **options: Any) -> Case:
    def ours() -> Any:
        import lineal

        return lineal.LinearDiscriminantAnalysis(**options).fit(X, y)

    def peer(solver: str, tolerance: float) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver, **options).fit(X, y)

    def error(model: Any) -> float:
        return float(np.linalg.norm(model.coef_[1:] - model.coef_[0]))

    return Case(
        error, ours, {f"sklearn-{name}": functools.partial(peer, name) for name in solvers}, two_sided=True
    )


def lda_tall(setting: Setting) -> Case:
    return _lda(*_gaussian_classes(setting, setting.rows(500_000), 100), ["eigen", "svd"])


def lda_ledoit_wolf(setting: Setting) -> Case:
    return _lda(*_gaussian_classes(setting, setting.rows(100_000), 100), ["lsqr"], shrinkage="auto")


def lda_wide(setting: Setting) -> Case:
    return _lda(*_gaussian_classes(setting, 200, setting.rows(2_000)), ["lsqr"], shrinkage="auto")


def _ours(name: str, **options: Any) -> Any:
    import lineal

    return getattr(lineal, name)(lineal.LogisticRegression(), **options)


def _peer(name: str, tolerance: float, **options: Any) -> Any:
    from sklearn import linear_model, multiclass

    return getattr(multiclass, name)(
        linear_model.LogisticRegression(solver="newton-cholesky", tol=tolerance), **options
    )


def _ecoc_fit(setting: Setting, **options: Any) -> Case:
    """The two libraries draw different codes of one length, so each is held to its own optimum."""
    X, y = _letters(setting)

    def error(model: Any) -> float:
        """One plus the Newton estimate of the relative gap in the objective."""
        gap = value = 0.0
        for member, column in zip(model.estimators_, model.code_book_.T, strict=True):
            sides = column[y]
            A, signs = np.column_stack([X, np.ones(len(X))])[sides != 0], sides[sides != 0]
            coef, ridge = np.append(member.coef_, member.intercept_), np.append(np.ones(X.shape[1]), 0)
            margins = signs * (A @ coef)
            miss = 1 / (1 + np.exp(margins))
            gradient = ridge * coef - A.T @ (signs * miss)
            gap += gradient @ np.linalg.solve(A.T * (miss * (1 - miss)) @ A + np.diag(ridge), gradient) / 2
            value += np.logaddexp(0, -margins).sum() + ridge @ coef**2 / 2
        return 1 + gap / value

    def peer(n_jobs: int | None, tolerance: float) -> Any:
        return _peer("OutputCodeClassifier", tolerance, random_state=0, n_jobs=n_jobs).fit(X, y)

    peers = {"sklearn": functools.partial(peer, None), "sklearn-jobs": functools.partial(peer, -1)}
    return Case(error, lambda: _ours("OutputCodeClassifier", **options).fit(X, y), peers)


def ecoc_fit(setting: Setting) -> Case:
    """Like for like: 39 problems, each on all rows."""
    return _ecoc_fit(setting, code="dense", code_size=1.5)


def ecoc_fit_defaults(setting: Setting) -> Case:
    """Our longer, sparse default against the peer's."""
    return _ecoc_fit(setting)


def _predict(setting: Setting, name: str, ours: dict[str, Any], theirs: dict[str, Any]) -> Case:
    """Models are fitted on the first, untimed call. Their decisions differ, so accuracy is not matched."""
    X, y = _letters(setting)
    rows = np.resize(X, (setting.rows(100_000), X.shape[1]))

    def predicting(make: Callable[[], Any]) -> Callable[..., Any]:
        fitted = functools.cache(lambda: make().fit(X, y))
        return lambda *_: fitted().predict(rows)

    peer = predicting(lambda: _peer(name, 1e-4, **theirs))
    return Case(len, predicting(lambda: _ours(name, **ours)), {"sklearn": peer})


def ovr_predict(setting: Setting) -> Case:
    return _predict(setting, "OneVsRestClassifier", {}, {})


def ovo_predict(setting: Setting) -> Case:
    """We couple probabilities; the peer counts votes."""
    return _predict(setting, "OneVsOneClassifier", {}, {})


def ecoc_predict(setting: Setting) -> Case:
    """Our default code and coupling, against a code of about that length."""
    return _predict(setting, "OutputCodeClassifier", {}, {"code_size": 6.4, "random_state": 0})


def ecoc_predict_euclidean(setting: Setting) -> Case:
    """The peer's default length and decoding, in both libraries."""
    ours = {"code": "dense", "code_size": 1.5, "decoding": "euclidean"}
    return _predict(setting, "OutputCodeClassifier", ours, {"random_state": 0})


CASES = [
    lda_tall,
    lda_ledoit_wolf,
    lda_wide,
    ecoc_fit,
    ecoc_fit_defaults,
    ovr_predict,
    ovo_predict,
    ecoc_predict,
    ecoc_predict_euclidean,
]
