"""Whole commands, from starting Python to the last line of output."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Setting

LINEAL = "from lineal.cli.main import app; app()"

# The same job as `lineal fit`: coefficients from all rows, and quality on a held-out fifth.
PANDAS_AND_SKLEARN = """
import json, sys
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1]).dropna()
y = X.pop("y")
numbers = list(X.select_dtypes("number"))
labels = [name for name in X if name not in numbers]
is_numeric = y.dtype.kind == "f"
columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(drop="first"), labels))
last = LinearRegression() if is_numeric else LogisticRegression(C=float("inf"), tol=float(sys.argv[2]))
model = make_pipeline(columns, last)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
model.fit(X_train, y_train)
if is_numeric:
    quality = metrics.r2_score(y_test, model.predict(X_test))
else:
    quality = metrics.roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
model.fit(X, y)
slopes = last.coef_.ravel()[: len(numbers)] / model[0].transformers_[0][1].scale_
print(json.dumps({"coefficients": dict(zip(numbers, slopes)), "quality": quality}))
"""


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


def _fit(setting: Setting, is_numeric: bool) -> Case:
    folder = _Folder(setting, setting.rows(1_000_000), is_numeric)
    return Case(
        lambda output: np.linalg.norm([json.loads(output)["coefficients"][f"x{j}"] for j in range(15)]),
        lambda: _run(LINEAL, "fit", folder.table, "--target", "y", "--json"),
        {"pandas+sklearn": lambda tolerance: _run(PANDAS_AND_SKLEARN, folder.table, min(tolerance, 1e-4))},
        accuracy=1e-3,
        two_sided=True,
    )


def command_fit_logistic(setting: Setting) -> Case:
    return _fit(setting, is_numeric=False)


def command_fit_linear(setting: Setting) -> Case:
    return _fit(setting, is_numeric=True)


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


CASES = [command_fit_logistic, command_fit_linear, command_predict, command_help]
