"""The levels of some rows in each of a formula's categories, and in their crossings."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.columns import Labelled
from lineal.schema.encoded import UNSEEN, Codes
from lineal.schema.factors import Unseen
from lineal.schema.formula.cells import Cells, Crossed
from lineal.schema.formula.state import Fills, training_labels
from lineal.schema.formula.variables import Category
from lineal.schema.survey import Part


class Levels:
    """Categories are known by their places among the schema's variables."""

    def __init__(self, categories: Mapping[int, Category], labels: Mapping[int, Labelled]) -> None:
        self.categories, self._labels = categories, labels
        self._crossed: dict[tuple[int, ...], Crossed] = {
            (place,): Crossed(labels[place].codes, category.factor.look_up(labels[place])[:, None])
            for place, category in categories.items()
        }
        self._new_cells: Unseen = {}

    @classmethod
    def of_training(cls, categories: Mapping[int, Category], fills: Fills, part: Part) -> "Levels":
        labels = {
            place: training_labels(each.name, each.expression, each.bins, fills, part)
            for place, each in categories.items()
        }
        return part.once("levels", lambda: cls(categories, labels))

    def crossed(self, places: tuple[int, ...]) -> Crossed:
        if places not in self._crossed:
            self._crossed[places] = reduce(Crossed.with_factor, (self._crossed[place,] for place in places))
        return self._crossed[places]

    def codes(self, term: str, places: tuple[int, ...], cells: Cells) -> Codes:
        """With the cells' coefficients at the positions 0, 1, ..."""
        codes, combinations = self.crossed(places)
        lookup, shares = cells.look_up(combinations, [self.categories[place].factor for place in places])
        if len(places) > 1 and (is_new := (lookup <= UNSEEN) & (combinations >= 0).all(axis=1)).any():
            self._new_cells["term", term, None] = int(np.count_nonzero(is_new[codes]))
        return Codes(codes, lookup, np.arange(cells.width), shares)

    def write_contrasts(self, place: int, out: Array) -> None:
        codes, combinations = self._crossed[place,]
        self.categories[place].contrasts[:, np.maximum(combinations[:, 0], -1)].take(codes, axis=1, out=out)

    def count_unseen(self) -> list[Unseen]:
        """Unseen labels, and the combinations of seen ones that `codes` did not find among the cells."""
        found = (
            category.factor.count_unseen(self._labels[place], self._crossed[place,].combinations[:, 0])
            for place, category in self.categories.items()
        )
        return [*found, self._new_cells]
