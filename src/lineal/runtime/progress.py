"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
    if not shown:
        yield Bar()
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        yield Bar(display, label)
