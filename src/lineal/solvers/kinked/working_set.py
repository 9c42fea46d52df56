"""Sparse solutions among many columns: solve on a few, check them all, and add those that object.

Screening only guesses. A solution is returned once the gradient of every column confirms it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.kinked.proximal_newton import ProximalNewton
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution

_NEAR = 0.9  # Under this much pressure, a column is likely to enter soon.
_BATCH = 8  # Strengths checked in one pass, which costs little more than checking one.


class Restricted(Protocol):
    growth: float  # Adding sqrt(this * all columns) at a time costs about as much as a check.

    @property
    def columns(self) -> Array: ...

    def grow(self, new: Array, coef: Array) -> None:
        """Take in more columns, and start the next solve from `coef`, which covers all columns."""

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        """`penalty` and the results are for `columns`, in their order, and then the constant.

        It may give up, and return fewer. A rough result only has to show which columns to add next.
        """

    def gradients(self, coefs: Array) -> Array:
        """The gradient for all columns, at the results of the last solve, which are the rows of `coefs`."""


class Reselected:
    """Any loss on any storage: select the columns again whenever they change."""

    growth = 2.5

    def __init__(self, objective: Objective, solver: Callable[[Objective, Array], ProximalNewton]) -> None:
        self._objective, self._make_solver = objective, solver
        self.columns = np.empty(0, np.intp)
        self._solver: ProximalNewton | None = None

    def grow(self, new: Array, coef: Array) -> None:
        if len(new) or self._solver is None:
            self.columns = np.union1d(self.columns, new)
            selected = Objective(self._objective.source.select(self.columns), self._objective.loss)
            self._solver = self._make_solver(selected, coef[self._objective.entries(self.columns)])

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        assert self._solver is not None
        return [
            self._solver.solve(penalty.scaled(each, self._objective.n_outputs), is_rough)
            for each in strengths
        ]

    def gradients(self, coefs: Array) -> Array:
        shaped = coefs.reshape(len(coefs), len(self.columns) + 1, -1)
        is_used = np.append(shaped[:, :-1].any(axis=(0, 2)), True)
        return self._objective.gradients(
            self.columns[is_used[:-1]], shaped[:, is_used].reshape(len(coefs), -1)
        )


def working_set_path(
    objective: Objective,
    penalty: Penalty,
    strengths: Sequence[float],
    start: Point,
    restricted: Restricted,
    capacity: int,
) -> Iterator[Solution]:
    """Yield the solution at each strength, until `restricted` gives up or would outgrow `capacity`."""
    kinks, outputs = penalty.kinks, objective.n_outputs
    assert kinks is not None
    rounding = 1e-11 * np.abs(start.loss_gradient)

    def pressure(coefs: Array, gradients: Array, strengths: Sequence[float]) -> Array:
        """By strength and column, in units of the threshold: above one, it would leave zero."""
        column = np.reshape(strengths, (-1, 1))
        if penalty.tikhonov is not None:
            gradients = gradients + column * penalty.gradient(coefs.T).T
        pressures = kinks.pressure(gradients, rounding)
        pressures *= 1 / column
        if outputs > 1:
            pressures = pressures.reshape(len(column), -1, outputs).max(axis=2)
        return pressures[:, :-1]

    coef, done, weakest = start.coef, 0, _batch(strengths[:_BATCH])[-1]
    score = pressure(coef[None], start.loss_gradient[None], [weakest])[0]
    while done < len(strengths):
        is_active = coef[:-outputs].reshape(-1, outputs).any(axis=1)
        score[is_active] = np.inf
        score[restricted.columns] = 0
        room = max(int((restricted.growth * len(score)) ** 0.5), int(is_active.sum()) // 2)
        if len(restricted.columns) and len(strengths) == 1 and objective.source.design.is_dense:
            room = max(room, objective.source.n_rows // (8 * outputs))  # With rows to spare, most will stay.
        for count in (4 * _BATCH, 3 * _BATCH, 2 * _BATCH, _BATCH):  # As far ahead as there is room for.
            batch = _batch(strengths[done : done + count])
            # Gradients shrink nearly in step with the penalty, so pressure grows more slowly than it falls.
            growth = (weakest / batch[-1]) ** 0.5
            if done and np.count_nonzero(score > _NEAR / growth) <= room:
                break
        new = _best(score * growth, room)
        is_rough = len(batch) == 1 and int((score > 1).sum()) > len(new)
        if (len(restricted.columns) + len(new)) * outputs > capacity:
            return
        restricted.grow(_with_their_groups(new, penalty, outputs), coef)

        entries = objective.entries(restricted.columns)
        if not (solutions := restricted.solve(penalty.take(entries), batch, is_rough)):
            return
        batch, coefs = batch[: len(solutions)], np.array([solution.coef for solution in solutions])
        full, gradients = np.zeros((len(batch), objective.size)), restricted.gradients(coefs)
        full[:, entries] = coefs
        scores = pressure(full, gradients, batch)
        scores[:, restricted.columns] = 0

        is_optimal = (scores.max(axis=1) <= 1 + 1e-9) & (not is_rough)
        accepted = len(batch) if is_optimal.all() else int(is_optimal.argmin())
        for solution, coef, gradient in zip(solutions[:accepted], full, gradients, strict=False):
            if (step := solution.last_step) is not None:
                solution.last_step = np.zeros(objective.size)
                solution.last_step[entries] = step
            solution.coef, solution.witnesses = coef, [Point(coef, start.loss, gradient)]
            yield solution
        done, weakest, resume = done + accepted, batch[-1], min(accepted, len(batch) - 1)
        coef, score = full[resume], scores[resume:].max(axis=0)


def _batch(strengths: Sequence[float]) -> list[float]:
    """Across a wide range, too many columns would come unforeseen."""
    return [strength for strength in strengths if strength >= strengths[0] / 4]


def _best(score: Array, room: int) -> Array:
    """The columns that must be there, and the likeliest of those near their threshold."""
    candidates, required = np.flatnonzero(score > _NEAR), int(np.isinf(score).sum())
    objecting = int((score > 1).sum()) - required
    count = required + min(room, 2 * objecting + 20)
    if len(candidates) > count:
        candidates = np.sort(candidates[np.argpartition(-score[candidates], count)[:count]])
    return candidates


def _with_their_groups(columns: Array, penalty: Penalty, outputs: int) -> Array:
    """The members of each group come side by side."""
    assert penalty.kinks is not None
    if (groups := penalty.kinks.groups) is None:
        return columns
    label, in_group = groups.label[:-outputs:outputs], penalty.kinks.in_group()[:-outputs:outputs]
    columns = np.union1d(columns, np.flatnonzero(in_group & np.isin(label, label[columns])))
    return columns[np.argsort(label[columns], kind="stable")]
