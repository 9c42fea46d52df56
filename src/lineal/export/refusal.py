"""Refusing, by name, what cannot be exported."""

from collections.abc import Iterator
from contextlib import contextmanager


class Unsupported(Exception):
    """A part of a model that a file or a language cannot express. The message completes a sentence."""

    @classmethod
    def of_link(cls, link: object) -> "Unsupported":
        return cls(f"its link, {type(getattr(link, 'wrapped', link)).__name__}, is Python code")


@contextmanager
def refusing(action: str) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise ValueError(f"This model cannot be {action}: {error}.") from None
