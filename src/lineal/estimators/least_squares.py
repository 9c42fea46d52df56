"""Least squares and ridge regression."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from lineal.estimators.base import Fit, LinearEstimator, with_parameters
from lineal.estimators.incremental import fit_part, if_stochastic
from lineal.estimators.input.reading import Response, Training
from lineal.estimators.input.responses import read_numbers
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.routes import solve_each_target
from lineal.fitting.rows import Given, Rows
from lineal.losses.loss import SQUARED_ERROR
from lineal.runtime.arrays import Array
from lineal.solvers.direct.least_squares import Moments


@with_parameters
class SquaredErrorEstimator(LinearEstimator):
    positive: bool = False
    copy_X: bool = True  # X is never changed, so there is never a reason to copy it.


class SquaredErrorRegressor(MultiOutputMixin, RegressorMixin, SquaredErrorEstimator):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame. y may have a column per target."""
        return self._fit(X, y, sample_weight)

    @if_stochastic
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass of mini-batch descent over these rows. It needs `solver="sgd"`."""
        return fit_part(self, Given(X, y, sample_weight))

    def predict(self, X: Any) -> Array:
        return self.model_.linear_predictor(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R squared."""
        from sklearn.metrics import r2_score

        predicted = self.predict(X)
        rows, y = self._scored(X, y, sample_weight)
        predicted = predicted if rows.kept is None else predicted[rows.kept]
        return float(r2_score(read_numbers(y, rows, several=True), predicted, sample_weight=rows.weights))

    def _response(self, y: Any, rows: Rows) -> Response:
        values = read_numbers(y, rows, several=True)
        is_column = values.shape[1:] == (1,)
        return Response(rows, values[:, 0] if is_column else values, SQUARED_ERROR, is_column=is_column)

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        return (coef[0], intercept) if response.is_column else super()._shaped(coef, intercept, response)


@with_parameters
class LinearRegression(SquaredErrorRegressor):
    """Least squares: minimises `sum(weight * (y - X @ coef_ - intercept_) ** 2)`.

    Ill-conditioned columns get every digit that the data allows. Collinear ones get the fit of
    minimum norm and a warning. See `docs/api.md` for the parameters that all estimators share.

    Parameters
    ----------
    positive : bool, default=False
        Keep the coefficients at zero or above.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,) or (n_targets, n_coefficients)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_, singular_ : int, ndarray
        The rank and singular values of dense X, centred and weighted.

    Examples
    --------
    >>> seconds = [[1.7e9], [1.7e9 + 3600], [1.7e9 + 7200]]
    >>> model = LinearRegression().fit(seconds, [10.0, 11.0, 12.0])
    >>> float((model.coef_[0] * 3600).round(9))
    1.0
    """

    def _strength(self) -> float:
        return 0.0

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        return (coef, intercept) if response.is_column else super()._shaped(coef, intercept, response)

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        super()._set_diagnostics(training, fit)
        gram, source = fit.solution.gram, training.problem.source
        self._gram = None
        self.__dict__.pop("rank_", None)
        if gram is not None and not gram.skip:
            self._gram, self._n_singular = gram.cross, min(source.n_rows, source.design.n_columns - 1)
            self.rank_ = fit.solution.rank - 1

    @property
    def singular_(self) -> Array:
        """Computed on request, since that can take longer than the fit."""
        gram = vars(self).get("_gram")
        if gram is None:
            raise AttributeError("singular_ is known only after a direct fit without many-level factors.")
        centred = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / (gram[-1, -1] or 1.0)
        norms = np.sqrt(np.where(centred.diagonal() > 0, centred.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(centred / np.outer(norms, norms))  # Scaled, to keep the small ones.
        values[: len(values) - self.rank_] = 0
        singular = np.linalg.svd(norms[:, None] * vectors * np.sqrt(np.maximum(values, 0)), compute_uv=False)
        return np.pad(singular, (0, self._n_singular))[: self._n_singular]


@with_parameters
class RidgePenalised(SquaredErrorEstimator):
    tikhonov: Any = None
    penalty_factor: Any = None
    standardize: bool = False

    def _strength(self) -> Any:
        alpha = np.asarray(self.alpha, np.float64)
        return alpha.item() if alpha.size == 1 else alpha

    def _solve(
        self,
        training: Training,
        regularisation: Regularisation,
        strength: Any,
        start: Array | None = None,
        moments: Moments | None = None,
    ) -> Fit:
        if not isinstance(strength, np.ndarray):
            return super()._solve(training, regularisation, strength, start, moments)
        source = training.problem.source
        if len(strength) != source.n_targets:
            raise ValueError(
                f"alpha has {len(strength)} values, but the number of targets is {source.n_targets}."
            )
        penalty = regularisation.build(training.problem)
        solution = solve_each_target(source, SQUARED_ERROR, penalty, strength, self._settings(), moments)
        return Fit(solution, SQUARED_ERROR, penalty, strength.min())

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        super()._set_diagnostics(training, fit)
        self.n_iter_ = np.array([self.n_iter_] * training.problem.source.n_targets)


@with_parameters
class Ridge(RidgePenalised, SquaredErrorRegressor):
    """Ridge regression: minimises `sum(weight * residual ** 2) + alpha * |coef_| ** 2`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    tikhonov : array or sparse matrix with a column per coefficient, optional
        Penalise `|tikhonov @ coef_| ** 2` instead. It may be singular.
    penalty_factor, standardize, positive
        See `docs/penalties.md`.

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[-1], [0], [1]], [-2, 0, 2]).coef_
    array([1.])
    """

    alpha: Any = field(default=1.0, kw_only=False)
