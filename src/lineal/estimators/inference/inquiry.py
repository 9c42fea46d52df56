"""One question to a fitted estimator: its rows and options, checked and handed to `lineal.inference`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lineal.estimators.inference.description import coefficients, describe, fitted_penalty
from lineal.inference import anova, influence, margins
from lineal.inference.analysis import Errors, analyse, checked_fit
from lineal.inference.bootstrap import bootstrap
from lineal.inference.clusters import read_clusters
from lineal.inference.fitted import Fitted
from lineal.inference.inflation import variance_inflation
from lineal.inference.statistics import Statistics
from lineal.inference.summary import Summary
from lineal.losses.families import NegativeBinomial
from lineal.losses.loss import make_loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.threads import own_threads
from lineal.solvers.solution import Solution
from lineal.sources.memory import MemorySource

if TYPE_CHECKING:
    import pandas

    from lineal.estimators.base import Fit, Training


def _on_own_threads[Method: Callable[..., Any]](method: Method) -> Method:
    @functools.wraps(method)
    def wrapped(self: "Inquiry", *arguments: Any) -> Any:
        with own_threads(self.estimator.n_jobs):
            return method(self, *arguments)

    return cast(Method, wrapped)


@dataclass
class Inquiry:
    estimator: Any
    X: Any = None
    y: Any = None
    cov: Any = None
    cluster: Any = None
    sample_weight: Any = None
    offset: Any = None
    exposure: Any = None
    weight_kind: str | None = None
    unseen: str = field(default="error", init=False)
    clusters: dict[Any, int] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.model = self.estimator.model_
        if hasattr(self.estimator, "decoder_") or hasattr(self.estimator, "priors_"):
            raise ValueError(
                "Discriminant analysis and reductions to binary problems have only summary(). For errors, "
                "tests and diagnostics, fit a logistic or multinomial model."
            )
        self.weight_kind = self.weight_kind or self.estimator._weight_kind
        if self.weight_kind not in ("precision", "frequency"):
            raise ValueError(f"weight_kind must be 'precision' or 'frequency'; got {self.weight_kind!r}.")

    def of_fit(self, training: "Training", fit: "Fit") -> tuple[Statistics, ...]:
        self.training = self._class_weighted(training)
        penalty = _in_force(fit.penalty, fit.strength)
        parts = [
            replace(self._target(fit.solution.coef, index, penalty), tol=None, gram=fit.solution.gram)
            for index in self._targets
        ]
        return tuple(analyse(part, self.errors) for part in parts)

    @_on_own_threads
    def summary(self, level: float) -> Summary:
        description = describe(self.estimator)
        if self.X is not None or self.cov is not None or self.cluster is not None:
            summary = description.summary(self._statistics, level)
            notes = [
                f"Each level of {name!r} is one cluster: ignore the errors of its levels and the intercept."
                for name in self.errors.clusters
                if name in self.model.schema.levels
            ]
            return replace(summary, notes=(*summary.notes, *notes))
        if hasattr(self.estimator, "statistics_"):
            return description.summary(self.estimator.statistics_, level)
        return description.bare_summary()

    @_on_own_threads
    def anova(self, test: str) -> "pandas.DataFrame":
        if test not in ("auto", "F", "LR", "Wald"):
            raise ValueError(f"test must be 'auto', 'F', 'LR' or 'Wald'; got {test!r}.")
        fitted, terms = self.fitted, self.model.schema.terms
        if fitted.penalty is not None:
            raise ValueError(
                "Tests do not hold under a penalty or bounds. Fit without them, or use bootstrap."
            )
        needs_wald = self.errors.kind != "classical" or getattr(self.estimator, "firth", False)
        if test == "Wald" or (test == "auto" and needs_wald):
            return anova.by_wald(describe(self.estimator).estimates(self._statistics[0], False), terms)
        if needs_wald:
            raise ValueError("With robust errors, class weights or Firth's correction, use test='Wald'.")
        information, measures = checked_fit(fitted)
        if test == "F" and not measures.has_dispersion:
            raise ValueError("An F test needs a family with a dispersion to estimate. Use test='LR'.")
        as_f = test == "F" or (test == "auto" and fitted.loss.is_quadratic)
        return anova.by_refitting(fitted, information, measures, terms, as_f)

    @_on_own_threads
    def marginal_effects(self, columns: Any, level: float) -> "pandas.DataFrame":
        fitted, description = self.fitted, describe(self.estimator)
        is_stored = hasattr(self.estimator, "statistics_") and self.cov is None and self.cluster is None
        (statistics,) = self.estimator.statistics_ if is_stored else self._statistics
        estimates = description.estimates(statistics, statistics.is_penalised)
        columns = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        rows = self.training.response.rows
        return margins.marginal_effects(fitted, estimates, rows, columns, description.classes, level)

    @_on_own_threads
    def residuals(self, kind: str) -> Array:
        if kind in influence.SCALED_RESIDUALS:
            return self.influence()[kind].to_numpy(copy=True)
        if kind not in influence.PLAIN_RESIDUALS:
            kinds = listing(influence.PLAIN_RESIDUALS + influence.SCALED_RESIDUALS)
            raise ValueError(f"kind must be one of {kinds}; got {kind!r}.")
        self.unseen = self.estimator.unseen  # These need no design, so they can take new levels.
        parts = [influence.plain_residuals(part, kind) for part in self.parts]
        return self._by_row(parts[0] if len(parts) == 1 else np.column_stack(parts))

    @_on_own_threads
    def influence(self) -> "pandas.DataFrame":
        columns = influence.influence(self.fitted, *checked_fit(self.fitted))
        return frame_like(self.X, {name: self._by_row(values) for name, values in columns.items()})

    @_on_own_threads
    def variance_inflation(self) -> "pandas.DataFrame":
        return variance_inflation(self.parts[0], self.model.schema.terms)

    @_on_own_threads
    def bootstrap(self, n_resamples: int, level: float, random_state: Any) -> "pandas.DataFrame":
        fitted, training = self.fitted, self.training
        if len(self.errors.clusters) > 1:
            raise ValueError("bootstrap resamples one kind of cluster. Name one column.")
        regularisation, strength = fitted_penalty(self.estimator)
        start = None if fitted.is_separated else fitted.coef.reshape(fitted.source.design.n_columns, -1)

        def refit(source: MemorySource) -> Solution:
            resampled = training._replace(problem=replace(training.problem, source=source))
            return self.estimator._solve(resampled, regularisation, strength, start).solution

        estimates = describe(self.estimator).estimates(None, fitted.penalty is not None)
        columns = bootstrap(fitted, refit, n_resamples, level, random_state)
        return estimates.frame({"estimate": estimates.values, **columns})

    @cached_property
    def training(self) -> "Training":
        if self.X is None:
            raise ValueError("This needs the rows that the model was fitted on: pass them first.")
        arguments = self.X, self.y, self.sample_weight, self.offset, self.exposure
        training = self.estimator._training(*arguments, self.unseen)
        problem = training.problem
        problem.check_finite()
        if self.cluster is not None:
            self.clusters, tags = read_clusters(self.cluster, training.response.rows)
            training = training._replace(problem=replace(problem, source=problem.source.tagged(tags)))
        return self._class_weighted(training)

    @cached_property
    def parts(self) -> list[Fitted]:
        """One for each target."""
        problem, (regularisation, strength) = self.training.problem, fitted_penalty(self.estimator)
        slopes, intercept = coefficients(self.estimator)
        if slopes.shape[1] != problem.source.n_targets * self.training.response.loss.n_outputs:
            raise ValueError(f"The model has {slopes.shape[1]} outputs, and y does not.")
        coef = problem.from_user(slopes, intercept)
        penalty, strengths = regularisation.build(problem), np.resize(strength, len(self._targets))
        return [self._target(coef, index, _in_force(penalty, strengths[index])) for index in self._targets]

    @property
    def fitted(self) -> Fitted:
        if len(self.parts) > 1:
            raise ValueError("This is for a model of one target. Fit each target by itself.")
        return self.parts[0]

    @cached_property
    def errors(self) -> Errors:
        clusters = self.clusters if self.training else {}  # Reading the rows counts them.
        # Class weights are sampling weights: the likelihood's own errors do not hold under them.
        is_robust = clusters or getattr(self.estimator, "class_weight", None) is not None
        return Errors(("HC1" if is_robust else "classical") if self.cov is None else self.cov, clusters)

    @property
    def _targets(self) -> range:
        return range(self.training.problem.source.n_targets)

    def _target(self, coef: Array, index: int, penalty: Penalty | None) -> Fitted:
        estimator, problem, loss = self.estimator, self.training.problem, self.training.response.loss
        if problem.source.n_targets > 1:
            problem, coef = replace(problem, source=problem.source.target(index)), coef[:, index]
        if isinstance(loss.family, NegativeBinomial):
            loss = make_loss(estimator.family_, loss.link)
        is_exact = not (
            estimator._settings().is_descent
            or getattr(estimator, "firth", False)
            or np.max(getattr(estimator, "n_iter_", 0)) >= estimator._settings().iteration_limit
        )
        return Fitted(
            problem,
            loss,
            np.ascontiguousarray(coef).ravel(),
            penalty,
            self.weight_kind == "frequency",
            getattr(estimator, "_estimates_theta", False),
            bool(getattr(estimator, "separated_", ())),
            estimator.tol if is_exact else None,
            is_aliased=bool(getattr(estimator, "aliased_", ())),
        )

    def _class_weighted(self, training: "Training") -> "Training":
        """A cross-validated classifier applies its class weights late."""
        if not hasattr(self.estimator, "_weighted"):
            return training
        source = self.estimator._weighted(training, training.problem.source)
        return training._replace(problem=replace(training.problem, source=source))

    @property
    def _statistics(self) -> list[Statistics]:
        return [analyse(part, self.errors) for part in self.parts]

    def _by_row(self, values: Array) -> Array:
        rows = self.training.response.rows
        if rows.kept is None:
            return values
        spread = np.full((rows.n_rows, *values.shape[1:]), np.nan)
        spread[rows.kept] = values
        return spread


def frame_like(X: Any, columns: Any) -> "pandas.DataFrame":
    """With the index of X, if it has one."""
    import pandas

    return pandas.DataFrame(columns, X.index if isinstance(X, pandas.DataFrame) else None)


def _in_force(penalty: Penalty, strength: float) -> Penalty | None:
    if strength:
        return penalty.scaled(strength)
    bounds = penalty.without_strength()
    return None if bounds.kinks is None else bounds
