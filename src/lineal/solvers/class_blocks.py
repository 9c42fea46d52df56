"""A preconditioner for many classes: each one's own block of the Hessian, all solved with at once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.factor import FLOOR, damped_cholesky
from lineal.solvers.hessian import Hessian


class ClassBlocks(NamedTuple):
    """The parts of a `Hessian`, with the classes along a last axis, as they are among the coefficients."""

    leading: Array
    coupling: Array
    trailing: Array
    is_complete: bool

    @classmethod
    def of(cls, hessians: Sequence[Hessian]) -> Self:
        cross, first = np.stack([each.cross for each in hessians], axis=-1), hessians[0]
        leading = np.stack([each.leading for each in hessians], axis=-1)
        return cls(leading, cross[: first.skip], cross[first.skip :], first.is_complete)

    def plus(self, penalty: Penalty) -> Self:
        (skip, count), trailing = self.leading.shape, self.trailing.copy()
        added = penalty.diagonal().reshape(-1, count)
        if penalty.tikhonov is not None and not skip:
            root = penalty.tikhonov[:, ::count]
            trailing += (root.T @ root).toarray()[:, :, None]
            added = penalty.ridge.reshape(-1, count)
        _diagonal(trailing)[:] += added[skip:]
        return self._replace(leading=self.leading + added[:skip], trailing=trailing)

    def among(self, is_free: Array) -> Self:
        """With no curvature in the other coefficients, so that a solve leaves them where they are."""
        above, below = np.split(is_free.reshape(-1, self.leading.shape[1]), [len(self.leading)])
        parts = self.coupling * (above[:, None] & below), self.trailing * (below[:, None] & below)
        return type(self)(self.leading * above, *parts, self.is_complete)


class ClassSolver:
    """As `Factor.solve`. An explicit inverse is accurate enough for a preconditioner."""

    def __init__(self, blocks: ClassBlocks, damping: float = 0.0) -> None:
        leading, coupling, trailing, self._is_complete = blocks
        self._coupling = coupling
        if self._is_complete:
            self._leading = _reciprocal(leading * (1 + damping))
            scaled = np.ascontiguousarray((coupling * np.sqrt(self._leading)[:, None]).T)
            self._trailing = _inverses(trailing.T - scaled @ scaled.mT, _diagonal(trailing).T, damping)
        else:
            self._trailing = _inverses(trailing.T, _diagonal(trailing).T, damping)
            images = coupling * self._trailing.T if len(trailing) == 1 else (self._trailing @ coupling.T).T
            left = leading - np.einsum("imk,imk->ik", coupling, images)
            self._leading = _reciprocal(np.maximum(left, 1e-12 * leading) + damping * leading)

    def __call__(self, values: Array) -> Array:
        """`values` has a row per column of the design and a column per class. It is overwritten."""
        leading, trailing = values[: len(self._leading)], values[len(self._leading) :]
        if self._is_complete:
            trailing[:] = self._solve_trailing(trailing, leading * self._leading)
        leading -= np.einsum(
            "imk,mk->ik", self._coupling, trailing if self._is_complete else self._solve_trailing(trailing)
        )
        leading *= self._leading
        if not self._is_complete:
            trailing[:] = self._solve_trailing(trailing, leading)
        return values

    def _solve_trailing(self, values: Array, leading: Array | None = None) -> Array:
        if leading is not None:
            values = values - np.einsum("imk,ik->mk", self._coupling, leading)
        return (self._trailing @ np.ascontiguousarray(values.T)[:, :, None])[:, :, 0].T


def _diagonal(stack: Array) -> Array:
    """A view that can be written to."""
    return np.einsum("iik->ik", stack)


def _reciprocal(values: Array) -> Array:
    return np.where(values > FLOOR, 1 / values, 0.0)


def _inverses(matrices: Array, diagonals: Array, damping: float) -> Array:
    """Classes come first here. Rows whose entry in `diagonals` is zero stay zero."""
    if matrices.shape[1] == 1:
        return _reciprocal(np.maximum(matrices, 1e-12 * diagonals[:, None]) + damping * diagonals[:, None])
    scales = np.sqrt(_reciprocal(diagonals))
    scales = scales[:, :, None] * scales[:, None, :]
    inverses = np.multiply(matrices, scales, order="C")
    np.einsum("kii->ki", inverses)[:] += diagonals <= FLOOR
    for matrix in inverses:
        matrix[:] = lapack.dpotri(damped_cholesky(matrix, damping), overwrite_c=True)[0]
    upper = np.triu(inverses, 1)
    return (np.triu(inverses) + upper.mT) * scales
