"""Linear discriminant analysis."""

from dataclasses import field, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning

from lineal.classification.class_moments import ClassMoments, split_by_class
from lineal.classification.discriminant import Directions, discriminant, forms_covariance, solve_directions
from lineal.classification.shrinkage import shrunk
from lineal.design.dense import dense_rows
from lineal.estimators.base import with_parameters
from lineal.estimators.classifier_base import ProbabilisticClassifier, plain_summary, read_shares
from lineal.estimators.input.reading import Training
from lineal.estimators.parameters import check_parameters
from lineal.fitting.fill_values import FillValues
from lineal.losses.links import IDENTITY
from lineal.runtime.arrays import Array
from lineal.runtime.errors import CollinearityWarning, SeparationWarning, listing, warn

_SOLVERS = ("svd", "lsqr", "eigen", "auto")


@with_parameters
class LinearDiscriminantAnalysis(TransformerMixin, ProbabilisticClassifier):
    """Gaussian classes with one covariance: a classifier, and Fisher's projection.

    The directions w of `transform` maximise `w @ between @ w` subject to `w @ within @ w = 1`.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Accepted for scikit-learn's sake, like `tol`. Each gives the same model, with every feature.
    shrinkage : float between 0 and 1, or "auto", optional
        The share of the covariance that is replaced by the mean variance. "auto" is Ledoit and Wolf's
        choice for each class, on standardised columns.
    standardize : bool, default=False
        Let fixed shrinkage move towards each column's own variance, so that units do not matter.
    priors : list or dict, optional
        By default, the classes' shares of the weight.
    n_components : int, optional
        For `transform`; at most, and by default, `min(n_classes - 1, n_coefficients)`.
    unbiased : bool, default=False
        Divide the scatter by `n - n_classes`, as R does, and not by `n`, as scikit-learn does.
    store_covariance : bool, default=False
    covariance_estimator : estimator, optional
        Fitted to each class; its `covariance_` takes the place of the class's own.

    Attributes
    ----------
    coef_, intercept_, means_, priors_, xbar_, scalings_, explained_variance_ratio_ : ndarray
    covariance_ : ndarray
        With `store_covariance`, or a solver other than "svd" on tall data.
    shrinkage_ : float
        The shrinkage used, averaged over the rows.

    Examples
    --------
    >>> X = [[0, 1], [1, 0], [1, 2], [4, 5], [5, 4], [6, 6]]
    >>> model = LinearDiscriminantAnalysis().fit(X, ["a", "a", "a", "b", "b", "b"])
    >>> model.predict([[2, 2]]).tolist(), model.transform(X).shape
    (['a'], (6, 1))
    """

    solver: str = field(default="svd", kw_only=False)
    shrinkage: float | str | None = field(default=None, kw_only=False)
    priors: Any = field(default=None, kw_only=False)
    n_components: int | None = field(default=None, kw_only=False)
    store_covariance: bool = field(default=False, kw_only=False)
    standardize: bool = False
    unbiased: bool = False
    covariance_estimator: Any = None

    # These are not parameters here: there is no iteration, and priors do the work of class weights.
    fit_intercept: bool = field(default=True, init=False)
    max_iter: int | None = field(default=None, init=False)
    learning_rate: float | str = field(default="auto", init=False)
    batch_size: int | str = field(default="auto", init=False)
    random_state: Any = field(default=None, init=False)
    class_weight: Any = field(default=None, init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame. A row of weight k counts as k rows."""
        return self._fit(X, y, sample_weight)

    def transform(self, X: Any) -> Array:
        """The rows' places along Fisher's directions, centred at `xbar_`."""
        model, scalings = self.model_, self.scalings_[:, : len(self.explained_variance_ratio_)]
        projection = model._replace(coef=scalings, intercept=-np.dot(self.xbar_, scalings), link=IDENTITY)
        return projection.linear_predictor(X)

    def summary(self, *rows: Any, **options: Any) -> Any:
        """The coefficients of the discriminant functions."""
        model = self.model_
        facts = {"Priors": ", ".join(f"{prior:.4g}" for prior in self.priors_), "Shrinkage": self.shrinkage_}
        outputs = self.classes_.tolist() if len(self.classes_) > 2 else None
        return plain_summary("Linear discriminant analysis", model, outputs, facts, options)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        width, names = self.model_.schema.n_columns, getattr(self, "feature_names_in_", None)
        if input_features is not None and not hasattr(self, "formula_"):
            if names is not None and not np.array_equal(input_features, names):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != width:
                raise ValueError(f"input_features should have length equal to number of features ({width}).")
        count = len(self.explained_variance_ratio_)
        return np.array([f"lineardiscriminantanalysis{index}" for index in range(count)], object)

    def _is_penalised(self) -> bool:
        return bool(self.shrinkage) or self.covariance_estimator is not None

    def _check_parameters(self) -> None:
        if self.solver not in _SOLVERS:
            raise ValueError(f"solver must be one of {listing(_SOLVERS)}; got {self.solver!r}.")
        shrinkage, count = self.shrinkage, self.n_components
        if not (0 <= float(shrinkage) <= 1 if isinstance(shrinkage, Real) else shrinkage in (None, "auto")):
            raise ValueError(
                f"shrinkage must be a number between 0 and 1, 'auto' or None; got {shrinkage!r}."
            )
        if shrinkage and self.covariance_estimator is not None:
            raise ValueError("Give either shrinkage or covariance_estimator, not both.")
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise ValueError(f"n_components must be a whole number, 1 or more, or None; got {count!r}.")
        check_parameters(replace(self, solver="auto"))

    def _fit_prepared(self, training: Training) -> None:
        problem, classes = training.problem, training.response.classes
        source, design = problem.source, problem.source.design
        assert classes is not None
        if not design.constant:
            raise ValueError("Discriminant analysis always has an intercept. Leave it in the formula.")
        limit = min(len(classes) - 1, design.n_columns - 1)
        if (self.n_components or 1) > limit:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1), which is {limit}."
            )
        divisor = source.total_weight - self.unbiased * len(classes)
        if source.n_rows <= len(classes) or divisor <= 0:
            raise ValueError("The number of samples must be more than the number of classes.")

        is_tall = forms_covariance(design, source.n_rows, self._is_penalised())
        moments = ClassMoments.of(source, len(classes), is_tall and self.shrinkage != "auto")
        priors = moments.shares if self.priors is None else read_shares(self.priors, classes, "priors")
        centred = (moments.means - np.dot(priors, moments.means)).T
        covariance, matrix = shrunk(moments, self.shrinkage, self.standardize, divisor), None
        if self.covariance_estimator is None:
            directions = solve_directions(moments, covariance, centred)
            if self.store_covariance or (is_tall and self.solver in ("lsqr", "eigen")):
                matrix = moments.scatter(covariance.factors)[0] + np.diag(covariance.ridge)
        else:
            matrix = self._estimated_scatter(moments) / divisor
            scale = moments.units[:, None] ** -0.5
            directions = Directions(scale * np.linalg.lstsq(matrix * scale * scale.T, scale * centred)[0])
        FillValues(source).check(np.vstack([directions.slopes, np.zeros(len(classes))]))
        findings = self._report(training, directions)

        coef, scalings, ratios = discriminant(directions.slopes, moments.means, priors)
        self._set_model(training, training.response.loss, np.diff(coef) if len(classes) == 2 else coef)
        self.aliased_, self.separated_ = findings
        self.priors_, self.shrinkage_, self.n_iter_ = priors, covariance.intensity, 1
        self.means_ = problem.in_user_order((np.pad(moments.means, ((0, 0), (0, 1))) + design.shift).T).T
        self.xbar_, self.scalings_ = np.dot(priors, self.means_), problem.in_user_order(scalings)
        self.explained_variance_ratio_ = ratios[: self.n_components]
        self.__dict__.pop("covariance_", None)
        if matrix is not None:
            self.covariance_ = problem.in_user_order(problem.in_user_order(np.pad(matrix, (0, 1))).T)

    def _estimated_scatter(self, moments: ClassMoments) -> Array:
        block, total = moments.source.load(), np.zeros(2 * moments.means.shape[1:])
        if block.weights is not None:
            raise ValueError("A covariance_estimator cannot take weights. Use shrinkage.")
        for part in filter(None, split_by_class(block, len(moments.means))):
            estimator = clone(self.covariance_estimator, safe=False)
            estimator.fit(dense_rows(part.design)[:, :-1])
            total += len(part.y) * estimator.covariance_
        return total

    def _report(self, training: Training, directions: Directions) -> tuple[list[str], list[str]]:
        aliased, separated = (
            [] if chosen is None else training.problem.names(np.append(chosen, False))
            for chosen in (directions.aliased, directions.separated)
        )
        if aliased:
            warn(
                f"{listing(aliased)}: collinear, or constant, so the data does not determine these "
                "coefficients. This is the fit of minimum norm. To get a unique one, drop columns or use "
                "shrinkage.",
                CollinearityWarning,
            )
        if separated:
            warn(
                f"The covariance is singular: some combination of {listing(separated)} is constant within "
                "classes and differs between them. It separates the training rows, and so decides with "
                "probabilities of 0 and 1. For cautious ones, use shrinkage='auto'.",
                SeparationWarning,
            )
        if not directions.converged:
            warn(
                "The covariance is too close to singular for an accurate solve. Use more shrinkage.",
                ConvergenceWarning,
            )
        return aliased, separated
