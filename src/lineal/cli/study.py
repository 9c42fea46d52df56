"""From a file and the options about its columns to the rows and the formula that get fitted."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.cli.options import Columns, Reading
from lineal.cli.paths import sources_of
from lineal.cli.screening import Screening, by_reason
from lineal.cli.startup import importing_meanwhile
from lineal.cli.terminal import is_watched, working
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.runtime.progress import progress
from lineal.schema.formula.lexer import names_in, quoted
from lineal.tables.options import ReadOptions
from lineal.tables.parts import Parts, mentioned, only
from lineal.tables.read import Table
from lineal.tables.sampling import Sample, draw_sample

_ROLES = ("target", "weights", "offset", "exposure", "cluster")


class Study(NamedTuple):
    """`data` is the `whole` table if that is small, and else the rows of a `sample`.

    `options` go to `lineal.fit`. `left_out` says why each unsuitable column is.
    """

    whole: Parts
    data: pl.DataFrame
    sample: Sample | None
    formula: str
    options: dict[str, Any]
    cluster: str | None
    left_out: dict[str, str]
    family: str  # What `--family auto` stands for.

    @property
    def n_rows(self) -> int:
        return self.data.height if self.sample is None else self.sample.n_total

    def in_memory(self) -> "Study":
        """Of the sample alone, if there is one."""
        return self._replace(whole=Parts.holding(self.data, self.whole.unread), sample=None)

    def count_used(self, model: Any) -> int:
        """Rows of weight zero are absent, and do not count as dropped."""
        n_used, weights = self.n_rows - model.n_dropped_, self.options.get("weights")
        if weights is not None:
            for frame in self.whole.select([weights]).frames():
                n_used -= int((frame[weights] == 0).sum())
        return n_used

    def without(self, places: Array, usable: Array) -> Any:
        """The whole table without these of the `usable` rows of `data`, and without their clusters."""
        if self.sample is None:
            return self.data[np.setdiff1d(usable, places, assume_unique=True)]
        return self.sample.others(self.whole, places, self.cluster)

    def facts(self, n_used: int) -> dict[str, Any]:
        sampled = {"rows_sampled": None if self.sample is None else self.data.height}
        return {"rows_read": self.n_rows, "rows_used": n_used, **sampled, "columns_left_out": self.left_out}

    def describe(self, n_used: int, is_sample: bool = False) -> str:
        used = "a random sample of " * is_sample + f"{n_used:,}"
        lines = [f"Read {counted(self.n_rows, 'row')} and used {used}."]
        if self.left_out:
            lines.append(f"Left out {by_reason(self.left_out)}. To use one anyway, pass --keep COLUMN.")
        return "\n".join(lines)


def load_study(files: list[Path], reading: Reading, columns: Columns, seed: int) -> Study:
    if (columns.target is None) == (columns.formula is None):
        raise ValueError("Say what to predict, with either --target COLUMN or --formula 'y ~ x'.")
    if not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1:,}; got {seed}.")
    with importing_meanwhile(files):
        with working("Reading"):
            parts, roles, kept = _read(files, reading, columns)
        with progress("Sampling", is_watched() and not parts.is_small) as bar:
            sample = None if parts.is_small else draw_sample(parts, seed, bar)
        data = parts.collect() if sample is None else sample.rows
        target, cluster = roles.pop("target", None), roles.pop("cluster", None)
        formula, left_out, family = columns.formula or "", {}, "auto"
        if target is not None:
            table = Screening(data, None if sample is None else parts)
            table.check_target(target)
            family = "binomial" if table.is_coded_pair(target) else family
            candidates = [name for name in data.columns if name not in (target, cluster, *roles.values())]
            left_out = table.screen(candidates, kept, columns.missing == "impute")
            is_hidden = cluster is not None and cluster not in kept
            formula = f"{quoted(target)} ~ ." + (f" - {quoted(cluster or '')}" if is_hidden else "")
        data = _coded(only(data, [name for name in data.columns if name not in left_out]))
        whole = Parts.holding(data, parts.unread) if sample is None else parts.select(data.columns)
        return Study(
            whole, data, sample, formula, {**roles, "missing": columns.missing}, cluster, left_out, family
        )


def _read(files: list[Path], reading: Reading, columns: Columns) -> tuple[Parts, dict[str, str], set[str]]:
    """The table, the column of each role, and the columns that the user insists on."""
    given = {role: name for role in _ROLES if (name := getattr(columns, role)) is not None}
    words = None if columns.formula is None else names_in(columns.formula)
    expected = [] if columns.target is None else [columns.target]
    table = Table(
        sources_of(files), ReadOptions(**asdict(reading)), expected, {*given.values(), *(words or ())}
    )
    dropped, kept, categorical, numeric = (
        _names(table, each) for each in (columns.drop, columns.keep, columns.categorical, columns.numeric)
    )
    table.declare(categorical, numeric)
    roles = {role: table.find(name) for role, name in given.items()}
    if needed := [name for name in dropped if name in roles.values() or name in (words or ())]:
        raise ValueError(f"--drop names {listing(needed)}, which the model needs.")
    names = [name for name in mentioned(table.names, words) if name not in dropped]
    insisted = {*kept, *(name for name in categorical if name != roles.get("cluster"))}
    return table.typed([*names, *roles.values()]), roles, insisted


def _names(table: Table, given: list[str] | None) -> list[str]:
    """Each is a name, or names separated by commas."""
    parts = (part for each in given or () for part in ([each] if each in table.names else each.split(",")))
    return [table.find(part) for part in parts]


def _coded(data: pl.DataFrame) -> pl.DataFrame:
    """Text is turned into codes once, and not again for every fold."""
    return data.with_columns(
        column.alias("").cast(pl.Enum(column.alias("").drop_nulls().unique().sort())).alias(column.name)
        for column in data
        if column.dtype == pl.String
    )
