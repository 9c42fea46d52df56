"""The words, numbers and symbols of a formula. Names may be in any script, or anything in backticks."""

import re
from typing import Any, NamedTuple

MAX_LENGTH = 2_000_000
MAX_NESTING = 50

_LETTER = r"(?:[\w.]|[^\x00-\x9f\s])"  # \w alone would split words at the vowel signs of Hindi or Thai.
_PATTERN = re.compile(
    rf"""(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!{_LETTER}))
    |(?P<word>{_LETTER}+)
    |(?P<quoted>`(?:\\.|[^`\\])*`)
    |(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    |(?P<symbol>\*\*|%%|[<>=!]=|[-+*/:^~%<>=!&|,()\[\]])
    |(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)


class Lexeme(NamedTuple):
    kind: str  # A group of `_PATTERN`.
    value: str
    start: int
    stop: int


def term_error(term: str, problem: str) -> ValueError:
    return ValueError(f"In the formula, at {term if len(term) <= 80 else term[:77] + '...'!r}: {problem}")


def lex(formula: str) -> list[Lexeme]:
    if not isinstance(formula, str):
        raise ValueError(f"formula must be text, such as 'y ~ x + z'; got a {type(formula).__name__}.")
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"The formula is longer than {MAX_LENGTH:,} characters.")
    lexemes: list[Lexeme] = []
    opened: list[Lexeme] = []
    for match in _PATTERN.finditer(formula):
        kind, value = str(match.lastgroup), match[0]
        if kind == "stray":
            problem = "is never closed" if value in "`'\"" else "is not allowed outside backticks"
            raise term_error(formula[match.start() :], f"{value!r} {problem}.")
        if kind in ("quoted", "text"):
            value = re.sub(rf"\\([\\{value[0]}])", r"\1", value[1:-1])
        lexemes.append(Lexeme(kind, value, *match.span()))
        if match[0] in ("(", "["):
            opened.append(lexemes[-1])
            if len(opened) > MAX_NESTING:
                raise term_error(formula[match.start() :], f"brackets nest more than {MAX_NESTING} deep.")
        elif match[0] in (")", "]") and (not opened or opened.pop().value + value not in ("()", "[]")):
            raise term_error(formula[max(0, match.end() - 40) : match.end()], f"{value!r} closes nothing.")
    if opened:
        raise term_error(formula[opened[-1].start :], f"{opened[-1].value!r} is never closed.")
    return lexemes


def quoted(name: Any) -> str:
    """Any column's name, as a formula must spell it."""
    text = str(name)
    return text if text.isidentifier() else "`" + re.sub(r"([\\`])", r"\\\1", text) + "`"


def names_in(formula: str) -> set[str] | None:
    """The words that could name columns, or None if `.` asks for all."""
    lexemes = lex(formula)
    if any(lexeme[:2] == ("word", ".") for lexeme in lexemes):
        return None
    return {lexeme.value for lexeme in lexemes if lexeme.kind in ("word", "quoted")}
