"""The warnings and errors that users may want to catch, and how messages list things."""

import sys
import warnings
from collections.abc import Sequence


class LinealWarning(UserWarning):
    """Base class of the library's warnings."""


class CollinearityWarning(LinealWarning):
    """Some coefficients are not determined by the data."""


class SeparationWarning(LinealWarning):
    """The likelihood has no finite optimum."""


class UnseenLevelWarning(LinealWarning):
    """A column holds labels that it did not hold in training."""


class NonFiniteError(ValueError):
    """A sum over rows was not finite. The layer that knows the columns finds out why."""


class SwampedError(ValueError):
    """A few rows hide all others in some columns. Its argument marks them, for the layer with the names."""


def warn(message: str, category: type[Warning] = LinealWarning) -> None:
    """Warn at the line that called the library."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("lineal."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def listing(items: Sequence[object], limit: int = 8) -> str:
    """The first few items, quoted so that control characters in them stay text."""
    shown = ", ".join(map(repr, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
