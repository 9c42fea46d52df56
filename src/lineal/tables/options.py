"""What a user can say about a file that the file itself does not settle."""

from collections.abc import Sequence
from dataclasses import dataclass


class TableError(ValueError):
    """A file is damaged or ambiguous. The message says where, and which option settles it."""


class NoRowsError(TableError):
    """No fault in one file of several."""


@dataclass(frozen=True)
class ReadOptions:
    """See `read_table`."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    sheet: str | None = None
    na: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", as_texts(self.na))
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        if separator is not None and not (
            len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
        ):
            raise TableError(f"--separator must be one ASCII character, 'tab' or 'space'; got {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal must be '.' or ','; got {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise TableError(f"--dates must be 'day-first' or 'month-first'; got {self.dates!r}.")


def as_texts(given: Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))
