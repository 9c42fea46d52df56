"""Least squares with kinks. The quadratic model is exact, so no step goes back to the rows."""

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.threads import parallel_map, parallel_sum, spans
from lineal.solvers.least_squares import Moments, response_centre
from lineal.solvers.line_search import Point
from lineal.solvers.proximal_newton import CentredQuadratic
from lineal.solvers.quadratic import Quadratic
from lineal.solvers.solution import Solution
from lineal.sources.base import Source


class TallLasso:
    """From the moments of all columns."""

    def __init__(self, moments: Moments, start: Array, tol: float) -> None:
        self._model = CentredQuadratic(moments.gram.cross, 1)
        self._origin, self._gradient = np.zeros(len(start)), -moments.correlation[:, 0]
        self._origin[-1] = moments.centre[0]
        self._moments, self._coef, self._tol = moments, start, tol

    def solve(self, penalty: Penalty) -> Solution:
        self._coef, _, converged = self._model.minimise(
            self._origin, self._gradient, penalty, self._tol, self._coef
        )
        gradient = self._gradient + np.dot(self._moments.gram.cross, self._coef - self._origin)
        witness = Point(self._coef, self._moments.squares[0] / 2, gradient)
        return Solution(self._coef, converged=converged, witnesses=[witness])


class WideLasso:
    """On a growing set of dense columns, with their Gram matrix and its factor kept as it grows."""

    def __init__(self, source: Source, tol: float) -> None:
        self._block = block = source.load()
        self._roots = np.ones(source.n_rows) if block.weights is None else np.sqrt(block.weights)
        self._mean_weights = self._roots * (block.design.constant / source.total_weight)
        self._centre = response_centre(source)[0]
        self._target = (block.y - self._centre - (0 if block.offset is None else block.offset)) * self._roots
        self._tol = tol
        self.columns = np.empty(0, np.intp)
        self._x = self._means = self._correlation = np.empty(0)
        self._values = np.empty(
            (0, source.n_rows)
        )  # One row per column: centred, times the roots of weights.
        self._quadratic = Quadratic(np.empty((0, 0)))

    def grow(self, new: Array, coef: Array) -> None:
        old, size, n_rows = len(self.columns), len(self.columns) + len(new), len(self._roots)
        if size > len(self._values):
            room = min(max(2 * size, 1024), self._block.design.n_columns)
            values, matrix = np.empty((room, n_rows)), np.empty((room, room))
            values[:old], matrix[:old, :old] = self._values[:old], self._quadratic.matrix[:old, :old]
            self._values, self._quadratic.matrix = values, matrix
        values, matrix = self._values, self._quadratic.matrix
        added = values[old:size]

        def gather(span: tuple[int, int]) -> None:
            rows = self._block.design.block(*span).select(new)
            added[:, slice(*span)] = rows.tile(self._roots[slice(*span)])[:, :-1].T  # type: ignore[attr-defined]

        def multiply(span: tuple[int, int]) -> None:
            product = np.dot(added, values[slice(*span)].T)
            matrix[old:size, slice(*span)] = product
            matrix[span[0] : min(span[1], old), old:size] = product[:, : max(0, old - span[0])].T

        if len(new):
            parallel_map(gather, spans(n_rows, max(64, 60_000 // len(new))))
            means = np.dot(added, self._mean_weights)
            if not np.isfinite(means.sum()):
                raise NonFiniteError
            added -= np.outer(means, self._roots)
            parallel_map(multiply, spans(size, max(64, 20_000_000 // added.size)))
            self.columns, self._means = np.append(self.columns, new), np.append(self._means, means)
            self._correlation = np.append(self._correlation, np.dot(added, self._target))
        self._x = coef[self.columns]

    def solve(self, penalty: Penalty) -> Solution:
        gradient = self._quadratic.product(self._x) - self._correlation
        self._x, converged = self._quadratic.minimise(
            self._x, gradient, penalty.take(np.arange(len(self._x))), self._tol
        )
        return Solution(np.append(self._x, self._centre - np.dot(self._means, self._x)), converged=converged)

    def gradients(self, coefs: Array) -> Array:
        design, size = self._block.design, len(self.columns)
        slopes = ((np.dot(coefs[:, :size], self._values[:size]) - self._target) * self._roots).T

        def product(span: tuple[int, int]) -> tuple[Array]:
            part = slopes[slice(*span)]
            return (design.block(*span).rmatvec(part if len(coefs) > 1 else part.ravel()),)

        pieces = spans(design.n_rows, max(64 * min(len(coefs), 4), int(2e6 / design.row_cost)))
        return parallel_sum(product, pieces)[0].reshape(design.n_columns, -1).T.copy()
