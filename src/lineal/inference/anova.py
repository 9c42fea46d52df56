"""Type II tests: each term after all others, except the interactions that contain it."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.inference.estimates import MAX_TESTED, Estimates, Test, chi_square
from lineal.inference.fitted import Fitted
from lineal.inference.information import (
    Information,
    Inverse,
    free_parameters,
    no_penalty,
    plain_df,
    restricted,
    times,
)
from lineal.inference.statistics import Measures
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing, warn
from lineal.solvers.objective import Objective

if TYPE_CHECKING:
    import pandas

    from lineal.schema.schema import Term

_FEW = 64


class _Smaller(NamedTuple):
    """A model without some terms."""

    coef: Array
    df: float
    deviance: float  # NaN for least squares, whose differences are better found without subtracting.


def by_refitting(
    fitted: Fitted, information: Information, measures: Measures, terms: Sequence["Term"], as_f: bool
) -> "pandas.DataFrame":
    """Likelihood-ratio tests, or F tests."""
    inverse, is_quadratic = information.inverse, fitted.loss.is_quadratic

    @cache
    def without(dropped: tuple[int, ...]) -> _Smaller:
        if not dropped:
            return _Smaller(fitted.coef, information.df, measures.deviance)
        return _fit_without(fitted, information, _positions(terms, dropped))

    def drop(containing: tuple[int, ...], with_term: tuple[int, ...]) -> tuple[float, float]:
        """The rise in deviance, and its degrees of freedom."""
        if is_quadratic and not containing:
            columns = fitted.columns(_positions(terms, with_term))
            if len(columns) <= _FEW and not inverse.null[columns].any():
                # Wald's statistic is then the same, and needs no smaller model.
                gain = chi_square(fitted.coef[columns], inverse.covariance(columns))
                if not np.isnan(gain) and (len(columns) == 1 or not inverse.is_ill_conditioned):
                    return gain, len(columns)
        larger, smaller = without(containing), without(with_term)
        if not is_quadratic:
            return smaller.deviance - larger.deviance, larger.df - smaller.df
        change = (smaller.coef - larger.coef)[:, None]
        image = times(information.hessian, change, inverse.is_ill_conditioned)
        return np.vdot(change, image), larger.df - smaller.df

    gains, tests = [], []
    for gain, df in itertools.starmap(drop, _pairs(terms)):
        gains.append(max(float(gain), 0.0) if df else 0.0)
        tests.append(
            Test.of(np.divide(gain, measures.dispersion), df, measures.df_residual if as_f else None)
        )
    return by_term(terms, {"sum_sq" if is_quadratic else "deviance": gains, **_columns(tests)})


def by_wald(estimates: Estimates, terms: Sequence["Term"]) -> "pandas.DataFrame":
    """With any covariance. As in the summary, the tests are F where it has degrees of freedom."""

    @cache
    def joint(chosen: tuple[int, ...]) -> tuple[float, float]:
        return estimates.joint(estimates.of_terms(_positions(terms, chosen)))

    df_residual = estimates.required_covariance().df
    tests = []
    for containing, with_term in _pairs(terms):
        (larger, larger_df), (smaller, smaller_df) = joint(with_term), joint(containing)
        tests.append(Test.of(larger - smaller, larger_df - smaller_df, df_residual))
    if untested := [
        t.name for t, test in zip(terms, tests, strict=True) if test.df and np.isnan(test.statistic)
    ]:
        warn(
            f"No Wald test for {listing(untested)}: it takes at most {MAX_TESTED:,} coefficients, fewer than "
            "there are clusters, and none that is separated. A likelihood-ratio test has no such limits."
        )
    return by_term(terms, _columns(tests))


def _pairs(terms: Sequence["Term"]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """For each term: the terms that contain it, and those together with itself."""
    products = [(index, term) for index, term in enumerate(terms) if len(term.variables) > 1]
    containing = [
        tuple(index for index, other in products if other.variables > term.variables) for term in terms
    ]
    return [(others, tuple(sorted((*others, index)))) for index, others in enumerate(containing)]


def _positions(terms: Sequence["Term"], chosen: Sequence[int]) -> Array:
    return np.concatenate([np.empty(0, np.intp), *(terms[index].positions for index in chosen)])


def _fit_without(fitted: Fitted, information: Information, positions: Array) -> _Smaller:
    """One Newton step from the full model is exact for least squares, and else a close start."""
    design, loss = fitted.source.design, fitted.loss
    columns = np.setdiff1d(np.arange(design.n_columns - 1), fitted.columns(positions))
    entries, is_weak = fitted.objective.entries(columns), information.inverse.is_ill_conditioned
    shift = np.repeat(design.shift, loss.n_outputs)[entries]
    inverse = Inverse.of(restricted(information.hessian, entries), shift)
    coef = np.zeros(len(fitted.coef))
    coef[entries] = fitted.coef[entries]
    for _ in range(3 if is_weak else 1):
        pull = times(information.hessian, (fitted.coef - coef)[:, None], is_weak)[entries, 0]
        coef[entries] += inverse.solve(pull)
    df = free_parameters(fitted, inverse.rank, len(columns) + 1)
    if loss.is_quadratic:
        return _Smaller(coef, df, np.nan)
    source = fitted.source.select(columns)
    start = None if fitted.is_separated else coef[entries]
    solution = next(solve_path(source, loss, no_penalty(source.design), [0.0], Settings(), start))
    if fitted.is_separated:
        df = plain_df(fitted, source)
    return _Smaller(coef, df, 2 * Objective(source, loss).evaluate(solution.coef.ravel())[0])


def _columns(tests: Sequence[Test]) -> dict[str, Any]:
    return {name: [getattr(test, name) for test in tests] for name in ("df", "statistic", "p_value")}


def by_term(terms: Sequence["Term"], columns: dict[str, Any]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(columns, pandas.Index([term.name for term in terms], name="term"))
