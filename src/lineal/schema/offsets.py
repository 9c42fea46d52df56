"""Offsets and exposure: known parts of the linear predictor, needed again at predict."""

from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing
from lineal.schema.arrays import check_finite, per_row
from lineal.schema.formula.expressions import Evaluator, Node
from lineal.schema.frames import Frame, is_frame


class Offsets(NamedTuple):
    """How training got each: from the named column of X, as an argument (True), or not at all (False).

    `term` is the sum of a formula's `offset()` terms.
    """

    offset: str | bool = False
    exposure: str | bool = False
    term: Node | None = None

    @classmethod
    def of(cls, offset: Any, exposure: Any) -> "Offsets":
        return cls(_origin(offset), _origin(exposure))

    @property
    def columns(self) -> list[Any]:
        return self.columns_with(None, None)

    def columns_with(self, offset: Any, exposure: Any) -> list[Any]:
        """Those that `total` reads, given these arguments."""
        sources = (self.offset if offset is None else offset, self.exposure if exposure is None else exposure)
        return [each for each in sources if isinstance(each, str)] + (self.term.columns if self.term else [])

    def total(
        self, X: Any, n_rows: int, offset: Any, exposure: Any, rows: Array | None = None
    ) -> Array | None:
        """`offset + log(exposure)` on `rows`. An argument takes the place of a column."""
        total = None
        if self.term is not None:
            frame = _frame_with(X, self.term.columns, "offset")
            total = Evaluator(frame.take(rows)).finite(self.term, "offset()")
        for role, used, given in (("offset", self.offset, offset), ("exposure", self.exposure, exposure)):
            if given is None and used is False:
                continue
            source = used if given is None else given
            values = _values(X, n_rows, role, source)
            values = values if rows is None else values[rows]
            check_finite(values, f"The {role} column {source!r}" if isinstance(source, str) else role)
            if role == "exposure":
                if negative := int(np.count_nonzero(values < 0)):
                    raise ValueError(f"exposure is negative in {counted(negative, 'row')}.")
                with np.errstate(divide="ignore"):
                    values = np.log(values)
            total = values if total is None else total + values
        return total


def named_column(X: Any, name: str, role: str) -> Array:
    return np.ascontiguousarray(_frame_with(X, [name], role).column(name))


def _origin(given: Any) -> str | bool:
    return given if isinstance(given, str) else given is not None


def _frame_with(X: Any, names: list[Any], role: str) -> Frame:
    present = (X := Frame.of(X)).names if is_frame(X) else []
    if absent := [name for name in names if name not in present]:
        raise ValueError(f"X must be a data frame with the {role} column {listing(absent)}.")
    return X


def _values(X: Any, n_rows: int, role: str, given: Any) -> Array:
    if given is True:
        raise ValueError(f"The model was fitted with an {role}, so it needs one here too: pass {role}=.")
    return named_column(X, given, role) if isinstance(given, str) else per_row(given, n_rows, role)
