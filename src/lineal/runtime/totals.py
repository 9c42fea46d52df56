"""Warnings that count rows. Where the rows come in pieces, each is given once, with its total."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lineal.runtime.errors import LinealWarning, warn

Wording = Callable[[Counter[Any]], str]
_Counts = defaultdict[tuple[Wording, type[Warning]], Counter[Any]]

_of_piece: ContextVar[_Counts | None] = ContextVar("of_piece", default=None)


def warn_counted(word: Wording, counts: Mapping[Any, int], category: type[Warning] = LinealWarning) -> None:
    """Unless all counts are zero. Counts add up if they have the same `word`, so that must be no closure."""
    if not (found := +Counter(counts)):
        return
    if (held := _of_piece.get()) is None:
        warn(word(found), category)
    else:
        held[word, category] |= found  # Labels and probabilities of the same rows count once.


class Totals:
    def __init__(self) -> None:
        self._pieces: list[_Counts] = []

    @contextmanager
    def piece(self) -> Iterator[None]:
        held: _Counts = defaultdict(Counter)
        token = _of_piece.set(held)
        try:
            yield
        finally:
            _of_piece.reset(token)
        self._pieces.append(held)  # Safe between threads.

    def warn(self) -> None:
        totals: _Counts = defaultdict(Counter)
        for held in self._pieces:
            for key, counts in held.items():
                totals[key].update(counts)
        for (word, category), counts in totals.items():
            warn(word(counts), category)
