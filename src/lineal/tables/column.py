"""One column in pieces, so that a rule which needs all of it is written once for any size."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import polars as pl

from lineal.tables.parts import Reader, size_of
from lineal.tables.spool import Spool

_SAMPLE = 1000

# Takes a piece of a column, and the same rows of any others.
Condition = Callable[..., pl.Series]


class Column:
    """Each of the `pieces` reads a frame with this `name` in it."""

    def __init__(self, name: str, pieces: Sequence[Reader], spool: Spool) -> None:
        self.name, self.pieces, self._spool = name, pieces, spool

    @classmethod
    def of(cls, values: pl.Series) -> "Column":
        spool = Spool(in_memory=True)
        return cls(values.name, [spool.keep(values.to_frame())], spool)

    def __iter__(self) -> Iterator[pl.Series]:
        """Without the name, which Polars might take for a pattern."""
        return (read([self.name]).to_series().alias("") for read in self.pieces)

    def __getitem__(self, row: int) -> Any:
        for values in self:
            if row < len(values):
                return values[row]
            row -= len(values)
        raise IndexError(row)

    @property
    def dtype(self) -> pl.DataType:
        return next(iter(self)).dtype

    @property
    def n_values(self) -> int:
        """Cells that are not null."""
        return self._totals[0]

    @property
    def n_bytes(self) -> int:
        return self._totals[1]

    @cached_property
    def _totals(self) -> tuple[int, int]:
        counts, sizes = zip(*((values.count(), size_of(values)) for values in self), strict=True)
        return sum(counts), sum(sizes)

    def map(self, function: Callable[..., pl.Series], *others: "Column") -> "Column":
        return self.split(lambda *pieces: [function(*pieces)], *others)[0]

    def split(self, function: Callable[..., Sequence[pl.Series]], *others: "Column") -> list["Column"]:
        """A column for each result."""
        kept = [
            [self._spool.keep(values.to_frame(self.name)) for values in results]
            for results in map(function, self, *others)
        ]
        return list(map(partial(Column, self.name, spool=self._spool), zip(*kept, strict=True)))

    def count(self, condition: Condition, *others: "Column") -> int:
        return sum(int(holds.sum()) for holds in map(condition, self, *others))

    def any(self, condition: Condition, *others: "Column") -> bool:
        return any(holds.any() for holds in map(condition, self, *others))

    def find(self, condition: Condition, *others: "Column") -> int | None:
        """The first row in which it holds."""
        start = 0
        for holds in map(condition, self, *others):
            if holds.any():
                return start + int(holds.arg_true()[0])
            start += len(holds)
        return None

    def tally(self, limit: float = float("inf")) -> pl.DataFrame:
        """Each `value` and its `count`. It is left unfinished once there are more than `limit`."""
        total = None
        for values in self:
            counts = values.alias("value").drop_nulls().value_counts().cast({"count": pl.Int64})
            total = counts if total is None else pl.concat([total, counts]).group_by("value").sum()
            if total.height > limit:
                break
        assert total is not None
        return total

    def sample(self) -> pl.Series:
        """Values from all over the column, evenly spaced."""
        step, n_passed, taken = self.n_values // _SAMPLE + 1, 0, []
        for values in self:
            values = values.drop_nulls()
            # A copy, since text that is gathered keeps its whole piece alive.
            taken += values.gather_every(step, -n_passed % step).to_list()
            n_passed += len(values)
        return pl.Series(taken, dtype=values.dtype)
