"""Linear discriminant analysis: solve the shared covariance against the class means."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lstsq

from lineal.classification.class_moments import ClassMoments
from lineal.classification.shrinkage import Covariance
from lineal.design.base import Design
from lineal.design.dense import dense_rows
from lineal.fitting.costs import MAX_FACTORED
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import parallel_sum, spans
from lineal.solvers.direct.rank import reveal_rank

FLOOR = 1e-6  # Of each column's variance: what is added where classes differ but nothing varies within them.
_SPARSE_FACTORED = 1000  # Past this many sparse columns, a shrunk covariance is cheaper never formed.
_SPELLED_OUT = 1_000_000  # Up to this many entries, wide sparse rows are treated as dense.
_MAX_STEPS = 5000


class Directions(NamedTuple):
    """`slopes` is the inverse covariance times the centred means, with a column per class."""

    slopes: Array
    aliased: Array | None = None  # Columns that are collinear, or constant, over all rows.
    separated: Array | None = None  # Columns of a combination that is constant within classes only.
    converged: bool = True


class Discriminant(NamedTuple):
    """Both maps have a row per column of the design, the constant included."""

    coef: Array
    scalings: Array
    variance_ratios: Array


def forms_covariance(design: Design, n_rows: int, is_shrunk: bool) -> bool:
    width = design.n_columns - 1
    limit = np.inf if design.is_dense else _SPARSE_FACTORED if is_shrunk else MAX_FACTORED
    return width <= min(limit, max(n_rows, 64))


def solve_directions(moments: ClassMoments, covariance: Covariance, centred: Array) -> Directions:
    """`centred` has a column per class."""
    source, (n_classes, width) = moments.source, moments.means.shape
    if forms_covariance(source.design, source.n_rows, bool(covariance.intensity)):
        return _by_columns(moments, covariance, centred)
    separated = None
    if not covariance.ridge.any():
        covariance = covariance._replace(ridge=FLOOR * moments.units)
        separated = np.full(width, width > source.n_rows - n_classes) | ~moments.variances.any(axis=0)
        separated &= centred.any(axis=1)
    if source.design.is_dense or (source.n_rows < width and source.n_rows * width <= _SPELLED_OUT):
        return Directions(_by_rows(moments, covariance, centred), None, separated)
    slopes, converged = _by_conjugate_gradients(moments, covariance, centred)
    return Directions(slopes, None, separated, converged)


def discriminant(slopes: Array, means: Array, priors: Array) -> Discriminant:
    """The log posteriors, up to a term that all classes share, and Fisher's directions."""
    centre, roots = np.dot(priors, means), np.sqrt(priors)
    distances = np.einsum("kj,jk->k", means - centre, slopes)
    coef = np.vstack([slopes, np.log(priors) - distances / 2 - np.dot(centre, slopes)])
    count = min(len(means) - 1, len(slopes))
    variances, axes = _eigh_of_product(scale_rows(means - centre, roots), slopes * roots)
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    is_real = variances > max(1e-13 * variances[0], 1e-300)
    variances = np.where(is_real, variances, 0.0)
    leading = np.argmax(np.abs(axes) > 1e-6, axis=0)  # The first class that is off centre scores below zero.
    axes = axes * -np.sign(axes[leading, np.arange(count)]) / np.sqrt(np.where(is_real, variances, np.inf))
    scalings = np.dot(slopes, scale_rows(axes, roots))
    ratios = variances / max(variances.sum(), 1e-300)
    return Discriminant(coef, np.vstack([scalings, -np.dot(centre, scalings)]), ratios)


def _eigh_of_product(left: Array, right: Array) -> tuple[Array, Array]:
    """Of a symmetric `left @ right`. If `left` is tall, only within its span, outside which all is zero."""
    basis = None
    if len(left) > left.shape[1]:
        basis, left = np.linalg.qr(left)
        right = np.dot(right, basis)
    product = np.dot(left, right)
    values, vectors = np.linalg.eigh((product + product.T) / 2)
    return values, vectors if basis is None else np.dot(basis, vectors)


def _by_columns(moments: ClassMoments, covariance: Covariance, centred: Array) -> Directions:
    """One factorisation. Only its weak directions, if it has any, take more passes over the rows."""
    factors, shift = covariance.factors, moments.source.design.shift[:-1]
    scatter, squares = moments.scatter(factors)

    def reveal(ridge: Array) -> tuple[Array, Array]:
        sizes = np.sqrt(squares + ridge)
        unshifted_sizes = np.sqrt(sizes**2 + shift**2 * np.dot(factors, moments.totals))

        def measure(directions: Array) -> tuple[Array, Array, Array]:
            image = moments.scatter_times(factors, directions, exact=True) + scale_rows(directions, ridge)
            return image, np.dot(sizes, np.abs(directions)), np.dot(unshifted_sizes, np.abs(directions))

        scale = 1 / np.where(sizes > 0, sizes, 1.0)
        return reveal_rank((scatter + np.diag(ridge)) * np.outer(scale, scale), scale, measure)

    basis, null = reveal(covariance.ridge)
    aliased: Any = None
    separated: Any = None
    if null.shape[1]:
        roots = np.sqrt(moments.units)
        null = scale_rows(null, roots)
        null /= np.abs(null).max(axis=0)
        null[np.abs(null) < 1e-9] = 0
        gaps = np.abs(np.dot(centred.T / roots, null)).max(axis=0)
        rounding = 1e-13 * np.dot((np.abs(moments.means + shift).max(axis=0)) / roots, np.abs(null))
        if (is_separating := gaps > np.maximum(1e-7, rounding)).any():
            separated = null[:, is_separating].any(axis=1)
            basis = reveal(covariance.ridge + FLOOR * moments.units)[0]
        else:  # Of the equivalent answers, take the shortest in standard units.
            aliased = null.any(axis=1)
            basis -= scale_rows(np.dot(null, lstsq(null, scale_rows(basis, roots))[0]), 1 / roots)
    return Directions(np.dot(basis, np.dot(basis.T, centred)), aliased, separated)


def _by_rows(moments: ClassMoments, covariance: Covariance, centred: Array) -> Array:
    """With R the scaled residuals, inv(I + R.T @ R) is I - R.T @ inv(I + R @ R.T) @ R."""
    n_rows, width = moments.source.n_rows, len(centred)
    check_memory(
        8 * n_rows * (width + 3 * n_rows), "A discriminant of more columns than rows", "Use fewer columns."
    )
    block, scale = moments.source.load(), covariance.ridge**-0.5
    codes = block.y.astype(np.intp)
    roots = np.sqrt(scale_rows(covariance.factors[codes], block.weights))
    rows = dense_rows(block.design)[:, :-1]

    def square(span: tuple[int, int]) -> tuple[Array]:
        part = rows[:, slice(*span)]
        part -= moments.means[codes, slice(*span)]
        part *= scale[slice(*span)]
        part *= roots[:, None]
        return (part @ part.T,)

    (gram,) = parallel_sum(square, spans(len(scale), max(1024, len(rows))))
    gram.flat[:: len(gram) + 1] += 1
    factor, values = cho_factor(gram, check_finite=False), scale_rows(centred, scale)
    return scale_rows(values - rows.T @ cho_solve(factor, rows @ values, check_finite=False), scale)


def _by_conjugate_gradients(
    moments: ClassMoments, covariance: Covariance, centred: Array
) -> tuple[Array, bool]:
    """All classes side by side, preconditioned by the diagonal. Sparse rows stay sparse."""
    factors, ridge, _ = covariance
    inverse = 1 / (np.dot(factors * moments.totals, moments.variances) + ridge)
    slopes, residual = np.zeros(centred.shape), np.array(centred, order="C")
    step = scale_rows(residual, inverse)
    size = first_size = np.einsum("ij,ij->j", residual, step)
    for _ in range(_MAX_STEPS):
        if (size <= 1e-23 * first_size).all():
            return slopes, True
        image = moments.scatter_times(factors, step) + scale_rows(step, ridge)
        length = size / np.maximum(np.einsum("ij,ij->j", step, image), 1e-300)
        slopes += length * step
        residual -= length * image
        scaled, previous = scale_rows(residual, inverse), size
        size = np.einsum("ij,ij->j", residual, scaled)
        step = scaled + size / np.maximum(previous, 1e-300) * step
    return slopes, False
