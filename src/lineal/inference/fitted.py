"""A fitted model together with its rows: what every computation of inference starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.fitting.problem import Problem
from lineal.inference.estimates import stacked
from lineal.losses.families import Binomial, Tweedie
from lineal.losses.links import Log, Logit
from lineal.losses.loss import Loss
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array
from lineal.solvers.hessian import Hessian
from lineal.solvers.objective import Objective
from lineal.sources.base import Block, Source


@dataclass(frozen=True)
class Fitted:
    """`coef` is flat, as an `Objective` takes it. `penalty` is at the fitted strength, if there is one."""

    problem: Problem
    loss: Loss
    coef: Array
    penalty: Penalty | None = None
    weights_are_counts: bool = False
    estimates_theta: bool = False
    is_separated: bool = False
    tol: float | None = None  # If given, `coef` should be the optimum for these rows to within it.
    gram: Hessian | None = None  # Of the weighted rows, if the fit has left it.
    is_aliased: bool = False

    @property
    def source(self) -> Source:
        return self.problem.source

    @property
    def has_intercept(self) -> bool:
        return bool(self.source.design.constant)

    @property
    def n_obs(self) -> float:
        return self.source.total_weight if self.weights_are_counts else self.source.n_rows

    @property
    def has_reference_class(self) -> bool:
        """Without a penalty, only differences between classes are determined."""
        return self.loss.n_outputs > 1 and self.penalty is None

    @cached_property
    def objective(self) -> Objective:
        """With the expected curvature, which is the observed one only under a canonical link."""
        loss = self.loss
        is_canonical = (loss.family, loss.link) in ((Binomial(), Logit()), (Tweedie(1.0), Log()))
        if not (is_canonical or loss.is_quadratic or loss.n_outputs > 1):
            loss = Loss(loss.family, loss.link)
        return Objective(self.source, loss)

    def hessian(self, skip: int) -> Hessian:
        if self.gram is not None and self.gram.skip == skip:
            return self.gram
        return self.objective.hessians(self.coef, skip)[0]

    def predictor(self, block: Block) -> Array:
        return block.predictor(self.objective.shaped(self.coef))

    def evaluate(self, block: Block) -> tuple[float, Array, Array]:
        """Half the deviance, and each row's slope and expected curvature: see `Loss.evaluate`."""
        return self.objective.loss.evaluate(self.predictor(block), block.y, block.weights)

    def counts(self, block: Block) -> Array:
        """How many observations each row stands for."""
        is_counted = self.weights_are_counts and block.weights is not None
        return np.asarray(block.weights) if is_counted else np.ones(len(block.y))

    def to_estimates(self, directions: Array) -> Array:
        """Columns of flat coefficients, with their rows in the order and the units of the summary."""
        shape = self.loss.n_outputs, directions.shape[1]
        slopes, intercept = self.problem.to_user(directions.reshape(self.source.design.n_columns, -1))
        return stacked(
            slopes.reshape(len(slopes), *shape),
            intercept.reshape(shape) if self.has_intercept else None,
            self.has_reference_class,
        )

    def positions(self) -> Array:
        """For each column of the design, its row in a summary of one output. The constant is left out."""
        return np.arange(self.source.design.n_columns - 1)[self.problem.order] + self.has_intercept

    def columns(self, positions: Array) -> Array:
        """The columns of the design that hold these coefficients of the schema, in increasing order."""
        return np.flatnonzero(np.isin(self.positions() - self.has_intercept, positions))

    def by_row(self, task: Callable[[Block], Sequence[Array]], width: int = 1) -> list[Array]:
        """Join the arrays that `task` gives for each block. It multiplies the rows by `width` vectors."""
        design = self.source.design
        pieces = self.source.reduce(
            lambda block: [[part] for part in task(block)], design.n_columns * width, design.row_cost * width
        )
        return [np.concatenate(parts) for parts in pieces]
