"""Reading `cluster=`: names of columns, or one label per row."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.fitting.partitioning import first_of
from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.schema.arrays import check_length
from lineal.schema.columns import Labelled
from lineal.schema.factors import Factor, Tally
from lineal.schema.frames import Frame, is_frame

_MAX_GROUPINGS = 3


class Clusters(NamedTuple):
    """How many each grouping has. `tags` number each kept row's cluster, in a column per grouping."""

    counts: dict[Any, int]
    tags: Any


def read_clusters(given: Any, rows: Rows) -> Clusters:
    names = [given] if isinstance(given, str) else None
    if isinstance(given, list | tuple) and len(given) <= _MAX_GROUPINGS and len(given) != rows.n_rows:
        names = list(given)
    holder = given if names is None else rows.X
    if rows.parts is None:
        columns = _on_kept_rows(rows, _groupings(names, holder))
        factors = _numbering(list(columns), _tallies(columns))
        tags = _tags(factors, columns)
    else:
        parts = rows.parts.map(_on_kept_rows, holder.map(partial(_groupings, names)).keep())
        factors = _numbering(first_of(parts, list), parts.sum(_tallies))
        tags = parts.map(partial(_tags, factors)).keep()
    return Clusters({factor.name: len(factor.levels) for factor in factors}, tags)


def _tallies(columns: dict[Any, Labelled]) -> list[Tally]:
    return [Tally.of(column, None) for column in columns.values()]


def _tags(factors: list[Factor], columns: dict[Any, Labelled]) -> Array:
    return np.column_stack([each.look_up(columns[each.name])[columns[each.name].codes] for each in factors])


def _groupings(names: list[Any] | None, holder: Any) -> dict[Any, Labelled]:
    """The named columns; without names, all that `holder` has."""
    if names is None and not is_frame(holder):
        import pandas

        if np.ndim(holder) != 1:
            raise ValueError("cluster must be the name of a column, a list of names, or one label per row.")
        holder = pandas.DataFrame({getattr(holder, "name", None) or "cluster": np.asarray(holder)})
    frame = Frame.of(holder) if is_frame(holder) else None
    names = frame.names if names is None and frame else names or []
    if not 1 <= len(names) <= _MAX_GROUPINGS:
        raise ValueError(f"cluster takes 1 to {_MAX_GROUPINGS} columns.")
    if frame is None or not set(names) <= set(frame.names):
        raise ValueError(
            f"cluster names {listing(names)}, which X must have as columns. Or give one label per row."
        )
    return {name: frame.labelled(name) for name in names}


def _on_kept_rows(rows: Rows, groupings: dict[Any, Labelled]) -> dict[Any, Labelled]:
    for column in groupings.values():
        check_length(len(column.codes), rows.n_rows, "cluster")
    if rows.kept is None:
        return groupings
    return {name: column._replace(codes=column.codes[rows.kept]) for name, column in groupings.items()}


def _numbering(names: list[Any], tallies: list[Tally]) -> list[Factor]:
    for name, tally in zip(names, tallies, strict=True):
        if missing := tally.n_missing:
            raise ValueError(
                f"The cluster {name!r} is missing in {counted(missing, 'row')}. Fill or drop those rows."
            )
        if np.count_nonzero(tally.totals) < 2:
            raise ValueError(
                f"{name!r} puts all rows in one cluster. There must be at least two, and better thirty."
            )
    return [Factor.learn(name, tally, False) for name, tally in zip(names, tallies, strict=True)]
