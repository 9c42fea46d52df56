"""A random sample of a table that is too large to load, and that table without some of its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.runtime.progress import Bar
from lineal.tables.parts import Parts, Reader, only

MAX_ROWS, MAX_BYTES = 250_000, 64 << 20
_MAX_SHARE = 0.2  # The sample may be held out of a fit.


class Sample(NamedTuple):
    """`places` are the numbers of its rows in the table, whose pieces start at the `edges`."""

    rows: pl.DataFrame
    places: Array
    edges: Array

    @property
    def n_total(self) -> int:
        return int(self.edges[-1])

    def others(self, whole: Parts, chosen: Array, group: str | None = None) -> Parts:
        """The table without the `chosen` rows of the sample, and without all that share their `group`."""
        places = np.sort(self.places[chosen])
        labels = None if group is None else self.rows[group][chosen].unique()
        by_piece = np.split(places, np.searchsorted(places, self.edges[1:-1]))
        readers = [
            _Without(read, each - start, labels)
            for read, each, start in zip(whole.readers, by_piece, self.edges[:-1], strict=True)
        ]
        return Parts.of(whole.head, readers, whole.n_bytes)


def draw_sample(whole: Parts, seed: int, bar: Bar) -> Sample:
    """Every row has the same chance, wherever the pieces are cut."""
    random, frames, places, edges = np.random.default_rng(seed), [], [], [0]
    share = min(_MAX_SHARE, min(MAX_BYTES, 8 * whole.head.width * MAX_ROWS) / whole.n_bytes)
    bar.expect(len(whole.pieces))
    for frame in whole.frames():
        rows = np.flatnonzero(random.random(frame.height) < share)
        frames.append(_compact(frame[rows]))
        places.append(edges[-1] + rows)
        edges.append(edges[-1] + frame.height)
        bar.advance()
    return Sample(pl.concat(frames, rechunk=True), np.concatenate(places), np.array(edges))


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that is picked from a frame keeps all of that frame's text alive."""
    return frame.with_columns(pl.col(pl.String) + "")


@dataclass(frozen=True, eq=False)
class _Without:
    read: Reader
    rows: Array
    labels: pl.Series | None

    def __call__(self, columns: list[str]) -> pl.DataFrame:
        group = [] if self.labels is None else [self.labels.name]
        frame = self.read(list(dict.fromkeys([*columns, *group])))
        is_out = np.zeros(frame.height, bool)
        is_out[self.rows] = True
        if self.labels is not None:
            is_out |= frame[self.labels.name].is_in(self.labels.implode(), nulls_equal=True).to_numpy()
        return only(frame, columns).filter(~is_out)
