"""Covariances that do not rest on the family's variance: HC0 to HC3, and clustered."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lineal.inference.fitted import Fitted
from lineal.inference.hat import Hat
from lineal.inference.information import Inverse, times
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.threads import spans
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import gram_product
from lineal.sources.base import Block

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
_TILE = 2_000_000


class Sandwich(NamedTuple):
    """The fields of a `Covariance` whose root is the inverse's, on the columns of the design.

    With that inverse `B B' + D` and the scores' covariance M, the sandwich is the symmetric part of
    `B (B B' M B + 2 D M B)'`, plus `D M D`.
    """

    partner: Array
    diagonal: Array
    shared: Any = None


def by_row(
    fitted: Fitted, inverse: Inverse, skip: int, power: float, factor: float, dispersion: float
) -> Sandwich:
    """Each observation on its own, its residual divided by `(1 - leverage) ** power`."""
    source, root, outputs = fitted.source, inverse.root, fitted.loss.n_outputs
    design, width = source.design, root.shape[1]

    def scores(block: Block) -> Array:
        """Scaled so that their squares add up over the observations of a row."""
        if not power:
            return scale_rows(fitted.evaluate(block)[1], fitted.counts(block) ** -0.5)
        # A row that is fitted exactly says nothing of its own variance, so it is given the usual one.
        hat = Hat.of(fitted, inverse, block)
        scores = np.einsum("ikj,ij->ik", hat.loadings, hat.inflated(power, np.sqrt(dispersion)))
        return scale_rows(scores if outputs > 1 else scores[:, 0], np.sqrt(fitted.counts(block)))

    def project(block: Block) -> tuple[Array]:
        rows = sum(
            scale_rows(block.design.matvec(root[index::outputs]), score)
            for index, score in enumerate(scores(block).T)
        )
        return (np.dot(np.transpose(rows), rows),)

    if outputs > 1:
        (middle,) = source.reduce(project, width**2, design.row_cost * root.size / design.n_columns)
        return Sandwich(factor * np.dot(root, middle), np.zeros(len(root)))

    def squares(block: Block) -> Array:
        return factor * scores(block) ** 2

    size, cost = design.n_columns * (design.n_columns - skip), design.gram_cost(skip)
    cross, leading = source.reduce(lambda block: block.design.gram(squares(block), skip), size, cost)
    meat = Hessian(cross, leading, True, gram_product(source, squares))
    image, own = times(meat, root, inverse.is_ill_conditioned), inverse.leading**2
    return Sandwich(
        np.dot(root, np.dot(root.T, image)) + 2 * scale_rows(image, own), own**2 * meat.diagonal()
    )


def by_cluster(fitted: Fitted, inverse: Inverse, counts: Sequence[int], factor: float | None) -> Sandwich:
    """The rows' tags number their clusters, of which each grouping has `counts`.

    Several groupings combine by inclusion and exclusion.
    Unless `factor` is None, the part of G clusters is multiplied by it and by `G / (G - 1)`.
    """
    sums, factors = [], []
    for size in range(1, len(counts) + 1):
        for chosen in itertools.combinations(range(len(counts)), size):
            sums.append(_cluster_sums(fitted, list(chosen), [counts[index] for index in chosen]))
            count = sums[-1].shape[0]
            correction = 1.0 if factor is None else factor * count / (count - 1)
            factors.append(np.full(count, correction if size % 2 else -correction))
    scores, weights = sparse.vstack(sums, format="csr"), np.concatenate(factors)

    # The sums are of the user's own columns, by output, so the root takes on the shift.
    design, width = fitted.source.design, inverse.root.shape[1]
    root = inverse.root.reshape(design.n_columns, -1).copy()
    root[-1] -= np.dot(design.shift, root)
    root = root.reshape(design.n_columns, -1, width).swapaxes(0, 1).reshape(-1, width)
    own = sparse.csr_array(scores * inverse.leading**2)
    own.eliminate_zeros()
    middle, image = np.zeros((width, width)), np.zeros(root.shape)
    for start, stop in spans(len(weights), max(1, _TILE // width)):
        projected = scores[start:stop] @ root
        weighted = scale_rows(projected, weights[start:stop])
        middle += np.dot(projected.T, weighted)
        image += own[start:stop].T @ weighted
    partner = np.dot(inverse.root, middle) + 2 * image
    return Sandwich(partner, np.zeros(len(root)), (own, weights) if inverse.leading.any() else None)


def _cluster_sums(fitted: Fitted, groupings: list[int], counts: list[int]) -> Any:
    """A sparse matrix of the scores of each cluster in the crossing of some groupings."""

    def keys(block: Block) -> Array:
        assert block.tags is not None
        return np.ravel_multi_index(tuple(block.tags.T[groupings]), counts)

    source, present = fitted.source, None
    if len(groupings) > 1:
        (found,) = source.without_columns().reduce(lambda block: [[np.unique(keys(block))]])
        present = np.unique(np.concatenate(found))
    count = counts[0] if present is None else len(present)

    def task(block: Block) -> tuple[Any]:
        slope = fitted.evaluate(block)[1]
        codes = keys(block) if present is None else np.searchsorted(present, keys(block))
        places = codes.astype(np.int32), np.arange(len(slope), dtype=np.int32)
        values = block.design.unshifted()
        parts = [
            sparse.csr_array((each, places), shape=(count, len(slope))) @ values
            for each in slope.reshape(len(slope), -1).T
        ]
        return (sparse.hstack(parts, format="csr"),)

    return source.reduce(task, count * min(len(fitted.coef), 100), 20 * source.design.row_cost)[0]
