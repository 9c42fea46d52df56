"""Summaries of a column of numbers that merge exactly, in bounded memory, over the parts of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.hashing import scrambled
from lineal.schema.survey import Learner

MAX_DISTINCT = 1 << 16

# Given a function of one part's values, this asks for its sum over the parts.
Values = Callable[[Callable[[Array], Any]], Learner[Any]]


def known(values: Array, task: Callable[[Array], Any]) -> Learner[Any]:
    """`Values` for numbers that are at hand, so that nothing is asked."""
    yield from ()
    return task(values)


@dataclass(frozen=True)
class Spread:
    """`squares` is the sum of squared distances from `mean`."""

    count: int
    mean: float
    squares: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(len(values), values.mean(), values.var() * len(values), values.min(), values.max())

    def __add__(self, other: "Spread") -> "Spread":
        count, gap = self.count + other.count, other.mean - self.mean
        return Spread(
            count,
            self.mean + gap * (other.count / count),
            self.squares + other.squares + gap**2 * (self.count * other.count / count),
            min(self.low, other.low),
            max(self.high, other.high),
        )


@dataclass(frozen=True)
class Distinct:
    """Different values in rising order, and how often each occurs. A sum keeps a sample if there are many."""

    values: Array
    counts: Array
    is_complete: bool = True

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(*np.unique(values + 0.0, return_counts=True))  # The sum turns -0.0 into 0.0.

    def __add__(self, other: "Distinct") -> "Distinct":
        values, places = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        return Distinct(values, counts, self.is_complete and other.is_complete).thinned()

    def thinned(self) -> "Distinct":
        """The values of least hash, which are the same however the rows were divided."""
        if len(self.values) <= MAX_DISTINCT:
            return self
        hashes = scrambled(self.values.view(np.uint64))
        chosen = np.sort(np.argpartition(hashes, MAX_DISTINCT)[:MAX_DISTINCT])
        return Distinct(self.values[chosen], self.counts[chosen], False)

    def at(self, ranks: Array) -> Array:
        return self.values[np.searchsorted(self.counts.cumsum(), ranks, "right")]


def quantiles(values: Values, distinct: Distinct, shares: Array) -> Learner[Array]:
    """As `np.quantile`. If `distinct` is a sample, it takes two more passes."""
    if distinct.is_complete or not len(shares):
        return _interpolated(distinct.at, int(distinct.counts.sum()), shares)

    def cells(part: Array) -> Array:
        """The sampled values have the odd numbers, and the gaps between them the even ones."""
        return np.searchsorted(distinct.values, part, "left") + np.searchsorted(
            distinct.values, part, "right"
        )

    sizes = yield from values(lambda part: np.bincount(cells(np.sort(part)), minlength=2 * MAX_DISTINCT + 1))
    ends, count = sizes.cumsum(), int(sizes.sum())
    below = np.floor(shares * (count - 1))
    wanted = np.unique(np.searchsorted(ends, np.append(below, below + 1), "right"))

    def within(part: Array) -> list[Distinct]:
        part = np.sort(part)
        return [Distinct.of(part[np.isin(cells(part), wanted)])]

    found = yield from values(within)
    near = np.concatenate([each.values for each in found])
    order = np.argsort(near)
    kept = Distinct(near[order], np.concatenate([each.counts for each in found])[order])
    left_out = ends[wanted] - sizes[wanted].cumsum()

    def at(ranks: Array) -> Array:
        return kept.at(ranks - left_out[np.searchsorted(ends[wanted], ranks, "right")])

    return _interpolated(at, count, shares)


def _interpolated(at: Callable[[Array], Array], count: int, shares: Array) -> Array:
    fractions, ranks = np.modf(shares * (count - 1))
    below = at(ranks)
    return below + fractions * (at(ranks + 1) - below)
