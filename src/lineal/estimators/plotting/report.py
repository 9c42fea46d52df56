"""`report`: the sections that suit a model, and the words that say how to read them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import lineal
from lineal.estimators.plotting import of_columns, of_model, of_quality
from lineal.estimators.plotting.columns import Columns
from lineal.estimators.plotting.subject import Subject, Unsuited
from lineal.estimators.tuning import held_out
from lineal.inference.rendering import number
from lineal.losses.families import GAUSSIAN
from lineal.plots import effects, page
from lineal.plots.page import Html
from lineal.plots.text import shortened
from lineal.runtime.errors import counted

_MAX_TARGETS, _MAX_EFFECTS, _MAX_CLASSES, _MAX_TERMS, _MAX_TABLE = 4, 6, 15, 60, 1000
_CAPTIONS: dict[Callable[..., Any], str] = {
    of_quality.predicted: "Good predictions keep the mean of similar rows on the dashed line.",
    of_quality.against_fitted: "A bend in the line points to a missing curve or interaction.",
    of_quality.qq: "Points off the line show skewed errors, or heavy tails.",
    of_quality.scale_location: "On a level line, errors are of one size throughout.",
    of_quality.roc: "The dashed line is guessing. A dot marks the model's decisions.",
    of_quality.precision_recall: "How many flagged rows are right, against how many are found.",
    of_quality.calibration: "On the dashed line, things happen as often as the model says they will.",
    of_quality.confusion: "Each true class, shaded by where its rows went.",
    of_columns.regions: "The shade is the predicted class, and a point's colour its true class.",
    of_columns.projection: "The rows along the directions that separate the classes best.",
    of_model.cv: "The error on held-out folds at each strength of the penalty, and the strength chosen.",
    of_model.loss: "The loss should fall, and then level off.",
    of_model.code: "Each column is a binary problem, which sets some classes against others.",
}


def compose(subject: Subject, title: str | None) -> str:
    sections: list[Html | None] = []
    if subject.X is not None or subject.held_out is not None:
        targets = (subject.outputs or [])[:_MAX_TARGETS] if subject.has_targets else []
        sections += [_quality(each) for each in [*map(subject.about, targets)] or [subject]]
    sections += [_effects(subject), _coefficients(subject), _fit(subject)]
    name, formula = subject.name, getattr(subject.core, "formula_", "")
    if subject.summary is not None:
        name = subject.summary.title.removesuffix(f": {formula}")
    subtitle = " · ".join(filter(None, [title and name, formula]))
    return page.document(
        title or name, subtitle, list(filter(None, sections)), f"Made with lineal {lineal.__version__}"
    )


def _figures(
    subject: Subject, *kinds: Callable[..., Any], across: int = 2, height: float = 3.6
) -> list[Html]:
    """Those that suit the model."""
    figures = []
    for kind in kinds:
        with suppress(Unsuited):
            figures.append(page.figure(partial(kind, subject), _CAPTIONS[kind], across, height))
    return figures


def _quality(subject: Subject) -> Html:
    truth, estimator = subject.truth, subject.estimator
    costs = None if getattr(estimator, "costs", None) is None else estimator.costs_
    trivial = held_out.baseline(truth, subject.family, getattr(estimator, "link_", None), costs)
    own, baseline = (
        held_out.measure(truth, each, subject.family, costs) for each in (subject.predictions, trivial)
    )
    tiles = (
        (
            held_out.LABELS[name],
            _measure(value),
            f"baseline {_measure(baseline[name])}",
            _is_worse(name, value, baseline[name]),
        )
        for name, value in own.items()
        if name in baseline
    )
    remarks = held_out.notes(truth)
    if hasattr(estimator, "threshold_") and own["accuracy"] < baseline["accuracy"]:
        remarks.append("A moved threshold gives up accuracy to find more of what is rare or costly.")
    parts = [page.tiles(tiles), *page.notes([" ".join(remarks)])]
    if (main := next(iter(own))) != "accuracy" and _is_worse(main, own[main], baseline[main]):
        advice = "Overfitting can cause that, and so can class weights."
        parts += page.notes([f"{held_out.LABELS[main]} is worse than the baseline's. {advice}"], "alert")
    if truth.classes is None:
        normal = (of_quality.qq, of_quality.scale_location) if subject.family == GAUSSIAN else ()
        parts += _figures(subject, of_quality.predicted, of_quality.against_fitted, *normal)
    else:
        ranking = of_quality.roc, of_quality.precision_recall, of_quality.calibration
        if len(truth.classes) <= 8:
            parts += _figures(subject, of_quality.confusion, *ranking)
        else:
            parts += _figures(subject, of_quality.confusion, across=1, height=7) + _figures(
                subject, *ranking[1:]
            )
        parts += _by_class(subject) if len(truth.classes) > 2 else []

    if subject.held_out is not None:
        lead = f"From {subject.held_out[2]}."
    else:
        lead = f"On {counted(len(truth.y), 'row')}"
        lead += f", drawn at random from the {len(subject.kept):,} given." if subject.is_sampled else "."
        lead += f" Left out for missing values: {subject.rows.n_dropped:,}." * bool(subject.rows.n_dropped)
        lead += " If the model was fitted on them, expect it to do less well on new ones."
    which = f": {subject.response}, of {len(subject.outputs or ())} outputs" if subject.has_targets else ""
    return page.section(f"How well it predicts{which}", lead, *parts)


def _measure(value: float) -> str:
    return (
        "-"
        if np.isnan(value)
        else f"{round(value, 3) + 0.0:.3f}"
        if 0.01 <= abs(value) < 10 or abs(value) < 1e-12
        else number(value, 4 if abs(value) > 1 else 3)
    )


def _is_worse(name: str, value: float, baseline: float) -> bool:
    return value > baseline if name in held_out.LOWER_IS_BETTER else value < baseline


def _by_class(subject: Subject) -> list[Html]:
    totals, names = of_quality.confusion_totals(subject), of_quality.class_names(subject)
    names = [shortened(name, 44) for name in names]
    hits, own, called = totals.diagonal(), totals.sum(axis=1), totals.sum(axis=0)
    mistakes, present = totals - np.diag(hits), np.flatnonzero(own)
    rows = [["class", "share of rows", "precision", "recall", "most often taken for"]]
    for place in np.sort(present[np.argsort(hits[present] / own[present], kind="stable")[:_MAX_CLASSES]]):
        precision = f"{hits[place] / called[place]:.3f}" if called[place] else "-"
        rival = names[mistakes[place].argmax()] if mistakes[place].any() else "-"
        rows.append(
            [
                names[place],
                f"{own[place] / own.sum():.1%}",
                precision,
                f"{hits[place] / own[place]:.3f}",
                rival,
            ]
        )
    cut = [f"The {_MAX_CLASSES} of {len(present):,} classes with the lowest recall."]
    return [page.table(rows), *page.notes(cut * (len(present) > _MAX_CLASSES))]


def _effects(subject: Subject) -> Html | None:
    if subject.X is None or subject.model is None:
        return None
    columns, shown = Columns(subject), []
    for name in columns.ranked[:_MAX_EFFECTS]:
        with suppress(Unsuited):
            shown.append(of_columns.partial_effect(columns, name))
    if not shown:
        return None
    across = 3 if len(shown) not in (1, 2, 4) and len(shown[0].lines) == 1 else 2
    limits = effects.common_limits(shown)
    parts = [
        page.figure(partial(effects.effect, shown=each, limits=limits), "", across, 2.8) for each in shown
    ]
    planes = [of_columns.projection] * hasattr(subject.core, "scalings_")
    planes += [of_columns.regions] * (len(columns.names) == 2)
    fills_row = len(planes) == 1 and (across == 3 or len(shown) % 2 == 0)
    parts += _figures(subject, *planes, across=1 if fills_row else 2, height=4.4 if fills_row else 3.6)
    which = (
        "each column"
        if len(shown) == len(columns.names)
        else f"the {len(shown)} strongest of {len(columns.names):,} columns"
    )
    lead = f"The prediction along {which}, with the others at their median or most common level."
    if len(subject.outputs or ()) > len(shown[0].lines) > 1:
        lead += f" Each shows the {len(shown[0].lines)} outputs that move most."
    lead += " Intervals are 95%." * any(np.isfinite(e.values[1]).any() for e in shown)
    return page.section("What moves the prediction", lead, *parts)


def _coefficients(subject: Subject) -> Html | None:
    if (summary := subject.summary) is None:
        return None
    estimates, has_rows, parts = summary.estimates, subject.X is not None, []
    per_name = 0.27 if estimates.n_outputs > 4 else 0.2 + 0.07 * estimates.n_outputs
    height = 1.1 + (estimates.n_outputs > 4) + per_name * min(len(estimates.names), of_model.TOP)
    caption = "Numbers are shown per standard deviation, to make sizes comparable." * has_rows
    with suppress(Unsuited):
        parts.append(
            page.figure(partial(of_model.coefficients, subject, standardize=has_rows), caption, 1, height)
        )
    if estimates.n_outputs * min(len(estimates.names), 12) <= _MAX_TABLE:
        table = page.table(_side_by_side(summary.page(_MAX_TERMS).rows))
        parts.append(table if len(estimates.values) <= 25 else page.folded("Table of estimates", table))
    lead = "What each term adds to the linear predictor, with the other terms fixed."
    return page.section("Coefficients", lead, *page.notes(summary.notes, "alert"), *parts)


def _side_by_side(rows: list[list[str]]) -> list[list[str]]:
    """Where a few outputs have nothing but estimates, each gets a column."""
    header, *body = rows
    starts = [index for index, row in enumerate(body) if len(row) == 1 and not row[0].startswith(" ")]
    if len(header) > 2 or not 1 < len(starts) <= 8:
        return rows
    blocks = [body[start : start + starts[1]] for start in starts]
    headings, *lines = zip(*blocks, strict=True)
    names = ["", *(heading[0].removesuffix(":") for heading in headings)]
    return [names, *([line[0][0], *(cell for row in line for cell in row[1:])] for line in lines)]


def _fit(subject: Subject) -> Html | None:
    estimator, facts = subject.estimator, dict(subject.summary.facts if subject.summary else {})
    if hasattr(estimator, "threshold_"):
        facts["Threshold"] = "by cost" if estimator.threshold_ is None else number(estimator.threshold_, 4)
    parts = [page.facts({label: shortened(number(value), 80) for label, value in facts.items()})] * bool(
        facts
    )
    parts += _figures(subject, of_model.cv, of_model.loss)
    parts += _figures(
        subject, of_model.code, across=1, height=np.clip(1.5 + 0.2 * len(subject.outputs or ()), 2.5, 7)
    )
    return page.section("The fit", "On the training rows.", *parts) if parts else None
