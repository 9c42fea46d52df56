"""Standard errors beside several factors of very many levels, for the other coefficients alone.

Their columns of the inverse information come from conjugate gradients, so no large matrix is formed.
"""

import numpy as np
from scipy.linalg import solve_triangular

from lineal.inference.fitted import Fitted
from lineal.inference.information import Information, Inverse, no_penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian

MAX_OTHERS = 500  # Each is a vector in every pass.
_MAX_PASSES = 3000
_SETTLED = 1e-14  # The share of a variance that the last steps may still have added.


def absorbed_width(fitted: Fitted) -> int:
    """The leading columns that get no errors: the levels of the widest factors. Zero if there are none."""
    design = fitted.source.design
    ends = np.cumsum(design.factor_widths)
    is_possible = fitted.loss.n_outputs == 1 and not (fitted.is_aliased or fitted.is_separated)
    return int(next(iter(ends[design.n_columns - ends <= MAX_OTHERS]), 0)) if is_possible else 0


def partial_information(fitted: Fitted, skip: int) -> Information | None:
    """Its inverse is right only in the rows and columns after `skip`."""
    design = fitted.source.design
    hessian = fitted.hessian(skip).plus(no_penalty(design))
    count = design.n_columns - skip
    if (columns := _solved(hessian, np.eye(design.n_columns, count, -skip))) is None:
        return None
    block = columns[skip:]
    root = solve_triangular(np.linalg.cholesky((block + block.T) / 2), columns.T, lower=True).T
    inverse = Inverse(root, np.zeros(len(root)), np.empty((len(root), 0)), is_ill_conditioned=True)
    return Information(hessian, inverse, design.n_columns - (not fitted.has_intercept))


def _solved(hessian: Hessian, targets: Array) -> Array | None:
    """Each target's `targets @ solution` only ever grows, by `length * size` in a step."""
    assert hessian.product is not None
    skip, cross = hessian.skip, hessian.cross
    others = Factor(Hessian(cross[skip:], np.empty(0)))

    def preconditioned(values: Array) -> Array:
        return np.concatenate([values[:skip] / hessian.leading[:, None], others.solve(values[skip:])])

    solution, residual = np.zeros(targets.shape), targets.copy()
    direction = preconditioned(residual)
    size, gains = np.einsum("ij,ij->j", residual, direction), []
    for _ in range(_MAX_PASSES):
        image = hessian.product(direction)
        length = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-300)
        solution += length * direction
        residual -= length * image
        gains.append(length * size)
        if (np.sum(gains[-3:], axis=0) <= _SETTLED * np.sum(gains, axis=0)).all():
            return solution
        step = preconditioned(residual)
        previous, size = size, np.einsum("ij,ij->j", residual, step)
        direction = step + size / np.maximum(previous, 1e-300) * direction
    return None
