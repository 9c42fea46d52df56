"""The factors of one term, crossed: each combination of levels that training saw is a cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.encoded import REFERENCE, UNSEEN
from lineal.schema.factors import Factor


class Crossed(NamedTuple):
    """Row i has the levels `combinations[codes[i]]`, one per factor, each a place or UNSEEN."""

    codes: Array
    combinations: Array

    def with_factor(self, other: "Crossed") -> "Crossed":
        size = len(other.combinations)
        keys = self.codes.astype(np.int64) * size + other.codes
        codes: Array
        if len(self.combinations) * size > 4 * len(keys):
            present, codes = np.unique(keys, return_inverse=True)
        else:
            is_present = np.bincount(keys) > 0
            present, codes = np.flatnonzero(is_present), (is_present.cumsum(dtype=np.int32) - 1).take(keys)
        return Crossed(
            codes, np.hstack([self.combinations[present // size], other.combinations[present % size]])
        )


@dataclass(frozen=True)
class Combinations:
    """Those that some rows have. A sum is those that either has."""

    levels: Array

    def __add__(self, other: "Combinations") -> "Combinations":
        return Combinations(_each_once(np.vstack([self.levels, other.levels])))


def _each_once(levels: Array) -> Array:
    """Sorted, with the first factor varying fastest."""
    levels = levels[np.lexsort(levels.T)]
    return levels[np.append(True, np.diff(levels, axis=0).any(axis=1))]


@dataclass(frozen=True)
class Cells:
    """`levels` has a row per cell and a column per factor. Reference cells have no coefficient."""

    levels: Array
    has_coefficient: Array

    @classmethod
    def learn(cls, combinations: Array, has_reference: Sequence[bool], drop_first: bool) -> Self:
        levels = _each_once(combinations[(combinations >= 0).all(axis=1)])  # Lumped labels share a level.
        contrasted = np.array(has_reference)
        has_coefficient = np.asarray((levels[:, contrasted] > 0).all(axis=1))
        if contrasted.sum() == 1 < len(contrasted):
            # In state/county, each state needs a reference among its own counties.
            has_coefficient[np.unique(levels[:, ~contrasted], axis=0, return_index=True)[1]] = False
        has_coefficient[0] &= not drop_first
        return cls(levels, has_coefficient)

    @cached_property
    def width(self) -> int:
        return int(np.count_nonzero(self.has_coefficient))

    @cached_property
    def _columns(self) -> Array:
        return np.where(self.has_coefficient, self.has_coefficient.cumsum() - 1, REFERENCE)

    @cached_property
    def _column_of(self) -> dict[tuple[int, ...], int]:
        return dict(zip(map(tuple, self.levels.tolist()), self._columns.tolist(), strict=True))

    def look_up(self, combinations: Array, factors: Sequence[Factor]) -> tuple[Array, Any]:
        """The `lookup` and `shares` of `Codes`."""
        if len(factors) == 1:
            places = combinations[:, 0]
            lookup = np.where(places < 0, UNSEEN, self._columns[np.maximum(places, 0)])
            return lookup, factors[0].share_array[None, self.has_coefficient]
        strangers: dict[tuple[int, ...], int] = {}
        lookup = np.array(
            [
                self._column_of[key]
                if key in self._column_of
                else UNSEEN - strangers.setdefault(key, len(strangers))
                for key in map(tuple, combinations.tolist())
            ]
        )
        return lookup, self._mixtures(list(strangers), factors) if strangers else np.empty((0, self.width))

    def _mixtures(self, strangers: list[tuple[int, ...]], factors: Sequence[Factor]) -> Any:
        """Average over the unseen factors, by their levels' shares, among the cells that match the others.

        If no cell matches, the last factors count as unseen too.
        """
        from scipy.sparse import csr_array

        matches: dict[tuple[int, ...], dict[tuple[int, ...], list[int]]] = {}
        columns, shares = [], []
        for stranger in strangers:
            known = tuple(place for place, level in enumerate(stranger) if level >= 0)
            while True:
                if known not in matches:
                    matches[known] = defaultdict(list)
                    for cell, key in enumerate(self.levels[:, list(known)].tolist()):
                        matches[known][tuple(key)].append(cell)
                if cells := matches[known].get(tuple(stranger[place] for place in known)):
                    break
                known = known[:-1]
            unseen = [place for place in range(len(factors)) if place not in known]
            weights = np.prod([factors[p].share_array[self.levels[cells, p]] for p in unseen], axis=0)
            columns.append(self._columns[cells][self.has_coefficient[cells]])
            shares.append(weights[self.has_coefficient[cells]] / weights.sum())
        starts = np.cumsum([0, *map(len, columns)])
        return csr_array(
            (np.concatenate(shares), np.concatenate(columns), starts), (len(strangers), self.width)
        )
