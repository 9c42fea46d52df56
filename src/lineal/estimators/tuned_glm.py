"""Logistic regression and GLMs with the strength chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring

from lineal.estimators.base import Fit, Response, Training, with_parameters
from lineal.estimators.classifiers import Logistic
from lineal.estimators.glm import AnyFamily
from lineal.estimators.input.responses import class_loss, class_weights, read_labels
from lineal.estimators.parameters import as_count, as_grid
from lineal.estimators.tuning.search import Choice, CrossValidated
from lineal.fitting.dispersion import fit_with_theta
from lineal.fitting.folds import Adapt, Folds, Relearn, Relearned
from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.rows import Given, Rows
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.schema.schema import Schema
from lineal.solvers.solution import Solution
from lineal.sources.base import Source
from lineal.sources.subsets import Subset


@with_parameters
class GLMCV(CrossValidated, AnyFamily):
    """`GLM` with `alpha`, and `l1_ratio` if it is a list, chosen by cross-validation.

    Parameters
    ----------
    alphas : int or list of float, default=100
        How many values to try, on a grid that extends itself; or the values.
    eps : float, optional
        The ratio of the grid's weakest value to its strongest. With an L1 penalty it is 1e-4, or 1e-2
        with more columns than rows.
    cv, scoring, rule, verbose
        See `docs/tuning.md`. The other parameters are those of `GLM`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    error_path_ : ndarray of the shape of `alphas_`, and then the folds
        The mean held-out deviance, or minus the score.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(500, 5))
    >>> model = GLMCV("poisson", l1_ratio=1, rule="1se").fit(X, random.poisson(np.exp(0.5 * X[:, 2])))
    >>> np.flatnonzero(model.coef_)
    array([2])
    """

    alphas: Any = 100
    eps: float | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
    ) -> Self:
        """Choose `alpha_`, and fit all rows with it. `groups` stay together in the splits."""
        return self._fit_tuned(Given(X, y, sample_weight, offset, exposure), groups)

    def _candidates(self) -> Sequence[Regularisation]:
        ratios = as_grid(self._default_l1_ratio() if self.l1_ratio is None else self.l1_ratio, "l1_ratio")
        return [self._penalty_options(ratio, per_weight=True) for ratio in ratios.tolist()]

    def _adapt(self, training: Training) -> Adapt | None:
        if not self._estimates_theta:
            return None

        def with_own_theta(train: Source, penalty: Penalty, weakest: float) -> tuple[Source, Loss]:
            return train, fit_with_theta(
                train, training.response.loss.link, penalty, weakest, self._settings()
            )[0]

        return with_own_theta


@with_parameters
class LogisticRegressionCV(CrossValidated, Logistic):
    """`LogisticRegression` with `C`, and `l1_ratio`, chosen by cross-validation.

    Parameters
    ----------
    Cs : int or list of float, default=10
        How many values to try from 1e-4 to 1e4, on a grid that extends itself; or the values.
    alphas : int or list of float, optional
        In place of `Cs`: values of `1 / C`, as in scikit-learn 1.10.
    l1_ratios : list of float, optional
    refit : bool, default=True
        If False, average the folds' best coefficients instead of fitting all rows.
    use_legacy_attributes : bool or "auto", default="auto"
        Whether `C_`, `l1_ratio_`, `scores_` and `coefs_paths_` are by class, as in scikit-learn 1.9.
        "auto" means yes, unless `alphas` is given. `alpha_` is by class only with True.
    cv, scoring, rule, verbose
        See `docs/tuning.md`. By default the score is minus the mean log loss.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 3))
    >>> LogisticRegressionCV(Cs=[1e-4, 1.0]).fit(X, X[:, 0] > random.logistic(size=300)).C_
    array([1.])
    """

    Cs: Any = 10
    alphas: Any = None
    l1_ratios: Any = None
    refit: bool = True
    use_legacy_attributes: bool | str = "auto"

    _keeps_coefs = _shares_grid = True

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose `C_`, and fit all rows with it. `groups` stay together in the splits."""
        if self.penalty in (None, "none"):
            raise ValueError("Without a penalty there is nothing to tune. Use LogisticRegression(C=np.inf).")
        if self._fit_reduction(X, y, sample_weight, offset, groups):
            return self
        return self._fit_tuned(Given(X, y, sample_weight, offset), groups)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """By `scoring` if that is given, as in scikit-learn; else the accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight, offset)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self, self.scoring)(self, X, y, **weights))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.alphas is not None and as_count(self.Cs, "Cs") != 10:
            raise ValueError("Set alphas or Cs, not both.")

    def _asked_grid(self) -> tuple[Any, str]:
        return (self.Cs, "Cs") if self.alphas is None else (self.alphas, "alphas")

    def _given_strengths(self) -> Array | None:
        """In the user's order."""
        if as_count(*self._asked_grid()):
            return None
        return _inverse(as_grid(self.Cs, "Cs")) if self.alphas is None else as_grid(self.alphas, "alphas")

    def _fit_prepared(self, training: Training) -> None:
        self._tune(training, Given(training.response.rows.X, training.response.y, None), None)

    def _relearn(self, training: Training, call: Given) -> Relearn | None:
        """The members of a reduction share the columns of their final fits, but not those of their folds."""
        if (origin := training.origin) is None:
            return super()._relearn(training, call)
        if not (self.refit and self._learns_from_values(origin.rows)):
            return None

        def problem(places: Any, schema: Schema | None = None) -> Problem:
            rows = origin.rows.take(places)
            if schema is None:
                schema, encoded = rows.learn(self._learner(rows, is_penalised=True))
            else:
                encoded = rows.encoded(schema, "expected")
            offset = training.offsets.total(rows.table, rows.n_rows, None, None, rows.kept)
            return Problem.of(rows, schema, encoded, origin.y[places], offset, self._fits_intercept(rows))

        def relearn(train: Subset, test: Subset) -> Relearned:
            own = problem(train)
            return Relearned(own, problem(test, own.schema), None)

        return relearn

    def _response(self, y: Any, rows: Rows) -> Response:
        classes, codes = read_labels(y, rows)  # Class weights wait for the folds: "balanced" looks at y.
        return Response(rows, codes, class_loss(len(classes), self.link), classes)

    def _weighted(self, training: Training, source: Source) -> Source:
        if self.class_weight is None or (classes := training.response.classes) is None:
            return source
        (totals,) = source.without_columns().reduce(
            lambda block: [np.bincount(block.y.astype(np.intp), block.weights, len(classes))]
        )
        factors = class_weights(self.class_weight, classes, totals)
        return source.changed(lambda rows: rows.reweighted(factors[rows.y]))

    def _adapt(self, training: Training) -> Adapt:
        return lambda train, penalty, weakest: (self._weighted(training, train), training.response.loss)

    def _candidates(self) -> Sequence[Regularisation]:
        return [
            self._penalty_options(ratio)
            for ratio in as_grid(self._l1_ratio(self.l1_ratios), "l1_ratios").tolist()
        ]

    def _grid(self, training: Training, candidate: Regularisation, moments: Any) -> tuple[Array, bool]:
        if (given := self._given_strengths()) is None:
            return np.logspace(4, -4, self._grid_size()), True
        return np.sort(given)[::-1], False

    def _refit(
        self, training: Training, candidates: Sequence[Regularisation], choice: Choice, folds: Folds
    ) -> Fit:
        problem = replace(training.problem, source=self._weighted(training, training.problem.source))
        if self.refit:
            start = choice.curves[choice.candidate].coefs[choice.point].mean(axis=0)
            return self._solve(
                training._replace(problem=problem), candidates[choice.candidate], choice.strength, start
            )
        coef = choice.stacked("coefs")[_best_of_each_fold(choice)].mean(axis=0)
        return Fit(
            Solution(coef, folds.n_iter),
            training.response.loss,
            candidates[0].build(problem),
            choice.strength,
        )

    def _set_choice(self, training: Training, candidates: Sequence[Regularisation], choice: Choice) -> None:
        ratios, strengths = np.array([each.l1_ratio for each in candidates]), choice.curves[0].strengths
        given, is_by_c = self._given_strengths(), self.alphas is None
        order = np.arange(len(strengths)) if given is None else np.searchsorted(-strengths, -given)
        self.alphas_ = strengths[order]
        self.Cs_ = as_grid(self.Cs, "Cs") if is_by_c and given is not None else _inverse(self.alphas_)
        asked = np.full(len(order), np.nan)  # By the points of the curves, in the user's own terms.
        asked[order] = self.Cs_ if is_by_c else self.alphas_
        candidate, point = (choice.candidate, choice.point) if self.refit else _best_of_each_fold(choice)[:2]
        mean, ratio = (
            np.mean(asked[np.searchsorted(-strengths, -strengths[point])]),
            np.mean(ratios[candidate]),
        )
        C, alpha = (mean, _inverse(mean)) if is_by_c else (_inverse(mean), mean)
        self.alpha_, self.l1_ratio_, self.l1_ratios_ = float(alpha), float(ratio), ratios

        # By fold, l1_ratio, C, and then class and coefficient.
        scores = -choice.stacked("fold_errors")[:, order].transpose(2, 0, 1) / (1 if self.scoring else 2)
        coefs = choice.stacked("coefs")[:, order].transpose(3, 2, 0, 1, 4)
        slopes, intercepts = training.problem.to_user(coefs.reshape(len(coefs), -1))
        paths = np.vstack([slopes, intercepts]) if self.fit_intercept else slopes
        paths = np.moveaxis(paths.reshape(len(paths), *coefs.shape[1:]), 0, -1)
        self.C_: Any = float(C)
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        self.n_iter_ = np.full(scores.shape, self.n_iter_[0])
        if is_by_c if self.use_legacy_attributes == "auto" else self.use_legacy_attributes:
            self._arrange_by_class()

    def _arrange_by_class(self) -> None:
        lacks_ratios = self.l1_ratios is None and self.alphas is None  # Only 1.9 leaves their axis out.

        def by_c_first(values: Array) -> Array:
            return values[:, 0] if lacks_ratios else values.swapaxes(1, 2)

        labels, paths = self.classes_[-len(self.coef_) :].tolist(), self.coefs_paths_
        self.C_, self.l1_ratio_ = np.full(len(labels), self.C_), np.full(len(labels), self.l1_ratio_)
        self.scores_ = dict.fromkeys(labels, by_c_first(self.scores_))
        self.coefs_paths_ = {label: by_c_first(paths[:, :, :, index]) for index, label in enumerate(labels)}
        self.n_iter_ = by_c_first(self.n_iter_)[None]
        if lacks_ratios:
            self.l1_ratios_ = np.array([None])
        if self.use_legacy_attributes != "auto":
            self.alpha_ = np.full(len(labels), self.alpha_)


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 1 / values


def _best_of_each_fold(choice: Choice) -> tuple[Array, ...]:
    errors = choice.stacked("fold_errors")
    folds = np.arange(errors.shape[2])
    return *np.unravel_index(errors.reshape(-1, len(folds)).argmin(axis=0), errors.shape[:2]), folds
