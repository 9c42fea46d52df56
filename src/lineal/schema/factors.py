"""A column of labels: its levels, learned in training, and the codes of any later rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from lineal.runtime.arrays import Array, frozen
from lineal.runtime.jit import kernel
from lineal.schema.columns import Labelled
from lineal.schema.encoded import UNSEEN, Codes, bad_values

OTHER = "(other)"

Unseen = dict[tuple[str, Any, Any], int]  # Rows, by "column" or "term", its name, and the label.


@dataclass(frozen=True)
class Tally:
    """The weight of each label. Those of different rows add up."""

    labels: list[Any]
    totals: Array
    is_ordered: bool
    n_missing: int

    @classmethod
    def of(cls, column: Labelled, weights: Array | None) -> Self:
        totals = label_totals(column, weights)
        n_missing = int(np.count_nonzero(column.codes < 0)) if totals[-1] else 0
        return cls(column.labels, totals[:-1], column.is_ordered, n_missing)

    def __add__(self, other: "Tally") -> "Tally":
        n_missing, is_ordered = self.n_missing + other.n_missing, self.is_ordered and other.is_ordered
        if self.labels == other.labels:
            return Tally(self.labels, self.totals + other.totals, is_ordered, n_missing)
        longer, shorter = sorted((self, other), key=lambda tally: -len(tally.labels))
        labels = list(dict.fromkeys([*longer.labels, *shorter.labels]))
        if is_ordered and len(labels) > len(longer.labels):  # Such as dates, of which each part has its own.
            labels = [labels[index] for index in sorted_labels(labels, range(len(labels)))]
        places, totals = {label: place for place, label in enumerate(labels)}, np.zeros(len(labels))
        for tally in (self, other):
            totals[[places[label] for label in tally.labels]] += tally.totals
        return Tally(labels, totals, is_ordered, n_missing)


@dataclass(frozen=True)
class Factor:
    """With a `reference`, the first level has no coefficient. `shares` are of the training weight.

    The level None stands for missing values. If `lumps`, every label that is no level counts as OTHER.
    """

    name: Any
    levels: tuple[Any, ...]
    shares: tuple[float, ...]
    reference: bool
    lumps: bool = False

    @classmethod
    def learn(cls, name: Any, tally: Tally, reference: bool, declared: bool = False) -> Self:
        """The levels are the labels with rows, or all `declared` ones."""
        if tally.n_missing:
            raise _missing(name, tally.n_missing)
        present = range(len(tally.labels)) if declared else np.flatnonzero(tally.totals).tolist()
        order = list(present) if tally.is_ordered else sorted_labels(tally.labels, present)
        shares = tally.totals[order] / tally.totals.sum()
        return cls(name, tuple(map(tally.labels.__getitem__, order)), tuple(shares.tolist()), reference)

    def lumped(self, least_share: float, keep: int | None) -> Self:
        """With one last level for those below `least_share`, or not among the `keep` most common."""
        shares = self.share_array
        is_kept = (shares >= least_share * (1 - 1e-12)) & [level != OTHER for level in self.levels]
        is_kept[np.argsort(-shares, kind="stable")[keep or len(shares) :]] = False
        if is_kept.all():
            return self
        levels = (*(self.levels[place] for place in np.flatnonzero(is_kept)), OTHER)
        return replace(
            self, levels=levels, shares=(*shares[is_kept].tolist(), float(shares[~is_kept].sum())), lumps=True
        )

    @property
    def width(self) -> int:
        return len(self.levels) - self.reference

    @property
    def coefficient_names(self) -> list[str]:
        start = f"{self.name}["
        return [
            f"{start}{'(missing)' if level is None else level}]" for level in self.levels[self.reference :]
        ]

    @cached_property
    def share_array(self) -> Array:
        return np.array(self.shares)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    def look_up(self, column: Labelled) -> Array:
        """Each label's place among the levels, or UNSEEN."""
        if len(column.labels) == len(self.levels) and tuple(column.labels) == self.levels:
            return np.arange(len(self.levels))
        find, default = self._places.get, self._places[OTHER] if self.lumps else UNSEEN
        places = np.fromiter(map(find, column.labels, repeat(UNSEEN)), np.int64, len(column.labels))
        for index in np.flatnonzero(places == UNSEEN).tolist():
            # A file that happens to hold only the labels "1" and "2" is read as numbers.
            label = column.labels[index]
            places[index] = find(str(label), default) if type(label) is int else default
        return places

    def encode(self, column: Labelled, first_position: int) -> Codes:
        places = self.look_up(column)
        lookup = np.where(places == UNSEEN, UNSEEN, places - self.reference)
        positions = np.arange(first_position, first_position + self.width)
        return Codes(column.codes, lookup, positions, self.share_array[None, self.reference :])

    def count_unseen(self, column: Labelled, lookup: Array) -> Unseen:
        """Raise for missing labels. Count the rows of each unseen one."""
        if column.codes.min() < 0:
            raise _missing(self.name, int(np.count_nonzero(column.codes < 0)))
        if UNSEEN not in lookup:
            return {}
        counts = np.bincount(column.codes, minlength=len(column.labels)) * (lookup == UNSEEN)
        return {("column", self.name, column.labels[at]): int(counts[at]) for at in np.flatnonzero(counts)}


def label_totals(column: Labelled, weights: Array | None) -> Array:
    """The weight of each label, and last that of the missing values."""
    totals = np.zeros(len(column.labels) + 1)
    _add_up(frozen(np.ascontiguousarray(column.codes)), None if weights is None else frozen(weights), totals)
    return totals


def sorted_labels(labels: list[Any], indices: Any) -> list[int]:
    """None comes last."""
    last = [index for index in indices if labels[index] is None] if None in labels else []
    indices = [index for index in indices if labels[index] is not None] if last else indices
    try:
        return sorted(indices, key=labels.__getitem__) + last
    except TypeError:  # A pandas category may mix numbers and text.
        return sorted(indices, key=lambda index: str(labels[index])) + last


def _missing(name: Any, count: int) -> ValueError:
    return bad_values("missing values (NaN)", [(name, count)])


@kernel
def _add_up(codes: Array, weights: Array | None, totals: Array) -> None:
    for i in range(len(codes)):
        totals[codes[i]] += 1.0 if weights is None else weights[i]
