"""Residuals, leverage and Cook's distance."""

import numpy as np

from lineal.inference.fitted import Fitted
from lineal.inference.hat import Hat
from lineal.inference.information import Information
from lineal.inference.statistics import Measures
from lineal.losses.families import Binomial
from lineal.runtime.arrays import Array, scale_rows
from lineal.sources.base import Block

PLAIN_RESIDUALS = ("response", "pearson", "deviance", "working")
SCALED_RESIDUALS = ("standardized", "studentized")


def influence(fitted: Fitted, information: Information, measures: Measures) -> dict[str, Array]:
    """As R's `hatvalues`, `rstandard`, `rstudent` and `cooks.distance`. A GLM's take one Newton step."""
    dispersion = measures.dispersion

    def task(block: Block) -> tuple[Array, ...]:
        hat = Hat.of(fitted, information.inverse, block)
        residual = residuals(fitted, fitted.predictor(block), block.y, block.weights, "deviance")
        left = np.where(np.isnan(hat.inflated(0)).any(axis=1), np.nan, 1 - hat.leverages.max(axis=1))
        deleted = np.sqrt(residual**2 + (hat.leverages * hat.inflated(0.5) ** 2).sum(axis=1))
        others = (measures.deviance - residual**2 / left) / (measures.df_residual - 1)
        return (
            hat.leverages.sum(axis=1),
            residual / np.sqrt(dispersion * left),
            np.copysign(deleted, residual) / (np.sqrt(others) if measures.has_dispersion else 1.0),
            (hat.leverages * hat.inflated(1) ** 2).sum(axis=1) / (dispersion * measures.df_model),
        )

    columns = fitted.by_row(task, information.inverse.root.shape[1])
    return dict(zip(("leverage", *SCALED_RESIDUALS, "cooks_distance"), columns, strict=True))


def residuals(fitted: Fitted, eta: Array, y: Array, weights: Array | None, kind: str) -> Array:
    """One of `PLAIN_RESIDUALS`. But for the deviance's, a multinomial model has a column per class."""
    family, link = fitted.loss.family, fitted.loss.link
    mean = link.inverse(eta)
    difference = (y if eta.ndim == 1 else y[:, None] == np.arange(eta.shape[1])) - mean
    rest = link.complement(eta) if isinstance(family, Binomial) else None
    if rest is not None:
        difference = y * rest - (1 - y) * mean
    if kind == "response":
        return difference
    if kind == "working":
        return difference / link.inverse_derivative(eta)
    roots = None if weights is None or fitted.weights_are_counts else np.sqrt(weights)
    if kind == "pearson":
        variance = mean if eta.ndim == 2 else family.variance(mean) if rest is None else mean * rest
        return scale_rows(difference / np.sqrt(np.maximum(variance, 1e-300)), roots)
    deviance = family.deviance(y, mean, rest) if isinstance(family, Binomial) else family.deviance(y, mean)
    return scale_rows(np.sqrt(np.maximum(deviance, 0)) * (np.sign(difference) if eta.ndim == 1 else 1), roots)


def plain_residuals(fitted: Fitted, kind: str) -> Array:
    """Through the encoded rows, which unlike a design may hold unseen levels."""
    problem, source = fitted.problem, fitted.problem.source
    slopes, intercept = problem.to_user(fitted.objective.shaped(fitted.coef))
    eta = problem.encoded.times(slopes) + intercept
    eta = eta if problem.kept is None else eta[problem.kept]
    eta = eta if source.offset is None else (eta.T + source.offset).T
    return residuals(fitted, eta, source.y.astype(np.float64), source.weights, kind)
