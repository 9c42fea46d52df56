"""What all cores gain: the peer is lineal itself on one thread."""

from typing import Any

import numpy as np

from benchmarks.generators import numbers, signal
from benchmarks.harness import Case, Setting
from benchmarks.peers import load


def _classes(setting: Setting, n_rows: int, width: int, n_classes: int) -> Case:
    X = numbers(setting.random, setting.rows(n_rows), width, decades=1)
    scores = np.column_stack([signal(setting.random, X, width, 1.5) for _ in range(n_classes)])
    y = np.argmax(scores + setting.random.gumbel(size=scores.shape), axis=1)

    def fit(n_jobs: int | None) -> Any:
        return load("lineal").LogisticRegression(n_jobs=n_jobs).fit(X, y)

    return Case(
        lambda model: np.abs(model.coef_).ravel(),
        lambda: fit(None),
        {"one-thread": lambda tolerance: fit(1)},
        two_sided=True,
    )


def cores_logistic(setting: Setting) -> Case:
    """500,000 x 100."""
    return _classes(setting, 500_000, 100, 2)


def cores_multinomial(setting: Setting) -> Case:
    """200,000 x 50, 10 classes."""
    return _classes(setting, 200_000, 50, 10)


CASES = [cores_logistic, cores_multinomial]
