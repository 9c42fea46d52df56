"""Exact leave-one-out errors of ridge regression, for many strengths at about the cost of one.

Leaving a row out divides its residual by one minus its leverage.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space, svd

from lineal.fitting import costs
from lineal.fitting.minimum_norm import finish
from lineal.fitting.routes import is_wide
from lineal.fitting.row_space import RowSpace
from lineal.fitting.settings import Settings
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.memory import check_memory
from lineal.solvers.direct.factor import Factor
from lineal.solvers.direct.least_squares import Moments, least_squares, residuals, target
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

# For a block: residuals by row, strength and target; and leverages per unit of weight, by row and strength.
Fits = Callable[[Block], tuple[Array, Array]]


class LeaveOneOut:
    def __init__(self, source: Source, penalty: Penalty) -> None:
        is_reduced = is_wide(source, penalty, Settings(), costs.MAX_FACTORED)
        self._space = RowSpace(source, penalty) if is_reduced else None
        if self._space:
            source, penalty = self._space.source, self._space.penalty
        skip = costs.exact_skip(source.design, penalty)
        if not costs.can_factor(source.design, skip):
            raise ValueError(
                f"Exact leave-one-out needs at most {costs.MAX_FACTORED:,} rows or as few columns, "
                "apart from the levels of one factor. Pass cv=5 to use folds."
            )
        self._source, self._penalty = source, penalty
        self._interpolates = source.n_rows <= min(source.design.n_columns, costs.MAX_FACTORED) and not skip
        self._moments = Moments.of(source, skip if skip > 4 * (source.design.n_columns - skip) else 0)
        self.moments = None if is_reduced else self._moments  # Of the caller's source.

    def wide_solution(self, strength: float) -> Solution | None:
        """The fit on all rows, if the problem was made square: that is most of the work."""
        if self._space is None:
            return None
        solution = least_squares(self._source, self._moments, self._penalty.scaled(strength))
        return self._space.expand(finish(solution, self._source))

    def errors(self, strengths: Array, keep_residuals: bool = False) -> tuple[Array, Array, Array]:
        """Mean squared errors and their standard errors, by strength and target; and the residuals if asked.

        As in scikit-learn, a row's error is multiplied by its weight, and the mean is over rows.
        """
        source = self._source
        count = source.n_rows * len(strengths) * source.n_targets
        check_memory(16 * count * keep_residuals, f"Keeping {count:,} errors", "Unset store_cv_results.")
        fits = self._by_factor(strengths) if self._moments.gram.skip else self._by_eigenvectors(strengths)

        def task(block: Block) -> tuple[Array, Array, list[Array]]:
            held_out, leverage = fits(block)
            slack = 1 - scale_rows(leverage, block.weights)
            if self._interpolates and not slack.min() > 1e-6 and self._penalty.tikhonov is None:
                held_out, slack = self._without_subtraction(block, strengths)
            held_out /= slack[:, :, None]
            squares = scale_rows((held_out**2).reshape(len(held_out), -1), block.weights)
            return squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares), [held_out] * keep_residuals

        total, total_square, parts = (
            task(source.load())
            if self._interpolates
            else source.reduce(task, row_cost=2 * source.design.gram_cost() + 4 * count / source.n_rows)
        )
        mean = total / source.n_rows
        variance = np.maximum(total_square / source.n_rows - mean**2, 0) / max(1, source.n_rows - 1)
        shape = len(strengths), -1
        return mean.reshape(shape), np.sqrt(variance).reshape(shape), np.concatenate(parts or [[]])

    def _without_subtraction(self, block: Block, strengths: Array) -> tuple[Array, Array]:
        """Residuals and one minus the leverages, for a fit so close that both would cancel.

        Each is a sum over the left singular vectors of the penalised columns, net of the others.
        """
        roots = np.ones(len(block.y)) if block.weights is None else np.sqrt(block.weights)
        ridge = self._penalty.ridge
        columns = scale_rows(block.design.matvec(np.eye(len(ridge))), roots)
        free = columns[:, ridge == 0]
        rest = null_space((free / np.maximum(np.linalg.norm(free, axis=0), 1e-300)).T)
        penalised = np.dot(rest.T, columns[:, ridge > 0] / np.sqrt(ridge[ridge > 0]))
        largest_first = np.argsort(
            -np.linalg.norm(penalised, axis=0)
        )  # This order keeps small values accurate.
        triangle = np.asarray(np.linalg.qr(penalised[:, largest_first].T, mode="r"))
        vectors, values, _ = svd(triangle.T)
        if not values.min(initial=np.inf) > 1e-4 * values.max(initial=0):  # Slower, but it keeps small ones.
            vectors, values, _ = svd(triangle.T, lapack_driver="gesvd")
        vectors = np.dot(rest, vectors)
        shares = strengths / (np.pad(values, (0, vectors.shape[1] - len(values)))[:, None] ** 2 + strengths)
        parts = shares[:, :, None] * np.dot(vectors.T, scale_rows(target(block), roots))[:, None, :]
        return np.tensordot(vectors / roots[:, None], parts, 1), np.dot(vectors**2, shares)

    def _by_eigenvectors(self, strengths: Array) -> Fits:
        """One basis makes the Gram matrix and the penalty diagonal together.

        Whitening by their sum first keeps it accurate when columns differ in scale by many orders.
        """
        moments, middle = self._moments, float(np.exp(np.log(strengths).mean()))
        basis = Factor(moments.gram.plus(self._penalty.scaled(middle)), self._source.design.shift).roots()[0]
        basis[-1] *= self._source.design.constant
        stiffness, rotation = np.linalg.eigh(np.dot(basis.T, self._penalty.gradient(basis)))
        basis = np.dot(basis, rotation)
        stiffness = np.clip(stiffness, 0, 1 / middle)[:, None]
        gains = 1 / (1 - middle * stiffness + strengths * stiffness)
        coefs = (gains[:, :, None] * np.dot(basis.T, moments.correlation)[:, None, :]).reshape(len(gains), -1)

        def fits(block: Block) -> tuple[Array, Array]:
            rotated = block.design.matvec(basis)
            fitted = np.dot(rotated, coefs).reshape(len(rotated), len(strengths), -1)
            np.subtract((target(block) - moments.centre)[:, None, :], fitted, out=fitted)
            return fitted, np.dot(np.square(rotated, out=rotated), gains)

        return fits

    def _by_factor(self, strengths: Array) -> Fits:
        """With a factor of many levels eliminated, a factorisation per strength is cheaper."""
        moments, solved = self._moments, []
        for strength in strengths:
            factor = Factor(moments.gram.plus(self._penalty.scaled(strength)), self._source.design.shift)
            coef = factor.solve(moments.correlation)
            coef[-1] += moments.centre
            solved.append((coef, *factor.roots()))

        def fits(block: Block) -> tuple[Array, Array]:
            leverages = [block_leverage(block, basis, leading) for _, basis, leading in solved]
            return np.stack([residuals(block, coef) for coef, _, _ in solved], axis=1), np.column_stack(
                leverages
            )

        return fits


def block_leverage(block: Block, basis: Array, leading: Array) -> Array:
    """Per unit of weight, from `Factor.roots`."""
    rotated = block.design.matvec(basis)
    return np.einsum("ij,ij->i", rotated, rotated) + block.design.matvec(leading) ** 2
