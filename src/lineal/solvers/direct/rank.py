"""Telling collinear columns from merely ill-conditioned ones.

Forming X.T @ X squares the condition number, so both look singular in it. Here the directions that
look singular are multiplied by X itself, which shows their true length, and are then orthogonalised
against the others. This is Cholesky QR repeated on the weak directions only: it is as accurate as a
QR factorisation, but needs only sums over rows, and leaves sparse columns sparse.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from lineal.runtime.arrays import Array, scale_rows

_WEAK = 1e-8  # A pivot below this has lost half its digits.
_ROUNDING = 1e-14  # A combination this much shorter than its terms is zero but for the data's rounding.
_MAX_ROUNDS = 12


def reveal_rank(
    scaled: Array, scale: Array, measure: Callable[[Array], tuple[Array, Array, Array]]
) -> tuple[Array, Array]:
    """Return B with `B.T @ H @ B = I`, and N with `H @ N = 0`, that together span everything.

    `scaled` is H with its rows and columns multiplied by `scale`. For a matrix of directions, `measure`
    returns H times them, and the total length of the terms in each: as stored, and before any shift.
    """
    strong, weak = _split(scaled, _WEAK)
    basis, weak = scale_rows(strong, scale), scale_rows(weak, scale)
    nulls = []
    for _ in range(_MAX_ROUNDS):
        if not weak.shape[1]:
            break
        image, terms, unshifted_terms = measure(weak)
        overlap = np.dot(basis.T, image)
        gram = np.dot(weak.T, image)
        length = np.sqrt(np.abs(gram.diagonal()))
        gram -= np.dot(overlap.T, overlap)
        weak = weak - np.dot(basis, overlap)
        noise = 1e-15 * terms * length
        is_null = np.abs(gram.diagonal()) + noise <= (_ROUNDING * unshifted_terms) ** 2
        is_clear = ~is_null & (gram.diagonal() > 30 * noise)
        nulls.append(weak[:, is_null])
        clear, weak = weak[:, is_clear] / length[is_clear], weak[:, ~is_null & ~is_clear]
        if is_clear.any():
            gram = gram[np.ix_(is_clear, is_clear)] / np.outer(length[is_clear], length[is_clear])
            threshold = np.clip(100 * (noise[is_clear] / length[is_clear] ** 2).max(), _WEAK, 0.1)
            strong, rest = _split((gram + gram.T) / 2, threshold)
            basis, weak = np.hstack([basis, np.dot(clear, strong)]), np.hstack([weak, np.dot(clear, rest)])
    return basis, np.hstack([*nulls, weak])


def _split(matrix: Array, threshold: float) -> tuple[Array, Array]:
    """By pivoted Cholesky: an orthonormal basis of the strong columns, and what is left of the others."""
    size = len(matrix)
    if matrix.diagonal().max() <= threshold:
        return np.empty((size, 0)), np.eye(size)
    root, order, rank, _ = lapack.dpstrf(matrix.T, tol=threshold)
    inverse = np.triu(lapack.dtrtri(root[:rank, :rank])[0])
    strong, weak = np.zeros((size, rank)), np.zeros((size, size - rank))
    strong[order[:rank] - 1] = inverse
    weak[order[:rank] - 1] = -np.dot(inverse, root[:rank, rank:])
    weak[order[rank:] - 1] = np.eye(size - rank)
    return strong, weak
