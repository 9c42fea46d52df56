"""The binary problems of a reduction, and the quick ways to solve them when they are small."""

from typing import NamedTuple

import numpy as np

from lineal.classification.rows import less_row, rows_by_class
from lineal.design.dense import dense_rows
from lineal.fitting.settings import Settings
from lineal.losses.families import Binomial
from lineal.losses.formulas import logistic
from lineal.losses.links import Logit
from lineal.losses.loss import ClosedFormLoss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.threads import parallel_map, spans
from lineal.solvers.smooth.small_sparse_newton import MAX_PASS_COST, small_sparse_newton, used_columns
from lineal.solvers.smooth.stacked_newton import MAX_PASSES, Stack, Tile, stacked_newton
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_MAX_WIDTH = 72  # With more columns or more rows per problem, exact Hessians cost more than Python does.
_MAX_WORK = 20_000_000
_MAX_ENTRIES = 30_000_000  # Of the copy of X, and of all Hessians.
_LOGISTIC = ClosedFormLoss(Binomial(), Logit(), logistic)
_TILE_ENTRIES = 150_000


class Dichotomies(NamedTuple):
    """`code[groups[i], j]` is the side that row i takes in problem j: +1, -1, or 0 to stay out.

    Groups are classes. Without them, `code` has a row of +1 and -1 for each row of the data.
    """

    code: Array
    groups: Array | None

    @property
    def n_problems(self) -> int:
        return int(self.code.shape[1])

    def problem(self, index: int) -> tuple[Array | None, Array]:
        """Its rows, or None for all, and their labels as 0 and 1."""
        column = self.code[:, index]
        sides = column if self.groups is None else column.take(self.groups)
        rows = None if column.all() else np.flatnonzero(sides)
        return rows, ((sides if rows is None else sides[rows]) > 0).view(np.uint8)

    def totals(self, weights: Array | None) -> Array:
        """By problem, the weight of the negative side and of the positive."""
        if self.groups is not None:
            weights = np.bincount(self.groups, weights, len(self.code)).astype(np.float64)
        weights = np.ones(len(self.code)) if weights is None else weights
        return np.stack([np.einsum("i,ij->j", weights, self.code == side) for side in (-1, 1)], axis=1)


def solve_small(
    source: Source, dichotomies: Dichotomies, factors: Array, penalty: Penalty, settings: Settings
) -> list[Solution | None]:
    """Logistic regressions, with `factors` on each side's weights. None stands for an unsolved one."""
    width, count, code = source.design.n_columns, dichotomies.n_problems, dichotomies.code
    rows_per_problem = source.n_rows * np.count_nonzero(code) / code.size
    is_ridge = penalty.kinks is None and penalty.tikhonov is None and penalty.ridge[:-1].all()
    if is_ridge and count > 1 and settings.solver == "auto" and settings.iteration_limit >= MAX_PASSES:
        entries = max(source.n_rows * width, count * width**2 / 2, rows_per_problem * count / 8)
        if width <= _MAX_WIDTH and rows_per_problem * width**2 <= _MAX_WORK and entries <= _MAX_ENTRIES:
            return stacked_newton(_stack(source.load(), dichotomies, factors, penalty.ridge), settings.tol)
        if not source.design.is_dense and rows_per_problem * source.design.row_cost <= MAX_PASS_COST:
            return _solve_sparse(source.load(), dichotomies, factors, penalty.ridge, settings.tol)
    return [None] * count


def _stack(block: Block, dichotomies: Dichotomies, factors: Array, ridge: Array) -> Stack:
    (code, groups), width = dichotomies, len(ridge)
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    matrix, tiles = dense_rows(block.design), []
    is_full = groups is None or code.all()  # Every row is in every problem, so a tile may mix classes.
    members = [np.arange(len(block.y))] if groups is None or is_full else rows_by_class(groups, len(code))
    for group, rows in enumerate(members):
        problems = np.arange(dichotomies.n_problems) if is_full else np.flatnonzero(code[group])
        size = _TILE_ENTRIES // max(width * (width + 1) // 2, 2 * len(problems))
        size = max(size, 128, min(2 * len(problems), 1024))  # A tile's Hessians have to be added up.
        for span in spans(len(rows), size):
            part = rows[slice(*span)]
            y = np.empty((len(problems), len(part)), np.uint8)
            if is_full:
                y[:] = code[part if groups is None else groups[part]].T > 0
            else:
                y[:] = code[group, problems, None] > 0
            tiles.append(Tile(np.ascontiguousarray(matrix[part].T), weights[part], problems, y))
    return Stack(tiles, factors, dichotomies.totals(block.weights) * factors, ridge)


def _solve_sparse(
    block: Block, dichotomies: Dichotomies, factors: Array, ridge: Array, tol: float
) -> list[Solution | None]:
    design, totals = block.design, dichotomies.totals(block.weights) * factors
    matrix = less_row(design.unshifted(), design.shift)[:, :-1]
    whole = used_columns(matrix, design.constant)

    def solve(index: int) -> Solution | None:
        rows, labels = dichotomies.problem(index)
        weights = block.weights if rows is None or block.weights is None else block.weights[rows]
        part = whole if rows is None else used_columns(matrix[rows], design.constant)
        start = np.zeros(len(ridge))
        start[-1] = design.constant * np.log(totals[index, 1] / totals[index, 0])
        responses = Block(design, labels, scale_rows(factors[index][labels], weights), None)
        return small_sparse_newton(_LOGISTIC, part, responses, ridge, start, tol, MAX_PASSES)

    return parallel_map(solve, range(dichotomies.n_problems))
