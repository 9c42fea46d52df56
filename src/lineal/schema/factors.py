"""A column of labels: its levels, learned in training, and the codes of any later rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lineal.runtime.arrays import Array, frozen
from lineal.runtime.errors import counted, listing
from lineal.runtime.jit import kernel
from lineal.schema.encoded import REFERENCE, UNSEEN, Codes, bad_values
from lineal.schema.frames import Labelled


@dataclass(frozen=True)
class Factor:
    """With a `reference`, the first level has no coefficient. `shares` are of the training weight."""

    name: Any
    levels: tuple[Any, ...]
    shares: tuple[float, ...]
    reference: bool

    @classmethod
    def learn(
        cls, name: Any, column: Labelled, weights: Array | None, reference: bool, declared: bool = False
    ) -> Self:
        """The levels are the labels with rows, or all `declared` ones."""
        totals = label_totals(column, weights)
        if totals[-1] or None in column.labels:
            raise _missing(name, column)
        present = range(len(column.labels)) if declared else np.flatnonzero(totals[:-1]).tolist()
        order = list(present) if column.is_ordered else sorted_labels(column.labels, present)
        shares = totals[order] / totals.sum()
        return cls(name, tuple(column.labels[index] for index in order), tuple(shares.tolist()), reference)

    @property
    def width(self) -> int:
        return len(self.levels) - self.reference

    @property
    def coefficient_names(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels[self.reference :]]

    @cached_property
    def _columns(self) -> dict[Any, int]:
        return {level: index for index, level in enumerate(self.levels, REFERENCE if self.reference else 0)}

    def encode(self, column: Labelled, first_position: int) -> Codes:
        find = self._columns.get
        lookup = np.array([find(label, UNSEEN) for label in column.labels], np.int64)
        shares = np.array(self.shares[self.reference :])
        return Codes(column.codes, lookup, first_position + np.arange(self.width), shares)

    def describe_unseen(self, column: Labelled, codes: Codes) -> str | None:
        """Raise for missing labels. Describe the unseen ones that have rows, if any."""
        if column.codes.min() < 0:
            raise _missing(self.name, column)
        if UNSEEN not in codes.lookup:
            return None
        counts = np.bincount(column.codes, minlength=len(column.labels)) * (codes.lookup == UNSEEN)
        labels = [
            column.labels[index] for index in sorted_labels(column.labels, np.flatnonzero(counts).tolist())
        ]
        if not labels:
            return None
        return f"column {listing([self.name])} has {listing(labels)} in {counted(int(counts.sum()), 'row')}"


def label_totals(column: Labelled, weights: Array | None) -> Array:
    """The weight of each label, and last that of the missing values."""
    totals = np.zeros(len(column.labels) + 1)
    _add_up(frozen(np.ascontiguousarray(column.codes)), None if weights is None else frozen(weights), totals)
    return totals


def sorted_labels(labels: list[Any], indices: Any) -> list[int]:
    try:
        return sorted(indices, key=labels.__getitem__)
    except TypeError:  # A pandas category may mix numbers and text.
        return sorted(indices, key=lambda index: str(labels[index]))


def _missing(name: Any, column: Labelled) -> ValueError:
    is_null = np.array([label is None for label in column.labels] + [True])
    return bad_values("missing values", [(name, int(np.count_nonzero(is_null[column.codes])))])


@kernel
def _add_up(codes: Array, weights: Array | None, totals: Array) -> None:
    for i in range(len(codes)):
        totals[codes[i]] += 1.0 if weights is None else weights[i]
