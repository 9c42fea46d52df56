"""The methods for inference that every estimator has. The mathematics is in `lineal.inference`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from lineal.fitting.rows import Given

if TYPE_CHECKING:
    import pandas

    from lineal.estimators.base import Fit, Training
    from lineal.estimators.inference.inquiry import Inquiry
    from lineal.inference.hypotheses import Hypothesis
    from lineal.inference.summary import Summary
    from lineal.runtime.arrays import Array

_keeps_statistics = ContextVar("keeps_statistics", default=True)


@contextmanager
def only_for_prediction() -> Iterator[None]:
    """Fits within this skip what their summary would need, which may cost as much as the fit."""
    token = _keeps_statistics.set(False)
    try:
        yield
    finally:
        _keeps_statistics.reset(token)


class InferenceMethods:
    """A model keeps no rows, so a method that needs them takes them as `fit` did.

    That is a data frame for a model from `lineal.fit`, and else `X, y`. `**rows` stands for
    `sample_weight`, `offset`, `exposure`, and `weight_kind="frequency"` if the weights count observations.
    """

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        cov: Any = None,
        cluster: Any = None,
        level: float = 0.95,
        **rows: Any,
    ) -> "Summary":
        """Estimates with errors, tests and intervals, and measures of fit. See `docs/inference.md`.

        Parameters
        ----------
        X, y, **rows
            The training rows. A model from `lineal.fit` needs them only with `cov` or `cluster`.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3"}, optional
            "classical" unless given, or "HC1" with clusters or class weights.
        cluster : column name, list of up to three names, or one label per row
        level : float, default=0.95

        Examples
        --------
        >>> from lineal import GLM
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 5, 7]
        >>> GLM("poisson").fit(X, y).summary(X, y).ratios.round(2)  # doctest: +NORMALIZE_WHITESPACE
                     rate_ratio  conf_low  conf_high
        term
        (Intercept)         2.0      0.75       5.33
        x0                  3.0      0.97       9.30
        """
        return self._inquiry(X, y, cov, cluster, **rows).summary(level)

    def anova(
        self, X: Any, y: Any = None, *, test: str = "auto", cov: Any = None, cluster: Any = None, **rows: Any
    ) -> "pandas.DataFrame":
        """A Type II test of each term: after all others, except the interactions that contain it.

        `test` is "F", "LR" (likelihood ratio) or "Wald". "auto" is F for least squares, Wald with robust
        errors, and else LR.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> LinearRegression().fit(X, y).anova(X, y).round(3)  # doctest: +NORMALIZE_WHITESPACE
              sum_sq  df  statistic  p_value
        term
        x0       7.2   1       18.0    0.051
        """
        return self._inquiry(X, y, cov, cluster, **rows).anova(test)

    def hypothesis(
        self, statement: Any, X: Any = None, y: Any = None, *, value: Any = 0.0, **options: Any
    ) -> "Hypothesis":
        """A Wald test of linear restrictions: short for `summary(X, y, **options).hypothesis(statement)`.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> round(LinearRegression().fit(X, y).hypothesis("x0 = 1", X, y).p_value, 3)
        0.553
        """
        return self.summary(X, y, **options).hypothesis(statement, value)

    def compare(self, *others: Any) -> "pandas.DataFrame":
        """Test nested models from `lineal.fit` against each other. For others, use `summary(X, y).compare`.

        Examples
        --------
        >>> import lineal, pandas
        >>> data = pandas.DataFrame({"x": [0, 1, 2, 3], "y": [0, 2, 2, 4]})
        >>> lineal.fit("y ~ 1", data).compare(lineal.fit("y ~ x", data))["statistic"].round(6).tolist()
        [nan, 18.0]
        """
        return self.summary().compare(*(other.summary() for other in others))

    def predict_interval(
        self,
        X: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        summary: "Summary | None" = None,
        original: bool = False,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "pandas.DataFrame":
        """For each row: `prediction`, `std_error`, `lower` and `upper`.

        Parameters
        ----------
        kind : {"confidence", "prediction", "link"}
            For the mean, for a new observation, or for the linear predictor.
        summary : Summary, optional
            Whose covariance to use. A model from `lineal.fit` has its own.
        original : bool, default=False
            For a response such as `log(y)`: in the units of y, as `predict_original` gives them.
        sample_weight : array, optional
            Of the new observations. By default it is read from the model's column of weights.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> model = LinearRegression().fit(X, y)
        >>> model.predict_interval([[1.5]], "prediction", summary=model.summary(X, y)).round(2)
           prediction  std_error  lower  upper
        0         2.0       0.71  -1.04   5.04
        """
        from lineal.estimators.inference.intervals import intervals

        given = Given(X, None, sample_weight, offset, exposure)
        return intervals(self, summary or self.summary(), given, kind, level, original)

    def marginal_effects(
        self,
        X: Any,
        y: Any = None,
        *,
        columns: Any = None,
        cov: Any = None,
        cluster: Any = None,
        level: float = 0.95,
        **rows: Any,
    ) -> "pandas.DataFrame":
        """The average change of the mean per unit of each number, and from each factor's first level.

        A column acts through every term that it is in. The errors come from the delta method.

        Examples
        --------
        >>> import lineal, pandas
        >>> data = pandas.DataFrame({"plan": ["free", "paid"] * 4, "left": [1, 0, 1, 0, 1, 0, 0, 1]})
        >>> lineal.fit("left ~ plan", data).marginal_effects(data)["estimate"].round(6).to_dict()
        {'plan[paid]': -0.5}
        """
        return self._inquiry(X, y, cov, cluster, **rows).marginal_effects(columns, level)

    def residuals(self, X: Any, y: Any = None, *, kind: str = "response", **rows: Any) -> "Array":
        """One for each row, and NaN for rows that are left out.

        `kind` is "response", "pearson", "deviance" or "working", for any rows; or "standardized" or
        "studentized", for the training rows.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> LinearRegression().fit(X, y).residuals(X, y).round(6)
        array([-0.2,  0.6, -0.6,  0.2])
        """
        return self._inquiry(X, y, **rows).residuals(kind)

    def influence(self, X: Any, y: Any = None, **rows: Any) -> "pandas.DataFrame":
        """For each training row: `leverage`, `standardized` and `studentized` residual, `cooks_distance`.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
        >>> LinearRegression().fit(X, y).influence(X, y)["leverage"].round(6).tolist()
        [0.7, 0.3, 0.3, 0.7]
        """
        return self._inquiry(X, y, **rows).influence()

    def variance_inflation(self, X: Any, y: Any = None, **rows: Any) -> "pandas.DataFrame":
        """For each term: `vif`, `df`, and the `std_error_factor` by which the other terms widen its errors.

        Examples
        --------
        >>> from lineal import LinearRegression
        >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 3]], [0, 2, 3, 4]
        >>> LinearRegression().fit(X, y).variance_inflation(X, y)["vif"].round(3).tolist()
        [2.778, 2.778]
        """
        return self._inquiry(X, y, **rows).variance_inflation()

    def bootstrap(
        self,
        X: Any,
        y: Any = None,
        *,
        n_resamples: int = 1000,
        cluster: Any = None,
        level: float = 0.95,
        random_state: Any = 0,
        **rows: Any,
    ) -> "pandas.DataFrame":
        """Percentile intervals from refitting on resampled rows, or clusters, with the same penalty.

        They show how the estimates vary, not how far the penalty has shrunk them. With an L1 penalty,
        `selected` is the share of the resamples in which a coefficient is not zero.

        Examples
        --------
        >>> import numpy as np
        >>> from lineal import Lasso
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = 2 * X[:, 0] + np.sin(np.arange(200))
        >>> Lasso(alpha=0.5).fit(X, y).bootstrap(X, y, n_resamples=50)["selected"].tolist()[1:]
        [1.0, 0.0]
        """
        return self._inquiry(X, y, None, cluster, **rows).bootstrap(n_resamples, level, random_state)

    def _inquiry(self, *arguments: Any, **options: Any) -> "Inquiry":
        from lineal.estimators.inference.inquiry import Inquiry

        return Inquiry(self, *arguments, **options)

    def _after_fit(self, training: "Training", fit: "Fit") -> None:
        """A model with a formula keeps what its summary needs, while the rows are still encoded."""
        if getattr(self, "formula_", None) is not None and _keeps_statistics.get():
            self.statistics_ = self._inquiry().of_fit(training, fit)
