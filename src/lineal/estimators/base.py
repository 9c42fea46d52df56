"""What all estimators share: the way from `fit` to the engine and back, and prediction."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from lineal.estimators.export.methods import ExportMethods
from lineal.estimators.inference.methods import InferenceMethods
from lineal.estimators.inference.original_scale import OriginalScale
from lineal.estimators.input.door import TakesRowsAnywhere
from lineal.estimators.input.reading import ReadsRows, Response, Training
from lineal.estimators.parameters import OWN_SOLVERS, check_parameters, single
from lineal.estimators.plotting.methods import PlotMethods
from lineal.fitting.absent_classes import solve_for_present
from lineal.fitting.findings import report
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.routes import solve_path
from lineal.fitting.settings import DEFAULT_TOL, Settings
from lineal.losses.links import IDENTITY, Link
from lineal.losses.loss import Loss
from lineal.model import LinearModel
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, warn
from lineal.runtime.threads import own_threads
from lineal.schema.arrays import is_sparse
from lineal.schema.offsets import Offsets
from lineal.schema.schema import ArraySchema
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.solution import Solution

_OF_SOME_FITS = (
    *("feature_names_in_", "formula_", "classes_", "aliased_", "separated_"),
    *("loss_curve_", "statistics_", "_progress"),
)
_PENALTY_OPTIONS = {field.name for field in fields(Regularisation)} - {"l1_ratio", "per_weight"}


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters[Class: type](cls: Class) -> Class:
    """Write `__init__` from the annotated attributes, as scikit-learn wants it: it only stores them."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    return cls


class Fit(NamedTuple):
    """`penalty` is at strength one."""

    solution: Solution
    loss: Loss
    penalty: Penalty
    strength: float


@with_parameters
class LinearEstimator(
    ExportMethods, PlotMethods, InferenceMethods, OriginalScale, ReadsRows, TakesRowsAnywhere, BaseEstimator
):
    """A subclass says what its response, penalty and strength are, and how it shapes its attributes."""

    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    random_state: Any = None
    n_jobs: int | None = None
    device: Any = None
    unseen: str = "warn"
    missing: str = "error"
    formula: str | None = None
    weights: str | None = None
    frequency_weights: str | None = None

    offsets_ = Offsets()  # Of coefficients that were set by hand.

    def _regularisation(self) -> Regularisation:
        return self._penalty_options()

    def _strength(self) -> Any:
        return single(self.alpha, "alpha")

    def _penalty_options(self, l1_ratio: float = 0.0, per_weight: bool = False) -> Regularisation:
        state = vars(self)
        options = {name: state[name] for name in _PENALTY_OPTIONS if name in state}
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

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _reads_y_on_device(self) -> bool:
        return self.device is None

    def _answers_on_device(self) -> bool:
        return vars(self).get("_label_dtype") is None

    def _is_penalised(self) -> bool:
        return hasattr(self, "cv") or bool(np.count_nonzero(self._strength()))

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any = None, exposure: Any = None) -> Self:
        self._check_parameters()
        with own_threads(self.n_jobs):
            training = self._prepare(X, y, sample_weight, offset, exposure, self._is_penalised())
            with training.problem.naming_bad_values():
                self._fit_prepared(training)
        return self

    def _fit_prepared(self, training: Training) -> None:
        start = self._current_coef(training) if getattr(self, "warm_start", False) else None
        self._keep(training, self._solve(training, self._regularisation(), self._strength(), start))

    def _solve(
        self,
        training: Training,
        regularisation: Regularisation,
        strength: Any,
        start: Array | None = None,
        moments: Moments | None = None,
    ) -> Fit:
        problem, loss = training.problem, training.response.loss
        penalty = regularisation.build(problem, gram=moments.gram if moments else None)
        # Only a class weight of zero can leave a class without rows.
        solve = solve_path if getattr(self, "class_weight", None) is None else solve_for_present
        (solution,) = solve(problem.source, loss, penalty, [strength], self._settings(), start, moments)
        solution.gram = moments.gram if moments else solution.gram
        return Fit(solution, loss, penalty, strength)

    def _current_coef(self, training: Training) -> Array | None:
        """In the design's terms, if there are any and they have its shape."""
        if not hasattr(self, "coef_"):
            return None
        problem, source = training.problem, training.problem.source
        slopes, intercept = np.atleast_2d(_dense(self.coef_)).T, np.ravel(getattr(self, "intercept_", 0.0))
        shape = source.design.n_columns - 1, max(source.n_targets, training.response.loss.n_outputs)
        return problem.from_user(slopes, intercept) if slopes.shape == shape else None

    def _keep(self, training: Training, fit: Fit) -> None:
        """Set the fitted attributes. Nothing is set before, so a failed fit leaves the last one intact."""
        problem, solution = training.problem, fit.solution
        if not solution.converged:
            warn(
                f"{type(self).__name__} stopped after {counted(solution.n_iter, 'iteration')}, "
                "short of the optimum. "
                + (
                    "Raise max_iter."
                    if self.max_iter is not None
                    else "Check for extreme values, or add a penalty."
                ),
                ConvergenceWarning,
            )
        findings = report(problem, fit.loss, fit.penalty, fit.strength, solution, self.tol)
        self._set_model(training, fit.loss, solution.coef)
        self.aliased_, self.separated_ = findings
        self._set_diagnostics(training, fit)
        self._learn_correction(training, fit)
        self._after_fit(training, fit)

    def _set_model(self, training: Training, loss: Loss, coef: Array) -> None:
        schema, response = training.problem.schema, training.response
        for name in _OF_SOME_FITS:
            self.__dict__.pop(name, None)
        self.schema_, self.link_, self.offsets_ = schema, loss.link, training.offsets
        self.n_features_in_, self.n_dropped_ = schema.n_columns, response.rows.n_dropped
        self._has_intercept, self.solver_ = bool(training.problem.source.design.constant), self.solver
        if schema.has_names and all(isinstance(name, str) for name in schema.column_names):
            self.feature_names_in_ = np.array(schema.column_names, object)
        if self.formula is not None:
            self.formula_ = self.formula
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

    @property
    def model_(self) -> LinearModel:
        """The fitted model, free of scikit-learn and of the solvers. It follows changes to `coef_`."""
        state = vars(self)
        if "coef_" not in state:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        slopes, intercept = self._slopes_and_intercept()
        if "schema_" not in state:  # The coefficients were set by hand, which scikit-learn allows.
            return LinearModel(ArraySchema(len(slopes)), slopes, intercept, self._implied_link())
        return LinearModel(
            self.schema_, slopes, intercept, self.link_, self.offsets_, self.unseen, self.missing
        )

    def _slopes_and_intercept(self) -> tuple[Array, Any]:
        return _dense(self.coef_).T, vars(self).get("intercept_", 0.0)

    def _implied_link(self) -> Link:
        return IDENTITY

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


def _dense(coef: Any) -> Array:
    return coef.toarray() if is_sparse(coef) else np.asarray(coef)
