"""What every storage offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lineal.runtime.arrays import Array

SHIFT_SAMPLE = 32  # Rows that are enough to see whether a column sits far from zero.


class Design(ABC):
    """Some rows of the model matrix, in memory.

    The last column is the constant: ones, or zeros for a model without an intercept. The others are
    the user's columns minus `shift`, so that no product cancels on a column such as a timestamp.
    Coefficients and row values are float64 vectors, or matrices with one column per output.

    Costs are rough nanoseconds per row on one core. They choose routes and block sizes, and since
    they are not measured at run time, the choice is the same on every machine.
    """

    n_rows: int
    n_columns: int
    shift: Array  # One entry per column, zero for the constant.
    constant: float
    row_cost: float  # Of one `matvec` and one `rmatvec`.
    is_dense = False
    is_in_place = False  # Whether dense rows are read where they lie, with no conversion.
    factor_widths: tuple[int, ...] = ()  # Of the leading runs of columns that exclude each other.

    @abstractmethod
    def block(self, start: int, stop: int) -> Self:
        """Consecutive rows, sharing memory where the storage allows."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """A copy of the given rows."""

    @abstractmethod
    def select(self, columns: Array) -> Self:
        """The given columns, in increasing order, followed by the constant."""

    @abstractmethod
    def matvec(self, coef: Array) -> Array:
        """X @ coef."""

    @abstractmethod
    def rmatvec(self, values: Array) -> Array:
        """X.T @ values."""

    @abstractmethod
    def gram(self, weights: Array | None, skip: int = 0) -> tuple[Array, Array]:
        """Of G = X.T @ diag(weights) @ X, return G[:, skip:] and the diagonal of the rest.

        `skip` is 0, all columns but the constant, or the width of some leading factors.
        Weights are not negative.
        """

    @abstractmethod
    def gram_cost(self, skip: int = 0) -> float: ...

    @abstractmethod
    def unshifted(self) -> Any:
        """These rows as a CSR array, with the user's own values and the constant."""

    def above(self, others: Sequence[Any]) -> Self:
        """These rows, and then those of the `others`. All are copies from `take`."""
        raise NotImplementedError

    def grams(self, weights: Array, skip: int = 0) -> tuple[Array, Array]:
        """`gram` for each column of `weights`, stacked along a first axis."""
        crosses, diagonals = zip(*(self.gram(np.ascontiguousarray(w), skip) for w in weights.T), strict=True)
        return np.stack(crosses), np.stack(diagonals)

    def unshifted_arrays(self) -> tuple[Array, Array, Array]:
        """The starts of the rows, the columns and the values of `unshifted`."""
        matrix = self.unshifted()
        return matrix.indptr, matrix.indices, matrix.data

    def entry_sums(self) -> tuple[Array, Array]:
        """By column: of the entries' squares, and of their magnitudes. Shifted columns may hold anything."""
        entries = abs(self.unshifted())
        return entries.power(2).sum(axis=0), entries.sum(axis=0)

    def matvec_on(self, columns: Array, coef: Array) -> Array:
        """`select(columns).matvec(coef)`, by whichever way is cheaper."""
        full = np.zeros((self.n_columns, *coef.shape[1:]))
        full[columns], full[-1] = coef[:-1], coef[-1]
        return self.matvec(full)

    def row_gram(self, column_weights: Array) -> Array:
        """X @ diag(column_weights) @ X.T, leaving out the constant. Shifted columns weigh zero."""
        matrix = self.unshifted()[:, :-1]
        return (matrix.multiply(column_weights).tocsr() @ matrix.T).toarray()


def typical_rows(n_rows: int, weights: Array | None) -> Array:
    """A few rows at even steps of weight, so that rows of negligible weight do not set the shift."""
    if weights is None:
        return np.arange(0, n_rows, -(-n_rows // SHIFT_SAMPLE))
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(SHIFT_SAMPLE) + 0.5) * (total[-1] / SHIFT_SAMPLE))


def rough_shift(sample: Array, far: float = 4.0) -> Array:
    """The mean of each column that is `far` standard deviations from zero, and zero for the others."""
    sample = sample[:: 1 + min(2, sample.size // 100_000)]
    with np.errstate(all="ignore"):
        sample = sample.astype(np.float64, copy=False)
        # The squares are the variance plus the squared mean, so the test needs no difference.
        is_far = sample.sum(axis=0) ** 2 > far**2 / (1 + far**2) * len(sample) * (sample * sample).sum(axis=0)
        if not np.count_nonzero(is_far):
            return np.zeros(len(is_far))
        # Exact for a constant column, which then becomes exactly zero.
        mean = sample[0] + (sample - sample[0]).sum(axis=0) / len(sample)
    return np.where(is_far, mean, 0.0)
