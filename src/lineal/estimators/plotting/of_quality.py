"""Plots of predictions against the truth: residuals, and the curves and mistakes of a classifier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn import metrics

from lineal.estimators.plotting.subject import Subject, Unsuited, check_top
from lineal.estimators.tuning import held_out
from lineal.losses.families import GAUSSIAN
from lineal.plots import curves, matrices, residuals
from lineal.plots.style import PALETTE
from lineal.runtime.arrays import Array


def predicted(subject: Subject, ax: Axes) -> Axes:
    y, mean = _numbers(subject)
    is_lumpy = subject.family != GAUSSIAN and np.mean(y == y.min()) > 0.2
    return residuals.predicted(ax, mean, y, subject.truth.weights, subject.response, not is_lumpy)


def against_fitted(subject: Subject, ax: Axes) -> Axes:
    y, mean = _numbers(subject)
    label = "residual" if subject.family == GAUSSIAN else "Pearson residual"
    scale, weights = _weighting(subject)
    return residuals.against_fitted(ax, mean, scale * _pearson(subject, y, mean), weights, label)


def scale_location(subject: Subject, ax: Axes) -> Axes:
    (y, mean), (scale, weights) = _numbers(subject), _weighting(subject)
    return residuals.scale_location(ax, mean, scale * _pearson(subject, y, mean), weights)


def qq(subject: Subject, ax: Axes) -> Axes:
    y, mean = _numbers(subject)
    with np.errstate(all="ignore"):
        values = np.sign(y - mean) * np.sqrt(np.maximum(subject.family.deviance(y, mean), 0))
    label = "residual" if subject.family == GAUSSIAN else "deviance residual"
    return residuals.quantiles(ax, (_weighting(subject)[0] * values)[np.isfinite(values)], label)


def leverage(subject: Subject, ax: Axes) -> Axes:
    """Of the training rows."""
    if not subject.is_one_fit or (subject.linear.coef.ndim == 2 and not subject.has_probabilities):
        raise Unsuited("Leverage is for one regression of one response, a logistic one included.")
    rows = {"sample_weight": subject.sample_weight, "offset": subject.offset, "exposure": subject.exposure}
    table = subject.core.influence(subject.rows.X, subject.y, **rows)
    table = table[np.isfinite(table).all(axis=1)]
    if not len(table):
        raise Unsuited("The model fits every row exactly, so none has a standardized residual.")
    hats, scaled, distances = table[["leverage", "standardized", "cooks_distance"]].to_numpy().T
    return residuals.leverage(ax, hats, scaled, distances, table.index)


def _numbers(subject: Subject) -> tuple[Array, Array]:
    """y and its predicted mean. Two classes count as 0 and 1."""
    truth, (values, probabilities) = subject.truth, subject.predictions
    if truth.classes is None:
        return truth.y, values
    if probabilities is None or len(truth.classes) > 2:
        raise Unsuited("Residuals need numbers, or probabilities of two classes. Try 'confusion' or 'roc'.")
    return truth.y.astype(np.float64), probabilities[:, 1]


def _pearson(subject: Subject, y: Array, mean: Array) -> Array:
    return (y - mean) / np.sqrt(np.maximum(subject.family.variance(mean), 1e-30))


def _weighting(subject: Subject) -> tuple[Any, Array]:
    """A weight either scales a residual, as a precision, or repeats it, as a count."""
    weights = subject.truth.weights
    if getattr(subject.core, "_weight_kind", None) == "frequency":
        return 1.0, weights
    return np.sqrt(weights), np.ones(len(weights))


def roc(subject: Subject, ax: Axes) -> Axes:
    lines, scores = [], _scores(subject)
    for place, name in (judged := _judged(subject)).items():
        is_own, weights = subject.truth.y == place, subject.truth.weights
        false, true, _ = metrics.roc_curve(is_own, scores[:, place], sample_weight=weights)
        recall, _, alarms = _rates(subject, place)
        label = f"AUC {metrics.auc(false, true):.3f}"
        label = label if len(judged) == 1 else f"{name}, {label}"
        lines.append(curves.Curve(label, false, true, (alarms, recall), subject.truth.shares[place]))
    return curves.roc(ax, _titled("ROC curve", subject, judged), lines, _rule(subject, judged))


def precision_recall(subject: Subject, ax: Axes) -> Axes:
    lines, scores = [], _scores(subject)
    for place, name in (judged := _judged(subject)).items():
        is_own, weights = subject.truth.y == place, subject.truth.weights
        found = metrics.precision_recall_curve(is_own, scores[:, place], sample_weight=weights)
        precision, recall = found[0][::-1], found[1][::-1]
        precision[0] = precision[1]  # Where nothing is predicted, there is no precision to show.
        area = f"{np.diff(recall) @ precision[1:]:.3f}"
        label = f"average precision {area}" if len(judged) == 1 else f"{name}, AP {area}"
        point = _rates(subject, place)[:2]
        lines.append(curves.Curve(label, recall, precision, point, subject.truth.shares[place]))
    title = _titled("Precision and recall", subject, judged)
    return curves.precision_recall(ax, title, lines, _rule(subject, judged))


def calibration(subject: Subject, ax: Axes) -> Axes:
    """Of many classes, unless one is named: the probability of the likeliest."""
    if not subject.has_probabilities:
        raise Unsuited(f"This {subject.name} gives no probabilities, so it has no calibration.")
    truth, probabilities = subject.truth, _scores(subject)
    if subject.place is None and probabilities.shape[1] > 2:
        chances, happened = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth.y
        return curves.calibration(
            ax, "Calibration: the likeliest class", chances, happened, truth.weights, None
        )
    ((place, name),) = _judged(subject).items()
    threshold, title = _threshold(subject, place), f"Calibration: {name}"
    return curves.calibration(ax, title, probabilities[:, place], truth.y == place, truth.weights, threshold)


def confusion(subject: Subject, ax: Axes, top: int = 20) -> Axes:
    check_top(top)
    return matrices.confusion(ax, confusion_totals(subject), class_names(subject), top)


def confusion_totals(subject: Subject) -> Array:
    """Weights by truth and decision."""
    truth, count = subject.truth, len(class_names(subject))
    return np.bincount(truth.y * count + subject.predictions.values, truth.weights, count**2).reshape(
        count, -1
    )


def class_names(subject: Subject) -> list[Any]:
    if not subject.is_classifier or subject.outputs is None:
        raise Unsuited("This plot is for a classifier. For a regression, try 'predicted' or 'residuals'.")
    if subject.is_multilabel:
        return [f"{side}label {subject.outputs[subject.place or 0]}" for side in ("not ", "")]
    return subject.outputs


def _scores(subject: Subject) -> Array:
    """A column per class: probabilities, or else margins."""
    class_names(subject)
    if (probabilities := subject.predictions.probabilities) is not None:
        return probabilities
    if subject.held_out is not None:
        raise Unsuited("The held-out predictions have no probabilities.")
    margins = subject.apply("decision_function", subject.truth.places)
    margins = margins[:, subject.place or 0] if subject.is_multilabel else margins
    return margins if margins.ndim == 2 else np.column_stack([-margins, margins])


def _judged(subject: Subject) -> dict[int, Any]:
    """The classes that get a curve: the one asked for, the rarer of two, or the most common of many."""
    names, shares = class_names(subject), subject.truth.shares
    if subject.is_multilabel or subject.place is not None:
        places = [1 if subject.is_multilabel else subject.place or 0]
    elif len(names) == 2:
        places = [held_out.rarer_class(subject.truth)]
    else:
        places = sorted(np.argsort(-shares, kind="stable")[: len(PALETTE)].tolist())
    if np.count_nonzero(shares) < 2 or not shares[places].any():
        raise Unsuited("This plot needs some rows of the class, and some of others.")
    return {place: names[place] for place in places if shares[place]}


def _titled(title: str, subject: Subject, judged: dict[int, Any]) -> str:
    if len(judged) == 1:
        return f"{title}: {next(iter(judged.values()))}"
    is_all = len(judged) == np.count_nonzero(subject.truth.shares)
    return f"{title}: " + (
        "each class against the rest" if is_all else f"the {len(judged)} most common classes"
    )


def _rates(subject: Subject, place: int) -> tuple[float, float, float]:
    """The recall, precision and false positive rate of the model's own decisions."""
    totals = confusion_totals(subject)
    hits, own, called = totals[place, place], totals[place].sum(), totals[:, place].sum()
    return hits / own, hits / called if called else np.nan, (called - hits) / (totals.sum() - own)


def _threshold(subject: Subject, place: int) -> float | None:
    """The probability above which this class is predicted, if one number decides that."""
    if not subject.has_probabilities or len(class_names(subject)) > 2:
        return None
    if (threshold := getattr(subject.estimator, "threshold_", None)) is None:
        return 0.5
    return float(threshold if place == subject.estimator._positive(subject.truth.classes) else 1 - threshold)


def _rule(subject: Subject, judged: dict[int, Any]) -> str:
    threshold = _threshold(subject, next(iter(judged)))
    return "the model's decisions" if threshold is None else f"threshold {threshold:.3g}"
