"""A loss's quadratic model, held as a weighted copy of the columns in place of a Hessian.

Sweeps are bound by memory, so a dense copy is in single precision. It only ever gives the change of a
gradient that was computed in full.
"""

import math
from typing import NamedTuple

import numpy as np

from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.jit import kernel
from lineal.solvers.kinked.column_sweeps import (
    LEAN,
    LIMIT,
    LOWER,
    MEAN,
    METRIC,
    NORM,
    PRESSURE,
    RIDGE,
    UNIT,
    UPPER,
    descend,
    products,
)
from lineal.solvers.kinked.columns import Columns, SparseColumns
from lineal.solvers.kinked.jacobi import diagonalise

_CROWD = 100  # Blocks that may enter in one step, beside as many as are in the model.
_MAX_SWEEPS = 100  # For one step.
_NEAR = 0.95  # Blocks at zero under less pressure than this take no part in a step.


class Step(NamedTuple):
    target: Array
    length: float  # Squared, in the model's metric, as is the error.
    error: float
    cost: float  # As a share of what solving by Gram matrices would take.


class ColumnModel:
    """Least squares under the `held` weights. A block is weighed when a step first needs it."""

    def __init__(self, store: Columns | SparseColumns, n_grams: int) -> None:
        """Without sweeps, a fit would take about `n_grams` Gram matrices."""
        self._store, self._n_grams, self._rate = store, n_grams, 0.5
        self.held = self._roots = self._values = np.empty(0)
        self._terms = np.empty((PRESSURE + 1, 0))
        self._bases: Array | None = None  # For each group, its eigenvectors as rows.
        self._copy = np.empty(0, np.float32 if isinstance(store, Columns) else np.float64)
        self._is_near = self._is_weighed = np.empty(0, bool)

    def cover(self, penalty: Penalty) -> None:
        """Take in the store's new columns."""
        kinks, old, width = penalty.kinks, self._terms.shape[1], len(penalty.ridge)
        assert kinks is not None
        if old == width:
            return
        terms, self._firsts = np.zeros((len(self._terms), width)), np.arange(width)
        terms[:, :old] = self._terms
        terms[:UNIT] = penalty.ridge, kinks.thresholds(), kinks.lower, kinks.upper
        terms[UNIT] = 1.0 if kinks.groups is None else kinks.groups.unit
        if kinks.groups is not None:
            self._firsts = np.flatnonzero(np.diff(kinks.groups.label, prepend=-1))
            sizes = np.diff(self._firsts)
            bases = np.eye(sizes.max(initial=1))[np.arange(width - 1) - self._firsts[:-1].repeat(sizes)]
            if self._bases is not None:
                bases[: old - 1, : self._bases.shape[1]] = self._bases
            self._bases = bases
        flags = np.zeros((2, len(self._firsts) - 1), bool)
        flags[0, : len(self._is_weighed)] = self._is_weighed
        self._terms, (self._is_weighed, self._is_near) = terms, flags

        used = self._copy[: len(self._values)]
        self._values, *self._layout = *self._store.compressed(), self._firsts
        if len(self._copy) < len(self._values):
            self._copy = np.empty(len(self._values) * (1 if self._store.is_small else 3), used.dtype)
            self._copy[: len(used)] = used

    def survey(self, strength: float, x: Array, gradient: Array) -> tuple[float, int]:
        """Choose the blocks of the next step.

        Return the largest pull as a share of its threshold, and how many object that missed the last step.
        """
        return _survey(self._firsts, self._terms, strength, x, gradient, self._is_near)

    def hold(self, curvature: Array) -> None:
        total = float(curvature.sum())
        self.held = curvature + (1e-10 * total / len(curvature) + 1e-300)
        self._roots, self._total = np.sqrt(self.held), total * self._store.block.design.constant
        self._is_weighed[:] = False

    def step(
        self, strength: float, x: Array, gradient: Array, value: float, goals: tuple[float, ...]
    ) -> Step:
        """See `descend` for the goals."""
        if self._store.is_small and self._thin_out(x):
            goals = *goals[:2], 1.0, 0.0
        if len(new := (self._is_near > self._is_weighed).nonzero()[0]):
            weighing = self._roots, self._total, self._terms, self._copy, self._bases
            _weigh(self._values, *self._layout, new, *weighing)
            self._is_weighed[new] = True
        blocks, means, target = self._is_near.nonzero()[0], self._terms[MEAN], x.copy()
        change, centred = np.zeros(len(self.held), self._copy.dtype), gradient - gradient[-1] * means
        problem = self._copy, *self._layout, blocks, self._bases, self._terms, strength, centred
        count, error, length, self._rate = descend(
            *problem, target, change, math.sqrt(abs(value)) or 1.0, goals, self._rate, _MAX_SWEEPS
        )
        if self._total:
            target[-1] -= gradient[-1] / self._total + np.dot(means, target - x)
        size, n_rows = int(np.count_nonzero(target)), len(change)
        sweep_cost = size * (30 + 0.2 * len(self._values) / len(x)) + 2 * n_rows
        gram_cost = 3e5 + size**2 * (n_rows + size) / 40
        allowed = max(self._n_grams * gram_cost / sweep_cost, 150) * (1 if self._bases is None else 3)
        return Step(target, length, error, count / allowed)

    def _thin_out(self, x: Array) -> bool:
        """Of a crowd, most would only have to leave again. Say whether some that object must wait."""
        blocks, room = self._is_near.nonzero()[0], 2 * np.count_nonzero(x) + _CROWD
        if len(blocks) <= room:
            return False
        pressures = self._terms[PRESSURE, self._firsts[blocks]]
        waiting = np.argpartition(-pressures, room)[room:]
        self._is_near[blocks[waiting]] = False
        return bool(pressures[waiting].max() > 1)


@kernel
def _survey(
    firsts: Array, terms: Array, strength: float, x: Array, gradient: Array, is_near: Array
) -> tuple[float, int]:
    imbalance, strangers = 0.0 * gradient[-1], 0
    for block in range(len(is_near)):
        first, last, norm, push = firsts[block], firsts[block + 1], 0.0, 0.0
        limit = strength * terms[LIMIT, first]
        if last - first == 1 and x[first] == 0 and abs(gradient[first]) < _NEAR * limit * terms[UNIT, first]:
            is_near[block] = False
            continue
        for j in range(first, last):
            norm += (terms[UNIT, j] * x[j]) ** 2
        for j in range(first, last):
            pull = (gradient[j] + strength * terms[RIDGE, j] * x[j]) / (terms[UNIT, j] * limit)
            if norm:
                pull += terms[UNIT, j] * x[j] / math.sqrt(norm)
            if not (x[j] <= terms[LOWER, j] if pull > 0 else x[j] >= terms[UPPER, j]):
                push += pull * pull
        if not push < np.inf:
            return np.nan, 0
        if norm or push > 1:
            imbalance = max(imbalance, math.sqrt(push) - (0.0 if norm else 1.0))
            strangers += push > 1 + 2e-9 and not is_near[block]
        terms[PRESSURE, first], is_near[block] = np.inf if norm else push, norm > 0 or push > _NEAR**2
    return imbalance, strangers


@kernel
def _weigh(
    values: Array,
    starts: Array,
    rows: Array | None,
    firsts: Array,
    blocks: Array,
    roots: Array,
    total: float,
    terms: Array,
    copy: Array,
    bases: Array | None,
) -> None:
    """Copy `blocks` times `roots` at about unit length, and measure them about their means.

    `total` is the sum of the weights, or zero without an intercept. A sparse copy is not centred: its
    component along `roots` is noted as its lean.
    """
    for block in blocks:
        first, last = firsts[block], firsts[block + 1]
        for j in range(first, last):
            start, count, mean, square = starts[j], starts[j + 1] - starts[j], 0.0, 1e-300
            for k in range(count):
                root = roots[k] if rows is None else roots[rows[start + k]]
                term = root * values[start + k]
                mean, square = mean + root * term, square + term * term
            mean, norm = mean / total if total else 0.0, math.sqrt(square)
            centred, covered, inverse = 1e-14 * square, 0.0, 1 / norm
            for k in range(count):
                root = roots[k] if rows is None else roots[rows[start + k]]
                term = root * (values[start + k] - mean)
                copy[start + k] = (term if rows is None else root * values[start + k]) * inverse
                centred, covered = centred + term * term, covered + root * root
            terms[MEAN, j], terms[NORM, j] = mean, norm
            if rows is not None:
                centred += mean * mean * max(total - covered, 0.0)
                terms[LEAN, j] = mean * math.sqrt(total) * inverse
            terms[METRIC, j] = centred
        if bases is not None and last - first > 1:
            gram = np.empty((last - first, last - first))
            for a in range(len(gram)):
                products(
                    copy, starts, rows, first, a + 1, copy[starts[first + a] : starts[first + a + 1]], gram[a]
                )
                gram[a, a] += 1e-6  # What single precision may have lost.
                for b in range(a + 1):
                    j, k = first + a, first + b
                    gram[a, b] *= terms[NORM, j] / terms[UNIT, j] * (terms[NORM, k] / terms[UNIT, k])
                    gram[b, a] = gram[a, b]
            diagonalise(gram, bases[first:last], terms[METRIC, first:last])
