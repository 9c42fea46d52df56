"""What is kept of a fit for its summary: plain data, and no rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lineal.inference.covariance import Covariance
from lineal.losses.families import Family
from lineal.losses.links import Link


class Measures(NamedTuple):
    """How well a model fits. What a family does not define is NaN."""

    n_obs: float
    df_model: float  # The rank, the intercept included; under a penalty, the effective degrees of freedom.
    df_null: int
    deviance: float
    null_deviance: float
    pearson: float
    log_likelihood: float
    has_dispersion: bool  # Whether it is estimated. Otherwise it is one.
    n_nuisance: int  # Parameters beside the coefficients: the dispersion, or theta.
    theta_std_error: float
    has_precision_weights: bool
    response_total: float  # It shows whether two models were fitted to the same response.

    @property
    def df_residual(self) -> float:
        return self.n_obs - self.df_model

    @property
    def dispersion(self) -> float:
        if not self.has_dispersion:
            return 1.0
        return self.pearson / self.df_residual if self.df_residual > 0 else float("nan")


class Likelihood(NamedTuple):
    """Of a model of one response, fitted without a penalty."""

    family: Family
    link: Link
    measures: Measures
    columns: frozenset[Any]


@dataclass(frozen=True)
class Statistics:
    """`covariance` is None under a penalty or bounds, and for a model too large to invert."""

    measures: Measures
    covariance: Covariance | None
    is_penalised: bool
    has_runaway_intercept: bool = False  # Whether separation takes the intercept along.
