"""Telling the user what the reader skipped or guessed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lineal.runtime.errors import warn

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def note(message: str) -> None:
    if (held := _held.get()) is None:
        warn(message)
    else:
        held.append(message)


@contextmanager
def holding_notes() -> Iterator[None]:
    """Warn only at the end. Filters are process-wide, and an import in another thread may silence them."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
        for message in held:
            warn(message)
