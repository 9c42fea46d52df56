"""Tests between nested models."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lineal.inference.estimates import Test
from lineal.inference.statistics import Likelihood
from lineal.runtime.errors import listing, warn

if TYPE_CHECKING:
    import pandas

    from lineal.inference.summary import Summary


def compare(summaries: Sequence["Summary"]) -> "pandas.DataFrame":
    """Each against the next smaller: by F if the family has a dispersion, else by likelihood ratio."""
    import pandas

    has_dispersion = _check_comparable(summaries).measures.has_dispersion
    ordered = sorted(summaries, key=lambda summary: summary.df_model)
    largest = ordered[-1]
    df_residual = largest.df_residual if has_dispersion else None
    tests = [Test(math.nan, math.nan, None, math.nan)]
    for smaller, larger in itertools.pairwise(ordered):
        gain = (smaller.deviance - larger.deviance) / (largest.dispersion or math.nan)
        if not math.isnan(largest.theta):  # Deviances under different values of theta are not comparable.
            gain = 2 * (larger.log_likelihood - smaller.log_likelihood)
        if larger.df_model == smaller.df_model or gain < -1e-6 * max(1, larger.n_obs):
            raise ValueError(
                f"{smaller.title!r} is not nested in {larger.title!r}, so no test applies. Compare their aic."
            )
        if lacking := sorted(map(str, _columns(smaller) - _columns(larger))):
            warn(
                f"{larger.title!r} lacks {listing(lacking)}. Unless its own columns determine those, "
                "the models are not nested and the test means nothing."
            )
        tests.append(Test.of(gain, larger.df_model - smaller.df_model, df_residual))
    columns: dict[str, Any] = {
        name: [getattr(summary, name) for summary in ordered] for name in ("df_residual", "deviance", "aic")
    }
    columns |= {name: [getattr(test, name) for test in tests] for name in ("df", "statistic", "p_value")}
    names = [summary.title.partition(": ")[2] or summary.title for summary in ordered]
    return pandas.DataFrame(columns, pandas.Index(names, name="model"))


def _columns(summary: "Summary") -> frozenset[Any]:
    assert summary.likelihood is not None
    return summary.likelihood.columns


def _check_comparable(summaries: Sequence["Summary"]) -> Likelihood:
    """Return the likelihood of the first."""
    likelihoods = [summary.likelihood for summary in summaries if summary.likelihood is not None]
    if len(summaries) < 2:
        raise ValueError("compare needs another model.")
    if len(likelihoods) < len(summaries):
        raise ValueError(
            "compare takes models of one response, without a penalty or bounds: from lineal.fit, or else "
            "as summary(X, y)."
        )
    if any(summary.estimates.required_covariance().name != "classical" for summary in summaries):
        raise ValueError("compare rests on the likelihood. With robust errors, use hypothesis or anova.")
    first = likelihoods[0]
    for family, link, measures, _ in likelihoods[1:]:
        is_alike = family == first.family or (hasattr(family, "theta") and hasattr(first.family, "theta"))
        if not is_alike or link != first.link:
            raise ValueError("The models differ in family or link, so neither is nested in the other.")
        if measures.n_obs != first.measures.n_obs:
            raise ValueError(
                f"The models were fitted on {first.measures.n_obs:,} and {measures.n_obs:,} rows. Fit "
                "both on the same ones: leave out the rows that are incomplete for either."
            )
        if not math.isclose(measures.response_total, first.measures.response_total, rel_tol=1e-9):
            raise ValueError("The models differ in their response or weights, so they cannot be compared.")
    return first
