"""Solving with a Hessian, however it is conditioned."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import parallel_map, parallel_sum, spans
from lineal.solvers.direct.rank import reveal_rank
from lineal.solvers.hessian import Hessian

_TRUSTED = 1e-11  # With a smaller reciprocal condition number, too few digits of the matrix are left.
_ILL_CONDITIONED = 1e-8
FLOOR = 1e-300
_PARALLEL_SIDE, _STRIP = 3000, 160
_SPARSE = 0.05  # The share of entries below which sparse products beat BLAS.


class Factor:
    """A Cholesky factor after scaling, with the diagonal block eliminated first.

    If the matrix is nearly singular and the design's `shift` is given, to tell the columns' true size,
    its weak directions are measured again through the rows. `solve` is then a pseudo-inverse and
    `null` spans what the data leaves undetermined. Without it, the matrix is damped.

    If only the diagonal of the leading block is known, `solve` is a preconditioner. It is a better one
    when told the `widths` of the factors.
    """

    def __init__(
        self, hessian: Hessian, shift: Array | None = None, damping: float = 0.0, widths: tuple[int, ...] = ()
    ) -> None:
        self._skip, self._is_complete = hessian.skip, hessian.is_complete
        side = hessian.cross.shape[1]
        check_memory(24 * side**2, f"Factorising a matrix of {side:,} columns", "Use fewer columns.")
        self._coupling, trailing = hessian.cross[: self._skip], hessian.cross[self._skip :]
        self._basis: Array | None = None
        self.null: Array | None = None
        diagonal = trailing.diagonal()
        self._scale = 1 / np.sqrt(np.where(diagonal > FLOOR, diagonal, 1.0))
        if self._skip and self._is_complete:
            self._inverse = np.where(hessian.leading > FLOOR, 1 / (hessian.leading * (1 + damping)), 0.0)
            self._coupling = _compressed(self._coupling)
            trailing = trailing - _weighted_square(self._coupling, self._inverse)
        scaled = trailing * self._scale
        scaled *= self._scale[:, None]
        self._root = _cholesky(scaled, damping)
        self.rcond = 0.0 if self._root is None else float(lapack.dpocon(self._root, 1.0)[0])
        if self.rcond < _TRUSTED and shift is not None and self._is_complete and hessian.product:
            self._reveal(hessian, scaled, shift)
        if self._basis is None and self._root is None:
            self._root = damped_cholesky(scaled, max(100 * damping, 1e-12))
        if self._skip and not self._is_complete:
            # Regress the leading columns on the trailing ones, such as the constant, and keep the
            # diagonal of what is left. This centres them without touching their zeros.
            explained = np.einsum("ij,ji->i", self._coupling, self._solve_trailing(self._coupling.T))
            left = (
                np.maximum(hessian.leading - explained, 1e-12 * hessian.leading) + damping * hessian.leading
            )
            self._inverse = np.where(left > FLOOR, 1 / left, 0.0)
            self._together = [
                (levels, self._levels_together(levels, hessian.leading[levels]))
                for levels in level_slices(widths)
                if levels.stop <= self._skip
            ]

    def _levels_together(self, levels: slice, diagonal: Array) -> Array:
        """The direction in which all levels of a factor move against the constant, at unit curvature.

        Only the reference level or the penalty resists that, which the diagonal does not show.
        """
        direction = np.where(diagonal > FLOOR, self._coupling[levels, -1] / diagonal, 0.0)
        image, whole = np.dot(direction, self._coupling[levels]), np.dot(direction * diagonal, direction)
        curvature = whole - np.dot(image, self._solve_trailing(image))
        return direction * (curvature**-0.5 if 1e-9 * whole < curvature < 0.5 * whole else 0.0)

    @property
    def empty(self) -> Array:
        """Which eliminated columns are all zeros. They are flat, but can be too many for `null`."""
        is_empty = np.zeros(self._skip + len(self._scale), bool)
        if self._skip:
            is_empty[: self._skip] = self._inverse == 0
        return is_empty

    @property
    def is_trusted(self) -> bool:
        return self.rcond >= _TRUSTED or self._basis is not None

    @property
    def is_ill_conditioned(self) -> bool:
        """Apart from exact collinearity, which costs no digits."""
        if self._basis is None:
            return self.rcond < _ILL_CONDITIONED
        return bool(np.abs(self._basis / self._scale[:, None]).max(initial=0) ** -2.0 < _ILL_CONDITIONED)

    def solve(self, values: Array) -> Array:
        if not self._skip:
            return self._solve_trailing(values)
        leading, trailing, coupling = values[: self._skip], values[self._skip :], self._coupling
        if self._is_complete:
            trailing = self._solve_trailing(trailing - coupling.T.dot(scale_rows(leading, self._inverse)))
            leading = scale_rows(leading - coupling.dot(trailing), self._inverse)
        else:
            rest = leading - np.dot(coupling, self._solve_trailing(trailing))
            leading = scale_rows(rest, self._inverse)
            for levels, direction in self._together:
                leading[levels] += np.multiply.outer(direction, np.dot(direction, rest[levels]))
            trailing = self._solve_trailing(trailing - np.dot(coupling.T, leading))
        return np.concatenate([leading, trailing])

    def roots(self) -> tuple[Array, Array]:
        """A matrix B and a vector d such that the inverse is `B @ B.T + diag(d**2)`.

        A row x of the design has at most one entry where d is not zero, so its leverage is
        `|x @ B|**2 + (x @ d)**2`.
        """
        basis = self._basis
        if basis is None:
            basis = scale_rows(np.triu(lapack.dtrtri(self._root)[0]), self._scale)
        leading = np.zeros(self._skip + len(basis))
        if self._skip:
            leading[: self._skip] = np.sqrt(self._inverse)
        return self._lift(basis), leading

    def _solve_trailing(self, values: Array) -> Array:
        if self._basis is not None:
            return np.dot(self._basis, np.dot(self._basis.T, values))
        if len(values) == 1 and self._root is not None:
            return values * (self._scale / self._root[0]) ** 2
        return scale_rows(lapack.dpotrs(self._root, scale_rows(values, self._scale))[0], self._scale)

    def _lift(self, directions: Array) -> Array:
        """Complete directions in the trailing columns with the leading entries that best cancel them."""
        if not self._skip:
            return directions
        lifted = np.empty((self._skip + len(directions), directions.shape[1]))
        lifted[self._skip :] = directions

        def fill(span: tuple[int, int]) -> None:
            rows = slice(*span)
            product = self._coupling[rows].dot(lifted[self._skip :])
            np.multiply(product, -self._inverse[rows, None], out=lifted[rows])

        parallel_map(fill, spans(self._skip, max(256, 200_000 // max(1, directions.shape[1]))))
        return lifted

    def _reveal(self, hessian: Hessian, scaled: Array, shift: Array) -> None:
        skip, product, diagonal = self._skip, hessian.product, hessian.diagonal()
        assert product is not None

        def measure(directions: Array) -> tuple[Array, Array, Array]:
            lifted = self._lift(directions)
            image = product(lifted)
            reduced = image[skip:]
            if skip:
                reduced = reduced - self._coupling.T.dot(scale_rows(image[:skip], self._inverse))
            magnitudes = np.sqrt(diagonal + shift**2 * diagonal[-1])
            return reduced, np.dot(np.sqrt(diagonal), np.abs(lifted)), np.dot(magnitudes, np.abs(lifted))

        self._basis, null = reveal_rank(scaled, self._scale, measure)
        if null.shape[1]:
            null = self._lift(null)
            share = scale_rows(np.abs(null), np.sqrt(np.where(diagonal > FLOOR, diagonal, 1.0)))
            self.null = np.where(share > 1e-11 * share.max(axis=0), null, 0.0)


def level_slices(widths: tuple[int, ...]) -> list[slice]:
    """The columns of each factor."""
    return [slice(*span) for span in itertools.pairwise(itertools.accumulate(widths, initial=0))]


def damped_cholesky(matrix: Array, damping: float) -> Array:
    """With as much more damping as it takes."""
    while (root := _cholesky(matrix, damping)) is None:
        damping = max(100 * damping, 1e-12)
        if damping > 1e6:
            raise np.linalg.LinAlgError("The Hessian is not finite.")
    return root


def _cholesky(matrix: Array, damping: float) -> Array | None:
    """The upper factor of a matrix whose entries are at most one. Below its diagonal is garbage."""
    copy = matrix.copy()
    if damping:
        copy.flat[:: len(copy) + 1] += damping
    if len(copy) >= _PARALLEL_SIDE:
        return _cholesky_by_strips(copy)
    root, failed = lapack.dpotrf(copy.T, overwrite_a=True, clean=False)
    return None if failed else root


def _cholesky_by_strips(lower: Array) -> Array | None:
    """In place. Nearly all the work is in updating each strip of columns, and the pool shares that."""

    def update(start: int, stop: int, span: tuple[int, int]) -> None:
        rows = lower[start + span[0] : start + span[1]]
        rows[:, start:stop] -= rows[:, :start] @ lower[start:stop, :start].T

    for start, stop in spans(len(lower), _STRIP):
        parallel_map(functools.partial(update, start, stop), spans(len(lower) - start, 2 * _STRIP))
        root, failed = lapack.dpotrf(lower[start:stop, start:stop].T)
        if failed:
            return None
        lower[start:stop, start:stop] = root.T
        if stop < len(lower):
            lower[stop:, start:stop] = blas.dtrsm(1.0, root, lower[stop:, start:stop].T, trans_a=True).T
    return lower.T


def _compressed(coupling: Array) -> Any:
    """As CSR if that is faster: each level of one long factor meets few levels of another."""
    height, width = coupling.shape
    if width < 256 or np.count_nonzero(sample := coupling[:: 1 + height // 64]) > _SPARSE * sample.size:
        return coupling
    from scipy.sparse import csr_array

    places = np.flatnonzero(coupling != 0)
    starts = np.searchsorted(places, np.arange(height + 1) * width)
    return csr_array((coupling.take(places), places % width, starts), shape=coupling.shape)


def _weighted_square(matrix: Any, weights: Array) -> Array:
    if not isinstance(matrix, np.ndarray):
        roots = matrix.multiply(np.sqrt(weights)[:, None]).tocsr()
        columns = roots.T.tocsr()
        strips = spans(columns.shape[0], 2 * _STRIP)
        return np.concatenate(parallel_map(lambda span: (columns[slice(*span)] @ roots).toarray(), strips))

    def square(span: tuple[int, int]) -> tuple[Array]:
        part = scale_rows(matrix[slice(*span)], np.sqrt(weights[slice(*span)]))
        return (np.dot(part.T, part),)

    return parallel_sum(square, spans(len(matrix), max(1024, 20_000_000 // matrix.shape[1] ** 2)))[0]
