"""Everyday waits: starting a process, and predicting one row or many."""

import functools
import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from os import environ
from typing import Any

import numpy as np

from benchmarks.harness import Case, Setting

_SCRIPT = """
import numpy as np
from {module} import {name}
random = np.random.default_rng(0)
X = random.normal(size=(500, 10))
y = 3 * X[:, 0] + random.normal(size=500)
{prepare}
print(np.mean({name}().fit(X, y).predict(X) ** 2))
"""
_LABELS = "y = y > 0"
_FRAME = f"import pandas; X = pandas.DataFrame(X).add_prefix('x'); {_LABELS}"


def _python(script: str, **settings: str) -> Any:
    """With bytecode cached, as in any installed package."""
    variables = {name: value for name, value in environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=variables | settings))


def _named(title: str, case: Callable[..., Case], *arguments: Any) -> Callable[[Setting], Case]:
    bound: Any = functools.partial(case, *arguments)
    bound.__name__ = title
    return bound


def bare_import(setting: Setting) -> Case:
    """The time includes the interpreter's own start."""
    return Case(
        lambda answer: 0.0,
        lambda: _python("import lineal; print(0)"),
        {"sklearn": lambda tolerance: _python("import sklearn; print(0)")},
    )


def _fresh_process(name: str, prepare: str, is_cold: bool, setting: Setting) -> Case:
    """Import, fit 500 x 10 and predict. If `is_cold`, no kernel has ever been compiled."""
    script = functools.partial(_SCRIPT.format, name=name, prepare=prepare)

    def ours() -> float:
        with tempfile.TemporaryDirectory() as empty:
            return _python(script(module="lineal"), **({"NUMBA_CACHE_DIR": empty} if is_cold else {}))

    peer = {"sklearn": lambda tolerance: _python(script(module="sklearn.linear_model"))}
    return Case(lambda answer: answer, ours, peer, accuracy=1e-2, two_sided=True)


def _predictions(method: str, n_classes: int, n_rows: int, storage: str, setting: Setting) -> Case:
    """Of 20 columns, by a model from the untimed first run. One row is predicted 1,000 times."""
    X = setting.random.normal(size=(max(1000, setting.rows(n_rows)), 20))
    y = X[:1000, 0] + setting.random.normal(size=1000)
    y = np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else y
    training, new = _stored(X[:1000], storage), _stored(X[: setting.rows(n_rows)], storage)

    @functools.cache
    def fitted(module: str) -> Any:
        library = importlib.import_module(module)
        return (library.LogisticRegression(tol=1e-8) if n_classes else library.Ridge(tol=1e-8)).fit(
            training, y
        )

    def run(module: str) -> Any:
        predict = getattr(fitted(module), method)
        return [predict(new) for _ in range(1000 if n_rows == 1 else 1)][-1]

    peer = {"sklearn": lambda tolerance: run("sklearn.linear_model")}
    return Case(lambda answer: np.mean(answer**2), lambda: run("lineal"), peer, 1e-3, two_sided=True)


def _stored(X: Any, storage: str) -> Any:
    if storage in ("pandas", "polars"):
        return importlib.import_module(storage).DataFrame({f"x{j}": column for j, column in enumerate(X.T)})
    if storage == "csr":
        from scipy.sparse import csr_array

        return csr_array(X * (X > 0))
    return X.astype(storage)


CASES = [
    bare_import,
    _named("fresh_least_squares", _fresh_process, "LinearRegression", "", False),
    _named("fresh_ridge", _fresh_process, "Ridge", "", False),
    _named("fresh_lasso", _fresh_process, "Lasso", "", False),
    _named("fresh_logistic", _fresh_process, "LogisticRegression", _LABELS, False),
    _named("fresh_frame", _fresh_process, "LogisticRegression", _FRAME, False),
    _named("first_ever_logistic", _fresh_process, "LogisticRegression", _LABELS, True),
    *(
        _named(f"one_row_{storage}", _predictions, "predict_proba", 2, 1, storage)
        for storage in ("float64", "pandas", "polars")
    ),
    *(
        _named(f"predict_{storage}", _predictions, "predict", 0, 1_000_000, storage)
        for storage in ("float64", "float32", "csr", "pandas")
    ),
    _named("predict_probabilities", _predictions, "predict_proba", 2, 1_000_000, "float64"),
    _named("predict_classes", _predictions, "predict", 5, 1_000_000, "float64"),
]
