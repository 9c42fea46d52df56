"""From a formula to a printed summary or analysis of variance. The fit is part of the time."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases.inference import ours, printed
from benchmarks.harness import Case
from benchmarks.matrix.data import Data, factors
from benchmarks.peers import load

_FAMILIES = {"number": "gaussian", "label": "binomial", "count": "poisson"}
_MANY_LEVELS = 100


def _posed(data: Data, kind: str) -> tuple[Any, list[str], str]:
    """The table with its response, its terms, and the numeric term on which answers are compared."""
    terms, labels = list(data.X.columns), factors(data.X)
    return (
        data.X.assign(response=data.responses[kind]),
        terms,
        next(term for term in terms if term not in labels),
    )


def _formula(terms: list[str]) -> str:
    return "response ~ " + " + ".join(terms)


def _by_statsmodels(table: Any, terms: list[str], family: str, tol: float) -> Any:
    sm = load("statsmodels.api")
    if family == "gaussian":
        return sm.OLS.from_formula(_formula(terms), table).fit()
    model = {"binomial": sm.Logit, "poisson": sm.Poisson}[family].from_formula(_formula(terms), table)
    return model.fit(tol=tol, disp=False)


def _summary(kind: str, data: Data, robust: bool = False) -> Case:
    (table, terms, term), family = _posed(data, kind), _FAMILIES[kind]
    absorbed = [name for name in factors(data.X) if table[name].nunique() > _MANY_LEVELS]

    def with_lineal() -> list[float]:
        model = load("lineal").fit(_formula(terms), table, family=family)
        return ours(model.summary(table, cov="HC1") if robust else model.summary(), term)

    def statsmodels(tol: float) -> list[float]:
        result = _by_statsmodels(table, terms, family, tol)
        str(result.summary())
        return [result.params[term], result.bse[term]]

    def glum(tol: float) -> list[float]:
        model = load("glum").GeneralizedLinearRegressor(
            family=family, alpha=0, formula=_formula(terms), drop_first=True, gradient_tol=tol
        )
        dispersion = None if family == "gaussian" else 1.0
        estimates = model.fit(table).coef_table(
            table, table["response"], robust=robust, dispersion=dispersion
        )
        return printed(estimates, term, ["coef", "se"])

    def pyfixest(by_projections: bool, tol: float) -> list[float]:
        """It absorbs long factors, and gives their levels no estimates or errors."""
        formula = _formula([name for name in terms if name not in absorbed])
        formula += " | " + " + ".join(absorbed) if absorbed else ""
        library, tol = load("pyfixest"), tol / 100
        fit = library.feols if family == "gaussian" else library.fepois
        demeaner = (
            library.MapDemeaner(fixef_tol=tol)
            if by_projections
            else library.LsmrDemeaner(fixef_atol=tol, fixef_btol=tol)
        )
        result = fit(formula, table, vcov="HC1" if robust else "iid", fixef_rm="none", demeaner=demeaner)
        return printed(result.tidy(), term, ["Estimate", "Std. Error"])

    others = {} if family == "binomial" else {"pyfixest": partial(pyfixest, False)}
    if others and len(absorbed) > 1:
        others["pyfixest projections"] = partial(pyfixest, True)
    if not absorbed:
        others = {"glum": glum} | others | ({} if robust else {"statsmodels": statsmodels})
    return Case(np.abs, with_lineal, others, accuracy=1e-3, two_sided=True)


linear_summary, logistic_summary = partial(_summary, "number"), partial(_summary, "label")
poisson_summary, robust_summary = partial(_summary, "count"), partial(_summary, "number", robust=True)


def anova(data: Data) -> Case:
    table, terms, term = _posed(data, "number")

    def with_lineal() -> list[float]:
        return printed(load("lineal").fit(_formula(terms), table).anova(table), term, ["statistic"])

    def statsmodels(tol: float) -> list[float]:
        result = _by_statsmodels(table, terms, "gaussian", tol)
        return printed(load("statsmodels.api").stats.anova_lm(result, typ=2), term, ["F"])

    return Case(np.abs, with_lineal, {"statsmodels": statsmodels}, two_sided=True)
