"""How well a formula's model predicts rows that it was not fitted on, beside a model that knows nothing."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from lineal.estimators.glm import GLM
from lineal.estimators.inference.methods import only_for_prediction
from lineal.estimators.input.responses import read_labels, read_numbers
from lineal.fitting.rows import Given, read_training_rows
from lineal.losses.families import GAUSSIAN, Family
from lineal.runtime.arrays import Array
from lineal.runtime.progress import Bar

_SUREST = 1e-15  # One confident mistake should make the log loss large, not infinite.
LOWER_IS_BETTER = ("rmse", "mae", "deviance", "log_loss", "cost")
LABELS = {
    "cost": "Mean cost",
    "log_loss": "Log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "deviance": "Mean deviance",
    "rmse": "RMSE",
    "mae": "MAE",
    "r_squared": "R-squared",
}


class Truth(NamedTuple):
    """The usable rows of a table: their places, their response (as class numbers, if any), and more."""

    places: Array
    y: Array
    weights: Array
    classes: Array | None
    known: Array | None  # The offset and the logarithm of the exposure.

    @classmethod
    def of(cls, data: Any, formula: str, options: dict[str, Any], has_classes: bool) -> "Truth":
        given = Given(data, None, *(options.get(role) for role in ("weights", "offset", "exposure")))
        rows, offsets = read_training_rows(given, formula, options["missing"])
        classes, y = read_labels(rows.y, rows) if has_classes else (None, read_numbers(rows.y, rows))
        return cls(
            np.arange(rows.n_rows) if rows.kept is None else rows.kept,
            y.astype(np.intp if has_classes else np.float64),
            np.ones(len(y)) if rows.weights is None else rows.weights,
            classes,
            offsets.total(rows.table, rows.n_rows, given.offset, given.exposure, rows.kept),
        )

    def take(self, rows: Array) -> "Truth":
        known = None if self.known is None else self.known[rows]
        return Truth(self.places[rows], self.y[rows], self.weights[rows], self.classes, known)

    @property
    def shares(self) -> Array:
        return np.bincount(self.y, self.weights, len(self.classes)) / self.weights.sum()  # type: ignore[arg-type]


class Predictions(NamedTuple):
    """`values` are means, or class numbers."""

    values: Array
    probabilities: Array | None = None


def assign_folds(truth: Truth, n_folds: int, seed: int, groups: Array | None = None) -> Array:
    """Each row's fold, at random, with groups kept whole or else classes spread evenly.

    The only row of a class gets -1 and is never held out: no model could predict it then.
    """
    random = np.random.default_rng(seed)
    if groups is not None:
        labels, codes = np.unique(groups, return_inverse=True)
        return (random.permutation(len(labels)) % n_folds)[codes]
    order = random.permutation(len(truth.y))
    if truth.classes is not None:
        order = order[
            np.argsort(truth.y[order].astype(np.min_scalar_type(len(truth.classes))), kind="stable")
        ]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds if truth.classes is None else np.where(np.bincount(truth.y)[truth.y] > 1, folds, -1)


def predict_held_out(
    fit_without: Callable[[Array], Any], data: Any, truth: Truth, folds: Array, bar: Bar
) -> Predictions:
    """For the rows whose fold is not -1, in order. `fit_without` takes the places of a fold's rows."""
    values = np.zeros_like(truth.y)
    probabilities = None if truth.classes is None else np.zeros((len(values), len(truth.classes)))
    numbers = {} if truth.classes is None else {label: n for n, label in enumerate(truth.classes.tolist())}
    for fold in np.flatnonzero(np.bincount(folds[folds >= 0])):
        test = np.flatnonzero(folds == fold)
        with warnings.catch_warnings(), only_for_prediction():
            warnings.simplefilter("ignore")  # Levels seen once are always unseen in some fold.
            model, new = fit_without(truth.places[test]), data[truth.places[test]]
            predicted = model.predict(new)
            values[test] = [numbers[label] for label in predicted.tolist()] if numbers else predicted
            if probabilities is not None and hasattr(model, "predict_proba"):
                columns = np.array([numbers[label] for label in model.classes_.tolist()])
                probabilities[np.ix_(test, columns)] = model.predict_proba(new)
            else:
                probabilities = None
        bar.advance()
    return Predictions(values[folds >= 0], None if probabilities is None else probabilities[folds >= 0])


def baseline(truth: Truth, family: Family, link: Any, costs: Array | None = None) -> Predictions:
    """The best that can be said of these rows without looking at their predictors."""
    n_rows = len(truth.y)
    if truth.classes is not None:
        shares = truth.shares
        decision = shares.argmax() if costs is None else (shares @ costs).argmin()
        return Predictions(np.full(n_rows, decision), np.tile(shares, (n_rows, 1)))
    if truth.known is None:
        return Predictions(np.full(n_rows, np.average(truth.y, weights=truth.weights)))
    ones = np.ones((n_rows, 1))
    model = GLM(family, link=link, fit_intercept=False).fit(ones, truth.y, truth.weights, truth.known)
    return Predictions(model.predict(ones, truth.known))


def row_losses(truth: Truth, predicted: Predictions, family: Family) -> Array:
    """Each row's log loss, or deviance."""
    if predicted.probabilities is not None:
        return -np.log(np.maximum(predicted.probabilities[np.arange(len(truth.y)), truth.y], _SUREST))
    with np.errstate(all="ignore"):
        return family.deviance(truth.y, predicted.values)


def measure(
    truth: Truth, predicted: Predictions, family: Family, costs: Array | None = None
) -> dict[str, float]:
    """Of two classes, precision and recall are the rarer one's. Of more, they are averages."""

    def mean(values: Array) -> float:
        return float(np.average(values, weights=truth.weights))

    if truth.classes is None:
        errors = truth.y - predicted.values
        squared, variance = mean(errors**2), mean((truth.y - mean(truth.y)) ** 2)
        found = {} if family == GAUSSIAN else {"deviance": mean(row_losses(truth, predicted, family))}
        r_squared = 1 - squared / variance if variance else np.nan
        return found | {"rmse": squared**0.5, "mae": mean(np.abs(errors)), "r_squared": r_squared}
    found = {} if costs is None else {"cost": mean(costs[truth.y, predicted.values])}
    if predicted.probabilities is not None:
        found["log_loss"] = mean(row_losses(truth, predicted, family))
        found |= _ranking(truth, predicted.probabilities)
    return found | _decisions(truth, predicted.values)


def notes(truth: Truth) -> list[str]:
    """What the baseline is, and which class some measures are about."""
    if truth.classes is None:
        adjusted = "" if truth.known is None else ", adjusted for exposure and offset"
        return [f"The baseline predicts the mean{adjusted}."]
    judged = "averaged over the classes"
    if len(truth.classes) == 2:
        label = truth.classes.tolist()[rarer_class(truth)]
        judged = f"those of the rarer class, {label!r} ({truth.shares.min():.1%} of rows)"
    return ["The baseline knows only how common each class is.", f"Precision, recall and F1 are {judged}."]


def rarer_class(truth: Truth) -> int:
    return int(truth.shares[1] <= truth.shares[0])


def _ranking(truth: Truth, probabilities: Array) -> dict[str, float]:
    shares = truth.shares
    if len(shares) > 2 or not shares.all():
        return {}
    rare = rarer_class(truth)
    scores = probabilities[:, rare]
    if np.ptp(scores) == 0:  # The baseline, which need not be sorted.
        return {"roc_auc": 0.5, "average_precision": float(shares[rare])}
    false, true, _ = metrics.roc_curve(
        truth.y == rare, scores, sample_weight=truth.weights, drop_intermediate=False
    )
    hits, alarms = true[1:] * shares[rare], false[1:] * shares[1 - rare]
    return {
        "roc_auc": float(np.trapezoid(true, false)),
        "average_precision": float(np.diff(true) @ (hits / (hits + alarms))),
    }


def _decisions(truth: Truth, decided: Array) -> dict[str, float]:
    shares, weights = truth.shares, truth.weights / truth.weights.sum()
    called = np.bincount(decided, weights, len(shares))
    right = np.bincount(truth.y, weights * (decided == truth.y), len(shares))
    present = np.flatnonzero(shares)
    judged = [rarer_class(truth)] if len(shares) == len(present) == 2 else present
    precision = np.divide(right, called, out=np.zeros(len(shares)), where=called > 0)
    return {
        "accuracy": float(right.sum()),
        "balanced_accuracy": float(np.mean(right[present] / shares[present])),
        "precision": float(precision[judged].mean()),
        "recall": float(np.mean(right[judged] / shares[judged])),
        "f1": float(np.mean(2 * right[judged] / (shares + called)[judged])),
    }
