"""Held-out quality of the classifiers, as the tables in docs/classification.md.

Run as `python -m benchmarks.classification_quality FOLDER`, with a folder of the public tables.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import linear_model, metrics, multiclass
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

import lineal


def held_out(model: Any, table: Any, target: str) -> tuple[Any, Any, Any]:
    """The labels, and each row's prediction and probabilities from five-fold cross-validation."""
    X, y = table.drop(columns=target).to_numpy(float), np.unique(table[target], return_inverse=True)[1]
    predicted, probabilities = np.empty_like(y), np.full((len(y), y.max() + 1), np.nan)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        fitted = clone(model).fit(X[train], y[train])
        predicted[test] = fitted.predict(X[test])
        if hasattr(fitted, "predict_proba"):
            probabilities[test] = fitted.predict_proba(X[test])
    return y, predicted, probabilities


def many_classes(folder: Path) -> None:
    base, code = lineal.LogisticRegression(), lineal.OutputCodeClassifier
    models = {
        "Multinomial": base,
        "LDA": lineal.LinearDiscriminantAnalysis(),
        "One-vs-rest": lineal.OneVsRestClassifier(base),
        "One-vs-one": lineal.OneVsOneClassifier(base),
        'One-vs-one, `decoding="vote"`': lineal.OneVsOneClassifier(base, decoding="vote"),
        "Output code": code(base),
        **{
            f'Output code, `decoding="{name}"`': code(base, decoding=name)
            for name in ("loss", "euclidean", "hamming")
        },
        "Output code, `code_size=1.5`": code(base, code_size=1.5),
        'Output code, `code="dense"`': code(base, code="dense"),
        "scikit-learn's output code": multiclass.OutputCodeClassifier(
            linear_model.LogisticRegression(solver="newton-cholesky"), random_state=0
        ),
    }
    tables = [
        (pandas.read_parquet(folder / f"{name}.parquet"), y)
        for name, y in (("letter", "lettr"), ("shuttle", "Class"))
    ]
    print("| Model | letter: accuracy | log loss | shuttle: accuracy | log loss |\n|---|---|---|---|---|")
    for name, model in models.items():
        cells = []
        for table, target in tables:
            y, predicted, probabilities = held_out(model, table, target)
            loss = "" if np.isnan(probabilities).any() else f"{metrics.log_loss(y, probabilities):.3f}"
            cells += [f"{np.mean(y == predicted):.4f}", loss]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def rare_events(folder: Path) -> None:
    base, balanced = lineal.LogisticRegression(), lineal.LogisticRegression(class_weight="balanced")
    models = {
        "Logistic regression": base,
        '`class_weight="balanced"`': balanced,
        "Prior rule": lineal.ThresholdMovingClassifier(base),
        "Prior rule around the balanced model": lineal.ThresholdMovingClassifier(balanced),
        '`threshold="f1"`': lineal.ThresholdMovingClassifier(base, "f1"),
    }
    table = pandas.read_parquet(folder / "mammography.parquet")
    print("\n| Model | Recall | Precision | F1 | Mean probability | Log loss |\n|---|---|---|---|---|---|")
    for name, model in models.items():
        y, predicted, probabilities = held_out(model, table, "class")
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, predicted, average="binary")
        mean, loss = probabilities[:, 1].mean(), metrics.log_loss(y, probabilities)
        print(f"| {name} | {recall:.3f} | {precision:.3f} | {f1:.3f} | {mean:.4f} | {loss:.3f} |")
    print(f"\nThe base rate is {y.mean():.4f}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    many_classes(Path(sys.argv[1]))
    rare_events(Path(sys.argv[1]))
