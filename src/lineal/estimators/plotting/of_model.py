"""Plots of the model itself: coefficients, the path, tuning, descent and the code."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lineal.estimators.base import Fit
from lineal.estimators.inference.description import fitted_penalty
from lineal.estimators.paths import as_path
from lineal.estimators.plotting.columns import Columns
from lineal.estimators.plotting.subject import Subject, Unsuited, check_top
from lineal.fitting.grids import automatic_grid
from lineal.fitting.routes import solve_path
from lineal.inference.rendering import number
from lineal.plots import coefficients as drawing
from lineal.plots import matrices, training
from lineal.runtime.arrays import Array
from lineal.runtime.threads import own_threads
from lineal.schema.arrays import is_sparse
from lineal.schema.formula.schema import FormulaSchema

TOP = 20
_MAX_OUTPUTS = 40


def coefficients(
    subject: Subject, ax: Axes, top: int = TOP, level: float | None = None, standardize: bool = False
) -> Axes:
    """The `top` strongest, in the model's order, without the intercept."""
    check_top(top)
    names, summary = subject.linear.schema.coefficient_names, subject.summary
    if summary is None or not names:
        raise Unsuited("The model has no coefficient but its intercept.")
    estimates, level = summary.estimates, summary.level if level is None else level
    table = estimates.table(level)
    values = np.array([table[key] for key in ("estimate", "conf_low", "conf_high", "statistic")])
    values = values.reshape(4, estimates.n_outputs, -1)[:, :, estimates.has_intercept :]
    outputs = None if estimates.outputs is None else list(estimates.outputs)
    if subject.output is not None and outputs is not None:
        if subject.output not in outputs:
            raise ValueError(f"{subject.output!r} has no coefficients of its own in the model's summary.")
        values, outputs = values[:, [outputs.index(subject.output)]], [subject.output]

    columns = Columns(subject) if standardize or subject.X is not None else None
    has_errors = not np.isnan(values[3]).all()
    sizes = np.nan_to_num(
        np.abs(values[3] if has_errors else values[0] * (columns.spreads if columns else 1))
    )
    chosen = np.sort(np.argsort(-sizes.max(axis=0), kind="stable")[:top])
    if len(names) > top and values[0][:, chosen].any():
        chosen = chosen[values[0][:, chosen].any(axis=0)]
    title = "Coefficients" + (f": the {len(chosen)} strongest of {len(names):,}" if len(names) > top else "")
    values, labels = values[:3, :, chosen], [names[index] for index in chosen]
    if outputs is not None and len(outputs) > _MAX_OUTPUTS:
        kept = np.sort(np.argsort(-sizes[:, chosen].max(axis=1), kind="stable")[:_MAX_OUTPUTS])
        title += f", for {_MAX_OUTPUTS} of {len(outputs):,} outputs"
        values, outputs = values[:, kept], [outputs[index] for index in kept]
    if standardize and columns is not None:
        units = _units(columns, chosen)
        values = values * units
        labels = [
            name if unit == 1 else f"{name}, per {number(unit, 2)}"
            for name, unit in zip(labels, units, strict=True)
        ]
    label = "estimate" + (f", with {100 * level:g}% interval" if has_errors else "")
    if has_reference := "Reference class" in summary.facts:
        title += f", against class {summary.facts['Reference class']}"
    return drawing.estimates(ax, title, labels, outputs, values, label, skip=has_reference)


def _units(columns: Columns, chosen: Array) -> Array:
    """A standard deviation to two digits; but one for an indicator, or a piece of a spline."""
    part = columns.design[:, chosen]
    part = part.toarray() if is_sparse(part) else part
    stays = ((part == 0) | (part == 1)).all(axis=0)
    if isinstance(schema := columns.schema, FormulaSchema):
        bases = {place for place, each in enumerate(schema.variables) if getattr(each, "basis", None)}
        stays |= [not bases.isdisjoint(schema.products[term].variables) for term in schema.owners[chosen]]
    return np.where(stays, 1.0, [float(f"{spread:.2g}") or 1.0 for spread in columns.spreads[chosen]])


def path(subject: Subject, ax: Axes) -> Axes:
    """Refits the rows along the model's own kind of penalty."""
    core = subject.core
    if not subject.is_one_fit or not np.any((fitted := fitted_penalty(core))[1]):
        raise Unsuited("Only one model with a penalty has a path. For any rows, use lineal.plot_path.")
    (regularisation, strength), place = fitted, subject.place or 0
    chosen = float(np.resize(strength, place + 1)[place])
    with own_threads(core.n_jobs):
        data = core._training(
            subject.rows.X, subject.y, subject.sample_weight, subject.offset, subject.exposure
        )
        data = core._inquiry()._class_weighted(data)
        source, loss = data.problem.source, data.response.loss
        if source.n_targets > 1:
            source, place = source.target(place), 0
        with data.problem.naming_bad_values():
            penalty = regularisation.build(data.problem)
            ends = [*automatic_grid(source, loss, penalty, 2, 0.01), chosen * 2, chosen / 5]
            grid = np.geomspace(max(ends), min(ends), 50).tolist()
            solutions = solve_path(source, loss, penalty, grid, core._settings())
            found = as_path(
                data, [Fit(each, loss, penalty, s) for each, s in zip(solutions, grid, strict=True)]
            )
    coefs = found.coefs if found.coefs.ndim == 2 else found.coefs[place]
    whose = f" for {subject.outputs[place]}" if found.coefs.ndim > 2 and subject.outputs else ""
    return drawing.path(ax, found.alphas, coefs, found.names, chosen, _strength_name(core), whose)


def cv(subject: Subject, ax: Axes) -> Axes:
    core = subject.core
    if hasattr(core, "error_path_"):
        errors = core.error_path_.reshape(-1, *core.error_path_.shape[-2:])
        strengths, chosen = np.broadcast_to(core.alphas_, errors.shape[:2]), np.unique(core.alpha_)
        ratios = getattr(core, "l1_ratio", ())
        measure = "mean deviance" if hasattr(core, "family_") else "mean squared error"
    elif hasattr(core, "Cs_") and hasattr(core, "scores_"):
        scores, order, ratios = core.scores_, np.argsort(core.Cs_), core.l1_ratios_
        if isinstance(scores, dict):  # By fold, C and then l1_ratio.
            scores = np.atleast_3d(next(iter(scores.values()))).swapaxes(1, 2)
        errors, measure = -scores.transpose(1, 2, 0)[:, order], "log loss"
        strengths, chosen = np.tile(1 / core.Cs_[order], (len(errors), 1)), np.unique(1 / core.C_)
    else:
        raise Unsuited("The model was not tuned. Use alpha='cv', or an estimator such as LassoCV.")
    if core.scoring is not None:
        errors, measure = -errors, core.scoring if isinstance(core.scoring, str) else "score"
    names = ["mean of the folds ± standard error" if errors.shape[2] > 1 else "held-out rows"]
    if len(errors) > 1:
        names = [f"l1_ratio = {ratio:g}" for ratio in np.ravel(ratios)]
    return training.cross_validation(ax, strengths, errors, names, chosen, (_strength_name(core), measure))


def loss(subject: Subject, ax: Axes) -> Axes:
    members = getattr(subject.core, "estimators_", [subject.core])
    if not (curves := [np.asarray(each.loss_curve_) for each in members if hasattr(each, "loss_curve_")]):
        raise Unsuited("Only gradient descent has a loss curve. Fit with solver='gd' or 'sgd'.")
    return training.descent(ax, curves[:100])


def code(subject: Subject, ax: Axes) -> Axes:
    if not hasattr(subject.core, "code_book_"):
        raise Unsuited(
            "Only a reduction to binary problems, such as OutputCodeClassifier, has a code matrix."
        )
    return matrices.code(ax, subject.core.code_book_, subject.core.classes_.tolist())


def _strength_name(core: Any) -> str:
    return "1 / C" if hasattr(core, "penalty") else "alpha"
