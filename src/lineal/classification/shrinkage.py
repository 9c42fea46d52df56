"""The shared covariance of LDA: each class's scatter times a factor, plus a diagonal."""

from typing import Any, NamedTuple

import numpy as np

from lineal.classification.class_moments import CANCELLED, ClassMoments, split_by_class
from lineal.classification.rows import less_row
from lineal.design.dense import dense_rows
from lineal.runtime.arrays import Array, scale_rows
from lineal.sources.base import Block

_MAX_ENTRIES = 20_000_000  # Of the correlation matrices that one pass gathers.
_NARROW = 128  # Up to this width, sparse rows and factors are faster spelled out.


class Covariance(NamedTuple):
    """`sum(factors[k] * scatter[k]) + diag(ridge)`. `intensity` is the shrinkage, averaged over rows."""

    factors: Array
    ridge: Array
    intensity: float


def shrunk(
    moments: ClassMoments, shrinkage: float | str | None, standardize: bool, divisor: float
) -> Covariance:
    """Shrinkage is towards the mean variance; with `standardize` or "auto", towards each column's own."""
    n_classes, width = moments.means.shape
    intensities, target = np.zeros(n_classes), np.zeros(width)
    if isinstance(shrinkage, str):
        intensities, variances = _ledoit_wolf(moments), moments.variances
        # Standardised, a class's mean variance is the share of the columns that vary in it.
        pull = moments.totals * intensities * (variances > 0).mean(axis=1)
        target = np.dot(pull, np.where(variances > 0, variances, moments.units))
    elif shrinkage:
        intensities += shrinkage
        variances = moments.units if standardize else np.dot(moments.shares, moments.variances).mean()
        target += shrinkage * moments.totals.sum() * variances
    return Covariance(
        (1 - intensities) / divisor, target / divisor, float(np.dot(moments.shares, intensities))
    )


def _ledoit_wolf(moments: ClassMoments) -> Array:
    """By class: the variance of its correlations over their squared distance from the target."""
    source, (n_classes, width) = moments.source, moments.means.shape
    varying = np.count_nonzero(moments.variances, axis=1)
    scales = np.where(moments.variances > 0, moments.variances, np.inf) ** -0.5
    is_spelled_out = source.design.is_dense or width <= _NARROW
    fourth, squares = np.zeros(n_classes), np.zeros(n_classes)
    means, class_totals = moments.means, moments.totals  # Tasks must not hold the source.

    def standardised(part: Block, index: int) -> tuple[Any, Array]:
        """The rows and their squared lengths. Sparse rows have yet to lose their `sparse_centre`."""
        if is_spelled_out:
            rows = (dense_rows(part.design)[:, :-1] - means[index]) * scales[index]
            return rows, np.einsum("ij,ij->i", rows, rows)
        centre = sparse_centre(index)
        rows = less_row(
            part.design.unshifted()[:, :-1], user_means[index] * ((centre == 0) & (scales[index] > 0))
        )
        rows = rows.multiply(scales[index]).tocsr()
        return rows, rows.multiply(rows).sum(axis=1) - 2 * (rows @ centre) + np.dot(centre, centre)

    def sparse_centre(index: int) -> Array:
        """The standardised means that are small enough to subtract afterwards, so that zeros stay."""
        centre = user_means[index] * scales[index]
        return np.where(centre**4 * CANCELLED < 1, centre, 0.0)

    def sums(part: Block | None, index: int, by_rows: bool = False) -> tuple[float, Any]:
        if part is None:
            return 0.0, 0
        shares = scale_rows(np.full(len(part.y), 1 / class_totals[index]), part.weights)
        rows, norms = standardised(part, index)
        rows = rows * np.sqrt(shares)[:, None]
        return np.dot(shares, norms**2), rows @ rows.T if by_rows else rows.T @ rows

    user_means = means + source.design.shift[:-1]
    if is_spelled_out and source.n_rows < width:
        for index, part in enumerate(split_by_class(source.load(), n_classes)):
            fourth[index], gram = sums(part, index, by_rows=True)
            squares[index] = np.vdot(gram, gram)
    else:
        step = max(1, _MAX_ENTRIES // width**2) if is_spelled_out else n_classes
        for wanted in (range(first, min(first + step, n_classes)) for first in range(0, n_classes, step)):

            def task(block: Block, wanted: range = wanted) -> list[Any]:
                parts = zip(split_by_class(block, n_classes, wanted), wanted, strict=True)
                return [item for part, index in parts for item in sums(part, index)]

            totals = source.reduce(task, len(wanted) * width**2, source.design.gram_cost())
            for index, fourth[index], gram in zip(wanted, totals[::2], totals[1::2], strict=True):
                squares[index] = (gram * gram).sum()
                if not is_spelled_out:
                    centre = sparse_centre(index)
                    squares[index] += np.dot(centre, centre) ** 2 - 2 * np.dot(centre, gram @ centre)
    noise, distance = (fourth - squares) / class_totals, squares - varying**2 / width
    is_clear = (noise > 1e-12 * squares / class_totals) & (width > 1)
    return np.where(is_clear, np.minimum(noise / np.maximum(distance, 1e-300), 1.0), 0.0)
