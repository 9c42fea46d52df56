"""Labels as people type them: one level, whatever its padding, accents' encoding or letter case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import polars as pl

from lineal.runtime.errors import listing
from lineal.tables.cells import MISSING, PADDING, trimmed, without
from lineal.tables.column import Column
from lineal.tables.notes import note

_MAX_LEVELS = 5000  # More are identifiers or free text, which are left as they are.


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).strip(PADDING).split())


def loose(text: str) -> str:
    """What remains of a name or a label when case, width and a full stop are set aside."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")


def read_labels(text: Column, missing: Sequence[str], exact: bool = False) -> Column:
    """Unless `exact`, a word typed in several ways gets its commonest spelling."""
    counts = text.tally(_MAX_LEVELS)
    markers = {*MISSING, *missing}
    if len(counts) > _MAX_LEVELS:
        return text.map(lambda cells: without(trimmed(cells).str.normalize("NFC"), list(markers)))
    spellings = {cell: tidy(cell) for cell in counts["value"]}
    if "NA" not in missing and _has_na_as_code(set(spellings.values())):
        markers.remove("NA")
        note(f"Column {text.name!r} holds two-letter codes, so 'NA' is one too. If not, pass --na NA.")
    totals: dict[str, int] = defaultdict(int)
    for cell, count in counts.rows():
        if spellings[cell] not in markers:
            totals[spellings[cell]] += count
    levels = {label: label for label in totals} | ({} if exact else _merged(totals))
    if merged := [f"{label!r} as {level!r}" for label, level in sorted(levels.items()) if label != level]:
        note(
            f"Column {text.name!r}: read {', '.join(merged[:5])}{' and so on' * (len(merged) > 5)}. "
            f"To keep them apart, pass --categorical {listing([text.name])}."
        )
    names = {cell: levels.get(label) for cell, label in spellings.items() if levels.get(label) != cell}
    return text.map(lambda cells: _renamed(cells, names)) if names else text


def match_levels(text: Column, levels: Collection[str], missing: Sequence[str]) -> Column:
    """Spell each cell as the level of the training data that it stands for, if there is one."""
    exact, markers = {tidy(level): level for level in levels} | {level: level for level in levels}, {*MISSING}
    alike = defaultdict(list)
    for level in levels:
        alike[_identity(level)].append(level)

    def match(cell: str) -> str | None:
        label = tidy(cell)
        if label in missing:
            return None
        if (level := exact.get(cell, exact.get(label))) is not None or label in markers:
            return level
        return same[0] if len(same := alike.get(_identity(label), [])) == 1 else label

    return text.map(
        lambda cells: _renamed(cells, {cell: match(cell) for cell in cells.drop_nulls().unique()})
    )


def _has_na_as_code(labels: set[str]) -> bool:
    """Namibia and North America."""
    codes = labels - set(MISSING)
    return "NA" in labels and len(codes) > 1 and all(re.fullmatch("[A-Z]{2}", code) for code in codes)


def _identity(label: str) -> str:
    """The same for labels that mean the same. Case matters in short codes and in ratings such as AaB."""
    if whole := re.fullmatch(r"(-?(?:0|[1-9][0-9]*))\.0+", label):
        return whole[1]
    is_word = sum(map(str.isalpha, label)) > 2 or loose(label) == "no"
    return (
        loose(label)
        if is_word and label in (label.lower(), label.upper(), label.title(), label.capitalize())
        else label
    )


def _merged(totals: dict[str, int]) -> dict[str, str]:
    commonest: dict[str, str] = {}
    for label in sorted(totals, key=lambda label: (-totals[label], label)):
        commonest.setdefault(_identity(label), label)
    return {label: commonest[_identity(label)] for label in totals}


def _renamed(text: pl.Series, names: dict[str, str | None]) -> pl.Series:
    changed = {cell: name for cell, name in names.items() if cell != name}
    return (
        text.replace(list(changed), pl.Series(list(changed.values()), dtype=pl.String)) if changed else text
    )
