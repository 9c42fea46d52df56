"""Cross-validation of a path. Whatever can be learned from rows is learned within each fold."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lineal.fitting import costs
from lineal.fitting.absent_classes import solve_for_present
from lineal.fitting.held_out import average_unseen_levels, mean_deviance, predicted_deviance
from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.routes import moments_skip
from lineal.fitting.selection import Curve
from lineal.fitting.settings import Settings
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.runtime.progress import Bar
from lineal.runtime.threads import parallel_map
from lineal.solvers.direct.least_squares import Moments, response_centre
from lineal.solvers.objective import Objective
from lineal.sources.base import Source
from lineal.sources.subsets import Dealt, Subset

# From the rows to be fitted, the penalty and its weakest strength: those rows as reweighted, and their loss.
Adapt = Callable[[Source, Penalty, float], tuple[Source, Loss]]
# From the held-out rows' numbers in X, those rows, and the coefficients by strength: errors.
Score = Callable[[Subset, Source, Array], Array]


class Relearned(NamedTuple):
    """A fold with a schema of its own, for one that learns more from the rows than their labels."""

    train: Problem
    test: Problem
    score: Score | None


Relearn = Callable[[Subset, Subset], Relearned]  # From the numbers in X of the training and held-out rows.

_SHARED_PASS = 4e6  # A pass this costly keeps all cores busy by itself.


@dataclass
class _Fold:
    train: Subset
    test: Subset
    train_moments: Moments | None = None
    test_moments: Moments | None = None
    loss: Loss | None = None
    start: tuple[float, Array] | None = None  # The last strength, and its coefficients.


class Folds:
    """`splits` number the rows of X, including those of weight zero."""

    def __init__(
        self,
        problem: Problem,
        loss: Loss,
        settings: Settings,
        splits: Iterable[tuple[Subset, Subset]],
        kept: Array | None,
        adapt: Adapt | None = None,
        score: Score | None = None,
        relearn: Relearn | None = None,
    ) -> None:
        self._problem, self._loss, self._settings = problem, loss, settings
        self._kept, self._adapt, self._score, self._relearn = kept, adapt, score, relearn
        self._folds = [_Fold(_among(kept, train), _among(kept, test)) for train, test in splits]
        if not self._folds or not all(fold.train.size and fold.test.size for fold in self._folds):
            raise ValueError(
                "cv must give at least one split, each with training and test rows of positive weight."
            )
        self.moments: Moments | None = None  # Of all rows.
        self.converged, self.n_iter = True, 1

    def share_moments(self, penalty: Penalty, n_strengths: int) -> None:
        """If the test sets partition the rows, one pass gives every fold's training and test moments."""
        source, folds = self._problem.source, self._folds
        skip = moments_skip(source, self._loss, penalty, self._settings, n_strengths * len(folds))
        size = len(folds) * source.design.n_columns * (source.design.n_columns - (skip or 0))
        if (
            skip is None
            or self._adapt
            or self._relearn
            or size > 1e8
            or not _is_partition(folds, source.n_rows)
        ):
            return
        centre = response_centre(source)
        parts = source.over_subsets(
            [fold.test for fold in folds], lambda rows: Moments.of(rows, skip, centre).through(None)
        )
        # Sums of the other parts, since the total less one part could cancel.
        before, after = _running_sums(parts), _running_sums(parts[::-1])[::-1]
        for index, fold in enumerate(folds):
            others = [*before[max(0, index - 1) : index], *after[index + 1 : index + 2]]
            fold.train_moments, fold.test_moments = _running_sums(others)[-1], parts[index]
        self.moments = after[0].through(source)

    def curve(
        self, regularisation: Regularisation, strengths: Array, bar: Bar, keep_coefs: bool = False
    ) -> Curve:
        source, folds = self._problem.source, self._folds
        bar.expect(len(folds) * len(strengths))
        run = functools.partial(self._run, regularisation, strengths, bar, keep_coefs)
        is_tall = source.n_rows > source.design.n_columns
        if self.moments or (
            is_tall and not _SHARED_PASS / 20 < costs.pass_cost(Objective(source, self._loss)) < _SHARED_PASS
        ):
            results = [run(fold) for fold in folds]
        else:
            results = parallel_map(run, folds)
        errors, coefs = (np.stack(part, axis=1) for part in zip(*results, strict=True))
        spread = errors.std(axis=1, ddof=1) if len(folds) > 1 else np.zeros(len(errors))
        return Curve(strengths, errors.mean(axis=1), spread / np.sqrt(len(folds)), errors, coefs)

    def _run(
        self, regularisation: Regularisation, strengths: Array, bar: Bar, keep_coefs: bool, fold: _Fold
    ) -> tuple[Array, Array]:
        rows, loss = self._in_x(fold.test), self._loss
        relearned = self._relearn(self._in_x(fold.train), rows) if self._relearn else None
        problem = relearned.train if relearned else self._problem
        train = problem.source if relearned else problem.source.take(fold.train)
        moments = fold.train_moments and fold.train_moments.through(train)
        penalty = regularisation.build(problem, train, moments.gram if moments else None)
        if self._adapt:
            train, loss = self._adapt(train, penalty, strengths[-1])
            loss = fold.loss = fold.loss or loss
            penalty = regularisation.build(problem, train)
        start = fold.start if fold.start is not None and fold.start[0] > strengths[0] else None
        coefs = []
        for solution in solve_for_present(
            train, loss, penalty, strengths.tolist(), self._settings, start and start[1], moments
        ):
            self.converged &= solution.converged
            self.n_iter = max(self.n_iter, solution.n_iter)
            coefs.append(solution.coef)
            bar.advance()
        fold.start = strengths[-1], coefs[-1]
        stacked = np.array(coefs)
        if relearned:
            errors = (
                relearned.score(rows, relearned.test.source, stacked)
                if relearned.score
                else predicted_deviance(problem, relearned.test, loss, stacked)
            )
            return errors, self._by_name(problem, stacked) if keep_coefs else stacked[:, :0]
        average_unseen_levels(train, stacked, moments)
        test = problem.source.take(fold.test)
        errors = self._score(rows, test, stacked) if self._score else _deviance(fold, test, loss, stacked)
        return errors, stacked if keep_coefs else stacked[:, :0]

    def _in_x(self, rows: Subset) -> Subset:
        return rows if self._kept is None else self._kept[rows]

    def _by_name(self, own: Problem, coefs: Array) -> Array:
        """A fold's coefficients under the names of the whole. Those that it lacks are zero."""
        places = {name: place for place, name in enumerate(own.schema.coefficient_names)}
        picks = [places.get(name, -1) for name in self._problem.schema.coefficient_names]
        fits = map(own.to_user, coefs)
        return np.array([self._problem.from_user(np.pad(w, ((0, 1), (0, 0)))[picks], b) for w, b in fits])


def _deviance(fold: _Fold, test: Source, loss: Loss, coefs: Array) -> Array:
    squares = None if fold.test_moments is None else fold.test_moments.residual_squares(coefs)
    return mean_deviance(test, loss, coefs) if squares is None else squares.mean(axis=1) / test.total_weight


def _among(kept: Array | None, rows: Subset) -> Subset:
    """The places, among the kept rows, of those of `rows` that are kept."""
    if isinstance(rows, Dealt):
        return rows
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
    if kept is None:
        return rows
    places = np.minimum(np.searchsorted(kept, rows), len(kept) - 1)
    return places[kept[places] == rows]


def _is_partition(folds: Sequence[_Fold], n_rows: int) -> bool:
    if isinstance(folds[0].test, Dealt):
        return True

    def covers_once(*parts: Any) -> bool:
        is_seen = np.zeros(n_rows, bool)
        for part in parts:
            is_seen[part] = True
        return sum(map(len, parts)) == n_rows and bool(is_seen.all())

    return covers_once(*(fold.test for fold in folds)) and all(
        covers_once(fold.train, fold.test) for fold in folds
    )


def _running_sums(parts: Sequence[Moments]) -> list[Moments]:
    return list(accumulate(parts))
