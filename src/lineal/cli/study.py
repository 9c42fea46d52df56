"""From a file and the options about its columns to the rows and the formula that get fitted."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from lineal.cli.options import Columns, Reading
from lineal.cli.paths import source_of
from lineal.cli.startup import importing_meanwhile
from lineal.cli.terminal import working
from lineal.runtime.errors import counted, listing
from lineal.schema.formula.lexer import names_in, quoted
from lineal.tables.options import ReadOptions
from lineal.tables.read import Table
from lineal.tables.screening import unsuitable


class Study(NamedTuple):
    """`options` go to `lineal.fit`. `left_out` says why each unsuitable column is."""

    data: pl.DataFrame
    formula: str
    options: dict[str, Any]
    cluster: str | None
    left_out: dict[str, str]
    family: str  # What `--family auto` stands for.

    def facts(self, n_used: int) -> dict[str, Any]:
        return {"rows_read": self.data.height, "rows_used": n_used, "columns_left_out": self.left_out}

    def describe(self, n_used: int) -> str:
        lines = [f"Read {counted(self.data.height, 'row')} and used {n_used:,}."]
        if self.left_out:
            lines.append(f"Left out {_by_reason(self.left_out)}. To use one anyway, pass --keep COLUMN.")
        return "\n".join(lines)


def load_study(file: Path, reading: Reading, columns: Columns) -> Study:
    if (columns.target is None) == (columns.formula is None):
        raise ValueError("Say what to predict, with either --target COLUMN or --formula 'y ~ x'.")
    with working("Reading"), importing_meanwhile(file):
        return _load(file, reading, columns)


def _load(file: Path, reading: Reading, columns: Columns) -> Study:
    expected = [] if columns.target is None else [columns.target]
    table = Table(source_of(file), ReadOptions(**asdict(reading)), expected)
    dropped, kept, categorical, numeric = (
        _names(table, given) for given in (columns.drop, columns.keep, columns.categorical, columns.numeric)
    )
    table.declare(categorical, numeric)
    roles = {
        role: table.find(name)
        for role in ("target", "weights", "offset", "exposure", "cluster")
        if (name := getattr(columns, role)) is not None
    }
    words = None if columns.formula is None else names_in(columns.formula)
    if needed := [name for name in dropped if name in roles.values() or name in (words or ())]:
        raise ValueError(f"--drop names {listing(needed)}, which the model needs.")
    names = [name for name in table.mentioned(words) if name not in dropped]
    data = table.typed([*names, *roles.values()])
    target, cluster = roles.pop("target", None), roles.pop("cluster", None)
    options = {**roles, "missing": columns.missing}

    formula, left_out, family = columns.formula or "", {}, "auto"
    if target is not None:
        _check_target(data[target])
        family = "binomial" if _is_coded_pair(data[target]) else family
        candidates = [name for name in data.columns if name not in (target, cluster, *roles.values())]
        left_out = _screen(data, candidates, {*kept, *categorical}, columns.missing == "impute")
        data = data[[name for name in data.columns if name not in left_out]]
        formula = f"{quoted(target)} ~ ." + (
            f" - {quoted(cluster)}" if cluster and cluster not in kept else ""
        )
    return Study(_coded(data), formula, options, cluster, left_out, family)


def _names(table: Table, given: list[str] | None) -> list[str]:
    """Each is a name, or names separated by commas."""
    parts = (part for each in given or () for part in ([each] if each in table.names else each.split(",")))
    return [table.find(part) for part in parts]


def _check_target(target: pl.Series) -> None:
    reason = unsuitable(target, may_be_sparse=True)
    if reason in ("empty", "constant") or (reason and not target.dtype.is_numeric()):
        examples = listing(target.drop_nulls().unique(maintain_order=True).head(3).to_list())
        raise ValueError(
            f"The target {target.name!r} cannot be predicted: {reason}{f' ({examples})' if examples else ''}."
        )


def _is_coded_pair(target: pl.Series) -> bool:
    """Files often spell two classes as -1 and 1, or 1 and 2."""
    return target.dtype.is_integer() and len(target) >= 10 and target.drop_nulls().n_unique() == 2


def _screen(data: pl.DataFrame, candidates: list[str], kept: set[str], imputes: bool) -> dict[str, str]:
    reasons = {
        name: reason
        for name in candidates
        if name not in kept and (reason := unsuitable(data[name], imputes))
    }
    if len(reasons) < len(candidates):
        return reasons
    # With nothing else to predict from, 1, 2, 3, ... is the x of a trend.
    if counter := next((name for name, reason in reasons.items() if reason == "row number"), None):
        return {name: reason for name, reason in reasons.items() if name != counter}
    described = f": {_by_reason(reasons)}. Use --keep to insist" if reasons else ""
    raise ValueError(f"No column is left to predict from{described}.")


def _by_reason(reasons: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    return "; ".join(f"{listing(names, 12)} ({reason})" for reason, names in by_reason.items())


def _coded(data: pl.DataFrame) -> pl.DataFrame:
    """Text is turned into codes once, and not again for every fold."""
    return data.with_columns(
        column.cast(pl.Enum(column.drop_nulls().unique().sort()))
        for column in data
        if column.dtype == pl.String
    )
