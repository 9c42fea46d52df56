"""Offsets and exposure: known parts of the linear predictor, needed again at predict."""

from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.schema.arrays import check_finite, per_row
from lineal.schema.frames import Frame, is_frame


class Offsets(NamedTuple):
    """How training got each: from the named column of X, as an argument (True), or not at all (False)."""

    offset: str | bool = False
    exposure: str | bool = False

    @classmethod
    def of(cls, offset: Any, exposure: Any) -> "Offsets":
        return cls(*(given if isinstance(given, str) else given is not None for given in (offset, exposure)))

    @property
    def columns(self) -> list[str]:
        return [used for used in self if isinstance(used, str)]

    def total(
        self, X: Any, n_rows: int, offset: Any, exposure: Any, rows: Array | None = None
    ) -> Array | None:
        """`offset + log(exposure)` on `rows`. An argument takes the place of a column."""
        total = None
        for role, used, given in zip(self._fields, self, (offset, exposure), strict=True):
            if given is None and used is False:
                continue
            values = _values(X, n_rows, role, used if given is None else given)
            values = values if rows is None else values[rows]
            check_finite(values, role)
            if role == "exposure":
                if negative := int(np.count_nonzero(values < 0)):
                    raise ValueError(f"exposure is negative in {counted(negative, 'row')}.")
                with np.errstate(divide="ignore"):
                    values = np.log(values)
            total = values if total is None else total + values
        return total


def _values(X: Any, n_rows: int, role: str, given: Any) -> Array:
    if given is True:
        raise ValueError(f"The model was fitted with an {role}, so it needs one here too: pass {role}=.")
    if not isinstance(given, str):
        return per_row(given, n_rows, role)
    if not is_frame(X) or given not in (frame := Frame(X)).names:
        raise ValueError(f"X must be a data frame with the {role} column {listing([given])}.")
    return np.ascontiguousarray(frame.column(given), np.float64)
