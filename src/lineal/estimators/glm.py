"""Generalised linear models."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from lineal.estimators.base import Fit, GeneralPenalty, with_parameters
from lineal.estimators.incremental import fit_part, if_stochastic
from lineal.estimators.input.reading import Response, Training
from lineal.estimators.input.responses import class_loss, holds_labels, read_labels, read_numbers
from lineal.estimators.parameters import single
from lineal.fitting.dispersion import fit_with_theta
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.rows import Given, Rows
from lineal.losses.families import Binomial, Family, Multinomial, NegativeBinomial, as_family
from lineal.losses.links import Link, as_link
from lineal.losses.loss import Loss, make_loss
from lineal.runtime.arrays import Array
from lineal.schema.labels import encode_labels
from lineal.solvers.direct.least_squares import Moments


@with_parameters
class Generalised(RegressorMixin, GeneralPenalty):
    """A regressor with a family and a link."""

    l1_ratio: Any = None
    offset: str | None = None
    exposure: str | None = None
    verbose: int = 0

    def _family(self) -> Family:
        raise NotImplementedError

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The mean. If `fit` had an offset or an exposure, so must this."""
        return self.model_.mean(X, offset, exposure)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> float:
        """The share of a constant model's deviance that this one explains; for least squares, R squared."""
        mean = self.predict(X, offset, exposure)
        rows, y = self._scored(X, y, sample_weight, offset, exposure)
        classes = getattr(self, "classes_", None)
        y = read_numbers(y, rows) if classes is None else read_labels(y, rows, classes)[1]
        y, mean = y.astype(np.float64), mean if rows.kept is None else mean[rows.kept]
        family = vars(self).get("family_") or self._family()
        family.check_range(y)
        observed = y if mean.ndim == 1 else np.eye(mean.shape[1])[y.astype(np.intp)]
        constant = np.broadcast_to(np.average(observed, axis=0, weights=rows.weights), mean.shape)
        with np.errstate(all="ignore"):
            model, null = (np.average(family.deviance(y, m), weights=rows.weights) for m in (mean, constant))
            return float(1 - model / null) if null > 0 else float(model == 0)

    def _link(self, family: Family) -> Link:
        link = getattr(self, "link", "auto")
        return family.default_link if isinstance(link, str) and link == "auto" else as_link(link)

    def _implied_link(self) -> Link:
        return self._link(self._family())

    def _response(self, y: Any, rows: Rows) -> Response:
        family = self._family()
        link = self._link(family)
        if isinstance(family, Multinomial) or (
            isinstance(family, Binomial) and (rows.classes is not None or holds_labels(y))
        ):
            classes, codes = read_labels(y, rows)
            if isinstance(family, Binomial) and len(classes) > 2:
                raise ValueError(
                    f"y has {len(classes)} classes, and the binomial family takes two. Use 'multinomial'."
                )
            return Response(
                rows, codes, class_loss(len(classes), link, isinstance(family, Multinomial)), classes
            )
        values = read_numbers(y, rows)
        family.check_range(values)
        if not rows.is_part:
            family.check_variation(values)
        return Response(rows, values, make_loss(family, link))

    def _regularisation(self) -> Regularisation:
        l1_ratio = self._default_l1_ratio() if self.l1_ratio is None else single(self.l1_ratio, "l1_ratio")
        return self._penalty_options(l1_ratio, per_weight=True)

    def _set_model(self, training: Training, loss: Loss, coef: Array) -> None:
        super()._set_model(training, loss, coef)
        self.family_ = loss.family

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        try:
            tags.target_tags.positive_only = self._family().response_range[0] >= 0
        except (ValueError, TypeError):  # Tags are asked for before parameters are checked.
            return tags
        return tags


@with_parameters
class FixedStrength(Generalised):
    alpha: float = 1.0
    warm_start: bool = False

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> Self:
        """Fit to an array, a sparse matrix or a data frame.

        `offset` is added to the linear predictor, and `exposure` multiplies the mean. Each is one value
        per row, or the name of a column of X, which `predict` then reads by itself.
        """
        return self._fit(X, y, sample_weight, offset, exposure)

    @if_stochastic
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        classes: Any = None,
    ) -> Self:
        """Make one pass of mini-batch descent over these rows. It needs `solver="sgd"`.

        If y holds labels and the first call may lack some, give it all `classes`.
        """
        if getattr(self, "_estimates_theta", False):
            raise ValueError("Estimating theta needs all rows at once. With partial_fit, give theta.")
        known = None if classes is None else encode_labels(np.asarray(classes))[0]
        return fit_part(self, Given(X, y, sample_weight, offset, exposure), known)


@with_parameters
class AnyFamily(Generalised):
    family: Any = field(default="gaussian", kw_only=False)
    link: Any = "auto"
    var_power: float = 1.5
    theta: float | None = None

    def _family(self) -> Family:
        return as_family(self.family, self.var_power, self.theta or 1.0)

    @property
    def _estimates_theta(self) -> bool:
        return isinstance(self.family, str) and self.family == "negative_binomial" and self.theta is None

    def _solve(
        self,
        training: Training,
        regularisation: Regularisation,
        strength: Any,
        start: Array | None = None,
        moments: Moments | None = None,
    ) -> Fit:
        if not self._estimates_theta:
            return super()._solve(training, regularisation, strength, start, moments)
        problem, link = training.problem, training.response.loss.link
        penalty = regularisation.build(problem)
        loss, solution = fit_with_theta(problem.source, link, penalty, strength, self._settings(), start)
        return Fit(solution, loss, penalty, strength)

    @property
    def theta_(self) -> float:
        """The negative binomial's theta, as given or as estimated."""
        if not isinstance(self.family_, NegativeBinomial):
            raise AttributeError("Only a negative binomial model has theta_.")
        return self.family_.theta


@with_parameters
class GLM(AnyFamily, FixedStrength):
    """Any family, link and penalty: minimises `mean(deviance) / 2 + alpha * penalty`, with a weighted mean.

    The penalty is `l1_ratio * |coef_|_1 + (1 - l1_ratio) / 2 * |coef_| ** 2`.

    Parameters
    ----------
    family : str or Family, default="gaussian"
        "gaussian", "binomial", "multinomial", "poisson", "gamma", "inverse_gaussian", "tweedie" or
        "negative_binomial".
    link : str, float or Link, default="auto"
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared", "sqrt", or a
        power of the mean. "auto" is the identity for the Gaussian, the logit for classes, else the log.
    var_power : float, default=1.5
        The Tweedie family's.
    theta : float, optional
        The negative binomial's. It is estimated unless given.
    alpha : float, default=0.0
    l1_ratio : float between 0 and 1, optional
        0 unless given, or 1 with `group_lasso`.
    offset, exposure : str, optional
        Columns of X that are applied in `fit` and again at predict.
    penalty_factor, standardize, tikhonov, lower_bounds, upper_bounds, group_lasso
        See `docs/penalties.md`.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"region": ["north", "north", "south"], "years": [1.0, 3.0, 2.0]})
    >>> model = GLM("poisson", exposure="years").fit(X, [1, 1, 4])
    >>> model.predict(pl.DataFrame({"region": ["north", "south"], "years": [10.0, 10.0]})).round(6)
    array([ 5., 20.])
    """

    alpha: float = 0.0


@with_parameters
class PoissonRegressor(FixedStrength):
    """`GLM("poisson")` with scikit-learn's default of `alpha=1.0`.

    Examples
    --------
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    def _family(self) -> Family:
        return as_family("poisson")


@with_parameters
class GammaRegressor(FixedStrength):
    """`GLM("gamma")`, with the log link and scikit-learn's default of `alpha=1.0`.

    Examples
    --------
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 9]).predict([[3]]).round(6)
    array([27.])
    """

    def _family(self) -> Family:
        return as_family("gamma")


@with_parameters
class TweedieRegressor(FixedStrength):
    """`GLM("tweedie", var_power=power)` with scikit-learn's default of `alpha=1.0`.

    Parameters
    ----------
    power : float, default=0.0
        The variance is the mean to this power. No distribution has one between 0 and 1.
    link : str, default="auto"
        "auto" is the identity for a power up to 0, and else the log.

    Examples
    --------
    >>> TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1]], [0, 2, 5]).predict([[1]]).round(6)
    array([5.])
    """

    power: float = 0.0
    link: Any = "auto"

    def _family(self) -> Family:
        return as_family("tweedie", self.power)
