"""The variables of a formula after training: numbers with a basis, and categories with levels."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.columns import Labelled, tidied
from lineal.schema.factors import Factor
from lineal.schema.formula.bases import Polynomial, Spline
from lineal.schema.formula.expressions import Evaluator, Node, check_term
from lineal.schema.formula.summaries import known
from lineal.schema.survey import learn

MAX_WIDTH = 1000  # Of a spline, of cut(), and of a factor with sum contrasts.
MAX_DEGREE = 30


@dataclass(frozen=True)
class Number:
    name: str
    expression: Node
    basis: Polynomial | Spline | None = None

    @cached_property
    def column_names(self) -> list[str]:
        return [f"{self.name}[{j + 1}]" for j in range(self.basis.width)] if self.basis else [self.name]

    def write(self, evaluator: Evaluator, out: Array) -> None:
        """One row of `out` for each column."""
        values = evaluator.finite(self.expression, self.name)
        if self.basis is None:
            out[0] = values
            return
        with np.errstate(all="ignore"):
            self.basis.write(values, out)
        check_term(out, self.name)


@dataclass(frozen=True)
class Bins:
    """The intervals between `breaks`, and one more beyond each end. `right` is the end that they include."""

    breaks: tuple[float, ...]
    right: bool

    @cached_property
    def labels(self) -> list[str]:
        for digits in range(6, 18):
            if len(set(ends := [f"{end:.{digits}g}" for end in self.breaks])) == len(ends):
                break
        shape = "({}, {}]" if self.right else "[{}, {})"
        return [shape.format(*pair) for pair in pairwise(["-inf", *ends, "inf"])]

    def labelled(self, values: Array) -> Labelled:
        return Labelled(
            np.searchsorted(self.breaks, values, "left" if self.right else "right"), self.labels, True
        )


@dataclass(frozen=True)
class Category:
    """`factor` has every level, the reference first. `contrast` is None unless the formula chose one."""

    name: str
    expression: Node
    factor: Factor
    bins: Bins | None = None
    contrast: str | None = None

    def labelled(self, evaluator: Evaluator) -> Labelled:
        return labels_of(self.name, self.expression, self.bins, evaluator)

    @property
    def level_names(self) -> list[str]:
        return self.factor.coefficient_names

    @cached_property
    def column_names(self) -> list[str]:
        """Of the sum or polynomial contrasts."""
        if self.contrast == "sum":
            return self.level_names[:-1]
        orders = range(1, len(self.factor.levels))
        return [f"{self.name}[{'LQC'[order - 1] if order <= 3 else f'^{order}'}]" for order in orders]

    @cached_property
    def contrasts(self) -> Array:
        """A row for each contrast, with an entry for each level and a last one for unseen levels."""
        count = len(self.factor.levels)
        if self.contrast == "sum":
            matrix = np.eye(count - 1, count) - (np.arange(count) == count - 1)
        else:
            steps, matrix = np.arange(count, dtype=np.float64), np.empty((count - 1, count))
            learner = Polynomial.orthonormal(partial(known, steps), steps.mean(), count - 1)
            learn(learner, list).write(steps, matrix)
        return np.column_stack([matrix, matrix @ self.factor.shares])


def labels_of(name: str, expression: Node, bins: Bins | None, evaluator: Evaluator) -> Labelled:
    if bins is None and expression.op == "column":
        codes, labels, is_ordered = column = evaluator.frame.labelled(expression.args[0])
        if codes.min() >= 0:
            return column
        return Labelled(np.where(codes < 0, len(labels), codes.astype(np.intp)), [*labels, None], is_ordered)
    values = evaluator.finite(expression, name)
    if bins is not None:
        return bins.labelled(values)
    distinct, codes = np.unique(values, return_inverse=True)
    return tidied(codes, (distinct == 1 if expression.is_condition else distinct).tolist())
