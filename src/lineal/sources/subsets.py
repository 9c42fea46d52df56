"""Some of the rows: a list of their numbers or, where that would be too long, a rule."""

from typing import NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.hashing import scrambled


class Dealt(NamedTuple):
    """One `hand`, or all the `others`, of `n_rows` rows that are dealt to `n_hands`.

    Without a `seed`, hands are consecutive. With one, each run of `n_hands` rows gives one to every hand.
    """

    n_rows: int
    n_hands: int
    hand: int
    seed: int | None = None
    others: bool = False

    @property
    def size(self) -> int:
        """To within a row."""
        return self.n_rows * (self.n_hands - 1 if self.others else 1) // self.n_hands

    def holds(self, numbers: Array) -> Array:
        if self.seed is None:
            size, longer = divmod(self.n_rows, self.n_hands)
            first, last = (hand * size + min(hand, longer) for hand in (self.hand, self.hand + 1))
            return ((first <= numbers) & (numbers < last)) != self.others
        return (self._dealt_in(numbers // self.n_hands) == numbers) != self.others

    def within(self, start: int, stop: int) -> Array:
        """The places of its rows among those from `start` to `stop`."""
        if self.seed is None or self.others:
            return np.flatnonzero(self.holds(np.arange(start, stop)))
        numbers = self._dealt_in(np.arange(start // self.n_hands, stop // self.n_hands + 1))
        return numbers[(start <= numbers) & (numbers < stop)] - start

    def _dealt_in(self, runs: Array) -> Array:
        turns = (scrambled(runs, self.seed or 0) % np.uint64(self.n_hands)).astype(np.intp)
        return runs * self.n_hands + (self.hand + turns) % self.n_hands


type Subset = Array | Dealt


def holds(subset: Subset, numbers: Array) -> Array:
    return subset.holds(numbers) if isinstance(subset, Dealt) else np.isin(numbers, subset)
