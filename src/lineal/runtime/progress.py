"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from typing import Any

_passes: ContextVar[tuple[Any, Iterator[int]] | None] = ContextVar("passes", default=None)


class Bar:
    """Counts steps from any thread. Without a display it does nothing."""

    def __init__(self, display: Any = None, label: str = "") -> None:
        self._display, self._total = display, 0
        self._task = None if display is None else display.add_task(label, total=None)

    def expect(self, steps: int) -> None:
        self._total += steps
        if self._display is not None:
            self._display.update(self._task, total=self._total)

    def advance(self) -> None:
        if self._display is not None:
            self._display.advance(self._task)


@contextmanager
def progress(label: str, shown: Any) -> Iterator[Bar]:
    with showing_passes(shown) as display:
        yield Bar(display, label)


@contextmanager
def showing_passes(shown: Any) -> Iterator[Any]:
    """Within this, each pass over files or a cluster has a bar while it lasts."""
    if not shown or (outer := _passes.get()):
        yield outer[0] if shown and outer else None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        token = _passes.set((display, count(1)))
        try:
            yield display
        finally:
            _passes.reset(token)


@contextmanager
def one_pass(n_parts: int | None) -> Iterator[Bar]:
    if (shown := _passes.get()) is None:
        yield Bar()
        return
    display, numbers = shown
    for task in display.tasks:  # The last one stays in view.
        if task.description.startswith("Pass ") and task.finished:
            with suppress(KeyError):  # Another thread was quicker.
                display.remove_task(task.id)
    bar = Bar(display, f"Pass {next(numbers)}")
    bar.expect(n_parts or 1)
    yield bar
    if n_parts is None:
        bar.advance()
