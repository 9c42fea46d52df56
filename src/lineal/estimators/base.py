"""What all estimators share: the way from `fit` to the engine and back, and prediction."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from lineal.estimators.parameters import OWN_SOLVERS, check_parameters, single
from lineal.fitting.findings import report
from lineal.fitting.problem import Problem, Rows
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.routes import solve_path
from lineal.fitting.settings import DEFAULT_TOL, Settings
from lineal.fitting.streaming import Streaming
from lineal.losses.links import ComplementaryLogLog, Log
from lineal.losses.loss import Loss
from lineal.model import LinearModel
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import warn
from lineal.runtime.threads import own_threads
from lineal.schema.arrays import is_sparse
from lineal.schema.offsets import Offsets
from lineal.schema.schema import FrameSchema
from lineal.solvers.least_squares import Moments
from lineal.solvers.solution import Solution

Class = TypeVar("Class", bound=type)
_PENALTY_OPTIONS = {field.name for field in fields(Regularisation)} - {"l1_ratio", "per_weight"}


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: Class) -> Class:
    """Write `__init__` from the annotated attributes, as scikit-learn wants it: it only stores them."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


class Response(NamedTuple):
    """y on the kept rows, its loss, and those rows with any class weights applied."""

    rows: Rows
    y: Array
    loss: Loss
    classes: Array | None = None
    is_column: bool = False  # One target, given as a matrix.
    label_dtype: Any = None  # Of a matrix of 0/1 labels.


class Training(NamedTuple):
    """Checked and encoded input."""

    problem: Problem
    response: Response
    offsets: Offsets


class Fit(NamedTuple):
    """`penalty` is at strength one."""

    solution: Solution
    loss: Loss
    penalty: Penalty
    strength: float


@with_parameters
class LinearEstimator(BaseEstimator):
    """A subclass says what its response, penalty and strength are, and how it shapes its attributes."""

    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    random_state: Any = None
    n_jobs: int | None = None
    unseen: str = "warn"

    def _response(self, y: Any, rows: Rows) -> Response:
        raise NotImplementedError

    def _regularisation(self) -> Regularisation:
        return self._penalty_options()

    def _strength(self) -> Any:
        return single(self.alpha, "alpha")

    def _penalty_options(self, l1_ratio: float = 0.0, per_weight: bool = False) -> Regularisation:
        options = {name: value for name, value in vars(self).items() if name in _PENALTY_OPTIONS}
        return Regularisation(l1_ratio, per_weight, **options)

    def _settings(self) -> Settings:
        random = self.random_state
        if self.solver == "sgd" and isinstance(random, np.random.RandomState):
            random = random.randint(2**31 - 1)
        return Settings(
            self.solver if self.solver in OWN_SOLVERS else "auto",
            self.tol,
            self.max_iter,
            None if isinstance(self.learning_rate, str) else self.learning_rate,
            None if isinstance(self.batch_size, str) else self.batch_size,
            random,
        )

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any = None, exposure: Any = None) -> Self:
        check_parameters(self)
        strength = self._strength()
        with own_threads(self.n_jobs):
            training = self._prepare(X, y, sample_weight, offset, exposure, bool(np.any(strength)))
            with training.problem.naming_bad_values():
                start = self._warm_start(training)
                self._keep(training, self._solve(training, self._regularisation(), strength, start))
        return self

    def _read(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, exposure: Any
    ) -> tuple[Response, Offsets, Array | None]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        response = self._response(y, Rows.of(X, sample_weight))
        offset = getattr(self, "offset", None) if offset is None else offset
        exposure = getattr(self, "exposure", None) if exposure is None else exposure
        if exposure is not None and response.loss.link not in (Log(), ComplementaryLogLog()):
            raise ValueError(
                "exposure multiplies a rate, so it needs link='log' or 'cloglog'. Pass an offset instead."
            )
        offsets, rows = Offsets.of(offset, exposure), response.rows
        known = offsets.total(rows.X, rows.n_rows, offset, exposure, rows.kept)
        if known is not None and np.isinf(known).any():
            raise ValueError(
                f"exposure is zero in {np.isinf(known).sum():,} rows, which carry no information. Drop them."
            )
        return response, offsets, known

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        exposure: Any,
        is_penalised: bool,
        declared: bool = False,
    ) -> Training:
        response, offsets, known = self._read(X, y, sample_weight, offset, exposure)
        exempt = self._penalty_options().exempt if is_penalised else lambda names: names
        schema, encoded = response.rows.learn(exempt, self.fit_intercept, offsets, declared)
        problem = Problem.of(response.rows, schema, encoded, response.y, known, self.fit_intercept)
        return Training(problem, response, offsets)

    def _solve(
        self,
        training: Training,
        regularisation: Regularisation,
        strength: Any,
        start: Array | None = None,
        moments: Moments | None = None,
    ) -> Fit:
        problem, loss = training.problem, training.response.loss
        penalty = regularisation.build(problem, gram=moments and moments.gram)
        (solution,) = solve_path(problem.source, loss, penalty, [strength], self._settings(), start, moments)
        return Fit(solution, loss, penalty, strength)

    def _warm_start(self, training: Training) -> Array | None:
        if not getattr(self, "warm_start", False) or not hasattr(self, "coef_"):
            return None
        problem = training.problem
        slopes, intercept = np.atleast_2d(_dense(self.coef_)).T, np.ravel(getattr(self, "intercept_", 0.0))
        shape = (
            problem.source.design.n_columns - 1,
            max(problem.source.n_targets, training.response.loss.n_outputs),
        )
        return problem.from_user(slopes, intercept) if slopes.shape == shape else None

    def _keep(self, training: Training, fit: Fit) -> None:
        """Set the fitted attributes. Nothing is set before, so a failed fit leaves the last one intact."""
        problem, solution = training.problem, fit.solution
        if not solution.converged:
            warn(
                f"{type(self).__name__} stopped after {solution.n_iter:,} iterations without reaching the optimum. "
                + (
                    "Raise max_iter."
                    if self.max_iter is not None
                    else "Check for extreme values, or add a penalty."
                ),
                ConvergenceWarning,
            )
        findings = report(problem, fit.loss, fit.penalty, fit.strength, solution)
        self._set_model(training, fit.loss, solution.coef)
        self.aliased_, self.separated_ = findings
        self._set_diagnostics(training, fit)

    def _set_model(self, training: Training, loss: Loss, coef: Array) -> None:
        schema, response = training.problem.schema, training.response
        for name in ("feature_names_in_", "loss_curve_", "classes_", "_streaming"):
            vars(self).pop(name, None)
        self.schema_, self.link_, self.offsets_, self.n_features_in_ = (
            schema,
            loss.link,
            training.offsets,
            schema.n_columns,
        )
        if isinstance(schema, FrameSchema) and all(isinstance(name, str) for name in schema.column_names):
            self.feature_names_in_ = np.array(schema.column_names, object)
        if response.classes is not None:
            self.classes_ = response.classes
        slopes, intercept = training.problem.to_user(coef)
        self.coef_, self.intercept_ = self._shaped(np.ascontiguousarray(slopes.T), intercept, response)

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        """`coef` has a row per output."""
        return (coef, intercept) if len(coef) > 1 else (coef[0], intercept[0])

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        self.n_iter_: Any = fit.solution.n_iter
        if fit.solution.loss_curve is not None:
            self.loss_curve_ = list(fit.solution.loss_curve)

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, exposure: Any = None
    ) -> Self:
        check_parameters(self)
        strength, streaming = single(self._strength(), "alpha"), vars(self).get("_streaming")
        with own_threads(self.n_jobs):
            if not hasattr(self, "schema_"):
                training = self._prepare(X, y, sample_weight, offset, exposure, strength > 0, declared=True)
            else:
                response, offsets, known = self._read(X, y, sample_weight, offset, exposure)
                encoded, shift = self.schema_.encode(response.rows.X, "error"), streaming and streaming.shift
                problem = Problem.of(
                    response.rows, self.schema_, encoded, response.y, known, self.fit_intercept, shift
                )
                training = Training(problem, response, offsets)
            problem, loss = training.problem, training.response.loss
            if streaming is None:
                start = None
                if hasattr(self, "coef_"):
                    start = problem.from_user(np.atleast_2d(_dense(self.coef_)).T, np.ravel(self.intercept_))
                streaming = Streaming(problem, loss, self._settings(), start)
            with problem.naming_bad_values():
                penalty, solution = streaming.update(
                    problem, loss, self._regularisation(), strength, self._settings()
                )
            self._set_model(training, loss, solution.coef)
            self._set_diagnostics(training, Fit(solution, loss, penalty, strength))
        self._streaming = streaming
        return self

    @property
    def model_(self) -> LinearModel:
        """The fitted model, free of scikit-learn and of the solvers. It follows changes to `coef_`."""
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return LinearModel(
            self.schema_, _dense(self.coef_).T, self.intercept_, self.link_, self.offsets_, self.unseen
        )

    @property
    def coef_names_(self) -> list[str]:
        """The name of each coefficient, such as `age` or `region[north]`."""
        return self.model_.schema.coefficient_names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


@with_parameters
class GeneralPenalty(LinearEstimator):
    """The penalty options of the models that take them all."""

    penalty_factor: Any = None
    standardize: bool = False
    tikhonov: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    group_lasso: Any = False

    def _default_l1_ratio(self) -> float:
        return float(self.group_lasso is not False)


if_stochastic = available_if(lambda estimator: estimator.solver == "sgd" and not hasattr(estimator, "cv"))


def _dense(coef: Any) -> Array:
    return coef.toarray() if is_sparse(coef) else np.asarray(coef)
