"""Ridge, lasso and elastic net with the strength chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from lineal.estimators.base import Fit, Response, Training, with_parameters
from lineal.estimators.input.responses import read_numbers
from lineal.estimators.lasso import SparseRegressor
from lineal.estimators.least_squares import RidgePenalised, SquaredErrorRegressor
from lineal.estimators.parameters import as_count, as_grid
from lineal.estimators.tuning.scorers import Answers
from lineal.estimators.tuning.search import Choice, CrossValidated
from lineal.fitting.fill_values import FillValues
from lineal.fitting.leave_one_out import LeaveOneOut
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.rows import Given, Rows
from lineal.fitting.selection import Curve, extended
from lineal.losses.loss import SQUARED_ERROR
from lineal.runtime.arrays import Array, scale_rows


@with_parameters
class RidgeCV(CrossValidated, RidgePenalised, SquaredErrorRegressor):
    """`Ridge` with `alpha` chosen by exact leave-one-out, or by the folds of `cv`.

    Parameters
    ----------
    alphas : list of float or int, default=(0.1, 1.0, 10.0)
        The values to try; or how many, for a grid that suits the data and extends itself.
    cv : int, splitter or list of splits, optional
        Without it, and without `groups`, each row is left out in turn.
    alpha_per_target : bool, default=False
        Choose for each target separately. Only with leave-one-out.
    store_cv_results : bool, default=False
        Keep each row's squared error, or with `scoring` its prediction, in `cv_results_`.
    scoring, rule
        See `docs/tuning.md`.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
    best_score_ : float or ndarray of shape (n_targets,)
        The score at `alpha_`: by default, minus the mean squared error.

    Examples
    --------
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> RidgeCV(alphas=[0.1, 1000.0]).fit(X, 2 * X[:, 0] + np.sin(X[:, 0])).alpha_
    0.1
    """

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    alpha_per_target: bool = False
    store_cv_results: bool = False
    gcv_mode: Any = None  # Chooses scikit-learn's route. Ours is chosen automatically.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose `alpha_`, and fit all rows with it. `groups` stay together in the splits."""
        return self._fit_tuned(Given(X, y, sample_weight), groups)

    def _tune(self, training: Training, call: Given, groups: Any) -> None:
        for name in ("cv_results_", "l1_ratio_"):
            self.__dict__.pop(name, None)
        if self.cv is not None or groups is not None:
            if self.alpha_per_target or self.store_cv_results:
                raise ValueError(
                    "alpha_per_target and store_cv_results need leave-one-out: cv=None, without groups."
                )
            return super()._tune(training, call, groups)
        if self.positive:
            raise ValueError("Leave-one-out is exact only without positive=True. Pass cv=5.")
        problem, regularisation = training.problem, self._regularisation()
        penalty = regularisation.build(problem)
        given = None if as_count(self.alphas, "alphas") else as_grid(self.alphas, "alphas", positive=True)
        if problem.source.n_rows < 2:
            raise ValueError("Leave-one-out needs more than 1 sample.")
        engine = LeaveOneOut(problem.source, penalty)

        def evaluate(strengths: Array) -> Curve:
            keep = self.store_cv_results or self.scoring is not None
            errors, spread, residuals = engine.errors(strengths, keep)
            by_strength = residuals.transpose(1, 0, 2) if keep else np.empty((len(strengths), 0))
            if self.scoring is not None:
                errors, spread = self._score_predictions(training, by_strength), 0 * spread
            return Curve(
                strengths,
                errors.mean(axis=1),
                spread.mean(axis=1),
                np.stack([errors, spread], axis=1),
                by_strength,
            )

        curve = evaluate(self._grid(training, regularisation, engine.moments)[0])
        if given is None:
            curve = extended(curve, evaluate, stronger_matters=True)
        curves = [curve]
        if self.alpha_per_target:
            curves = [
                curve._replace(error=e, standard_error=s) for e, s in curve.fold_errors.transpose(2, 1, 0)
            ]
        points = [each.chosen(self.rule) for each in curves]
        alphas, scores = (
            curve.strengths[points],
            -np.array([each.error[p] for each, p in zip(curves, points, strict=True)]),
        )
        alpha, score = (alphas, scores) if len(curves) > 1 else (float(alphas[0]), float(scores[0]))
        if isinstance(alpha, float) and (solution := engine.wide_solution(alpha)):
            FillValues(problem.source).check(solution.coef)
            self._keep(training, Fit(solution, training.response.loss, penalty, alpha))
        else:
            self._keep(training, self._solve(training, regularisation, alpha, None, engine.moments))
        self.alpha_, self.best_score_ = alpha, score
        self.alphas_, self.error_path_ = curve.strengths, curve.error[:, None]
        if self.store_cv_results:
            order = slice(None) if given is None else np.searchsorted(-curve.strengths, -given)
            self.cv_results_ = self._row_results(training, curve.coefs[order].transpose(1, 2, 0))
        return None

    def _score_predictions(self, training: Training, residuals: Array) -> Array:
        """By strength and target. Without `alpha_per_target`, the scorer sees all targets together."""
        if self.rule == "1se":
            raise ValueError("rule='1se' with scoring= needs folds to have a standard error. Pass cv=5.")
        scorer, source = check_scoring(self, self.scoring), training.problem.source
        if metric := self._metric(training):
            rows = source.load()
            found = metric(Answers.of(rows, rows.y - residuals[:, :, 0], training.response.loss.link))
            if np.isfinite(found).all():
                return -found[:, None]
        y, weights = (
            source.y.reshape(source.n_rows, -1),
            {} if source.weights is None else {"sample_weight": source.weights},
        )
        targets: list[Any] = (
            list(range(y.shape[1])) if self.alpha_per_target or y.shape[1] == 1 else [slice(None)]
        )
        scores = [
            [scorer(_Echo(), (y - each)[:, t], y[:, t], **weights) for t in targets] for each in residuals
        ]
        return -np.broadcast_to(scores, (len(residuals), y.shape[1]))

    def _row_results(self, training: Training, residuals: Array) -> Array:
        """From residuals by row, target and strength."""
        source, rows = training.problem.source, training.response.rows
        if self.scoring is None:
            kept = scale_rows((residuals**2).reshape(len(residuals), -1), source.weights).reshape(
                residuals.shape
            )
        else:
            kept = source.y.reshape(source.n_rows, -1, 1) - residuals
        results = np.full((rows.n_rows, *kept.shape[1:]), 0.0 if self.scoring is None else np.nan)
        results[slice(None) if rows.kept is None else rows.kept] = kept
        return results if source.n_targets > 1 or training.response.is_column else results[:, 0]

    def _set_choice(self, training: Training, candidates: Sequence[Regularisation], choice: Choice) -> None:
        super()._set_choice(training, candidates, choice)
        self.best_score_ = -float(choice.curves[0].error[choice.point])


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that already exist."""

    def predict(self, predictions: Array) -> Array:
        return predictions


@with_parameters
class LassoCV(CrossValidated, SparseRegressor):
    """`Lasso` with `alpha` chosen by cross-validation.

    Parameters
    ----------
    alphas : int or list of float, default=100
        How many values to try, on a grid that extends itself; or the values.
    eps : float, default=1e-3
        The ratio of the grid's weakest value to its strongest, at which all coefficients are zero.
    cv, scoring, rule, verbose
        See `docs/tuning.md`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> y = 3 * X[:, 0] + np.random.default_rng(1).normal(size=100)
    >>> LassoCV().fit(X, y).coef_.round()[0]
    np.float64(3.0)
    """

    alphas: Any = 100
    eps: float = 1e-3

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose `alpha_`, and fit all rows with it. `groups` stay together in the splits."""
        return self._fit_tuned(Given(X, y, sample_weight), groups)

    @property
    def mse_path_(self) -> Array:
        return self.error_path_

    def _response(self, y: Any, rows: Rows) -> Response:
        return Response(rows, read_numbers(y, rows), SQUARED_ERROR)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@with_parameters
class ElasticNetCV(LassoCV):
    """`ElasticNet` with `alpha`, and `l1_ratio` if it is a list, chosen by cross-validation.

    With several `l1_ratio`, `mse_path_` gains a first axis for them, and so do automatic `alphas_`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> y = 3 * X[:, 0] + np.random.default_rng(1).normal(size=100)
    >>> ElasticNetCV(l1_ratio=[0.1, 1.0]).fit(X, y).l1_ratio_
    1.0
    """

    l1_ratio: Any = 0.5

    def _candidates(self) -> Sequence[Regularisation]:
        return [
            self._penalty_options(ratio, per_weight=True)
            for ratio in as_grid(self.l1_ratio, "l1_ratio").tolist()
        ]

    def _set_choice(self, training: Training, candidates: Sequence[Regularisation], choice: Choice) -> None:
        super()._set_choice(training, candidates, choice)
        if not as_count(self.alphas, "alphas"):
            self.alphas_ = choice.curves[0].strengths
