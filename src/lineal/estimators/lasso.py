"""The lasso and the elastic net."""

from dataclasses import field
from typing import Any, Self

import numpy as np

from lineal.estimators.base import Fit, with_parameters
from lineal.estimators.input.reading import Training
from lineal.estimators.least_squares import SquaredErrorRegressor
from lineal.estimators.parameters import single
from lineal.fitting.regularisation import Regularisation
from lineal.runtime.arrays import Array


@with_parameters
class SparseRegressor(SquaredErrorRegressor):
    penalty_factor: Any = None
    standardize: bool = False
    group_lasso: Any = False
    precompute: Any = False  # These two choose scikit-learn's route. Ours is chosen automatically.
    selection: str = "cyclic"

    def _regularisation(self) -> Regularisation:
        return self._penalty_options(single(getattr(self, "l1_ratio", 1.0), "l1_ratio"), per_weight=True)

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        super()._set_diagnostics(training, fit)
        gaps = duality_gaps(training, fit)
        self.dual_gap_ = gaps if len(gaps) > 1 else gaps[0]
        if len(gaps) > 1:
            self.n_iter_ = [self.n_iter_] * len(gaps)

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(np.atleast_2d(self.model_.coef.T))


def duality_gaps(training: Training, fit: Fit) -> Array:
    """Per target, a bound on how far the objective is above its minimum."""
    source, penalty = training.problem.source, fit.penalty.scaled(fit.strength)
    gaps = [penalty.duality_gap(*point) for point in fit.solution.witnesses]
    gaps = gaps or [0.0 if fit.solution.loss_curve is None else np.nan] * source.n_targets
    return np.array([gap / source.total_weight for gap in gaps])


@with_parameters
class Lasso(SparseRegressor):
    """The lasso: minimises `mean(residual ** 2) / 2 + alpha * |coef_|_1`, with a weighted mean.

    Parameters
    ----------
    alpha : float, default=1.0
    warm_start : bool, default=False
        Start from the last fit.
    penalty_factor, standardize, group_lasso, positive
        See `docs/penalties.md`.

    Attributes
    ----------
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its minimum.

    Examples
    --------
    >>> Lasso(alpha=0.5).fit([[-1, 1], [-1, -1], [1, 1], [1, -1]], [-1.9, -2.1, 2.1, 1.9]).coef_
    array([1.5, 0. ])
    """

    alpha: float = field(default=1.0, kw_only=False)
    warm_start: bool = False

    l1_ratio = 1.0  # Not a parameter here.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to an array, a sparse matrix or a data frame. Input is always checked."""
        return self._fit(X, y, sample_weight)


@with_parameters
class ElasticNet(Lasso):
    """The elastic net: as `Lasso`, with `alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w| ** 2)`.

    Parameters
    ----------
    l1_ratio : float between 0 and 1, default=0.5

    Examples
    --------
    >>> ElasticNet(alpha=1.0).fit([[-1], [1]], [-2, 2]).coef_
    array([1.])
    """

    l1_ratio: float = 0.5
