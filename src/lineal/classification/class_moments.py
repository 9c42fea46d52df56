"""The means of classes, and the scatter of rows around them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lineal.classification.rows import rows_by_class
from lineal.design.dense import Dense
from lineal.runtime.arrays import Array, frozen, scale_rows
from lineal.runtime.devices import indicators, is_foreign, portable
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.jit import kernel
from lineal.runtime.threads import spans
from lineal.sources.base import Block, Source

CANCELLED = 1e-5  # A variance this small beside the mean square has lost too many digits.
_MAX_DIRECTIONS = 128


@dataclass(frozen=True)
class ClassMoments:
    """Of the design's shifted columns, without the constant. The source's `y` holds class numbers."""

    source: Source
    totals: Array
    means: Array  # A row per class.
    gram: Array | None

    @classmethod
    def of(cls, source: Source, n_classes: int, with_gram: bool) -> Self:
        """In one pass."""
        design = source.design

        @portable
        def task(block: Block) -> tuple[Array, ...]:
            gram = block.design.gram(block.weights)[:1] if with_gram else ()
            return _class_sums(block, n_classes), *gram

        size = design.n_columns * (n_classes + with_gram * design.n_columns)
        sums, *grams = source.reduce(task, size, design.gram_cost() if with_gram else 0.0)
        if not np.isfinite(np.square(sums).sum() + sum(gram.trace() for gram in grams)):
            raise NonFiniteError
        totals = sums[:, -1].copy()
        return cls(source, totals, sums[:, :-1] / totals[:, None], grams[0][:-1, :-1] if grams else None)

    @property
    def shares(self) -> Array:
        return self.totals / self.totals.sum()

    @cached_property
    def variances(self) -> Array:
        """By class and column; exactly zero where a column is constant in a class."""
        n_classes, width = self.means.shape

        @portable
        def task(block: Block) -> tuple[Array]:
            if is_foreign(block.y):  # One product, where copying each class's rows would take many steps.
                return (block.design.grams(_memberships(block, n_classes), width)[1],)
            squares = np.zeros((n_classes, width))
            for index, part in enumerate(split_by_class(block, n_classes)):
                if part is not None:
                    squares[index] = part.design.gram(part.weights, width)[1]
            return (squares,)

        squares = self.source.reduce(task, 8 * self.means.size)[0] / self.totals[:, None]
        if not np.isfinite(squares.sum()):
            raise NonFiniteError
        variances = squares - self.means**2
        if len(tight := np.flatnonzero((variances < CANCELLED * squares).any(axis=0))):
            for span in spans(len(tight), _MAX_DIRECTIONS):
                variances[:, tight[slice(*span)]] = self._tight_variances(tight[slice(*span)])
        return variances

    @cached_property
    def units(self) -> Array:
        """A positive variance for each column: that within classes, or failing that, between them."""
        within = np.dot(self.shares, self.variances)
        between = np.dot(self.shares, (self.means - np.dot(self.shares, self.means)) ** 2)
        return np.where(within > 0, within, np.where(between > 0, between, 1.0))

    def scatter(self, factors: Array) -> tuple[Array, Array]:
        """The sum over classes of `factors` times their scatter, and the diagonal before centring."""
        if self.gram is not None and (factors == factors[0]).all():
            gram = factors[0] * self.gram
        else:
            design = self.source.design
            gram = self.source.reduce(
                lambda block: block.design.gram(_weights(block, factors)),
                design.n_columns**2,
                design.gram_cost(),
            )[0][:-1, :-1]
        roots = scale_rows(self.means, np.sqrt(self.totals * factors))
        return gram - np.dot(roots.T, roots), gram.diagonal()

    def scatter_times(self, factors: Array, directions: Array, exact: bool = False) -> Array:
        """`scatter @ directions` through the rows, which loses no digits to the distance between classes.

        With `exact`, another pass removes the means' own rounding, so that a null direction gives zero.
        """
        if directions.shape[1] > _MAX_DIRECTIONS:
            pieces = spans(directions.shape[1], _MAX_DIRECTIONS)
            return np.hstack([self.scatter_times(factors, directions[:, slice(*s)], exact) for s in pieces])
        padded, centres = np.pad(directions, ((0, 1), (0, 0))), np.dot(self.means, directions)

        def residuals(block: Block) -> tuple[Array, Array]:
            codes = block.y.astype(np.intp)
            values = scale_rows(block.design.matvec(padded) - centres[codes], _weights(block, factors))
            return values, _add_up(values, block.y, len(centres))

        def task(block: Block) -> tuple[Array, Array]:
            values, sums = residuals(block)
            return block.design.rmatvec(values), sums

        cost = self.source.design.row_cost * directions.shape[1]
        if exact:
            (drift,) = self.source.reduce(lambda block: residuals(block)[1:], centres.size, cost)
            centres += drift / np.maximum(self.totals * factors, 1e-300)[:, None]
        image, sums = self.source.reduce(task, padded.size, cost)
        return image[:-1] - np.dot(self.means.T, sums)

    def _tight_variances(self, columns: Array) -> Array:
        means, picks = self.means[:, columns], np.eye(len(columns) + 1, len(columns))

        def task(block: Block) -> tuple[Array, ...]:
            deviations = block.design.matvec_on(columns, picks) - means[block.y.astype(np.intp)]
            weighted = scale_rows(deviations, block.weights)
            return tuple(_add_up(each, block.y, len(means)) for each in (weighted, weighted * deviations))

        drift, squares = (sums / self.totals[:, None] for sums in self.source.reduce(task, means.size))
        variances = squares - drift**2
        return np.where(variances > 1e-9 * squares, variances, 0.0)


def split_by_class(block: Block, n_classes: int, wanted: range | None = None) -> list[Block | None]:
    """Copies of the rows of each wanted class; None for a class without any."""
    members, weights = rows_by_class(block.y, n_classes), block.weights
    return [
        Block(block.design.take(rows), block.y[rows], None if weights is None else weights[rows], None)
        if len(rows := members[index])
        else None
        for index in wanted or range(n_classes)
    ]


def _weights(block: Block, factors: Array) -> Array:
    return scale_rows(factors[block.y.astype(np.intp)], block.weights)


def _class_sums(block: Block, n_classes: int) -> Array:
    if not isinstance(block.design, Dense):
        return block.design.rmatvec(_memberships(block, n_classes)).T
    rows = scale_rows(block.design.shifted(), block.weights)
    totals = np.bincount(block.y.astype(np.intp), block.weights, n_classes)
    return np.column_stack([_add_up(rows, block.y, n_classes), totals])


def _memberships(block: Block, n_classes: int) -> Array:
    """Each row's weight, in the column of its class."""
    return scale_rows(indicators(block.y, n_classes), block.weights)


def _add_up(values: Array, codes: Array, n_classes: int) -> Array:
    sums = np.zeros((n_classes, values.shape[1]))
    if values.flags.c_contiguous:
        _add_rows(frozen(values), frozen(codes), sums)
    else:
        _add_columns(frozen(np.ascontiguousarray(values.T)), frozen(codes), sums)
    return sums


@kernel
def _add_rows(rows: Array, codes: Array, out: Array) -> None:
    for i in range(len(rows)):
        target, row = out[int(codes[i])], rows[i]
        for j in range(len(row)):
            target[j] += row[j]


@kernel
def _add_columns(columns: Array, codes: Array, out: Array) -> None:
    for i in range(len(codes)):
        target = out[int(codes[i])]
        for j in range(len(columns)):
            target[j] += columns[j, i]
