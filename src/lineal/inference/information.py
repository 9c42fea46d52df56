"""The information matrix of a fit, its inverse, and its degrees of freedom."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from lineal.design.base import Design
from lineal.fitting import costs
from lineal.fitting.routes import is_wide
from lineal.fitting.row_space import RowSpace
from lineal.fitting.settings import Settings
from lineal.inference.fitted import Fitted
from lineal.losses.loss import SQUARED_ERROR
from lineal.penalties.penalty import Groups, Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import Objective
from lineal.sources.base import Source

_MAX_PENALISED = 3000  # A penalised fit may never have been factorised, so this bounds a new cost.


class Inverse(NamedTuple):
    """A generalised inverse, `root @ root.T + diag(leading**2)`: see `Factor.roots`."""

    root: Array
    leading: Array
    null: Array
    is_ill_conditioned: bool

    @classmethod
    def of(cls, hessian: Hessian, shift: Array, factor: Factor | None = None) -> "Inverse":
        factor = factor or Factor(hessian, shift)
        root, leading = factor.roots()
        if factor.is_ill_conditioned and hessian.product and root.shape[1]:
            # One more round of Cholesky QR, through the rows, restores the digits.
            overlap = np.dot(root.T, hessian.product(root))
            if np.abs(overlap - np.eye(len(overlap))).sum(axis=1).max() < 1:
                root = solve_triangular(np.linalg.cholesky((overlap + overlap.T) / 2), root.T, lower=True).T
        null = np.empty((len(root), 0)) if factor.null is None else factor.null
        return cls(root, leading, null, factor.is_ill_conditioned)

    @property
    def rank(self) -> int:
        return self.root.shape[1] + int(np.count_nonzero(self.leading))

    def effective_rank(self, penalty: Penalty) -> float:
        """The trace of the hat matrix, if this is the inverse of a Hessian plus `penalty`."""
        taken = np.vdot(self.root, penalty.gradient(self.root)) + np.dot(self.leading**2, penalty.diagonal())
        return self.rank - float(taken)

    def covariance(self, columns: Array) -> Array:
        root = self.root[columns]
        return np.dot(root, root.T) + np.diag(self.leading[columns] ** 2)

    def solve(self, values: Array) -> Array:
        return np.dot(self.root, np.dot(self.root.T, values)) + scale_rows(values, self.leading**2)


@dataclass(frozen=True)
class Information:
    """`hessian` is the loss's, at a dispersion of one. `inverse` is of that plus the penalty's."""

    hessian: Hessian
    inverse: Inverse
    df: float

    @classmethod
    def of(cls, fitted: Fitted) -> Self | None:
        """Of a fit without a penalty; None if it is too large to invert."""
        objective, design = fitted.objective, fitted.source.design
        outputs = objective.n_outputs
        skip = costs.exact_skip(design, Penalty(np.empty(0))) if outputs == 1 else 0
        is_short = design.n_columns - skip > max(fitted.source.n_rows, 1000)
        if is_short or not costs.can_factor(design, skip, outputs):
            return None
        hessian = (plain := fitted.hessian(skip)).plus(no_penalty(design).repeated(outputs))
        inverse = Inverse.of(hessian, np.repeat(design.shift, outputs), plain.factor)
        if fitted.is_separated:
            return cls(hessian, inverse, plain_df(fitted, fitted.source))
        return cls(hessian, inverse, free_parameters(fitted, inverse.rank, design.n_columns))

    @classmethod
    def under_penalty(cls, fitted: Fitted) -> Self | None:
        """Among the coefficients that no kink or bound holds. `df` is the trace of the hat matrix."""
        assert fitted.penalty is not None
        outputs, coef = fitted.loss.n_outputs, fitted.coef
        penalty, free = fitted.penalty.repeated(outputs), _free_entries(fitted)
        columns = np.unique(free // outputs)[:-1]
        entries = fitted.objective.entries(columns)
        source = fitted.source if len(entries) == len(coef) else fitted.source.select(columns)
        groups = penalty.kinks and penalty.kinks.groups
        skip = costs.exact_skip(source.design, penalty) if outputs == 1 and groups is None else 0
        if len(entries) - skip > _MAX_PENALISED or not costs.can_factor(source.design, skip, outputs):
            return None
        if fitted.gram is not None and not fitted.gram.skip:
            whole = restricted(fitted.gram, entries)
            hessian = replace(whole, cross=whole.cross[:, skip:], leading=whole.diagonal()[:skip])
        else:
            objective = Objective(source, fitted.objective.loss)
            hessian = objective.hessians(coef[entries], skip, symmetric=False)[0]
        hessian, penalty = restricted(hessian, np.searchsorted(entries, free)), penalty.take(free)
        if penalty.kinks and penalty.kinks.groups:
            penalty = _with_group_curvature(penalty, penalty.kinks.groups, coef[free])
        inverse = Inverse.of(hessian.plus(penalty), np.repeat(fitted.source.design.shift, outputs)[free])
        root, leading = np.zeros((len(coef), inverse.root.shape[1])), np.zeros(len(coef))
        root[free], leading[free] = inverse.root, inverse.leading
        gauge = outputs > 1 and fitted.has_intercept  # See `Objective.hessians`.
        return cls(
            hessian, inverse._replace(root=root, leading=leading), inverse.effective_rank(penalty) - gauge
        )


def required_information(fitted: Fitted) -> Information:
    found = Information.of(fitted) if fitted.penalty is None else Information.under_penalty(fitted)
    if found is None:
        raise ValueError(
            f"This needs the inverse of a matrix over {len(fitted.coef) - 1:,} coefficients, which is too "
            "large. Fit fewer columns, or use bootstrap."
        )
    return found


def effective_df(fitted: Fitted) -> float:
    """Of a penalised fit; NaN if it has too many columns and too many rows."""
    source, penalty = fitted.source, fitted.penalty
    assert penalty is not None
    if fitted.loss.n_outputs == 1 and is_wide(source, penalty, Settings(), _MAX_PENALISED):
        # The hat matrix of a fit is that of a ridge regression, weighted by the curvature.
        (curvature,) = fitted.by_row(lambda block: fitted.evaluate(block)[2:])
        space = RowSpace(fitted.problem.source, penalty)
        design = space.source.design
        hessian = Hessian(*design.gram(curvature)).plus(space.penalty)
        return Inverse.of(hessian, design.shift).effective_rank(space.penalty)
    found = Information.under_penalty(fitted)
    return float("nan") if found is None else found.df


def no_penalty(design: Design) -> Penalty:
    """Only the ridge that holds the constant of a model without an intercept: see `Penalty`."""
    ridge = np.zeros(design.n_columns)
    ridge[-1] = not design.constant
    return Penalty(ridge)


def free_parameters(fitted: Fitted, rank: int, n_columns: int) -> int:
    """The rank of a Hessian, less the directions that were given a curvature only to make it regular."""
    outputs = fitted.loss.n_outputs
    absent = 0 if fitted.has_intercept else 1
    return rank - absent * outputs - (n_columns - absent if outputs > 1 else 0)


def plain_hessian(source: Source) -> Hessian:
    """That of least squares, which depends on no fit."""
    design, ridge = source.design, np.zeros(source.design.n_columns)
    hessian = Objective(source, SQUARED_ERROR).hessians(
        ridge.copy(), costs.exact_skip(design, Penalty(ridge))
    )[0]
    return hessian.plus(no_penalty(design))


def plain_df(fitted: Fitted, source: Source) -> int:
    """From the design alone: separated rows lose their curvature, yet coefficients were spent on them."""
    rank = Inverse.of(plain_hessian(source), source.design.shift).rank
    return (rank - (not fitted.has_intercept)) * max(1, fitted.loss.n_outputs - 1)


def times(hessian: Hessian, directions: Array, through_rows: bool = False) -> Array:
    if through_rows and hessian.product:
        return hessian.product(directions)
    skip = hessian.skip
    image = np.dot(hessian.cross, directions[skip:])
    image[:skip] += scale_rows(directions[:skip], hessian.leading)
    image[skip:] += np.dot(hessian.cross[:skip].T, directions[:skip])
    return image


def restricted(hessian: Hessian, entries: Array) -> Hessian:
    """`Hessian.take`, keeping the product through the rows."""
    size, measured = len(hessian.cross), hessian.product
    if len(entries) == size:
        return hessian

    def product(directions: Array) -> Array:
        assert measured is not None
        padded = np.zeros((size, directions.shape[1]))
        padded[entries] = directions
        return measured(padded)[entries]

    return replace(hessian.take(entries), product=measured and product)


def _free_entries(fitted: Fitted) -> Array:
    assert fitted.penalty is not None
    outputs, coef = fitted.loss.n_outputs, fitted.coef
    kinks = fitted.penalty.repeated(outputs).kinks
    if kinks is None:
        return np.arange(len(coef))
    is_held = ((coef == 0) & (kinks.thresholds() > 0)) | (coef <= kinks.lower) | (coef >= kinks.upper)
    return np.flatnonzero(~is_held)


def _with_group_curvature(penalty: Penalty, groups: Groups, coef: Array) -> Penalty:
    """A group's norm is flat along its coefficients, and curved across them."""
    from scipy import sparse

    scaled = groups.unit * coef
    norms = np.maximum(groups.norms(scaled), 1e-300)[groups.label]
    along = sparse.csr_array((scaled / norms, (np.arange(len(coef)), groups.label)))
    across = sparse.eye_array(len(coef)) - along @ along.T
    rows = sparse.csr_array(across * (groups.unit * np.sqrt(groups.weight[groups.label] / norms)))
    return Penalty(
        penalty.ridge, rows if penalty.tikhonov is None else sparse.vstack([penalty.tikhonov, rows])
    )
