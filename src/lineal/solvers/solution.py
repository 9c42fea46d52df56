"""What every solver returns, and when an iterative one may stop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper

if TYPE_CHECKING:
    from lineal.solvers.hessian import Hessian
    from lineal.solvers.line_search import Point

ROUGH = 1e-2  # The tolerance of a result that only prepares for another.


@dataclass
class Solution:
    """`coef` has a row per column of the design. Solvers flatten it when a loss has several outputs."""

    coef: Array
    n_iter: int = 1
    converged: bool = True
    null: Array | None = None  # Columns: directions in which the objective is flat.
    last_step: Array | None = None  # Where an objective without a finite optimum was still heading.
    aliased: Array | None = None  # Which columns have a part in a flat direction.
    loss_curve: list[float] | None = None
    gram: "Hessian | None" = None  # Of a direct solve.
    witnesses: Sequence["Point"] = ()  # Per target: a point no better than `coef`, and a bound on its loss.

    @property
    def rank(self) -> int:
        """Of a direct solve, the constant included."""
        assert self.gram is not None
        return len(self.gram.cross) - (0 if self.null is None else self.null.shape[1])

    @classmethod
    def side_by_side(cls, parts: Sequence["Solution"]) -> "Solution":
        """One solution for several targets. A target that has converged keeps its last loss."""
        curve = None
        if curves := [part.loss_curve for part in parts if part.loss_curve]:
            length = max(map(len, curves))
            curve = np.sum(
                [np.pad(each, (0, length - len(each)), "edge") for each in curves], axis=0
            ).tolist()
        coef, n_iter = np.hstack([part.coef for part in parts]), max(part.n_iter for part in parts)
        converged, witnesses = (
            all(part.converged for part in parts),
            [w for part in parts for w in part.witnesses],
        )
        return cls(coef, n_iter, converged, aliased=parts[0].aliased, loss_curve=curve, witnesses=witnesses)


@helper
def error_after_step(decrement: float, rate: float) -> float:
    """What is left of the objective if decrements go on shrinking at `rate`, and all steps line up."""
    rate = min(rate, 0.98)
    return decrement * rate / (1 - math.sqrt(rate)) ** 2


def allowed_imbalance(tol: float) -> float:
    """Of a kink with its gradient, as a share of the kink.

    Where columns are dependent only the penalty settles them, and small moves alone prove nothing.
    """
    return max(3 * tol, 1e-9)


@helper
def _target(tol: float, null_value: float, value: float) -> float:
    explained = max(null_value - value, 1e-4 * value)
    return tol**2 * max(min(value, explained), 1e-12 * null_value, 1e-300)


@helper
def is_close(
    tol: float, null_value: float, value: float, decrement: float, rate: float, share: float
) -> bool:
    """The test that `Stopping` describes. `share` is the largest step over the largest slope."""
    error = error_after_step(decrement, rate)
    if error <= 1e-22 * null_value:
        return True
    return error <= _target(tol, null_value, value) and share * math.sqrt(error / decrement) <= 3 * tol


@dataclass(frozen=True)
class Stopping:
    """A test of convergence that depends on no unit of X, y or the weights.

    `tol` is the relative error allowed in the fitted linear predictor. The largest error of a slope,
    per standard deviation of its column, must also be within `3 * tol` of the largest slope.
    """

    tol: float
    max_iter: int
    null_value: float  # The loss of the model without columns.
    may_diverge: bool = False

    def target(self, value: float) -> float:
        return _target(self.tol, self.null_value, value)

    def is_met(
        self, value: float, decrement: float, rate: float, step: Array, coef: Array, spread: Array
    ) -> bool:
        terms = self.tol, self.null_value, value, decrement, rate
        return bool(
            is_close(*terms, 0.0)
            and is_close(*terms, np.abs(step * spread).max() / (np.abs(coef * spread).max() + 1e-300))
        )

    def is_noise(self, value: float, decrement: float) -> bool:
        """Whether a failure to make progress can be put down to rounding."""
        return decrement <= 1e-8 * value + 1e-14 * self.null_value

    def is_escaping(self, progress: "Progress", rate: float) -> bool:
        """Whether next to nothing is left to gain, and yet steps shrink only slowly, as under separation."""
        decrements = progress.decrements
        return (
            self.may_diverge
            and len(decrements) > 12
            and rate > 0.2
            and decrements[-1] <= 1e-13 * self.null_value
        )

    def iterations_left(self, value: float, decrement: float, rate: float) -> float:
        if rate >= 0.98:
            return math.inf
        return max(1.0, math.log(self.target(value) / decrement) / math.log(max(rate, 1e-12)))


class Progress:
    """The recent decrements of an iteration, and the rate at which they shrink."""

    def __init__(self) -> None:
        self.decrements: list[float] = []

    def rate(self, decrement: float, window: int) -> float:
        """Record a decrement. The rate is the worst of the means over up to `window` iterations."""
        past = self.decrements[: -window - 1 : -1]
        self.decrements.append(decrement)
        return max(((decrement / old) ** (1 / age) for age, old in enumerate(past, 1)), default=0.5)

    def steady_rate(self, rate: float) -> float:
        """No worse than the mean of recent steps, once there are many: single ones are erratic."""
        past = self.decrements
        return min(rate, (past[-1] / past[-9]) ** (1 / 8)) if len(past) > 12 else rate

    def has_stalled(self, window: int) -> bool:
        return (
            len(self.decrements) > window
            and min(self.decrements[-window:]) > 0.9 * self.decrements[-window - 1]
        )
