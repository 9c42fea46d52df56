"""One HTML page that needs no other file and runs no script."""

import html
import io
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lineal.inference.rendering import printable
from lineal.plots.text import FOR_BROWSER

_WIDTH = 10.8  # Inches across the page. A figure gets its share, so that all have text of one size.
_STYLE = {
    "svg.fonttype": "none",  # Text stays text: small, searchable, and in any script that the browser knows.
    "font.size": 9.5,
    "text.color": "#1d2733",
    "axes.edgecolor": "#c5ccd6",
    "axes.labelcolor": "#566171",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "xtick.color": "#c5ccd6",
    "ytick.color": "#c5ccd6",
    "xtick.labelcolor": "#3c4654",
    "ytick.labelcolor": "#3c4654",
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_DRAWING = threading.Lock()  # Matplotlib's settings belong to the whole process.


class Html(str):
    """Markup that we wrote. Any other text is escaped on its way into the page."""


def element(name: str, *children: Any, kind: str = "") -> Html:
    inside = "".join(c if isinstance(c, Html) else html.escape(printable(str(c))) for c in children)
    return Html(f'<{name} class="{kind}">{inside}</{name}>' if kind else f"<{name}>{inside}</{name}>")


def figure(draw: Callable[[Axes], Any], caption: str, across: int = 2, height: float = 3.6) -> Html:
    """`across` figures fill a row."""
    text = io.StringIO()
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # Our fonts only measure the text.
        sheet = Figure((_WIDTH / across - 0.1, height), layout="constrained", gid=FOR_BROWSER)
        ax = sheet.add_subplot()
        draw(ax)
        matplotlib.rcParams["svg.hashsalt"] = title = ax.get_title("left")  # The same page every time.
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        sheet.savefig(text, format="svg", dpi=150, metadata=blank)
    body = text.getvalue().partition("<svg")[2]
    body = re.sub(r"\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", body))
    picture = Html(f'<svg role="img" aria-label="{html.escape(title)}"{body}')
    return element("figure", picture, element("figcaption", caption), kind=f"across-{across}")


def tiles(entries: Iterable[tuple[str, str, str, bool]]) -> Html:
    """Each has a label, a value, a remark, and whether the value is bad news."""
    parts = (
        element(
            "div", element("span", label), element("b", value), element("small", remark), kind="worse" * bad
        )
        for label, value, remark, bad in entries
    )
    return element("div", *parts, kind="tiles")


def table(rows: Sequence[Sequence[Any]]) -> Html:
    """The first row is the header. A row of one cell is a heading within the table."""

    def line(cells: Sequence[Any], tag: str) -> Html:
        rest = (element(tag, cell) for cell in cells[1:])
        return element("tr", element("th", cells[0]), *rest, kind="break" * (len(cells) == 1))

    body = element("tbody", *(line(cells, "td") for cells in rows[1:]))
    return element("div", element("table", element("thead", line(rows[0], "th")), body), kind="table")


def folded(label: str, part: Html) -> Html:
    return element("details", element("summary", label), part)


def facts(pairs: Mapping[str, str]) -> Html:
    return element("dl", *(element("div", element("dt", key), element("dd", pairs[key])) for key in pairs))


def notes(texts: Iterable[str], kind: str = "note") -> list[Html]:
    return [element("p", text, kind=kind) for text in texts]


def section(title: str, lead: str, *parts: Html) -> Html:
    heading = element("h2", title), element("p", lead, kind="lead")
    return element("section", *heading, element("div", *parts, kind="parts"))


def document(title: str, subtitle: str, sections: Sequence[Html], footer: str) -> str:
    header = element("header", element("h1", title), element("p", subtitle))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{element("title", title)}'
        f"<style>{resources.files('lineal.plots').joinpath('page.css').read_text('utf-8')}</style></head>"
        f"<body>{element('main', header, *sections, element('footer', footer))}</body></html>\n"
    )
