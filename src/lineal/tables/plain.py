"""The fast way for most columns: numbers as programs write them, read all at once and on every core."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from lineal.tables.cells import trimmed

_GROUPED_BY_POINTS = r"^[-+]?(0|[1-9][0-9]{0,2}(\.[0-9]{3})?)$"
_EACH = pl.all()


def plain_numbers(
    cells: pl.DataFrame, markers: Sequence[str], mark: str, points_may_group: Callable[[], bool]
) -> dict[str, pl.Series]:
    """Those columns of text that leave no doubt. The others need a closer look, one by one."""
    cleaned = pl.when(~trimmed(_EACH).is_in(list(markers))).then(trimmed(_EACH)).name.keep()
    if mark == ",":
        cleaned = cleaned.str.replace_many([",", "."], [".", "!"])  # No number has the latter.
    text = cells.select(_numeric(cells.head(20).select(cleaned)).columns)
    # Cleaning costs more than parsing, and most columns need none, unless -99 is to be missing.
    must_clean = mark == "," or pl.Series(markers).cast(pl.Float64, strict=False).is_finite().any()
    columns = {} if must_clean else _numeric(text).to_dict()
    tidied = text.drop(list(columns)).select(cleaned)
    columns |= _numeric(tidied).to_dict()
    text, values = text.with_columns(tidied).select(list(columns)), pl.DataFrame(columns)

    whole = _where(values, _EACH.floor() == _EACH)
    small = _where(values.select(whole), _EACH.abs() < 2**53)
    integers = _where(text.select(small), ~_EACH.str.contains("^0[0-9]"))
    grouped = _where(text, _EACH.str.contains(_GROUPED_BY_POINTS)) if mark == "." else []
    with_points = set(grouped) - set(_where(text.select(grouped), ~_EACH.str.contains(".", literal=True)))
    doubtful = (set(whole) - set(integers)) | (with_points if with_points and points_may_group() else set())
    columns |= values.select(integers).cast(pl.Int64).to_dict()
    return {name: column for name, column in columns.items() if name not in doubtful}


def _numeric(text: pl.DataFrame) -> pl.DataFrame:
    """The columns in which every cell is a finite number, as numbers."""
    values = text.select(_EACH.cast(pl.Float64, strict=False))
    counts = zip(text.columns, _row(text, _EACH.count()), _row(values, _EACH.is_finite().sum()), strict=True)
    return values.select([name for name, n_cells, n_numbers in counts if n_cells == n_numbers])


def _where(frame: pl.DataFrame, condition: pl.Expr) -> list[str]:
    """The columns in which it always holds. The first rows rule out most."""
    names = frame.columns
    for part in (frame.head(100), frame)[: 1 + (frame.height > 100)]:
        names = [
            name
            for name, holds in zip(names, _row(part.select(names), condition.all()), strict=True)
            if holds
        ]
    return names


def _row(frame: pl.DataFrame, total: pl.Expr) -> tuple[Any, ...]:
    return frame.select(total).row(0) if frame.width else ()
