"""Columns that one huge entry, such as a fill value of 1e20, hides from Newton's method.

If that row is well predicted, each step moves it a little further out and gains next to nothing. Its
curvature still dwarfs that of all other rows, so the fit seems finished with a coefficient of almost zero.
"""

from collections.abc import Iterator

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, portable
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.sources.base import Block

_ALMOST_ZERO = 1e-8
_STRETCH = 100  # It takes such a row to where its curvature underflows.


def unmasking_start(objective: Objective, coef: Array) -> Array | None:
    """A point as good as `coef` from which the other rows pull on such a column, if there is one."""
    if not objective.loss.can_separate:
        return None
    slopes = coef.ravel()[: -objective.n_outputs]
    (tiny,) = ((slopes != 0) & (np.abs(slopes) < _ALMOST_ZERO)).nonzero()
    if not len(tiny):
        return None
    for part in _decisive(objective, coef.ravel(), np.unique(tiny // objective.n_outputs)):
        point = Point.at(objective, coef.ravel() + _STRETCH * part)
        if (
            np.dot(point.loss_gradient, part) < 0
            and point.loss <= 1.001 * objective.evaluate(coef.ravel())[0]
        ):
            return point.coef
    return None


def _decisive(objective: Objective, coef: Array, columns: Array) -> Iterator[Array]:
    """For each of `columns` that alone takes some row far out, `coef` with zeros elsewhere. By bisection."""
    part = np.zeros((len(coef) // objective.n_outputs, objective.n_outputs))
    part[columns] = coef.reshape(part.shape)[columns]
    shaped = objective.shaped(part.ravel())

    @portable
    def far_rows(block: Block) -> tuple[int]:
        return (int(namespace(block.y).count_nonzero(abs(block.design.matvec(shaped)) > 2)),)

    if not objective.source.reduce(far_rows)[0]:
        return
    if len(columns) == 1:
        yield part.ravel()
        return
    for half in np.array_split(columns, 2):
        yield from _decisive(objective, coef, half)
