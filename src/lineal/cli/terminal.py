"""What reaches the terminal: results on standard output; warnings, progress and errors on standard error."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from lineal.runtime.errors import SeparationWarning

# The library's advice names keywords, where a user of the command line needs flags.
_KEYWORD = re.compile(
    r"(?<![\w'])(alpha|cov|device|family|firth|link|missing|solver|threshold)=(?:True|['\"]([\w-]+)['\"])"
)


def show(text: str) -> None:
    """Always as UTF-8, so that redirected results do not depend on the locale."""
    typer.echo(text.encode(errors="backslashreplace"))


def show_data(content: bytes) -> None:
    """Exactly, except that a screen gets control characters spelt out."""
    typer.echo(_printable_lines(content.decode()).encode() if is_screen() else content, nl=False)


def is_screen() -> bool:
    return sys.stdout.isatty()


def show_json(value: Any) -> None:
    show(json.dumps(_finite(value), indent=2, ensure_ascii=False))


def table(title: str, rows: list[list[Any]], notes: list[str]) -> str:
    """In the style of a summary. The first row is the header."""
    from lineal.inference.rendering import Page, as_text, number

    def cell(value: Any) -> str:
        return value if isinstance(value, str) else number(value, 5) if abs(value) >= 10 else _decimal(value)

    return as_text(Page(title, [list(map(cell, row)) for row in rows], {}, notes))


def _decimal(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3g}" if 1e-14 < abs(value) < 1e-3 else f"{value:z.4f}"


def tell(message: str, label: str = "", colour: str | None = None) -> None:
    message = _KEYWORD.sub(lambda found: f"--{found[1]} {found[2] or ''}".rstrip(), message)
    typer.echo(typer.style(label, fg=colour, bold=True) + _printable_lines(message), err=True)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Each warning is one line, given once. A user's mistake is one line and a failing exit."""
    told = set()

    def warn(message: Warning | str, category: type[Warning], *place: Any) -> None:
        advice = " Try --alpha cv, or --firth for two classes." * issubclass(category, SeparationWarning)
        if str(message) not in told:
            told.add(str(message))
            tell(f"{message}{advice}", "Warning: ", "yellow")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = warn  # type: ignore[assignment]
        try:
            yield
        except BrokenPipeError:  # `| head` has seen enough, and Typer leaves quietly.
            raise
        except (ValueError, OSError, ImportError, MemoryError) as error:
            tell(_described(error), "Error: ", "red")
            raise typer.Exit(1) from None


def is_watched() -> bool:
    """Whether progress has an audience."""
    return sys.stderr.isatty()


@contextmanager
def working(label: str) -> Iterator[None]:
    if not is_watched():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(label):
        yield


def _printable_lines(text: str) -> str:
    from lineal.inference.rendering import printable

    return "\n".join(map(printable, text.split("\n")))


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.strerror}: {str(error.filename)!r}."
    return "There is not enough memory for this." if isinstance(error, MemoryError) else str(error)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
