"""Least squares with kinks. The quadratic model is exact, so no step goes back to the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.threads import parallel_map, spans
from lineal.solvers.direct.least_squares import Moments, target
from lineal.solvers.kinked.columns import Columns
from lineal.solvers.kinked.proximal_newton import CentredQuadratic
from lineal.solvers.kinked.quadratic import Quadratic
from lineal.solvers.line_search import Point
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_ENTRIES_AT_ONCE = 4_000_000  # Of the matrix, times strengths: progress and Ctrl-C wait no longer.


class TallLasso:
    """From the moments of all columns."""

    def __init__(self, moments: Moments, start: Array, tol: float) -> None:
        self._model = CentredQuadratic(moments.gram.cross, 1)
        self._origin, self._gradient = np.zeros(len(start)), -moments.correlation[:, 0]
        self._origin[-1] = moments.centre[0]
        self._loss, self._tol = moments.squares[0] / 2, tol
        self._at_zero, self._x = np.zeros(len(start)), start[:-1]
        self._at_zero[:-1] = self._model.centred(self._gradient)

    def solve(self, penalty: Penalty, strengths: Sequence[float]) -> Iterator[Solution]:
        quadratic, x = self._model.quadratic, self._x.copy()
        slopes = self._gradient_at(x) if np.count_nonzero(x) else self._at_zero
        done, at_once = 0, 1 + _ENTRIES_AT_ONCE // (1 + len(x) ** 2)
        while done < len(strengths):
            if len(asked := strengths[done : done + at_once]) > 1 and quadratic.can_follow(x, penalty):
                minima = quadratic.follow(x, slopes[:-1], penalty.take(slice(-1)), asked)
                gradients = np.tile(self._at_zero, (len(minima), 1))
                gradients[:, :-1] += np.dot(minima, quadratic.matrix)
                yield from map(self._solution, self._completed(minima), gradients)
                done, slopes = done + len(minima), self._gradient_at(x)
                if len(minima) == len(asked):
                    continue
            scaled = penalty.scaled(strengths[done]).take(slice(-1))
            x, converged = quadratic.minimise(x, slopes[:-1], scaled, self._tol)
            done, slopes = done + 1, self._gradient_at(x)
            yield self._solution(self._completed(x), slopes, converged)

    def _completed(self, x: Array) -> Array:
        return self._model.completed(x, self._origin, self._gradient)

    def _solution(self, coef: Array, gradient: Array, converged: bool = True) -> Solution:
        return Solution(coef, converged=converged, witnesses=[Point(coef, self._loss, gradient)])

    def _gradient_at(self, x: Array) -> Array:
        gradient = self._at_zero.copy()
        gradient[:-1] += self._model.quadratic.product(x)
        return gradient


class WideLasso:
    """A `Restricted` problem on dense columns, through their Gram matrix."""

    growth = 2.5

    def __init__(self, source: Source, tol: float) -> None:
        self._store, self._tol = Columns(source), tol
        block, self.columns = self._store.block, self._store.indices
        weights, response = scale_rows(np.ones(source.n_rows), block.weights), target(block)[:, 0]
        self._roots, self._shares = np.sqrt(weights), weights * (block.design.constant / source.total_weight)
        self._centre = float(np.dot(self._shares, response))
        self._target = (response - self._centre) * self._roots
        self._x = self._means = self._correlation = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    @property
    def _values(self) -> Array:
        """Centred, and times the roots of the weights."""
        return self._store.values[:-1]

    def grow(self, new: Array, coef: Array) -> None:
        if len(new):
            added = self._store.add(new)
            means = np.dot(added, self._shares)
            added -= means[:, None]
            if self._store.block.weights is not None:
                added *= self._roots
            self.columns, self._means = self._store.indices, np.append(self._means, means)
            self._extend_gram()
        self._x = coef[self.columns]

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        solutions = []
        for strength in strengths:
            scaled = penalty.scaled(strength).take(slice(-1))
            gradient = self._quadratic.product(self._x) - self._correlation
            self._x, converged = self._quadratic.minimise(self._x, gradient, scaled, self._tol)
            intercept = self._centre - np.dot(self._means, self._x)
            solutions.append(Solution(np.append(self._x, intercept), converged=converged))
        return solutions

    def gradients(self, coefs: Array) -> Array:
        return self._store.gradients((np.dot(coefs[:, :-1], self._values) - self._target) * self._roots)

    def _extend_gram(self) -> None:
        values, old, size = self._values, len(self._correlation), len(self.columns)
        if size > len(self._quadratic.matrix):
            grown = np.empty((min(max(2 * size, 1000), self._store.block.design.n_columns),) * 2)
            grown[:old, :old], self._quadratic.matrix = self._quadratic.matrix[:old, :old], grown
        matrix = self._quadratic.matrix

        def fill(pair: tuple[slice, slice]) -> None:
            product = np.dot(values[pair[0]], values[pair[1]].T)
            matrix[pair], matrix[pair[::-1]] = product, product.T

        side = max(200, 8_000_000 // (values.shape[1] * (size - old)))
        before = [slice(*span) for span in spans(old, side)]
        new = [slice(old + start, old + stop) for start, stop in spans(size - old, side)]
        pairs = [(rows, other) for count, rows in enumerate(new, 1) for other in before + new[:count]]
        if size * values.size < 2e7:  # Not worth waking another thread.
            pairs = [(slice(old, size), slice(size))]
        parallel_map(fill, pairs)
        self._correlation = np.append(self._correlation, np.dot(values[old:], self._target))
