"""Variance inflation by term, in Fox and Monette's generalised form."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.fitting import costs
from lineal.inference.anova import by_term
from lineal.inference.fitted import Fitted
from lineal.inference.information import Inverse, plain_hessian, required_information
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.hessian import Hessian

if TYPE_CHECKING:
    import pandas

    from lineal.schema.schema import Term


def variance_inflation(fitted: Fitted, terms: Sequence["Term"]) -> "pandas.DataFrame":
    """How much the other terms enlarge each term's confidence region, as a squared volume.

    That is the determinant of the term's covariance, times that of its information were it alone.
    """
    design = fitted.source.design
    if fitted.penalty is None and fitted.loss.n_outputs == 1:
        found = required_information(fitted)
        hessian, inverse = found.hessian, found.inverse
    elif costs.can_factor(design, costs.exact_skip(design, Penalty(np.empty(0)))):
        hessian = plain_hessian(fitted.source)
        inverse = Inverse.of(hessian, design.shift)
    else:
        raise ValueError(
            f"Variance inflation takes at most {costs.MAX_FACTORED:,} columns beside one factor."
        )
    is_aliased = np.count_nonzero(inverse.null, axis=1) > 0
    is_aliased[: hessian.skip] |= inverse.leading[: hessian.skip] == 0

    def logarithm(columns: Array) -> float:
        if is_aliased[columns].any():
            return np.inf
        if len(columns) > len(hessian.cross) - hessian.skip and not is_aliased.any():
            # A term is inflated by the rest as much as the rest is by it, and the rest is smaller.
            columns = np.setdiff1d(np.arange(design.n_columns - 1), columns)
        if len(columns) > costs.MAX_FACTORED:
            return np.nan
        return sum(
            np.linalg.slogdet(each)[1] for each in (inverse.covariance(columns), _centred(hessian, columns))
        )

    logs = np.array([logarithm(fitted.columns(term.positions)) for term in terms])
    df = np.array([len(term.positions) for term in terms])
    return by_term(terms, {"vif": np.exp(logs), "df": df, "std_error_factor": np.exp(logs / (2 * df))})


def _centred(hessian: Hessian, columns: Array) -> Array:
    """The information on these columns after the intercept."""
    part = hessian.take(np.append(columns, len(hessian.cross) - 1))
    matrix, skip = np.diag(part.diagonal()), part.skip
    matrix[:, skip:], matrix[skip:] = part.cross, part.cross.T
    return matrix[:-1, :-1] - np.outer(matrix[-1, :-1], matrix[-1, :-1]) / matrix[-1, -1]
