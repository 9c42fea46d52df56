"""What a summary says of a model: which facts, under which names, and with which warnings."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.inference.covariance import Covariance
from lineal.inference.estimates import INTERCEPT, Estimates, Test, stacked
from lineal.inference.rendering import number, p_value
from lineal.inference.statistics import Likelihood, Measures, Statistics
from lineal.inference.summary import Summary
from lineal.losses.families import GAUSSIAN, Binomial, Family, Tweedie
from lineal.losses.links import IDENTITY, LINKS, Link, Log, Logit, Power, Softmax
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing

_OVERDISPERSED = 1.5
_MAX_ROBUST_F = 500  # Slopes. Past this, a test that nobody asked for would take longer than the fit.


@dataclass(frozen=True)
class Description:
    """A fitted model, as far as its summary needs it. `slopes` has a column per class or target."""

    formula: str | None
    family: Family
    link: Link
    columns: Sequence[Any]
    names: Sequence[str]
    slopes: Array
    intercept: Array | None
    classes: Sequence[Any] | None
    facts: Mapping[str, Any]  # The penalty, the weights and so on.
    aliased: Sequence[str] = ()
    separated: Sequence[str] = ()
    n_dropped: int = 0

    @property
    def is_linear(self) -> bool:
        return self.family == GAUSSIAN and self.link == IDENTITY

    def estimates(self, statistics: Statistics | None, is_penalised: bool) -> Estimates:
        """Without `statistics`, they have no covariance."""
        names = list(self.names) if self.intercept is None else [INTERCEPT, *self.names]
        width, has_reference = self.slopes.shape[1], self.link == Softmax() and not is_penalised
        outputs = None
        if width > 1:
            outputs = (self.classes or [f"y{index}" for index in range(width)])[has_reference:]
        values = stacked(self.slopes, self.intercept, has_reference)
        if statistics is None or not self.separated:
            return Estimates(names, outputs, values, None if statistics is None else statistics.covariance)
        separated = {*self.separated, *[INTERCEPT] * statistics.has_runaway_intercept}
        is_infinite = np.resize([name in separated for name in names], len(values))
        return Estimates(names, outputs, values, statistics.covariance, is_infinite)

    def summary(self, parts: Sequence[Statistics], level: float) -> Summary:
        """There is one part for each target."""
        statistics, measures = parts[0], parts[0].measures
        estimates = self.estimates(_side_by_side(parts), statistics.is_penalised)
        by_target = [self._figures(part, estimates, index) for index, part in enumerate(parts)]
        figures = by_target[0]
        if len(parts) > 1:
            figures = {key: np.array([each[key] for each in by_target]) for key in figures}
            figures["n_obs"] = measures.n_obs
        facts = self._facts(statistics, estimates, figures)
        is_plain = len(parts) == 1 and statistics.covariance is not None
        likelihood = (
            Likelihood(self.family, self.link, measures, frozenset(self.columns)) if is_plain else None
        )
        notes = self._notes(statistics)
        return Summary(
            self._title(), estimates, figures, facts, notes, level, self._ratio(statistics), likelihood
        )

    def bare_summary(self) -> Summary:
        """Of a model that kept nothing for it, and was not given its rows."""
        note = "For standard errors and measures of fit, pass the training rows: summary(X, y)."
        return Summary(self._title(), self.estimates(None, "Penalty" in self.facts), {}, self.facts, (note,))

    def _title(self) -> str:
        family, link = self.family, self.link
        link_name = next((name for name, known in LINKS.items() if known == link), None)
        link_name = link_name or (f"power {link.exponent:g}" if isinstance(link, Power) else "custom")
        name = family.name.replace("_", " ").replace("gaussian", "Gaussian")
        name += f" (power {family.power:g})" if isinstance(family, Tweedie) and name == "tweedie" else ""
        title = f"{name[0].upper()}{name[1:]} regression, {link_name} link"
        if self.is_linear:
            title = "Linear regression" if self.classes is None else "Least squares on class indicators"
        elif link == Softmax():
            title = "Multinomial logistic regression"
        elif (family, link) == (Binomial(), Logit()):
            title = "Logistic regression"
        return title if self.formula is None else f"{title}: {self.formula}"

    def _ratio(self, statistics: Statistics) -> str | None:
        if self.link == Logit() or (self.link == Softmax() and not statistics.is_penalised):
            return "odds_ratio"
        if self.link != Log():
            return None
        if isinstance(self.family, Binomial):
            return "risk_ratio"
        return "mean_ratio" if statistics.measures.has_dispersion else "rate_ratio"

    def _figures(self, statistics: Statistics, estimates: Estimates, target: int) -> dict[str, Any]:
        measures = statistics.measures
        n_parameters = measures.df_model + measures.n_nuisance
        unexplained = _divide(measures.deviance, measures.null_deviance)
        overall = self._overall_test(statistics, estimates, target)
        return {
            "n_obs": measures.n_obs,
            "df_model": measures.df_model,
            "df_residual": measures.df_residual,
            "deviance": measures.deviance,
            "null_deviance": measures.null_deviance,
            "dispersion": measures.dispersion,
            "log_likelihood": measures.log_likelihood,
            "aic": 2 * n_parameters - 2 * measures.log_likelihood,
            "bic": math.log(measures.n_obs) * n_parameters - 2 * measures.log_likelihood,
            "r_squared": 1 - unexplained,
            "adj_r_squared": 1
            - unexplained * _divide(measures.n_obs - measures.df_null, measures.df_residual),
            "f_statistic": overall.statistic,
            "f_p_value": overall.p_value,
            "theta": getattr(self.family, "theta", math.nan),
            "theta_std_error": measures.theta_std_error,
        }

    def _overall_test(self, statistics: Statistics, estimates: Estimates, target: int) -> Test:
        """For least squares, of all slopes being zero."""
        measures, covariance = statistics.measures, statistics.covariance
        if covariance is None or not self.is_linear:
            return Test.of(math.nan, 0, None)
        if covariance.name == "classical":
            gain = _divide(measures.null_deviance - measures.deviance, measures.dispersion)
            return Test.of(gain, measures.df_model - measures.df_null, covariance.df)
        if len(self.names) > _MAX_ROBUST_F:
            return Test.of(math.nan, 0, None)
        slopes = estimates.of_terms(np.arange(len(self.names))).reshape(self.slopes.shape[1], -1)[target]
        return Test.of(*estimates.joint(slopes), covariance.df)

    def _facts(
        self, statistics: Statistics, estimates: Estimates, figures: Mapping[str, Any]
    ) -> dict[str, Any]:
        facts: dict[str, Any] = {"Observations": figures["n_obs"], **self.facts}
        if self.classes is not None and self.slopes.shape[1] == 1:
            facts["Event"] = str(self.classes[1])
        elif self.classes is not None and len(estimates.outputs or ()) < len(self.classes):
            facts["Reference class"] = str(self.classes[0])
        if statistics.covariance is not None:
            facts["Standard errors"] = statistics.covariance.name
        facts["Effective df" if statistics.is_penalised else "Rank"] = figures["df_model"]
        facts["Residual df"] = figures["df_residual"]
        if self.is_linear:
            facts["Residual std. error"] = np.sqrt(figures["dispersion"])
            facts |= {"R-squared": figures["r_squared"], "Adjusted R-squared": figures["adj_r_squared"]}
            facts["F"] = statistic = figures["f_statistic"]
            if np.ndim(statistic) == 0 and not math.isnan(statistic):
                facts["F"] = f"{number(statistic)} (p-value {p_value(figures['f_p_value'])})"
        else:
            facts |= {"Deviance": figures["deviance"], "Null deviance": figures["null_deviance"]}
            facts["Deviance explained"] = figures["r_squared"]
            facts["Dispersion"] = figures["dispersion"] if statistics.measures.has_dispersion else math.nan
            facts |= {"Theta": figures["theta"], "Theta's std. error": figures["theta_std_error"]}
        facts |= {"Log-likelihood": figures["log_likelihood"], "AIC": figures["aic"], "BIC": figures["bic"]}
        return {
            label: value
            for label, value in facts.items()
            if isinstance(value, str) or not np.isnan(value).all()
        }

    def _notes(self, statistics: Statistics) -> tuple[str, ...]:
        notes, covariance = [], statistics.covariance
        if self.n_dropped:
            notes.append(f"Left out for missing values: {counted(self.n_dropped, 'row')}.")
        is_void: Any = [] if covariance is None else covariance.is_void[self.intercept is not None :]
        if aliased := list(dict.fromkeys([*self.aliased, *itertools.compress(self.names, is_void)])):
            notes.append(f"Collinear, so not estimable and without standard errors: {listing(aliased)}.")
        if self.separated:
            notes.append(f"Separation, so no finite estimate and no p-value: {listing(self.separated)}.")
        if statistics.is_penalised:
            notes.append(
                "The usual errors and p-values do not hold under a penalty or bounds. Use bootstrap."
            )
        elif covariance is None:
            notes.append("There are too many coefficients for standard errors. Fit fewer, or add a penalty.")
        elif 0 < np.isnan(covariance.diagonal).sum() < len(covariance.diagonal):
            notes.append("The widest factors have too many levels for standard errors of their own.")
        is_classical = covariance is not None and covariance.name == "classical"
        if is_classical and (spread := self._overdispersion(statistics.measures)):
            notes.append(
                f"The residuals vary {spread:.3g} times as much as the family allows, so these errors are "
                "too small. Use cov='HC3', or another family."
            )
        return tuple(notes)

    def _overdispersion(self, measures: Measures) -> float | None:
        if measures.has_dispersion or self.classes is not None or not measures.df_residual > 0:
            return None
        spread = measures.pearson / measures.df_residual
        return spread if spread > max(_OVERDISPERSED, 1 + 4 * math.sqrt(2 / measures.df_residual)) else None


def _side_by_side(parts: Sequence[Statistics]) -> Statistics:
    """Several targets, each with its own errors. Their covariance with each other is not estimated."""
    if len(parts) == 1 or parts[0].covariance is None:
        return parts[0]
    return Statistics(parts[0].measures, Covariance.of_targets([part.covariance for part in parts]), False)


def _divide(numerator: float, denominator: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(numerator) / denominator) if denominator >= 0 else math.nan
