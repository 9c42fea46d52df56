"""From a fit and its rows to its `Statistics`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lineal.inference import sandwich
from lineal.inference.absorbed import absorbed_width, partial_information
from lineal.inference.covariance import Covariance
from lineal.inference.fitted import Fitted
from lineal.inference.information import Information, effective_df, required_information
from lineal.inference.likelihood import measure
from lineal.inference.statistics import Measures, Statistics
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing

COVARIANCES = ("classical", *sandwich.LEVERAGE_POWERS)


@dataclass(frozen=True)
class Errors:
    """Which covariance is wanted. `clusters` counts those of each grouping; the rows' tags number them."""

    kind: str = "classical"
    clusters: Mapping[Any, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in COVARIANCES:
            raise ValueError(f"cov must be one of {listing(COVARIANCES)}; got {self.kind!r}.")
        if self.clusters and self.kind not in ("HC0", "HC1"):
            raise ValueError(f"With cluster=, cov must be 'HC1' or 'HC0'; got {self.kind!r}.")


def analyse(fitted: Fitted, errors: Errors) -> Statistics:
    if fitted.penalty is not None:
        return Statistics(measure(fitted, effective_df(fitted))[0], None, is_penalised=True)
    information, absorbed = Information.of(fitted), 0
    if information is None and errors.kind not in ("HC2", "HC3") and (absorbed := absorbed_width(fitted)):
        information = partial_information(fitted, absorbed)
    if information is None:
        return Statistics(measure(fitted, float("nan"))[0], None, is_penalised=False)
    measures, gradient = measure(fitted, information.df)
    _check_optimum(fitted, information, measures, gradient)
    is_runaway = False
    if fitted.is_separated and fitted.has_intercept:
        # A Newton step moves what runs off by about one unit, and the rest not at all.
        step = fitted.to_estimates(information.inverse.solve(gradient)[:, None])
        is_runaway = bool(np.abs(step[:: fitted.source.design.n_columns]).max() > 1e-3)
    covariance = _covariance(fitted, information, measures, errors)
    covariance.diagonal[fitted.positions()[:absorbed]] = np.nan
    covariance.is_void[fitted.positions()[:absorbed]] = False
    return Statistics(measures, covariance, False, is_runaway)


def checked_fit(fitted: Fitted) -> tuple[Information, Measures]:
    """For the methods that need an inverse, and the training rows."""
    found = required_information(fitted)
    measures, gradient = measure(fitted, found.df)
    if fitted.penalty is None:
        _check_optimum(fitted, found, measures, gradient)
    return found, measures


def _check_optimum(fitted: Fitted, information: Information, measures: Measures, gradient: Array) -> None:
    """On other rows than the training rows, every figure would be wrong and none would look it."""
    if fitted.tol is None:
        return
    gain = np.dot(gradient, information.inverse.solve(gradient))  # Of deviance, by one Newton step.
    deviance = np.nan_to_num(measures.null_deviance + measures.deviance, posinf=0)
    harmless = 1e-4 * np.nan_to_num(measures.dispersion)  # A hundredth of a standard error.
    allowed = max(100 * fitted.tol**2, 1e-12) * deviance
    rounding = 1e-24 * fitted.coef[-1] ** 2 * information.hessian.diagonal()[-1]
    if gain > harmless + allowed + rounding:
        raise ValueError(
            "The model was not fitted on these rows. Pass the training data, with the weights, offset "
            "and exposure that the fit had."
        )


def _covariance(fitted: Fitted, information: Information, measures: Measures, errors: Errors) -> Covariance:
    inverse, name = information.inverse, errors.kind
    df = measures.df_residual if measures.has_dispersion else None
    n_obs, df_residual = measures.n_obs, measures.df_residual if measures.df_residual > 0 else np.nan
    root, partner, shared = fitted.to_estimates(inverse.root), None, None
    if errors.kind == "classical":
        root, diagonal = root * np.sqrt(measures.dispersion), inverse.leading**2 * measures.dispersion
    else:
        if errors.clusters:
            counts = errors.clusters
            name += ", clustered by " + " and ".join(f"{key} ({count:,})" for key, count in counts.items())
            factor = (n_obs - 1) / df_residual if errors.kind == "HC1" else None
            df = min(counts.values()) - 1
            parts = sandwich.by_cluster(fitted, inverse, list(errors.clusters.values()), factor)
        else:
            factor = n_obs / df_residual if errors.kind == "HC1" else 1.0
            power = sandwich.LEVERAGE_POWERS[errors.kind]
            parts = sandwich.by_row(
                fitted, inverse, information.hessian.skip, power, factor, measures.dispersion
            )
        partner, diagonal, shared = fitted.to_estimates(parts.partner), parts.diagonal, parts.shared

    # Only the levels of the widest factor have a part of their own, and no shift mixes those.
    skip = information.hessian.skip
    levels, own, is_void = fitted.positions()[:skip], np.zeros(len(root)), np.zeros(len(root), bool)
    own[levels], is_void[levels] = diagonal[:skip], inverse.leading[:skip] == 0
    if shared is not None:
        scores = shared[0]
        shape = scores.shape[0], len(root)
        shared = type(scores)((scores.data, levels[scores.indices], scores.indptr), shape=shape), shared[1]
    if np.isnan(df_residual) and (measures.has_dispersion or partner is not None):
        own[:] = np.nan  # The residuals are all zero, and say nothing of the errors.
    return Covariance(name, df, root, own, _null(fitted, inverse.null), is_void, partner, shared)


def _null(fitted: Fitted, null: Array) -> Array:
    """In the user's units, with zeros for the intercepts that are only left over from rounding."""
    design = fitted.source.design
    if not null.size:
        return np.empty((len(fitted.to_estimates(fitted.coef[:, None])), 0))
    moved = fitted.to_estimates(null)
    if fitted.has_intercept:
        terms = np.dot(np.append(np.abs(design.shift[:-1]), 1.0), np.abs(null).reshape(design.n_columns, -1))
        intercepts = moved[:: design.n_columns]
        intercepts[np.abs(intercepts) <= 1e-10 * terms.reshape(-1, null.shape[1]).max(axis=0)] = 0
    return moved
