"""Some of the rows: a list of their numbers or, where that would be too long, a rule."""

from typing import NamedTuple, TypeAlias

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

    def within(self, start: int, stop: int) -> Array:
        """The places of its rows among those from `start` to `stop`."""
        numbers = np.arange(start, stop)
        if self.seed is None:
            size, longer = divmod(self.n_rows, self.n_hands)
            first, last = (hand * size + min(hand, longer) for hand in (self.hand, self.hand + 1))
            is_ours = (first <= numbers) & (numbers < last)
        else:
            runs, places = np.divmod(numbers, self.n_hands)
            turns = (scrambled(runs, self.seed) % np.uint64(self.n_hands)).astype(np.intp)
            is_ours = (places + turns) % self.n_hands == self.hand
        return np.flatnonzero(is_ours != self.others)


Subset: TypeAlias = Array | Dealt
