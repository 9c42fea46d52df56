"""Problems so small that Python would take most of their time. One kernel solves each, or gives up."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lineal.design.dense import dense_cost, dense_rows
from lineal.design.sparse import Sparse
from lineal.fitting.minimum_norm import finish
from lineal.fitting.settings import Settings
from lineal.fitting.start import first_guess
from lineal.losses.loss import ClosedFormLoss, Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.least_squares import TINY_PROBLEM
from lineal.solvers.direct.small_least_squares import SmallLeastSquares
from lineal.solvers.kinked.gram_lasso import TallLasso
from lineal.solvers.smooth.small_newton import small_newton
from lineal.solvers.smooth.small_sparse_newton import MAX_PASS_COST, small_sparse_newton, used_columns
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_SMALL_ITERATION = 300_000  # Up to this cost, a Newton step takes no longer than the Python around it.
_CHEAP_HESSIAN = 60  # In passes. Conjugate gradients would take more.

Solver = Callable[[Array, Array | None], Solution | None]  # From the ridge and a start.


def small_path(
    source: Source,
    loss: Loss,
    penalty: Penalty,
    strengths: Sequence[float],
    settings: Settings,
    start: Array | None,
) -> Iterator[Solution]:
    """The optima at the first strengths: perhaps all, and perhaps none."""
    if penalty.tikhonov is not None or settings.solver != "auto" or source.n_targets > 1:
        return
    small = _small_least_squares(source) if loss.is_quadratic else None
    if penalty.kinks is not None:
        if small and not np.count_nonzero(penalty.unpenalised()[:-1]):  # Else some could be collinear.
            first = penalty.clip(np.zeros(len(penalty.ridge)) if start is None else start.ravel())
            for each in TallLasso(small.moments, first, settings.tol).solve(penalty, strengths):
                yield finish(each, source)
        return
    if small:
        solve: Solver | None = small.solve
    elif loss.is_closed_form:
        solve = _dense(source, loss, settings) or _sparse(source, loss, penalty, settings)
    else:
        return
    for strength in strengths:
        if not (solution := solve and solve(penalty.scaled(strength).ridge, start)):
            return
        start = solution.coef
        yield finish(solution, source)


def _small_least_squares(source: Source) -> SmallLeastSquares | None:
    design = source.design
    is_small = source.n_rows * design.row_cost <= TINY_PROBLEM and design.n_columns**3 <= _SMALL_ITERATION / 2
    return small if design.is_dense and is_small and (small := SmallLeastSquares(source)).is_finite else None


def _dense(source: Source, loss: Loss, settings: Settings) -> Solver | None:
    side = source.design.n_columns * loss.n_outputs
    if loss.is_quadratic or source.n_rows * (dense_cost(side) + loss.cost) + side**3 / 6 > _SMALL_ITERATION:
        return None
    if source.has_offset and loss.n_outputs > 1:
        return None
    block = source.load()
    columns = np.ascontiguousarray(dense_rows(block.design).T)
    return lambda ridge, start: small_newton(
        loss, columns, block, ridge, _flat_start(source, loss, start), settings.iteration_limit
    )


def _flat_start(source: Source, loss: Loss, start: Array | None) -> Array:
    return first_guess(source, loss) if start is None else start.ravel()


def _sparse(source: Source, loss: Loss, penalty: Penalty, settings: Settings) -> Solver | None:
    design = source.design
    if design.is_dense or design.factor_widths or not isinstance(loss, ClosedFormLoss):
        return None
    pass_cost = source.n_rows * design.row_cost
    hessian_cost = source.n_rows * design.gram_cost() + design.n_columns**2 * (8 + design.n_columns / 60)
    if not _CHEAP_HESSIAN * pass_cost < hessian_cost or pass_cost > MAX_PASS_COST:
        return None
    if np.count_nonzero(penalty.ridge[:-1] == 0):
        return None
    block = source.load()
    assert isinstance(block.design, Sparse)
    rows = used_columns(block.design.rows, design.constant)
    tol = settings.tol / 10 if loss.is_quadratic else settings.tol
    return lambda ridge, start: small_sparse_newton(
        loss, rows, block, ridge, _flat_start(source, loss, start), tol, settings.iteration_limit
    )
