"""The summary of a model: a table of estimates, and facts about the fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.inference import rendering
from lineal.inference.comparison import compare
from lineal.inference.estimates import Estimates, stacked, tail_probability
from lineal.inference.hypotheses import Hypothesis, check_hypothesis
from lineal.inference.statistics import Likelihood
from lineal.runtime.arrays import Array

if TYPE_CHECKING:
    import pandas

_MAX_ROWS = 100


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What `summary()` returns. It prints as text, or as HTML in a notebook.

    Attributes
    ----------
    coefficients : pandas.DataFrame
        By term, or by class and term: estimate, std_error, statistic, p_value, conf_low, conf_high.
    n_obs, df_model, df_residual, deviance, null_deviance, dispersion, log_likelihood, aic, bic : float
    r_squared, adj_r_squared, f_statistic, f_p_value, theta, theta_std_error : float
        NaN where the model has none. With several targets, each is an array.
    notes : tuple of str
        Rows that were left out, aliased columns, separation, and the like.

    Examples
    --------
    >>> from lineal import LinearRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 2, 2, 4]
    >>> summary = LinearRegression().fit(X, y).summary(X, y)
    >>> summary.coefficients[["estimate", "std_error"]].round(3)  # doctest: +NORMALIZE_WHITESPACE
                 estimate  std_error
    term
    (Intercept)       0.2      0.529
    x0                1.2      0.283
    >>> round(summary.r_squared, 3)
    0.9
    """

    title: str
    estimates: Estimates
    figures: Mapping[str, Any] = field(default_factory=dict)  # The attributes, by name.
    facts: Mapping[str, Any] = field(default_factory=dict)  # What is printed, by label.
    notes: tuple[str, ...] = ()
    level: float = 0.95
    ratio: str | None = None  # What the exponential of a coefficient is called.
    likelihood: Likelihood | None = None

    def __post_init__(self) -> None:
        tail_probability(self.level)

    @classmethod
    def of_estimates(
        cls,
        title: str,
        names: Sequence[str],
        estimates: Array,
        outputs: Sequence[Any] | None = None,
        facts: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> "Summary":
        """For a model without a likelihood. `estimates` has a row per name, and a column per output."""
        values = stacked(np.reshape(estimates, (len(names), -1)).astype(np.float64), None)
        labels = None if outputs is None else np.asarray(outputs, object).tolist()
        figures = {"n_obs": facts["Rows"]} if facts and "Rows" in facts else {}
        return cls(title, Estimates(names, labels, values), figures, facts or {}, tuple(notes))

    def with_facts(self, facts: Mapping[str, Any]) -> "Summary":
        return replace(self, facts={**self.facts, **facts})

    def __getattr__(self, name: str) -> Any:
        if name not in FIGURES:
            raise AttributeError(f"A summary has no attribute {name!r}.")
        return self.figures.get(name, math.nan)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *FIGURES]

    @cached_property
    def _table(self) -> dict[str, Array]:
        return self.estimates.table(self.level)

    @property
    def coefficients(self) -> "pandas.DataFrame":
        return self.estimates.frame(self._table)

    @property
    def ratios(self) -> "pandas.DataFrame":
        """Odds ratios under the logit link, or ratios of rates or means under the log, with intervals."""
        if self.ratio is None:
            raise ValueError("Only under a log or logit link do coefficients stand for ratios.")
        return self.estimates.frame(self._ratios(self._table))

    @property
    def covariance(self) -> "pandas.DataFrame":
        """The covariance matrix of the estimates."""
        matrix = self.estimates.matrix()
        frame = self.estimates.frame(matrix)
        return frame.set_axis(frame.index, axis="columns")

    def hypothesis(self, statement: Any, value: Any = 0.0) -> Hypothesis:
        """A Wald test of linear restrictions, with this summary's covariance.

        `statement` is text such as `"a = 2 * b"`, a list of such, or a matrix with a column per row of
        `coefficients`, whose product with the estimates is `value` under the hypothesis.
        """
        return check_hypothesis(self.estimates, statement, value, self.level)

    def compare(self, *others: "Summary") -> "pandas.DataFrame":
        """Test nested models against each other, from the smallest to the largest."""
        return compare([self, *others])

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: what is not a finite number is None."""
        table = {key: _plain(values) for key, values in self._table.items()}
        rows = zip(self.estimates.labels, *table.values(), strict=True)
        return {
            "title": self.title,
            "coefficients": {label: dict(zip(table, row, strict=True)) for label, *row in rows},
            **{name: _plain(getattr(self, name)) for name in FIGURES},
            "notes": list(self.notes),
        }

    def to_text(self, max_rows: int | None = _MAX_ROWS) -> str:
        """Past `max_rows`, the longest terms show only their first levels."""
        return rendering.as_text(self.page(max_rows))

    def to_html(self, max_rows: int | None = _MAX_ROWS) -> str:
        return rendering.as_html(self.page(max_rows))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _ratios(self, table: Mapping[str, Array]) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            ratios = {key: np.exp(table[key]) for key in ("estimate", "conf_low", "conf_high")}
        return {str(self.ratio): ratios.pop("estimate"), **ratios}

    def page(self, max_rows: int | None = _MAX_ROWS) -> rendering.Page:
        """The formatted cells, facts and notes, for another layout."""
        estimates, table = self.estimates, self._table
        columns = {"estimate": table["estimate"]}
        if estimates.covariance is not None:
            tail = 100 * tail_probability(self.level)
            statistic = "z" if estimates.covariance.df is None else "t"
            headers = "estimate", "std. error", statistic, rendering.P_VALUE, f"{tail:g}%", f"{100 - tail:g}%"
            columns = dict(zip(headers, table.values(), strict=True))
        if self.ratio:
            columns[self.ratio.replace("_", " ")] = self._ratios(table)[self.ratio]
        rows = rendering.table_rows(estimates.names, estimates.outputs, columns, max_rows)
        return rendering.Page(self.title, rows, self.facts, self.notes)


FIGURES = (
    "n_obs",
    "df_model",
    "df_residual",
    "deviance",
    "null_deviance",
    "dispersion",
    "log_likelihood",
    "aic",
    "bic",
    "r_squared",
    "adj_r_squared",
    "f_statistic",
    "f_p_value",
    "theta",
    "theta_std_error",
)


def _plain(values: Any) -> Any:
    return np.where(np.isfinite(values), np.asarray(values).astype(object), None).tolist()  # type: ignore[call-overload]
