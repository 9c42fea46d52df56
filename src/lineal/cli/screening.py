"""Which columns of a table suit `--target`, as the response and as predictors."""

from typing import NamedTuple

import polars as pl

from lineal.runtime.errors import listing
from lineal.tables.column import Column
from lineal.tables.parts import Parts
from lineal.tables.screening import unsuitable
from lineal.tables.spool import Spool


class Screening(NamedTuple):
    """A table, or a sample of the `whole` one."""

    data: pl.DataFrame
    whole: Parts | None

    def check_target(self, name: str) -> None:
        target = self.data[name]
        reason = unsuitable(target, True, self._column(name))
        if reason in ("empty", "constant") or (reason and not target.dtype.is_numeric()):
            examples = listing(target.drop_nulls().unique(maintain_order=True).head(3).to_list())
            raise ValueError(
                f"The target {name!r} cannot be predicted: {reason}{f' ({examples})' if examples else ''}."
            )

    def is_coded_pair(self, name: str) -> bool:
        """Files often spell two classes as -1 and 1, or 1 and 2."""
        target = self.data[name]
        is_possible = target.dtype.is_integer() and (len(target) >= 10 or self.whole is not None)
        return is_possible and len((self._column(name) or Column.of(target)).tally(2)) == 2

    def screen(self, candidates: list[str], kept: set[str], imputes: bool) -> dict[str, str]:
        reasons = {
            name: reason
            for name in candidates
            if name not in kept and (reason := unsuitable(self.data[name], imputes, self._column(name)))
        }
        if len(reasons) < len(candidates):
            return reasons
        # With nothing else to predict from, 1, 2, 3, ... is the x of a trend.
        if counter := next((name for name, reason in reasons.items() if reason == "row number"), None):
            return {name: reason for name, reason in reasons.items() if name != counter}
        described = f": {by_reason(reasons)}. Use --keep to insist" if reasons else ""
        raise ValueError(f"No column is left to predict from{described}.")

    def _column(self, name: str) -> Column | None:
        return None if self.whole is None else Column(name, self.whole.readers, Spool())


def by_reason(reasons: dict[str, str]) -> str:
    grouped: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        grouped.setdefault(reason, []).append(name)
    return "; ".join(f"{listing(names, 12)} ({reason})" for reason, names in grouped.items())
