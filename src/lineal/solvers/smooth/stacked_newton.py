"""Newton's method on many small logistic regressions that share rows.

Together they are one objective with a block-diagonal Hessian. A pass over the rows serves them all
with three matrix products, so Python's share of an iteration is paid once and not once per problem.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.design.dense_loops import pair_products
from lineal.losses.formulas import logistic, summed
from lineal.runtime.arrays import Array
from lineal.runtime.jit import Kernel
from lineal.runtime.threads import for_each
from lineal.solvers.smooth.stacked_cholesky import diagonal_positions, solve_stack
from lineal.solvers.solution import Solution, Stopping

MAX_PASSES = 80
_WEAK_PIVOT = 1e-9


class Tile(NamedTuple):
    """Some rows, and the problems in which they take part."""

    columns: Array  # The design, transposed.
    weights: Array
    problems: Array
    y: Array  # 0 or 1, by problem and row.


class Stack(NamedTuple):
    """By problem and label: `factors` multiply the rows' weights, and `totals` sum the products."""

    tiles: Sequence[Tile]
    factors: Array
    totals: Array
    ridge: Array

    def evaluate(self, coef: Array, is_active: Array) -> tuple[Array, Array, Array]:
        """Each active problem's penalised value, gradient and packed Hessian."""
        count, width = coef.shape
        n_pairs = width * (width + 1) // 2
        value, gradient = 0.5 * np.dot(coef**2, self.ridge), coef * self.ridge
        hessian = np.zeros((count, n_pairs))
        hessian[:, diagonal_positions(width)] = self.ridge

        def task(tile: Tile) -> tuple[Array, ...]:
            chosen = np.flatnonzero(is_active[tile.problems])
            problems = tile.problems[chosen]
            slopes = np.dot(coef[problems], tile.columns)
            curves, values = np.empty_like(slopes), np.empty(len(chosen))
            terms(slopes, tile.y, chosen, tile.weights, self.factors[problems], curves, values)
            if 4 * len(chosen) < width:  # Too few to repay forming the products of all pairs of columns.
                scaled = (curves[:, None] * tile.columns).reshape(-1, len(tile.weights))
                squares = np.dot(scaled, tile.columns.T).reshape(len(chosen), width**2)[:, upper]
            else:
                products = np.empty((n_pairs, len(tile.weights)))
                pair_products(tile.columns, products)
                squares = np.dot(curves, products.T)
            return problems, values, np.dot(slopes, tile.columns.T), squares

        def add(parts: tuple[Array, ...]) -> None:
            for total, part in zip((value, gradient, hessian), parts[1:], strict=True):
                total[parts[0]] += part

        upper = np.flatnonzero(np.tri(width).T)
        terms = _terms()
        for_each(task, [tile for tile in self.tiles if is_active[tile.problems].any()], add)
        return value[is_active], gradient[is_active], hessian[is_active]


def stacked_newton(stack: Stack, tol: float) -> list[Solution | None]:
    """The optimum of each problem, or None for one that needs a more careful solver."""
    count, width = len(stack.totals), len(stack.ridge)
    shares = stack.totals / stack.totals.sum(axis=1, keepdims=True)
    null_value = -(stack.totals * np.log(shares)).sum(axis=1)
    coef, step = np.zeros((count, width)), np.zeros((count, width))
    coef[:, -1] = np.log(shares[:, 1] / shares[:, 0]) * (stack.ridge[-1] == 0)
    value, decrement, length = np.full(count, np.inf), np.zeros(count), np.ones(count)
    n_iter, is_active = np.zeros(count, int), np.ones(count, bool)
    solutions: list[Solution | None] = [None] * count
    diagonal = diagonal_positions(width)

    for _ in range(MAX_PASSES):
        active, trial = np.flatnonzero(is_active), coef - length[:, None] * step
        if not len(active):
            break
        new_value, gradient, hessian = stack.evaluate(trial, is_active)
        wanted = value[active] * (1 + 1e-13) - 1e-4 * length[active] * decrement[active]
        is_better = new_value <= wanted
        length[active[~is_better]] *= 0.3
        is_active[active[~np.isfinite(new_value)]] = False
        moved, gradient, hessian = active[is_better], gradient[is_better], hessian[is_better]
        coef[moved], value[moved], length[moved] = trial[moved], new_value[is_better], 1.0
        n_iter[moved] += 1

        directions = gradient.T.copy()
        is_sound = solve_stack(hessian.T.copy(), directions) > _WEAK_PIVOT
        step[moved], previous = directions.T, decrement[moved]
        decrement[moved] = np.einsum("ij,ji->i", gradient, directions)
        is_active[moved[~is_sound]] = False
        rate = np.where(previous > 0, decrement[moved] / previous, 0.5)
        # While decrements merely shrink, a weakly penalised separator is still on its way out.
        is_settled = (rate <= 0.01) | (decrement[moved] <= 1e-20 * value[moved])
        near = np.flatnonzero(is_sound & is_settled & (decrement[moved] * rate <= tol**2 * value[moved]))
        spreads = _spreads(hessian[near], diagonal)
        for index, its_rate, spread in zip(moved[near].tolist(), rate[near].tolist(), spreads, strict=True):
            stopping = Stopping(tol, MAX_PASSES, null_value[index])
            if stopping.is_met(value[index], decrement[index], its_rate, step[index], coef[index], spread):
                solutions[index] = Solution((coef[index] - step[index])[:, None], int(n_iter[index]))
                is_active[index] = False
    return solutions


def _spreads(packed: Array, diagonal: Array) -> Array:
    """As `Hessian.spread`, up to a factor per problem."""
    with_constant = packed[:, np.append(diagonal[1:] - 1, -1)]
    return np.sqrt(np.maximum(packed[:, diagonal] - with_constant**2 / packed[:, -1:], 0))


@functools.cache
def _terms() -> Kernel:
    evaluate = summed(logistic)

    def stacked_terms(
        etas: Array, y: Array, chosen: Array, weights: Array, factors: Array, curves: Array, values: Array
    ) -> None:
        """Slopes take the place of `etas`."""
        eta, target, weight = np.empty(len(weights)), np.empty(len(weights)), np.empty(len(weights))
        for problem in range(len(etas)):
            labels, negative, positive = y[chosen[problem]], factors[problem, 0], factors[problem, 1]
            for i in range(len(weights)):
                eta[i], target[i] = etas[problem, i], labels[i]
                weight[i] = weights[i] * (positive if labels[i] else negative)
            values[problem] = evaluate(eta, target, weight, 0.0, etas[problem], curves[problem])

    return Kernel(stacked_terms, variant=logistic)
