"""Least squares with kinks. The quadratic model is exact, so no step goes back to the rows."""

from collections.abc import Sequence

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.threads import parallel_map, spans
from lineal.solvers.direct.least_squares import Moments, target
from lineal.solvers.kinked.anderson import Trend
from lineal.solvers.kinked.column_sweeps import ColumnSweeps
from lineal.solvers.kinked.columns import Columns
from lineal.solvers.kinked.proximal_newton import CentredQuadratic
from lineal.solvers.kinked.quadratic import Quadratic
from lineal.solvers.line_search import Point
from lineal.solvers.solution import ROUGH, Solution
from lineal.sources.base import Source

_SMALL = 20_000  # Entries of a working set whose Gram matrix costs less than a few sweeps.


class TallLasso:
    """From the moments of all columns."""

    def __init__(self, moments: Moments, start: Array, tol: float) -> None:
        self._model = CentredQuadratic(moments.gram.cross, 1)
        self._origin, self._gradient = np.zeros(len(start)), -moments.correlation[:, 0]
        self._origin[-1] = moments.centre[0]
        self._loss, self._tol = moments.squares[0] / 2, tol
        self._at_zero = np.append(self._model.centred(self._gradient), 0.0)
        self._x = start[:-1]
        self._slopes = self._gradient_at(self._x)

    def solve(self, penalty: Penalty) -> Solution:
        quadratic = self._model.quadratic
        self._x, converged = quadratic.minimise(
            self._x, self._slopes[:-1], penalty.take(slice(-1)), self._tol
        )
        coef, self._slopes = (
            self._model.completed(self._x, self._origin, self._gradient),
            self._gradient_at(self._x),
        )
        return Solution(coef, converged=converged, witnesses=[Point(coef, self._loss, self._slopes)])

    def _gradient_at(self, x: Array) -> Array:
        gradient = self._at_zero.copy()
        gradient[:-1] += self._model.quadratic.product(x)
        return gradient


class WideLasso:
    """A `Restricted` problem on dense columns: by sweeps over them, or else through their Gram matrix."""

    def __init__(self, source: Source, penalty: Penalty, n_strengths: int, tol: float) -> None:
        assert penalty.kinks is not None
        self._store, self._tol, self._is_path = Columns(source), tol, n_strengths > 1
        # Along a lasso's path, an updated factor beats any number of sweeps.
        may_sweep = ColumnSweeps.suits(penalty) and (penalty.kinks.groups is not None or not self._is_path)
        self.growth = 25.0 if may_sweep and not self._is_path else 2.5
        block, self.columns = self._store.block, self._store.indices
        weights, response = scale_rows(np.ones(source.n_rows), block.weights), target(block)[:, 0]
        self._roots, self._shares = np.sqrt(weights), weights * (block.design.constant / source.total_weight)
        self._centre = float(np.dot(self._shares, response))
        self._target = (response - self._centre) * self._roots
        self._x = self._means = self._correlation = np.empty(0)
        self._quadratic, self._trend = Quadratic(np.empty((0, 0))), Trend()
        self._sweeps = ColumnSweeps(self._target) if may_sweep else None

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
        self._x = coef[self.columns]

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        solutions = []
        for strength in strengths:
            scaled = penalty.scaled(strength).take(slice(-1))
            converged = self._sweep(scaled, is_rough) or self._solve_by_gram(scaled)
            self._trend.record(self._x)
            intercept = self._centre - np.dot(self._means, self._x)
            solutions.append(Solution(np.append(self._x, intercept), converged=converged))
        return solutions

    def gradients(self, coefs: Array) -> Array:
        return self._store.gradients((np.dot(coefs[:, :-1], self._values) - self._target) * self._roots)

    def _sweep(self, penalty: Penalty, is_rough: bool) -> bool:
        """Whether sweeps were worth trying, and converged."""
        size, n_rows = self._values.shape
        is_tall = self._is_path and n_rows > max(2.5 * size, 1e6 / max(size, 1))
        if self._sweeps is None or size * n_rows < _SMALL or is_tall:
            return False
        assert penalty.kinks is not None
        self._sweeps.cover(self._values, penalty.kinks)
        guess = self._trend.guess(self._x) if self._is_path else None
        self._x = self._x.copy() if guess is None else penalty.clip(guess)
        tol = ROUGH if is_rough else self._tol * (1e-2 if penalty.kinks.groups is None else 1)
        if not self._sweeps.minimise(penalty, self._x, tol, 100 + size**2 // (10 * n_rows)):
            self._sweeps = None
        return self._sweeps is not None

    def _solve_by_gram(self, penalty: Penalty) -> bool:
        if len(self._correlation) < len(self.columns):
            self._extend_gram()
        gradient = self._quadratic.product(self._x) - self._correlation
        self._x, converged = self._quadratic.minimise(self._x, gradient, penalty, self._tol)
        return converged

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
