"""The common scorers of scikit-learn, for all strengths of a path at once.

Each call of one of its own spends milliseconds on checking, which is far longer than a small fit.
Where a score here is not finite, the case is a special one, and is left to scikit-learn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineal.losses.links import Link, Logit
from lineal.runtime.arrays import Array
from lineal.runtime.threads import spans
from lineal.sources.base import Block

_EPS = np.finfo(np.float64).eps
_ENTRIES = 1 << 18  # Of the predictions that are held at once.


class Answers(NamedTuple):
    """`eta` is by strength, row, and class if there are over two."""

    y: Array
    weights: Array
    eta: Array
    link: Link

    @classmethod
    def of(cls, rows: Block, eta: Array, link: Link) -> "Answers":
        return cls(rows.y, np.ones(len(rows.y)) if rows.weights is None else rows.weights, eta, link)

    def predictions(self) -> Array:
        return self.link.inverse(self.eta.reshape(-1, *self.eta.shape[2:])).reshape(self.eta.shape)

    def are_right(self) -> Array:
        if self.eta.ndim == 3:
            return self.eta.argmax(axis=2) == self.y
        return (self.eta > 0 if self.link == Logit() else self.predictions() > 0.5) == self.y

    def mean(self, values: Array) -> Array:
        """Divided last, so that equal counts tie exactly."""
        return (values * self.weights).sum(axis=-1) / self.weights.sum()


Metric = Callable[[Answers], Array]


def _log_loss(answers: Answers) -> Array:
    chances, y = answers.predictions(), answers.y.astype(np.intp)
    own = chances[:, np.arange(len(y)), y] if chances.ndim == 3 else np.where(y, chances, 1 - chances)
    return -answers.mean(np.log(own.clip(_EPS, 1 - _EPS)))


def _squared_error(answers: Answers) -> Array:
    predicted, y = answers.predictions(), answers.y
    if predicted.ndim == 3:
        return answers.mean(((predicted - (y[:, None] == np.arange(predicted.shape[2]))) ** 2).sum(axis=2))
    return answers.mean((predicted - y) ** 2)


def _r_squared(answers: Answers) -> Array:
    variance = answers.mean((answers.y - answers.mean(answers.y)) ** 2) if np.ptp(answers.y) else np.nan
    return 1 - _squared_error(answers) / variance


def _balanced_accuracy(answers: Answers) -> Array:
    y = answers.y.astype(np.intp)
    totals = np.bincount(y, answers.weights)
    hits = np.array([np.bincount(y, each) for each in answers.are_right() * answers.weights])
    return (hits[:, totals > 0] / totals[totals > 0]).mean(axis=1)


def _roc_auc(answers: Answers) -> Array:
    is_event = answers.y > 0
    events, others = answers.weights[is_event], answers.weights[~is_event]

    def twice_the_area(of_events: Array, of_others: Array) -> float:
        order = of_others.argsort()
        ranked, below = of_others[order], np.append(0.0, others[order].cumsum())
        return (
            below[ranked.searchsorted(of_events)] + below[ranked.searchsorted(of_events, "right")]
        ) @ events

    areas = np.array([twice_the_area(eta[is_event], eta[~is_event]) for eta in answers.eta])
    return areas / (2 * events.sum() * others.sum())


_OF_NUMBERS: dict[str, Metric] = {
    "r2": _r_squared,
    "neg_mean_squared_error": lambda answers: -_squared_error(answers),
    "neg_root_mean_squared_error": lambda answers: -np.sqrt(_squared_error(answers)),
    "neg_mean_absolute_error": lambda answers: -answers.mean(np.abs(answers.predictions() - answers.y)),
}
_OF_CLASSES: dict[str, Metric] = {
    "accuracy": lambda answers: answers.mean(answers.are_right()),
    "balanced_accuracy": _balanced_accuracy,
    "neg_log_loss": lambda answers: -_log_loss(answers),
    "neg_brier_score": lambda answers: -_squared_error(answers),
}


def find_metric(scoring: Any, n_classes: int) -> Metric | None:
    """For one target. A regressor has no classes."""
    if not isinstance(scoring, str):
        return None
    if scoring == "roc_auc" and n_classes == 2:
        return _roc_auc
    return (_OF_CLASSES if n_classes else _OF_NUMBERS).get(scoring)


def path_scores(metric: Metric, test: Block, link: Link, coefs: Array) -> Array:
    """`coefs` are the design's, by strength, column and output."""
    n_rows, outputs, scores = len(test.y), coefs.shape[2], []
    for first, last in spans(len(coefs), max(1, _ENTRIES // (n_rows * outputs))):
        etas = test.predictor(np.hstack(list(coefs[first:last]))).reshape(n_rows, -1, outputs).swapaxes(0, 1)
        etas = np.ascontiguousarray(etas if outputs > 1 else etas[:, :, 0])
        scores.append(metric(Answers.of(test, etas, link)))
    return np.concatenate(scores)
