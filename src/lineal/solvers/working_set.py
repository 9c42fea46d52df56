"""Sparse solutions among many columns: solve on a few, check them all, and add those that object.

Screening only guesses. A solution is returned once the gradient of every column confirms it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.line_search import Point
from lineal.solvers.objective import Objective
from lineal.solvers.proximal_newton import ProximalNewton
from lineal.solvers.solution import Solution

_GROWTH = 2.5  # Adding sqrt(this * columns) at a time, the Gram matrix costs about as much as the check.
_BATCH = 8  # Strengths checked in one pass, which costs little more than checking one.


class Restricted(Protocol):
    columns: Array

    def grow(self, new: Array, coef: Array) -> None:
        """Take in more columns, and start the next solve from `coef`, which covers all columns."""

    def solve(self, penalty: Penalty) -> Solution:
        """`penalty` and the result are for `columns`, in their order, and then the constant."""

    def gradients(self, coefs: Array) -> Array:
        """The gradient for all columns, at each row of such results."""


class Reselected:
    """Any loss on any storage: select the columns again whenever they change."""

    def __init__(self, objective: Objective, solver: Callable[[Objective, Array], ProximalNewton]) -> None:
        self._objective, self._make_solver = objective, solver
        self.columns = np.empty(0, np.intp)
        self._solver: ProximalNewton | None = None

    def grow(self, new: Array, coef: Array) -> None:
        if len(new) or self._solver is None:
            self.columns = np.union1d(self.columns, new)
            selected = Objective(self._objective.source.select(self.columns), self._objective.loss)
            self._solver = self._make_solver(selected, coef[self._objective.entries(self.columns)])

    def solve(self, penalty: Penalty) -> Solution:
        assert self._solver is not None
        return self._solver.solve(penalty)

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
    """Yield the solution at each strength, until the working set would pass `capacity` coefficients."""
    kinks, outputs = penalty.kinks, objective.n_outputs
    assert kinks is not None
    rounding = 1e-11 * np.abs(start.loss_gradient)

    def pressure(coef: Array, gradient: Array, strength: float) -> Array:
        """Per column, in units of its threshold: above one, it would leave zero."""
        if penalty.tikhonov is not None:
            gradient = gradient + strength * penalty.gradient(coef)
        pressures = kinks.pressure(gradient - np.clip(gradient, -rounding, rounding))[:-outputs]
        return (pressures if outputs == 1 else pressures.reshape(-1, outputs).max(axis=1)) / strength

    coef, done = start.coef, 0
    batch = strengths[:_BATCH]
    score = pressure(coef, start.loss_gradient, batch[-1])
    while batch:
        is_active = coef[:-outputs].reshape(-1, outputs).any(axis=1)
        score[is_active] = np.inf
        score[restricted.columns] = 0
        new = _best(score, int(is_active.sum()))
        if (len(restricted.columns) + len(new)) * outputs > capacity:
            return
        restricted.grow(_with_their_groups(new, penalty, outputs), coef)

        entries = objective.entries(restricted.columns)
        within = penalty.take(entries)
        solutions = [restricted.solve(within.scaled(strength, outputs)) for strength in batch]
        coefs = np.array([solution.coef for solution in solutions])
        full, gradients = np.zeros((len(batch), objective.size)), restricted.gradients(coefs)
        full[:, entries] = coefs
        scores = np.array([pressure(*each) for each in zip(full, gradients, batch, strict=True)])
        scores[:, restricted.columns] = 0

        is_optimal = scores.max(axis=1) <= 1 + 1e-9
        accepted = len(batch) if is_optimal.all() else int(is_optimal.argmin())
        for solution, coef, gradient in zip(solutions[:accepted], full, gradients, strict=False):
            step = None
            if solution.last_step is not None:
                step = np.zeros(objective.size)
                step[entries] = solution.last_step
            yield replace(solution, coef=coef, last_step=step, witnesses=[Point(coef, start.loss, gradient)])
        done, weakest, resume = done + accepted, batch[-1], min(accepted, len(batch) - 1)
        coef, batch = full[resume], strengths[done : done + _BATCH]
        if batch:
            # Gradients shrink nearly in step with the penalty, so pressure grows more slowly than it falls.
            score = scores[resume:].max(axis=0) * np.sqrt(weakest / batch[-1])


def _best(score: Array, n_active: int) -> Array:
    """The columns that must be there, and the likeliest of those near their threshold."""
    candidates, required = np.flatnonzero(score > 0.9), int(np.isinf(score).sum())
    objecting = int((score > 1).sum()) - required
    count = required + min(max(int((_GROWTH * len(score)) ** 0.5), n_active // 2), 2 * objecting + 20)
    if len(candidates) > count:
        candidates = np.sort(candidates[np.argpartition(-score[candidates], count)[:count]])
    return candidates


def _with_their_groups(columns: Array, penalty: Penalty, outputs: int) -> Array:
    assert penalty.kinks is not None
    if (groups := penalty.kinks.groups) is None:
        return columns
    label, in_group = groups.label[:-outputs:outputs], penalty.kinks.in_group()[:-outputs:outputs]
    return np.union1d(columns, np.flatnonzero(in_group & np.isin(label, label[columns])))
