"""The covariance of a model's estimates, in a form that stays small when a factor has many levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array

_ESTIMABLE = 1e-8  # What may be left of a combination along a flat direction, as a share of its terms.


@dataclass(frozen=True)
class Covariance:
    """The symmetric part of `root @ partner.T`, plus `diag(diagonal)`, plus `shared`.

    There is a row per estimate, in the order of the summary. `root` has a column for each coefficient
    outside the widest factor; that factor's own part is in `diagonal`, or with clusters in `shared`.
    An estimate whose variance is unknown has NaN in `diagonal`.
    """

    name: str
    df: float | None  # Of Student's distribution; None for the normal.
    root: Array
    diagonal: Array
    null: Array  # Columns: directions that the data does not determine.
    is_void: Array  # Estimates whose column is all zeros.
    partner: Array | None = None  # None stands for `root`.
    shared: Any = None  # A sparse matrix with a row per cluster, and a factor for each of those rows.
    n_targets: int = 1  # What the matrix holds between one target and another means nothing.

    @classmethod
    def of_targets(cls, parts: Sequence[Any]) -> "Covariance":
        """The covariances of several targets on one design, one below the other."""
        from scipy import sparse

        first, shared = parts[0], None
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("root", "diagonal", "null", "is_void", "partner")
            if getattr(first, name) is not None
        }
        if first.shared is not None:
            shared = sparse.hstack([part.shared[0] for part in parts], format="csr"), first.shared[1]
        return cls(first.name, first.df, **arrays, shared=shared, n_targets=len(parts))

    @property
    def is_estimable(self) -> Array:
        return ~(self.null.any(axis=1) | self.is_void)

    def variances(self) -> Array:
        """Of each estimate; NaN for those that are not estimable."""
        variances = row_products(self.root, self.partner) + self.diagonal
        if self.shared is not None:
            scores, factors = self.shared
            variances += factors @ scores.power(2)
        return np.where(self.is_estimable, variances, np.nan)

    def of(self, combinations: Any) -> Array:
        """The covariance matrix of `combinations @ estimates`, for a dense or a sparse matrix."""
        root = combinations @ self.root
        matrix = root @ (root if self.partner is None else combinations @ self.partner).T
        matrix += (combinations * np.nan_to_num(self.diagonal)) @ combinations.T
        matrix[abs(combinations) @ np.isnan(self.diagonal) > 0] = np.nan
        if self.shared is not None:
            scores, factors = self.shared
            projected = combinations @ scores.T
            matrix += (projected * factors) @ projected.T
        return (matrix + matrix.T) / 2

    def determines(self, combinations: Array) -> Array:
        """Whether each row of a matrix is a combination that the data determines."""
        sizes = np.abs(combinations)
        return is_determined(combinations @ self.null, sizes @ np.abs(self.null), sizes @ self.is_void)


def row_products(root: Array, partner: Array | None) -> Array:
    return np.einsum("ij,ij->i", root, root if partner is None else partner)


def is_determined(along_null: Array, terms: Array, on_void: Array) -> Array:
    return (np.abs(along_null) <= _ESTIMABLE * terms).all(axis=1) & (on_void == 0)
