"""The negative binomial's theta, by maximum likelihood."""

import numpy as np
from scipy.special import digamma

from lineal.fitting.routes import solve_path
from lineal.fitting.settings import Settings
from lineal.losses.families import NegativeBinomial
from lineal.losses.links import Link
from lineal.losses.loss import Loss, make_loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.solvers.solution import Solution
from lineal.sources.base import Block, Source

_LOG_RANGE = (np.log(1e-8), np.log(1e6))  # At the top it is a Poisson model, and the score is rounding noise.


def fit_with_theta(
    source: Source,
    link: Link,
    penalty: Penalty,
    strength: float,
    settings: Settings,
    start: Array | None = None,
) -> tuple[Loss, Solution]:
    """Alternate between the coefficients and theta. They are nearly orthogonal, so few rounds are needed."""
    log_theta, width, step = 0.0, 1.0, None
    for _ in range(50):
        loss = make_loss(NegativeBinomial(float(np.exp(log_theta))), link)
        (solution,) = solve_path(source, loss, penalty, [strength], settings, start)
        # Later rounds start so far out that they no longer notice separation.
        solution.last_step = step = step if solution.last_step is None else solution.last_step
        start, previous = solution.coef, log_theta
        log_theta = _best_log_theta(source, link, start.ravel(), log_theta, width)
        width = abs(log_theta - previous)
        if width <= 1e-3 * settings.tol * max(1.0, np.exp(log_theta)):
            return loss, solution
    solution.converged = False
    return loss, solution


def _best_log_theta(source: Source, link: Link, coef: Array, guess: float, width: float) -> float:
    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)

        def task(block: Block) -> tuple[float]:
            mean, y = link.inverse(block.predictor(coef)), block.y
            counts, places = np.unique(y, return_inverse=True)  # Counts repeat, and digamma is slow.
            terms = (
                (digamma(counts + theta) - digamma(theta))[places]
                - np.log1p(mean / theta)
                + (mean - y) / (mean + theta)
            )
            return (scale_rows(terms, block.weights).sum(),)

        return float(source.reduce(task)[0])

    direction = np.sign(score(guess))
    while direction:
        far = float(np.clip(guess + direction * width, *_LOG_RANGE))
        if far == guess:
            break
        if np.sign(score(far)) != direction:
            from scipy.optimize import brentq  # It takes long to import.

            return float(brentq(score, guess, far, xtol=1e-11))
        guess, width = far, 3 * width
    return guess
