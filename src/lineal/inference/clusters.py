"""Reading `cluster=`: names of columns, or one label per row."""

from typing import Any

import numpy as np

from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.schema.arrays import check_length
from lineal.schema.frames import Frame, is_frame

_MAX_GROUPINGS = 3


def read_clusters(given: Any, rows: Rows) -> dict[Any, Array]:
    """For each grouping, the cluster of every kept row, numbered from zero without gaps."""
    frame, names = Frame.of(rows.X) if is_frame(rows.X) else None, [given]
    if isinstance(given, list | tuple) and len(given) <= _MAX_GROUPINGS and len(given) != rows.n_rows:
        names = list(given)
    elif not isinstance(given, str):
        import pandas

        if not is_frame(given) and np.ndim(given) != 1:
            raise ValueError("cluster must be the name of a column, a list of names, or one label per row.")
        if not is_frame(given):
            given = pandas.DataFrame({getattr(given, "name", None) or "cluster": np.asarray(given)})
        frame = Frame.of(given)
        names = frame.names
        check_length(frame.n_rows, rows.n_rows, "cluster")
    if not 1 <= len(names) <= _MAX_GROUPINGS:
        raise ValueError(f"cluster takes 1 to {_MAX_GROUPINGS} columns.")
    if frame is None or not set(names) <= set(frame.names):
        raise ValueError(
            f"cluster names {listing(names)}, which X must have as columns. Or give one label per row."
        )
    return {name: _numbered(frame.take(rows.kept), name) for name in names}


def _numbered(frame: Frame, name: Any) -> Array:
    codes = frame.labelled(name).codes
    if missing := int(np.count_nonzero(codes < 0)):
        raise ValueError(
            f"The cluster {name!r} is missing in {counted(missing, 'row')}. Fill or drop those rows."
        )
    is_present = np.bincount(codes) > 0
    if np.count_nonzero(is_present) < 2:
        raise ValueError(
            f"{name!r} puts all rows in one cluster. There must be at least two, and better thirty."
        )
    return (is_present.cumsum() - 1)[codes]
