"""`partial_fit`: mini-batch descent over rows that arrive in parts."""

import numpy as np

from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.settings import Settings
from lineal.fitting.start import null_model
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.objective import Objective
from lineal.solvers.solution import Solution
from lineal.solvers.stochastic import Batches, Stream


class Streaming:
    """One stream per target. All parts use the first part's shift, so that their sums add up."""

    def __init__(self, problem: Problem, loss: Loss, settings: Settings, start: Array | None) -> None:
        source = problem.source
        self.shift = source.design.shift
        batches = Batches(settings.batch_size, np.random.default_rng(settings.random))
        if start is not None:
            starts = [start.ravel()] if source.n_targets == 1 else list(start.T.copy())
        else:
            starts = [_first_guess(objective, settings) for objective in _objectives(problem, loss)]
        self._streams = [Stream(coef, batches) for coef in starts]

    def update(
        self,
        problem: Problem,
        loss: Loss,
        regularisation: Regularisation,
        strength: float,
        settings: Settings,
    ) -> tuple[Penalty, Solution]:
        if regularisation.standardize:
            raise ValueError(
                "standardize=True needs all rows at once. Use fit, or scale the columns beforehand."
            )
        if problem.source.n_targets != len(self._streams):
            raise ValueError(f"y had {len(self._streams)} columns in earlier calls of partial_fit.")
        penalty, weight = regularisation.build(problem), problem.source.total_weight
        # A penalty on the summed loss is shared among all the rows so far.
        share = 1.0 if regularisation.per_weight else weight / (weight + self._streams[0].weight)
        own = penalty.scaled(strength * share).repeated(loss.n_outputs)
        parts = []
        for stream, objective in zip(self._streams, _objectives(problem, loss), strict=True):
            stream.coef = own.clip(stream.coef)
            parts.append(stream.update(objective, own, settings.learning_rate))
            parts[-1].coef = parts[-1].coef.reshape(problem.source.design.n_columns, -1)
        return penalty, Solution.side_by_side(parts)


def _objectives(problem: Problem, loss: Loss) -> list[Objective]:
    source = problem.source
    return [
        Objective(source.target(index) if source.y.ndim == 2 else source, loss)
        for index in range(source.n_targets)
    ]


def _first_guess(objective: Objective, settings: Settings) -> Array:
    """Zero for a given rate, as in the textbook, and for classes, of which the first part may lack some."""
    is_classes = objective.loss.family.name in ("binomial", "multinomial")
    if settings.learning_rate is not None or is_classes or not objective.source.design.constant:
        return np.zeros(objective.size)
    return null_model(objective)[0]
