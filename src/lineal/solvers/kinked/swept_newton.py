"""Proximal Newton without a Hessian: each step is found by sweeps over the columns.

A Gram matrix costs as much as many sweeps to form, and more than the columns to read once they outnumber
the rows. But sweeps crawl on nearly dependent columns, so this gives up when a Hessian would have paid.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.threads import stop_if_cancelled
from lineal.solvers.kinked.anderson import Trend
from lineal.solvers.kinked.column_model import ColumnModel
from lineal.solvers.kinked.column_sweeps import MAX_GROUP
from lineal.solvers.kinked.columns import Columns, SparseColumns
from lineal.solvers.line_search import Point
from lineal.solvers.solution import ROUGH, Solution, Stopping, allowed_imbalance

_MAX_STEPS = 40  # For one strength.
_NOISE = 3e-5  # Of single precision over many sweeps, as a share of the step.
_STALE = 0.03  # A mean relative change of the curvature at which the columns are weighed again.


class SweptNewton:
    """A `Restricted` problem."""

    def __init__(self, store: Columns | SparseColumns, loss: Loss, stopping: Stopping, is_path: bool) -> None:
        self._store, self._loss, self._stopping = store, loss, stopping
        self.growth = 2.5 if is_path else 25.0
        self._model, self._trend = ColumnModel(store, 1 if loss.is_quadratic else 8), Trend()
        self._slopes: list[Array] = []
        self._x = np.empty(0)

    @property
    def columns(self) -> Array:
        return self._store.indices

    @staticmethod
    def suits(loss: Loss, penalty: Penalty) -> bool:
        """Small moves prove little, so each pull must be judged against a threshold."""
        kinks = penalty.kinks
        assert kinks is not None
        if penalty.tikhonov is not None or loss.n_outputs > 1 or not kinks.thresholds()[:-1].all():
            return False
        if not loss.is_closed_form and loss.walls():
            return False
        if kinks.groups is None:
            return True
        is_bounded = np.isfinite(kinks.lower) | np.isfinite(kinks.upper)
        return int(np.bincount(kinks.groups.label).max()) <= MAX_GROUP and not is_bounded.any()

    def grow(self, new: Array, coef: Array) -> None:
        if len(new):
            assert isinstance(self._store, Columns)
            self._store.add(new)
        self._x = np.concatenate([coef[self.columns], coef[-1:]])

    def solve(self, penalty: Penalty, strengths: Sequence[float], is_rough: bool) -> list[Solution]:
        stopping = replace(self._stopping, tol=ROUGH) if is_rough else self._stopping
        self._model.cover(penalty)
        solutions, self._slopes = [], []
        for strength in strengths:
            guess = self._trend.guess(self._x, strength)
            start = self._x if guess is None else penalty.clip(guess)
            if not (solution := self._minimise(penalty, strength, start, stopping)):
                break
            self._x = solution.coef
            self._trend.record(self._x, strength)
            solutions.append(solution)
        return solutions

    def reached(self, size: int) -> Array:
        """Where it gave up, among all columns."""
        coef = np.zeros(size)
        coef[np.append(self.columns, -1)] = self._x
        return coef

    def gradients(self, coefs: Array) -> Array:
        assert isinstance(self._store, Columns)
        return self._store.gradients(np.array(self._slopes))

    def _minimise(self, penalty: Penalty, strength: float, x: Array, stopping: Stopping) -> Solution | None:
        store, model, block, loss = self._store, self._model, self._store.block, self._loss
        eta = block.with_offset(store.combine(x))
        fit, slope, curvature = loss.evaluate(eta, block.y, block.weights)
        value, balance = fit + strength * penalty.value(x), allowed_imbalance(stopping.tol)
        error, spent, is_stale = math.inf, 0.0, not len(model.held)
        for n_steps in range(_MAX_STEPS):
            stop_if_cancelled()
            gradient, goal = store.products(slope), stopping.target(value)
            imbalance, strangers = model.survey(strength, x, gradient)
            # The step balanced its model. Here is also what that missed, which dependent columns share.
            is_done = error <= goal and imbalance <= 30 * balance and not strangers
            if not math.isfinite(value + imbalance) or (spent > 1 and not is_done):
                break
            if is_done or n_steps == stopping.max_iter:
                self._slopes.append(slope)
                return Solution(x, max(n_steps, 1), is_done, witnesses=[Point(x, fit, gradient)])

            if is_stale or np.abs(curvature - model.held).sum() > _STALE * curvature.sum():
                model.hold(curvature)
            goals = goal / 2, balance, _NOISE**2, 0.0 if loss.is_quadratic else 10 / (value + 1e-300)
            target, length, error, cost = model.step(strength, x, gradient, value, goals)
            change, spent = store.combine(target - x), spent + cost
            for _ in range(12):
                fit, new_slope, curvature = loss.evaluate(eta + change, block.y, block.weights)
                new_value = fit + strength * penalty.value(target)
                if new_value <= value + 1e-13 * (abs(value) + stopping.null_value):
                    break
                target, change, error = (x + target) / 2, change / 2, math.inf
            else:
                break
            # What the model did not foresee moves the optimum by no more than `surprise`.
            unforeseen = new_slope - slope - model.held * change
            surprise = np.dot(unforeseen, unforeseen / model.held)
            error += _NOISE**2 * length + surprise
            is_stale = not loss.is_quadratic and surprise > max(_STALE**2 * length, goal)
            self._x = x = target
            value, eta, slope = new_value, eta + change, new_slope
        return None
