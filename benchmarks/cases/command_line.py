"""Whole commands, from starting Python to the last line of output."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Setting

LINEAL = "from lineal.cli.main import run; run()"

_PREPARE = """
import json, sys
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import cross_val_score, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1]).dropna()
y = X.pop("y")
numbers = list(X.select_dtypes("number"))
labels = [name for name in X if name not in numbers]
encoder = OneHotEncoder(drop="first", handle_unknown="ignore")
columns = make_column_transformer((StandardScaler(), numbers), (encoder, labels))
folds = 5 if len(y) <= 100_000 else ShuffleSplit(1, test_size=0.2, random_state=0)
"""

# The same job as `lineal fit`, but for the standard errors: coefficients, and quality on held-out rows.
FIT_SCRIPT = (
    _PREPARE
    + """
is_numeric = y.dtype.kind == "f"
last = LinearRegression() if is_numeric else LogisticRegression(C=float("inf"), tol=float(sys.argv[2]))
model = make_pipeline(columns, last)
quality = cross_val_score(model, X, y, cv=folds, scoring="r2" if is_numeric else "roc_auc").mean()
model.fit(X, y)
slopes = last.coef_.ravel()[: len(numbers)] / model[0].transformers_[0][1].scale_
print(json.dumps({"coefficients": dict(zip(numbers, slopes)), "quality": quality}))
"""
)

# The same job as `lineal compare`, but for probit and LDA, and with fewer strengths to try.
COMPARE_SCRIPT = (
    _PREPARE
    + """
models = [LogisticRegression(C=float("inf"))] + [
    LogisticRegressionCV(l1_ratios=[ratio], solver="saga" if ratio else "lbfgs", scoring="neg_log_loss")
    for ratio in (0, 0.5, 1)
]
scores = [cross_val_score(make_pipeline(columns, m), X, y, cv=folds, scoring="neg_log_loss") for m in models]
print(json.dumps({"models": [{"measures": {"log_loss": -max(each.mean() for each in scores)}}]}))
"""
)


def _run(program: str, *arguments: object) -> str:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class _Folder:
    """A CSV file of 15 numbers and 5 factors, which lasts as long as this object."""

    def __init__(self, setting: Setting, n_rows: int, is_numeric: bool) -> None:
        import pandas

        self._folder = tempfile.TemporaryDirectory()
        self.table, self.model = (Path(self._folder.name) / name for name in ("table.csv", "model.json"))
        random, scales = setting.random, 10 ** setting.random.uniform(0, 3, 15)
        X = random.normal(size=(n_rows, 15))
        table = pandas.DataFrame((X * scales).round(3)).add_prefix("x")
        y = X @ random.normal(0, 0.3, 15) + random.logistic(size=n_rows)
        for index, n_levels in enumerate([3, 5, 8, 20, 50]):
            codes = random.integers(n_levels, size=n_rows)
            table[f"factor{index}"] = pandas.Categorical.from_codes(
                codes, [f"kind{n}" for n in range(n_levels)]
            )
            y += random.normal(0, 0.3, n_levels)[codes]
        table["y"] = y.round(3) if is_numeric else np.where(y > 1, "yes", "no")
        table.to_csv(self.table, index=False)


def _fit(setting: Setting, n_rows: int, is_numeric: bool) -> Case:
    folder = _Folder(setting, n_rows, is_numeric)
    return Case(
        lambda output: np.linalg.norm([json.loads(output)["coefficients"][f"x{j}"] for j in range(15)]),
        lambda: _run(LINEAL, "fit", folder.table, "--target", "y", "--json"),
        {"pandas+sklearn": lambda tolerance: _run(FIT_SCRIPT, folder.table, min(tolerance, 1e-4))},
        accuracy=1e-3,
        two_sided=True,
    )


def command_fit_logistic(setting: Setting) -> Case:
    return _fit(setting, setting.rows(1_000_000), is_numeric=False)


def command_fit_linear(setting: Setting) -> Case:
    return _fit(setting, setting.rows(1_000_000), is_numeric=True)


def command_fit_small(setting: Setting) -> Case:
    return _fit(setting, 2000, is_numeric=False)


def command_compare(setting: Setting) -> Case:
    folder = _Folder(setting, 3000, is_numeric=False)
    return Case(
        lambda output: json.loads(output)["models"][0]["measures"]["log_loss"],
        lambda: _run(LINEAL, "compare", folder.table, "--target", "y", "--json"),
        {"pandas+sklearn": lambda _: _run(COMPARE_SCRIPT, folder.table)},
        accuracy=0.05,  # The folds differ.
        two_sided=True,
    )


def command_predict(setting: Setting) -> Case:
    folder = _Folder(setting, 1000, is_numeric=False)
    _run(LINEAL, "fit", folder.table, "--target", "y", "--folds", 0, "--save", folder.model)
    return Case(
        lambda output: abs(output.count("\n") - 1001),
        lambda: _run(LINEAL, "predict", folder.model, folder.table),
        {},
    )


def command_help(setting: Setting) -> Case:
    return Case(lambda output: "fit" not in output, lambda: _run(LINEAL, "--help"), {})


CASES = [
    command_fit_logistic,
    command_fit_linear,
    command_fit_small,
    command_compare,
    command_predict,
    command_help,
]
