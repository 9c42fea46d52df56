"""Least squares with kinks. The quadratic model is exact, so no step goes back to the rows."""

from itertools import pairwise

import numpy as np

from lineal.design.dense import Dense
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.jit import kernel
from lineal.runtime.threads import parallel_sum, spans
from lineal.solvers.least_squares import Moments, response_centre
from lineal.solvers.line_search import Point
from lineal.solvers.proximal_newton import CentredQuadratic
from lineal.solvers.quadratic import Quadratic
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source


class TallLasso:
    """From the moments of all columns."""

    def __init__(self, moments: Moments, start: Array, tol: float) -> None:
        self._model = CentredQuadratic(moments.gram.cross, 1)
        self._origin, self._gradient = np.zeros(len(start)), -moments.correlation[:, 0]
        self._origin[-1] = moments.centre[0]
        self._moments, self._coef, self._tol = moments, start, tol

    def solve(self, penalty: Penalty) -> Solution:
        self._coef, converged = self._model.minimise(
            self._origin, self._gradient, penalty, self._tol, self._coef
        )
        gradient = self._gradient + np.dot(self._moments.gram.cross, self._coef - self._origin)
        witness = Point(self._coef, self._moments.squares[0] / 2, gradient)
        return Solution(self._coef, converged=converged, witnesses=[witness])


class _Rows:
    """Some dense rows, with a copy of the working set's columns: one tile per time that it grew."""

    def __init__(self, block: Block, start: int, stop: int, centre: float) -> None:
        self.design, rows = block.design.block(start, stop), slice(start, stop)
        self.roots = np.ones(stop - start) if block.weights is None else np.sqrt(block.weights[rows])
        self.target = (
            block.y[rows] - centre - (0 if block.offset is None else block.offset[rows])
        ) * self.roots
        self.tiles: list[Array] = []  # Times the roots of the weights. Each ends with the constant.

    def add(self, columns: Array) -> tuple[Array, ...]:
        """The new tile's products with the target, with each earlier tile, and with itself."""
        selected = self.design.select(columns)
        assert isinstance(selected, Dense)
        self.tiles.append(new := selected.tile(self.roots))
        return np.dot(self.target, new), *(np.dot(new.T, tile) for tile in self.tiles)

    def gradients(self, parts: list[Array], intercepts: Array) -> tuple[Array]:
        residuals = np.outer(intercepts, self.design.constant * self.roots) - self.target
        for part, tile in zip(parts, self.tiles, strict=True):
            residuals += np.dot(part, tile.T)
        residuals *= self.roots
        return (self.design.rmatvec(residuals.T if len(residuals) > 1 else residuals[0]),)


class WideLasso:
    """On a growing set of dense columns, with their Gram matrix and its factor kept as it grows."""

    def __init__(self, source: Source, tol: float) -> None:
        block, self._centre = source.load(), response_centre(source)[0]
        self._pieces = [_Rows(block, *span, self._centre) for span in spans(source.n_rows, 512)]
        self._weight, self._width, self._tol = source.total_weight, source.design.n_columns, tol
        self.columns = np.empty(0, np.intp)
        self._edges = [0]
        self._x = self._means = self._correlation = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    def grow(self, new: Array, coef: Array) -> None:
        if len(new):
            old, size = len(self.columns), len(self.columns) + len(new)
            if size > len(self._quadratic.matrix):
                grown = np.empty((min(max(2 * size, 1024), self._width),) * 2)
                grown[:old, :old], self._quadratic.matrix = self._quadratic.matrix[:old, :old], grown
            correlation, *products = parallel_sum(lambda rows: rows.add(new), self._pieces)
            sums = products[-1][:-1, -1]
            if not np.isfinite(products[-1].trace()):
                raise NonFiniteError
            self.columns, self._edges = np.append(self.columns, new), [*self._edges, size]
            self._means = np.append(self._means, sums / self._weight)
            self._correlation = np.append(
                self._correlation, correlation[:-1] - correlation[-1] * self._means[old:]
            )
            for product, (start, stop) in zip(products, pairwise(self._edges), strict=True):
                _store_centred(product, sums.copy(), self._means, old, start, stop, self._quadratic.matrix)
        self._x = coef[self.columns]

    def solve(self, penalty: Penalty) -> Solution:
        gradient = self._quadratic.product(self._x) - self._correlation
        self._x, converged = self._quadratic.minimise(self._x, gradient, penalty.take(slice(-1)), self._tol)
        return Solution(np.append(self._x, self._centre - np.dot(self._means, self._x)), converged=converged)

    def gradients(self, coefs: Array) -> Array:
        parts = [np.pad(coefs[:, start:stop], ((0, 0), (0, 1))) for start, stop in pairwise(self._edges)]
        (total,) = parallel_sum(lambda rows: rows.gradients(parts, coefs[:, -1] - self._centre), self._pieces)
        return np.ascontiguousarray(total.reshape(self._width, -1).T)


@kernel
def _store_centred(
    product: Array, sums: Array, means: Array, row: int, start: int, stop: int, matrix: Array
) -> None:
    for first in range(
        0, len(sums), 8
    ):  # Eight rows at a time, so that the mirrored writes fill cache lines.
        for b in range(stop - start):
            for a in range(first, min(first + 8, len(sums))):
                matrix[row + a, start + b] = matrix[start + b, row + a] = (
                    product[a, b] - sums[a] * means[start + b]
                )
