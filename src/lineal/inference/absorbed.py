"""Standard errors beside several factors of very many levels, for the other coefficients alone.

Their columns of the inverse information come from conjugate gradients, so no large matrix is formed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from lineal.design.table import Table
from lineal.inference.fitted import Fitted
from lineal.inference.information import Information, Inverse, no_penalty, times
from lineal.runtime.arrays import Array
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.sources.base import Block

MAX_OTHERS = 500  # Each is a vector in every pass.
_MAX_PASSES = 3000
_SETTLED = 1e-14  # The share of a variance that the next two steps may add, at the rate of the last ones.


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
    if (columns := _solved(fitted, hessian, np.eye(design.n_columns, count, -skip))) is None:
        return None
    block = columns[skip:]
    root = solve_triangular(np.linalg.cholesky((block + block.T) / 2), columns.T, lower=True).T
    inverse = Inverse(root, np.zeros(len(root)), np.empty((len(root), 0)), is_ill_conditioned=True)
    return Information(hessian, inverse, design.n_columns - (not fitted.has_intercept))


def _solved(fitted: Fitted, hessian: Hessian, targets: Array) -> Array | None:
    """Each target's `targets @ solution` only ever grows, by `length * size` in a step."""
    assert hessian.product is not None
    factor = Factor(hessian, widths=fitted.source.design.factor_widths)
    product = hessian.product if factor.is_ill_conditioned else _product_by_codes(fitted, hessian)
    solution, residual = np.zeros(targets.shape), targets.copy()
    direction = factor.solve(residual)
    size, gains = np.einsum("ij,ij->j", residual, direction), []
    for _ in range(_MAX_PASSES):
        image = product(direction)
        length = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-300)
        solution += length * direction
        residual -= length * image
        gains.append(length * size)
        last, before = np.sum(gains[-2:], axis=0), np.sum(gains[-4:-2], axis=0)
        if (last * last <= _SETTLED * np.sum(gains, axis=0) * np.maximum(before, last)).all():
            return solution
        step = factor.solve(residual)
        previous, size = size, np.einsum("ij,ij->j", residual, step)
        direction = step + size / np.maximum(previous, 1e-300) * direction
    return None


def _product_by_codes(fitted: Fitted, hessian: Hessian) -> Callable[[Array], Array]:
    """`hessian` lacks only the entries between levels, and for those the rows' codes are enough."""
    skip, source, known = hessian.skip, fitted.source, replace(hessian, leading=np.zeros(hessian.skip))
    fitted = replace(fitted, gram=None)  # It would travel with the task.

    def product(directions: Array) -> Array:
        def task(block: Block) -> tuple[Array]:
            assert isinstance(block.design, Table)
            weights = block.weights if fitted.loss.is_quadratic else fitted.evaluate(block)[2]
            return (block.design.level_product(weights, directions[:skip]),)

        image = times(known, directions)
        image[:skip] += source.reduce(task, directions.size)[0]
        return image

    return product
