"""Logistic regression and the ridge classifier."""

from dataclasses import field
from typing import Any, Self

import numpy as np

from lineal.classification.decoding import Decoder
from lineal.classification.firth import firth_fit
from lineal.estimators import members
from lineal.estimators.base import Fit, GeneralPenalty, with_parameters
from lineal.estimators.classifier_base import NO_OFFSET, LinearClassifier, ProbabilisticClassifier
from lineal.estimators.incremental import if_stochastic
from lineal.estimators.input.reading import Response, Training
from lineal.estimators.input.responses import class_loss
from lineal.estimators.least_squares import RidgePenalised
from lineal.estimators.parameters import single
from lineal.fitting.fill_values import FillValues
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.rows import Rows
from lineal.losses.links import Logit, as_link
from lineal.losses.loss import SQUARED_ERROR, Loss
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.threads import own_threads

_OF_REDUCTIONS = "estimators_", "code_book_", "decoder_"
_OF_ONE_SEARCH = "Cs_", "alphas_", "l1_ratios_", "scores_", "coefs_paths_"


@with_parameters
class Logistic(ProbabilisticClassifier, GeneralPenalty):
    """What `LogisticRegression` and `LogisticRegressionCV` share."""

    penalty: str | None = "auto"
    link: Any = "logit"
    multi_class: str = "auto"
    offset: str | None = None
    verbose: int = 0
    dual: bool = False  # These two tune liblinear's route. The optimum does not depend on them.
    intercept_scaling: float = 1

    def _reads_y_on_device(self) -> bool:
        return self.multi_class in ("auto", "multinomial") and super()._reads_y_on_device()

    def _fit_reduction(self, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any = None) -> bool:
        """Fit and return True, if `multi_class` names a reduction and y has over two classes."""
        self._check_parameters()
        if self.multi_class in ("auto", "multinomial"):
            return False
        code = members.Code(self.multi_class, random_state=self.random_state)
        with own_threads(self.n_jobs):
            template, training, dichotomies = members.prepare(
                self, code, X, y, sample_weight, weighs_classes=True
            )
            if dichotomies.groups is None:
                raise ValueError("y should be a 1d array. For a matrix of labels, use OneVsRestClassifier.")
            if dichotomies.n_problems == 1:
                return False
            if offset is not None:
                raise ValueError(NO_OFFSET)
            if groups is not None or getattr(self, "scoring", None) is not None:
                raise ValueError(
                    f"multi_class={self.multi_class!r} tunes each problem by its log loss, without "
                    "scoring or groups. For those, use GridSearchCV."
                )
            fitted = members.fit_own(template, training, dichotomies)
        self._set_model(
            training, class_loss(2, self.link), np.zeros((training.problem.source.design.n_columns, 1))
        )
        self.estimators_, self.code_book_ = fitted, dichotomies.code
        self.decoder_ = Decoder(dichotomies.code, self.multi_class)
        self.coef_, self.intercept_ = members.stacked(fitted)
        for name in ("n_iter_", "C_", "alpha_", "l1_ratio_"):
            if hasattr(fitted[0], name):
                setattr(self, name, np.array([np.max(getattr(each, name)) for each in fitted]))
        for name in ("aliased_", "separated_"):
            setattr(self, name, list(dict.fromkeys(term for each in fitted for term in getattr(each, name))))
        return True

    def _set_model(self, training: Training, loss: Loss, coef: Array) -> None:
        for name in (*_OF_REDUCTIONS, *_OF_ONE_SEARCH):
            self.__dict__.pop(name, None)
        super()._set_model(training, loss, coef)

    def summary(self, *arguments: Any, **options: Any) -> Any:
        """Coefficients and their inference; after a reduction, the coefficients of each binary problem."""
        if "decoder_" in vars(self):
            return members.summary(self, self.model_, options)
        return super().summary(*arguments, **options)

    def _l1_ratio(self, given: Any) -> Any:
        """`penalty` has the last word where it is given."""
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio between 0 and 1.")
        if self.penalty in ("l1", "l2"):
            return float(self.penalty == "l1")
        return self._default_l1_ratio() if given is None else given

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        return coef, intercept - intercept.mean() if len(coef) > 1 else intercept

    def _set_diagnostics(self, training: Training, fit: Fit) -> None:
        super()._set_diagnostics(training, fit)
        self.n_iter_ = np.array([self.n_iter_], np.int32)


@with_parameters
class LogisticRegression(Logistic):
    """Logistic regression: minimises `C * sum(weight * log_loss) + penalty`, by default `|coef_| ** 2 / 2`.

    With more than two classes the model is multinomial (softmax), unless `multi_class` says otherwise.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "auto" leaves the choice to `C` and `l1_ratio`.
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for none.
    alpha : float, default=1.0
        `1 / C`, as in scikit-learn 1.10. Set one of the two. It is weighed against the summed loss,
        where the `alpha` of `GLM` and `lineal.fit` is weighed against the mean.
    l1_ratio : float between 0 and 1, default=0.0
        The share of the L1 penalty. With `group_lasso`, 0 stands for 1.
    class_weight : dict or "balanced", optional
    multi_class : {"auto", "multinomial", "ovr", "ovo", "ecoc"}, default="auto"
        The last three are `OneVsRestClassifier`, `OneVsOneClassifier` and `OutputCodeClassifier` at
        their defaults. `coef_` then has a row per binary problem.
    firth : bool, default=False
        Firth's penalty, half the log determinant of the information, in place of the one set by `C`.
        It removes most small-sample bias, and keeps estimates finite under separation.
    link : str or Link, default="logit"
        For two classes, "probit" and "cloglog" are common too.
    offset : str, optional
        A column of X that is added to the linear predictor, in `fit` and at predict.
    warm_start : bool, default=False
    penalty_factor, standardize, tikhonov, lower_bounds, upper_bounds, group_lasso
        See `docs/penalties.md`.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"plan": ["free", "free", "free", "paid", "paid", "paid"]})
    >>> model = LogisticRegression(C=np.inf).fit(X, ["left", "left", "stayed", "left", "stayed", "stayed"])
    >>> model.coef_names_, model.predict_proba(X[:1]).round(3)
    (['plan[paid]'], array([[0.667, 0.333]]))
    """

    penalty: str | None = field(default="auto", kw_only=False)
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0  # SelectFromModel does arithmetic with it.
    warm_start: bool = False
    firth: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame."""
        return (
            self
            if self._fit_reduction(X, y, sample_weight, offset)
            else self._fit(X, y, sample_weight, offset)
        )

    @if_stochastic
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Make one pass of mini-batch descent over these rows. The first call must list all `classes`."""
        if self.multi_class not in ("auto", "multinomial"):
            raise ValueError("For partial_fit, use OneVsRestClassifier or its like, and not multi_class.")
        return self._partial_fit_classes(classes, X, y, sample_weight, offset)

    def _strength(self) -> float:
        return 0.0 if self.firth or self.penalty in (None, "none") else single(self.alpha, "alpha") / self.C

    def _is_plain_logistic(self) -> bool:
        # Standardising would give each problem a penalty of its own.
        return as_link(self.link) == Logit() and self._is_penalised() and not self.standardize

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if single(self.alpha, "alpha") != 1 and self.C != 1:
            raise ValueError(f"Set alpha or C, not both; got alpha={self.alpha!r} and C={self.C!r}.")
        if not self.firth:
            return
        clashes = {
            "alpha": self.alpha not in (0, 1),
            "C": self.C not in (1, np.inf),
            "l1_ratio": bool(self._regularisation().l1_ratio),
            "link": as_link(self.link) != Logit(),
            "solver": self._settings().solver != "auto",
            **{
                name: getattr(self, name) is not None for name in ("tikhonov", "lower_bounds", "upper_bounds")
            },
        }
        if names := [name for name, is_set in clashes.items() if is_set]:
            raise ValueError(
                f"firth=True is a penalty of its own, for the logit link. Leave out {listing(names)}."
            )

    def _solve(
        self, training: Training, regularisation: Regularisation, strength: Any, *rest: Any, **more: Any
    ) -> Fit:
        if not self.firth:
            return super()._solve(training, regularisation, strength, *rest, **more)
        problem, loss = training.problem, training.response.loss
        if loss.n_outputs > 1:
            raise ValueError("firth=True is for two classes. For more, add multi_class='ovr' or 'ovo'.")
        solution = firth_fit(problem.source, loss, self._settings())
        FillValues(problem.source).check(solution.coef)
        return Fit(solution, loss, regularisation.build(problem), 0.0)

    def _regularisation(self) -> Regularisation:
        given = (
            None
            if np.isscalar(self.l1_ratio) and self.l1_ratio == 0 and self.penalty == "auto"
            else self.l1_ratio
        )
        return self._penalty_options(single(self._l1_ratio(given), "l1_ratio"))


@with_parameters
class RidgeClassifier(LinearClassifier, RidgePenalised):
    """Ridge regression on +1 and -1 for each class. y may also be a matrix of 0/1 labels, one per column.

    Parameters
    ----------
    alpha : float, default=1.0
    class_weight : dict or "balanced", optional

    Examples
    --------
    >>> RidgeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[0.5], [2.5]])
    array([0, 1])
    """

    alpha: Any = field(default=1.0, kw_only=False)

    _label_dtype = None  # Of y, if it was a matrix of labels.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame."""
        return self._fit(X, y, sample_weight)

    @if_stochastic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass of mini-batch descent over these rows. The first call must list all `classes`."""
        return self._partial_fit_classes(classes, X, y, sample_weight)

    def decision_function(self, X: Any) -> Array:
        return self.model_.linear_predictor(X)

    def predict(self, X: Any) -> Array:
        if self._label_dtype is not None:
            return (self.decision_function(X) > 0).astype(self._label_dtype)
        return self.model_.labels(X, self.classes_)

    def _response(self, y: Any, rows: Rows) -> Response:
        if (indicators := members.read_indicators(y, rows, self.class_weight)) is not None:
            signs = np.where(indicators, np.int8(1), np.int8(-1))
            return Response(
                rows, signs, SQUARED_ERROR, np.arange(signs.shape[1]), label_dtype=indicators.dtype
            )
        rows, classes, codes = self._labels(y, rows)
        signs = 2 * np.eye(len(classes), dtype=np.int8) - 1
        return Response(rows, (signs[1] if len(classes) == 2 else signs)[codes], SQUARED_ERROR, classes)

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        self._label_dtype = response.label_dtype
        return coef if len(coef) > 1 else coef[0], intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
