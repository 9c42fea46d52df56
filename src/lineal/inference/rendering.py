"""A summary as text or HTML. Users' names stay text in both."""

import bisect
import html
import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array

P_VALUE = "p-value"
_LEVEL = re.compile(r"\[[^\]]*\]")
_WIDTH = 100


class Page(NamedTuple):
    """The first of the `rows` is the header. A row of one cell is a heading, or says what is left out."""

    title: str
    rows: list[list[str]]
    facts: Mapping[str, Any]
    notes: Sequence[str]


def table_rows(
    names: Sequence[str], outputs: Sequence[Any] | None, columns: Mapping[str, Array], max_rows: int | None
) -> list[list[str]]:
    rows = [["", *columns]]
    labels = [None] if outputs is None else outputs
    runs = _shown(names, None if max_rows is None else max(max_rows // len(labels), min(max_rows, 12)))
    for index, output in enumerate(labels):
        if outputs is not None:
            rows.append([f"{output}:"])
        for start, stop, hidden in runs:
            for position in range(start, stop):
                cells = (_cell(key, values[index * len(names) + position]) for key, values in columns.items())
                rows.append([("" if outputs is None else "  ") + names[position], *cells])
            if hidden:
                rows.append([f"  ... {hidden:,} more"])
    return rows


def _shown(names: Sequence[str], max_rows: int | None) -> list[tuple[int, int, int]]:
    """Runs of rows to show, each with the number left out after it."""
    if max_rows is None or len(names) <= max_rows:
        return [(0, len(names), 0)]
    lengths = np.array(list(itertools.islice(_term_lengths(names), max_rows + 1)))
    if len(lengths) > max_rows:
        return [(0, max_rows, len(names) - max_rows)]
    cap = max(cap for cap in range(1, max_rows + 1) if np.minimum(lengths, cap).sum() <= max_rows)
    cap = int(
        lengths[lengths <= cap].max(initial=min(cap, 5))
    )  # Of a term that is cut, a few levels will do.
    starts, kept = np.cumsum(lengths) - lengths, np.minimum(lengths, cap)
    return list(zip(starts.tolist(), (starts + kept).tolist(), (lengths - kept).tolist(), strict=True))


def _term_lengths(names: Sequence[str]) -> Iterator[int]:
    """A term's names are adjacent and may be a million, so its end is searched for."""

    def has_ended(place: int) -> bool:
        return place >= len(names) or _LEVEL.sub("", names[place]) != term

    start = 0
    while start < len(names):
        term, reach = _LEVEL.sub("", names[start]), 1
        while not has_ended(start + reach):
            reach *= 2
        yield (length := bisect.bisect(range(start, start + reach), False, key=has_ended))
        start += length


def _cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column == P_VALUE:
        return p_value(value)
    return f"{value:.2f}" if column in ("z", "t") and abs(value) < 1e6 else number(value, 5)


def p_value(value: float) -> str:
    return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def number(value: Any, digits: int = 6) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value):
        return ", ".join(number(each, digits) for each in value)
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:,.{digits}g}"


def as_text(page: Page) -> str:
    rows = [[printable(cell) for cell in row] for row in page.rows]
    facts = [[printable(label), printable(number(value))] for label, value in page.facts.items()]
    notes = [textwrap.fill(printable(note), _WIDTH, break_on_hyphens=False) for note in page.notes]
    parts = [[printable(page.title)], _aligned(rows, to_right=True), _aligned(facts, to_right=False), notes]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _aligned(rows: list[list[str]], to_right: bool) -> list[str]:
    """By the cells that a terminal gives each character: two for a Chinese one, none for an accent."""
    from rich.cells import cell_len

    widths = [
        max(map(cell_len, column)) for column in zip(*(row for row in rows if len(row) > 1), strict=True)
    ]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)]
        rest = [gap + cell if to_right else cell for cell, gap in zip(row[1:], gaps[1:], strict=True)]
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    return [line(row) for row in rows]


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_html(page: Page) -> str:
    def cell(tag: str, text: str, side: str, span: int = 1) -> str:
        spanning = f' colspan="{span}"' if span > 1 else ""
        return f'<{tag}{spanning} style="text-align:{side}">{html.escape(text.strip())}</{tag}>'

    def row(cells: Sequence[str], tag: str = "td", span: int = 1) -> str:
        rest = "".join(cell(tag, text, "right") for text in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left', 1 if rest else span)}{rest}</tr>"

    header, *body = page.rows
    facts = "".join(row([label, number(value)]) for label, value in page.facts.items())
    # The classes keep MathJax from reading a name with dollar signs as mathematics.
    return (
        f'<div class="lineal-summary tex2jax_ignore mathjax_ignore"><p><b>{html.escape(page.title)}</b></p>'
        f"<table><thead>{row(header, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, span=len(header)) for cells in body)}</tbody></table>"
        f"<table><tbody>{facts}</tbody></table>"
        f"{''.join(f'<p>{html.escape(note)}</p>' for note in page.notes)}</div>"
    )
