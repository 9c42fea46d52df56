"""A multinomial fit to rows that lack some classes, as those of a fold may.

The intercept of such a class has no optimum, and next to no curvature, so a solver could leave it anywhere.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.fitting.start import response_mean
from lineal.losses.loss import Loss, MultinomialLoss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.direct.least_squares import Moments
from lineal.solvers.solution import Solution
from lineal.sources.base import Source

_NEVER = -690.0  # The logarithm of 1e-300.


def solve_for_present(
    source: Source,
    loss: Loss,
    penalty: Penalty,
    strengths: Sequence[float],
    settings: Settings,
    start: Array | None = None,
    moments: Moments | None = None,
) -> Iterator[Solution]:
    """As `solve_path`. A class without rows takes no part, and gets no slopes and a vanishing probability."""
    may_lack = loss.n_outputs > 2 and source.design.constant
    present = np.flatnonzero(response_mean(source, loss)) if may_lack else np.arange(loss.n_outputs)
    if not 1 < len(present) < loss.n_outputs:
        return solve_path(source, loss, penalty, strengths, settings, start, moments)

    def widened(values: Array, intercept: float) -> Array:
        full = np.zeros((len(values), loss.n_outputs))
        full[-1], full[:, present] = intercept, values
        return full

    def completed(solution: Solution) -> Solution:
        step = None if solution.last_step is None else widened(solution.last_step, 0.0)
        coef = widened(solution.coef, solution.coef[-1].mean() + _NEVER)
        return replace(solution, coef=coef, last_step=step)

    fewer = source.changed(lambda rows: rows.relabelled(present.searchsorted(rows.y), rows.weights))
    start = None if start is None else start[:, present]
    return map(
        completed, solve_path(fewer, MultinomialLoss(len(present)), penalty, strengths, settings, start)
    )
