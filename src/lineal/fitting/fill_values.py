"""Rows that dwarf all others in some columns, as a fill value of 1e20 for a missing number does.

They mislead solvers in two ways:

- If such a row is well predicted, each Newton step moves it further out and gains next to nothing, while its
  curvature hides all other rows. The optimum is that of the other rows.
- If the same rows fill several columns, the differences between those are lost to rounding. So are those
  between the slopes of several classes. No answer in float64 is right then.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from lineal.design.base import SHIFT_SAMPLE
from lineal.design.dense import dense_rows
from lineal.losses.loss import SQUARED_ERROR, Loss
from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, portable
from lineal.runtime.errors import NonFiniteError, SwampedError
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source
from lineal.sources.memory import MemorySource

_FAR = 1e7  # Both as it stands, and times the usual size of its column. Solvers go wrong from about 1e9.
_HUGE = 1e10  # Less is never refused: beside it, the small values may well be the residue of zeros.
_TINY_SLOPE = 1e-11
# Shares of a sum of squares. The root of the first nears the precision at which columns count as collinear.
_LOST, _LOST_BY_CLASS = 1e-25, 1e-16
_MAX_COMPARED = 1000  # Columns.

RowTest = Callable[[Block], Array]
Solver = Callable[[Source, Array], Solution]  # To a tight tolerance, on some rows and from a start.


class FillValues:
    """Judges solutions on one source. Ordinary data takes one product, and for least squares none."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def check(self, coef: Array) -> None:
        """Swamped columns show as slopes of almost zero, so most fits need no look at the rows."""
        slopes, tiny = np.abs(coef[:-1]), _TINY_SLOPE * np.abs(coef).max(initial=1.0)
        if np.count_nonzero(slopes[slopes < tiny]):
            self.refuse_swamped()

    def refuse_swamped(self) -> None:
        if self.far_rows:
            _refuse_swamped(self._source, self.far_rows)

    def corrected(self, solution: Solution, loss: Loss, solve: Solver) -> Solution:
        """The optimum of a loss that can separate, given a solver's claim to it."""
        if not self.far_rows:
            return solution
        rows, solution = _without_free_rows(self._source, loss, self.far_rows, solve, solution)
        _refuse_swamped(rows, self.far_rows, loss)
        if loss.n_outputs > 1 and rows is self._source:  # Far rows that tie classes make steps short.
            closer = solve(rows, solution.coef)
            return closer if closer.converged else solution
        return solution

    @cached_property
    def far_rows(self) -> RowTest | None:
        """A test for the rows that dwarf the others; None if there are none."""
        source, width = self._source, self._source.design.n_columns - 1
        uneven = np.append(1 + np.sqrt(np.arange(width) + 0.5) % 1, 0.0)  # So that fill values do not cancel.

        @portable
        def count_large(block: Block) -> tuple[int]:
            is_small = abs(block.design.matvec(uneven)) < _FAR
            return (block.design.n_rows - int(namespace(is_small).count_nonzero(is_small)),)

        if not width or not source.reduce(count_large)[0]:
            return None
        (squares,) = source.reduce(portable(lambda block: block.design.gram(None, width)[1:]), width)
        if not np.isfinite(squares.sum()):
            raise NonFiniteError
        (columns,) = (squares > _FAR**2).nonzero()
        if not len(columns):
            return None
        usual, probe = _usual_sizes(source, columns), np.zeros(width + 1)
        probe[columns] = (squares[columns] > (_FAR * usual) ** 2) * uneven[columns] / usual
        return (lambda block: abs(block.design.matvec(probe)) > _FAR) if probe.any() else None


def _usual_sizes(source: Source, columns: Array) -> Array:
    """The lower quartile of the different sizes in a few rows, zeros aside. A fill value counts once."""
    few = source.sample(min(SHIFT_SAMPLE, source.n_rows)).select(columns)
    sizes = np.sort(np.abs(dense_rows(few.load().design)[:, :-1]), axis=0)
    sizes = np.sort(sizes * (np.diff(sizes, axis=0, prepend=0) > 0), axis=0)
    usual = sizes[len(sizes) - 1 - np.count_nonzero(sizes, axis=0) * 3 // 4, np.arange(len(columns))]
    if (is_rare := usual == 0).any():
        usual[is_rare] = _geometric_means(source, columns[is_rare])
    return usual


def _geometric_means(source: Source, columns: Array) -> Array:
    """Of the sizes of the entries that are not zero."""

    def task(block: Block) -> list[Array]:
        _, places, values = block.design.select(columns).unshifted_arrays()
        places, logs = places[values != 0], np.log(np.abs(values[values != 0]))
        return [np.bincount(places, each, len(columns) + 1)[:-1].astype(np.float64) for each in (logs, None)]

    logs, counts = source.reduce(task)
    return np.exp(logs / counts)


def _without_free_rows(
    source: Source, loss: Loss, is_far: RowTest, solve: Solver, claim: Solution
) -> tuple[Source, Solution]:
    """Leave out the far rows, and put back those that a solution does not fit for free, until none is left.

    No row has a negative loss, so a solution that fits the absent rows for free is optimal with them.
    Return the rows that stay, and their optimum.
    """
    rows, solution, tests = source, claim, [is_far]
    while n_absent := source.reduce(lambda block: (np.count_nonzero(_passes(tests, block)),))[0]:
        if n_absent == source.n_rows - rows.n_rows:
            return rows, solution
        if n_absent == source.n_rows:
            break
        rows = source.changed(partial(_failing, tuple(tests)))
        try:
            solution = solve(rows, claim.coef)
        except ValueError:  # These rows may hold no event. If more were wrong, the claim would have failed.
            break
        tests.append(partial(_is_free, loss, Objective(source, loss).shaped(solution.coef)))
    return source, claim


def _passes(tests: Sequence[RowTest], block: Block) -> Array:
    return np.all([test(block) for test in tests], axis=0)


def _failing(tests: Sequence[RowTest], rows: MemorySource) -> MemorySource | None:
    return rows.reweighted(1.0 - _passes(tests, rows.load()))


def _is_free(loss: Loss, coef: Array, block: Block) -> Array:
    """Which rows neither pull nor miss. Some links' slopes also underflow far on the wrong side."""
    eta = block.predictor(coef)
    is_flat = np.abs(loss.evaluate(eta, block.y, None)[1]) < 1e-100
    if loss.n_outputs > 1:
        return is_flat.all(axis=1)
    return is_flat & (np.abs(loss.link.inverse(eta) - block.y) < 1e-15)


def _refuse_swamped(source: Source, is_far: RowTest, loss: Loss = SQUARED_ERROR) -> None:
    width = source.design.n_columns - 1

    def squares(block: Block) -> list[Array | float]:
        far = is_far(block).astype(np.float64)
        sums = [block.design.gram(weights, width)[1] for weights in (far, 1 - far)]
        return [*sums, far.sum(), loss.response_sum(block.y, far)]

    of_far, of_rest, count, by_class = source.reduce(squares)
    # Far rows of every class hold all slopes near zero, where there are digits to spare.
    ties_classes = loss.n_outputs > 1 and not by_class.all()
    is_lost = (of_rest > 0) & (of_rest < (_LOST_BY_CLASS if ties_classes else _LOST) * of_far)
    columns = np.flatnonzero(is_lost & (of_far > count * _HUGE**2))
    if not ties_classes and len(columns):
        columns = _dependent(source, is_far, columns[:_MAX_COMPARED])
    if len(columns):
        raise SwampedError(np.isin(np.arange(width + 1), columns))


def _dependent(source: Source, is_far: RowTest, columns: Array) -> Array:
    """Those that are collinear in the far rows."""
    (gram,) = source.reduce(lambda block: block.design.select(columns).gram(1.0 * is_far(block))[:1])
    scale = gram.diagonal()[:-1] ** -0.5
    values, vectors = np.linalg.eigh(gram[:-1, :-1] * scale * scale[:, None])
    return columns[(np.abs(vectors[:, values < 1e-11]) > 1e-5).any(axis=1)]
