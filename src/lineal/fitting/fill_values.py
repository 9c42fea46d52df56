"""Rows that dwarf all others in some columns, as a fill value of 1e20 for a missing number does.

They mislead solvers in two ways:

- If such a row is well predicted, each Newton step moves it further out and gains next to nothing, while its
  curvature hides all other rows. The optimum is that of the other rows.
- If the same rows fill several columns, the differences between those are lost to rounding. So are those
  between the slopes of several classes. No answer in float64 is right then.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from lineal.design.base import SHIFT_SAMPLE
from lineal.design.dense import dense_rows
from lineal.losses.loss import SQUARED_ERROR, Loss
from lineal.runtime.arrays import Array
from lineal.runtime.devices import portable
from lineal.runtime.errors import NonFiniteError, SwampedError
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source
from lineal.sources.memory import MemorySource

_FAR = 1e7  # Times the usual size of a column. Solvers go wrong from about 1e9.
_TINY_SLOPE = 1e-11
_LOST = 1e-25  # Of a sum of squares. Its root nears the precision at which columns count as collinear.
_LOST_BY_CLASS = 1e-16
_MAX_COMPARED = 1000  # Columns.

RowTest = Callable[[Block], Array]
Solver = Callable[[Source, Array], Solution]  # To a tight tolerance, on some rows and from a start.


class FillValues:
    """Judges solutions on one source. It takes one pass, and none for most least squares fits."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def check(self, slopes: Array) -> None:
        """Refuse swamped columns. They show as slopes of almost zero."""
        sizes = np.abs(slopes)
        if np.count_nonzero(sizes[sizes < _TINY_SLOPE]) and self.is_far:
            _refuse_swamped(self._source, self.is_far)

    def corrected(self, solution: Solution, loss: Loss, solve: Solver) -> Solution:
        """The optimum of a loss that can separate, given a solver's claim to it."""
        if not self.is_far:
            return solution
        rows, solution = _without_free_rows(self._source, loss, self.is_far, solve, solution)
        _refuse_swamped(rows, self.is_far, loss)
        if rows is self._source and (closer := solve(rows, solution.coef)).converged:
            return closer
        return solution

    @cached_property
    def is_far(self) -> RowTest | None:
        """Which rows of a block dwarf the others, unless none does."""
        source, width = self._source, self._source.design.n_columns - 1
        if not width:
            return None
        (squares,) = source.reduce(portable(lambda block: block.design.gram(None, width)[1:]), width)
        if not np.isfinite(squares.sum()):
            raise NonFiniteError
        (columns,) = (squares > _FAR**2).nonzero()
        if not len(columns):
            return None
        usual, probe = _usual_sizes(source, columns), np.zeros(width + 1)
        # Uneven, so that fill values of either sign do not cancel.
        probe[columns] = (squares[columns] > (_FAR * usual) ** 2) * (1 + np.sqrt(columns + 0.5) % 1) / usual
        return (lambda block: abs(block.design.matvec(probe)) > _FAR) if probe.any() else None


def _usual_sizes(source: Source, columns: Array) -> Array:
    """The lower quartile of a few rows' sizes, zeros aside."""
    few = source.sample(min(SHIFT_SAMPLE, source.n_rows)).select(columns)
    sizes = np.sort(np.abs(dense_rows(few.load().design)[:, :-1]), axis=0)
    usual = sizes[len(sizes) - 1 - np.count_nonzero(sizes, axis=0) * 3 // 4, np.arange(len(columns))]
    return np.where(usual > 0, usual, 1.0)


def _count(source: Source, test: RowTest) -> int:
    return int(source.reduce(lambda block: (np.count_nonzero(test(block)),))[0])


def _is_free(loss: Loss, coef: Array, block: Block) -> Array:
    """Which rows neither pull nor miss. Some links' slopes also underflow far on the wrong side."""
    eta = block.predictor(coef)
    is_flat = np.abs(loss.evaluate(eta, block.y, None)[1]) < 1e-100
    if loss.n_outputs > 1:
        return is_flat.all(axis=1)
    return is_flat & (np.abs(loss.link.inverse(eta) - block.y) < 1e-15)


def _without_free_rows(
    source: Source, loss: Loss, is_far: RowTest, solve: Solver, claim: Solution
) -> tuple[Source, Solution]:
    """Leave out the far rows, and put back those that a solution does not fit for free, until none is left.

    No row has a negative loss, so a solution that fits the absent rows for free is optimal with them.
    Return the rows that stay, and their optimum.
    """
    tried: list[Array] = []

    def is_left_out(coefs: tuple[Array, ...], block: Block) -> Array:
        return np.all([is_far(block), *(_is_free(loss, coef, block) for coef in coefs)], axis=0)

    def rest(test: RowTest, rows: MemorySource) -> MemorySource | None:
        return rows.reweighted(1.0 - test(rows.load()))

    found, count = (source, claim), 0
    while left_out := _count(source, test := partial(is_left_out, tuple(tried))):
        if left_out == count:
            return found
        try:
            rows = source.changed(partial(rest, test))
            found, count = (rows, solve(rows, claim.coef)), left_out
        except ValueError:  # The other rows may hold no event at all.
            break
        tried.append(Objective(source, loss).shaped(found[1].coef))
    return source, claim


def _refuse_swamped(source: Source, is_far: RowTest, loss: Loss = SQUARED_ERROR) -> None:
    width = source.design.n_columns - 1

    def squares(block: Block) -> list[Array]:
        far = is_far(block).astype(np.float64)
        sums = [block.design.gram(weights, width)[1] for weights in (far, 1 - far)]
        return [*sums, loss.response_sum(block.y, far)]

    of_far, of_rest, by_class = source.reduce(squares)
    # Far rows of every class hold all slopes near zero, where there are digits to spare.
    is_lost = (of_rest > 0) & (of_rest < _LOST_BY_CLASS * of_far)
    if loss.n_outputs > 1 and not by_class.all() and is_lost.any():
        raise SwampedError(np.append(is_lost, False), _count(source, is_far))
    columns = np.flatnonzero((of_rest > 0) & (of_rest < _LOST * of_far))[:_MAX_COMPARED]
    if len(columns) < 2:
        return
    (gram,) = source.reduce(lambda block: block.design.select(columns).gram(1.0 * is_far(block))[:1])
    scale = of_far[columns] ** -0.5
    values, vectors = np.linalg.eigh(gram[:-1, :-1] * scale * scale[:, None])
    if (is_lost := (np.abs(vectors[:, values < 1e-11]) > 1e-5).any(axis=1)).any():
        raise SwampedError(np.isin(np.arange(width + 1), columns[is_lost]), _count(source, is_far))
