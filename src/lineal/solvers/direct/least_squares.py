"""Direct least squares: one pass for the moments, a Cholesky solve, and refinement where it adds digits."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import beside, namespace, portable
from lineal.runtime.errors import NonFiniteError
from lineal.solvers.direct.compensated import exact_correlation
from lineal.solvers.direct.factor import Factor
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import gram_product, is_diagonal
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_REFINE_BELOW = 1e-4  # The reciprocal condition number of the scaled Gram matrix.
TINY_PROBLEM = 2_000  # Up to this cost of a pass, the last digit is almost free.


@dataclass(frozen=True)
class Moments:
    """All that least squares needs of the rows. Moments of disjoint rows add up.

    With z = y - offset - centre, and one column per target: `correlation` is X'Wz, `squares` is z'Wz.
    """

    gram: Hessian
    correlation: Array
    squares: Array
    centre: Array

    @classmethod
    def of(cls, source: Source, skip: int = 0, centre: Array | None = None) -> Self:
        design = source.design
        shift = response_centre(source) if centre is None else centre

        @portable
        def task(block: Block) -> tuple[Array, ...]:
            centred = target(block) - beside(block.y, shift)
            weighted = scale_rows(centred, block.weights)
            correlation = _rmatvec(block, weighted)  # First, as it brings the rows into cache fastest.
            return (
                *block.design.gram(block.weights, skip),
                correlation,
                namespace(centred).vecdot(centred.T, weighted.T),
            )

        size = design.n_columns * (design.n_columns - skip)
        cross, leading, correlation, squares = source.reduce(task, size, design.gram_cost(skip))
        gram = Hessian(
            cross, leading, is_diagonal(source, skip), gram_product(source, lambda block: block.weights)
        )
        if not math.isfinite(sum(squares.tolist(), gram.diagonal().sum())):
            raise NonFiniteError
        return cls(gram, correlation, squares, shift)

    def targets(self, indices: Array | list[int]) -> Self:
        parts = self.correlation[:, indices], self.squares[indices], self.centre[indices]
        return type(self)(self.gram, *parts)

    def __add__(self, other: "Moments") -> Self:
        gram = Hessian(
            self.gram.cross + other.gram.cross, self.gram.leading + other.gram.leading, self.gram.is_complete
        )
        return type(self)(
            gram, self.correlation + other.correlation, self.squares + other.squares, self.centre
        )

    def through(self, source: Source | None) -> Self:
        """Told which rows they came from; or freed of them, so that they can travel."""
        product = None if source is None else gram_product(source, lambda block: block.weights)
        return replace(self, gram=replace(self.gram, product=product))

    def residual_squares(self, coefs: Array) -> Array | None:
        """By fit and target, from coefficients by fit, column and target. None if too many digits cancel."""
        slopes, skip = coefs.transpose(1, 0, 2).copy(), self.gram.skip
        slopes[-1] -= self.centre
        flat = slopes.reshape(len(slopes), -1)
        image = np.dot(self.gram.cross, flat[skip:])
        image[:skip] = 2 * image[:skip] + scale_rows(flat[:skip], self.gram.leading)
        fitted = np.einsum("ij,ij->j", flat, image).reshape(len(coefs), -1)
        squares = self.squares - 2 * np.einsum("jft,jt->ft", slopes, self.correlation) + fitted
        terms = self.squares + np.dot(self.gram.diagonal(), flat**2).reshape(squares.shape)
        return squares if (squares > 1e-7 * terms).all() else None


def response_centre(source: Source) -> Array:
    """The mean of each target, or zero without an intercept."""

    @portable
    def task(block: Block) -> tuple[Array]:
        return (namespace(block.y).sum(scale_rows(target(block), block.weights), axis=0),)

    return source.design.constant * source.without_columns().reduce(task)[0] / source.total_weight


def least_squares(source: Source, moments: Moments, penalty: Penalty, refine: bool = True) -> Solution:
    """Coefficients with one column per target."""
    factor = Factor(moments.gram.plus(penalty), source.design.shift)
    is_plain = penalty.tikhonov is None and not penalty.ridge[:-1].any()
    gram = replace(moments.gram, factor=factor) if is_plain else moments.gram
    coef = factor.solve(moments.correlation)
    coef[-1] += moments.centre
    is_tiny = source.n_rows * source.design.row_cost * coef.shape[1] <= TINY_PROBLEM
    if not refine or (factor.rcond >= _REFINE_BELOW and not is_tiny):
        return Solution(coef, null=factor.null, aliased=factor.empty, gram=gram)

    compensate = is_tiny or factor.is_ill_conditioned
    norms, previous = np.sqrt(moments.gram.diagonal())[:, None], np.inf
    for _ in range(10):
        correlation = exact_correlation(source, coef) if compensate else _correlation(source, coef)
        step = factor.solve(correlation - penalty.gradient(coef))
        size = np.abs(step * norms).max() / max(np.abs(coef * norms).max(), 1e-300)
        if not size < previous / 2:
            break
        coef += step
        # A step is about the previous error, and the next one will be smaller by as much again.
        if size * size / min(previous, 1.0) < 1e-17:
            break
        previous = size
    return Solution(coef, null=factor.null, aliased=factor.empty, gram=gram)


def least_squares_by_qr(source: Source, penalty: Penalty) -> Solution | None:
    """Householder QR of each block, and of the stacked triangles. None if columns are collinear."""
    width = source.design.n_columns

    def task(block: Block) -> tuple[_Triangle]:
        rows = np.hstack([block.design.matvec(np.eye(width)), target(block)])
        return (_Triangle(scale_rows(rows, None if block.weights is None else np.sqrt(block.weights))),)

    (triangle,) = source.reduce(task, width**2, source.design.gram_cost())
    if not np.isfinite(triangle.rows).all():
        raise NonFiniteError
    roots = np.diag(np.sqrt(penalty.ridge))
    if penalty.tikhonov is not None:
        roots = np.vstack([roots, penalty.tikhonov.toarray()])
    triangle += _Triangle(np.pad(roots, ((0, 0), (0, triangle.rows.shape[1] - width))))
    root, rotated = triangle.rows[:width, :width], triangle.rows[:width, width:]
    if (np.abs(root.diagonal()) <= 1e-12 * np.linalg.norm(root, axis=0)).any():
        return None
    return Solution(solve_triangular(root, rotated))


class _Triangle:
    """The R of some rows. Adding two gives the R of all their rows."""

    def __init__(self, rows: Array) -> None:
        self.rows = np.linalg.qr(rows, mode="r")

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.rows, other.rows]))


def residuals(block: Block, coef: Array) -> Array:
    """One column per target."""
    fitted = block.design.matvec(coef) if coef.shape[1] > 1 else block.design.matvec(coef.ravel())[:, None]
    return target(block) - fitted


def target(block: Block) -> Array:
    """y less the offset, with one column per target."""
    y = block.y if block.y.ndim == 2 else block.y[:, None]
    return y if block.offset is None else y - block.offset[:, None]


def _rmatvec(block: Block, values: Array) -> Array:
    return (
        block.design.rmatvec(values) if values.shape[1] > 1 else block.design.rmatvec(values[:, 0])[:, None]
    )


def _correlation(source: Source, coef: Array) -> Array:
    @portable
    def task(block: Block) -> tuple[Array]:
        return (_rmatvec(block, scale_rows(residuals(block, coef), block.weights)),)

    return source.reduce(task, coef.size, source.design.row_cost * coef.shape[1])[0]
