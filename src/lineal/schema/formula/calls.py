"""A call such as `bs(log(age), df=5)`. Python's parser gives its shape; nothing is compiled or run."""

import ast
import difflib
import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.errors import listing
from lineal.schema.arrays import as_real
from lineal.schema.columns import Kind
from lineal.schema.formula.expressions import FUNCTIONS, Node, column, number
from lineal.schema.formula.lexer import Lexeme, term_error
from lineal.schema.frames import Frame

MAX_DEPTH = 200

# Functions that must be outermost, and their options in order.
OPTIONS: dict[str, tuple[str, ...]] = {
    "C": ("contrast", "ref"),
    "lump": ("min_count", "keep", "ref"),
    "cut": ("breaks", "right", "ref"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "bounds"),
    "ns": ("df", "knots", "bounds"),
    "offset": (),
}
_UNARY = ("I", "scale", "center")
_ALIASES = {
    **{"factor": "C", "as.factor": "C", "pmin": "minimum", "pmax": "maximum", "ceiling": "ceil"},
    **{f"np.{name}": name for name in FUNCTIONS},
}
_OPTION_ALIASES = {"reference": "ref", "Boundary.knots": "bounds"}
_CONSTANTS = {"pi": math.pi, "Inf": math.inf, "inf": math.inf, "True": 1, "TRUE": 1, "False": 0, "FALSE": 0}
_AS_PYTHON = {"^": "**", "%%": "%", "&": "and", "|": "or", "!": "not"}
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "&", ast.Or: "|"},
}


class Variable(NamedTuple):
    """One operand of a formula, before training. `function` is a key of `OPTIONS`, or None."""

    name: str
    expression: Node
    function: str | None = None
    options: tuple[tuple[str, Any], ...] = ()


class Columns:
    """Finds a frame's columns by their spelling in a formula."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.by_text = {str(name): name for name in frame.names}

    def find(self, text: str, term: str) -> Any:
        if text not in self.by_text:
            raise term_error(term, f"there is no column {text[:200]!r}. {suggestion(text, self.by_text)}")
        return self.by_text[text]


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    folded = {choice.casefold().strip(): choice for choice in choices}
    close = difflib.get_close_matches(wrong.casefold()[:200], folded, 1)
    return (
        f"Did you mean {folded[close[0]]!r}?" if close else f"There are {listing(list(folded.values()), 25)}."
    )


def read_call(text: str, lexemes: Sequence[Lexeme], columns: Columns) -> Variable:
    # Each operand is replaced by its place, so Python's keywords and its rules for names do not apply.
    code = " ".join(
        _AS_PYTHON.get(lexeme.value, lexeme.value) if lexeme.kind == "symbol" else f"_{place}"
        for place, lexeme in enumerate(lexemes)
    )
    try:
        tree = ast.parse(code, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise term_error(
            text, "this is not well formed. Names with spaces or signs need backticks."
        ) from None
    variable = _Reader(text, lexemes, columns).variable(tree)
    if not variable.expression.columns:
        raise term_error(text, "this uses no column.")
    return variable


class _Reader:
    def __init__(self, text: str, lexemes: Sequence[Lexeme], columns: Columns) -> None:
        self.text, self.lexemes, self.columns = text, lexemes, columns

    def variable(self, tree: Any) -> Variable:
        function = self._function(tree)
        if function not in OPTIONS:
            return Variable(self.text, self._expression(tree, 0))
        names = OPTIONS[function]
        usage = f"{function}() takes a column" + (f", and then {listing(names)}." if names else ".")
        if not 1 <= len(tree.args) <= len(names) + 1:
            raise self._error(usage)
        options = dict(zip(names, tree.args[1:], strict=False))
        for keyword in tree.keywords:
            name = keyword.arg and self._lexeme(keyword.arg).value
            if (name := _OPTION_ALIASES.get(name, name)) not in names or name in options:
                raise self._error(usage)
            options[name] = keyword.value
        if isinstance(given := options.get("contrast"), ast.Call):  # patsy's Treatment("label")
            options["contrast"] = given.func
            if len(labels := given.args + [keyword.value for keyword in given.keywords]) > 1:
                raise self._error(usage)
            options.update(zip(["ref"], labels, strict=False))
        values = tuple((name, self._option(options[name], name)) for name in sorted(options))
        return Variable(self.text, self._expression(tree.args[0], 0), function, values)

    def _error(self, problem: str) -> ValueError:
        return term_error(self.text, problem)

    def _lexeme(self, placeholder: str) -> Lexeme:
        return self.lexemes[int(placeholder[1:])]

    def _function(self, tree: Any) -> str:
        if not isinstance(tree.func, ast.Name):
            raise self._error("only a function's name may come before '('.")
        name = self._lexeme(tree.func.id).value
        return _ALIASES.get(name, name)

    def _option(self, tree: Any, name: str) -> Any:
        """A number, text, a flag, or a list of numbers."""
        if isinstance(tree, ast.List | ast.Tuple):
            return tuple(self._literal(item, name) for item in tree.elts)
        if isinstance(tree, ast.Call) and self._function(tree) == "c" and not tree.keywords:
            return tuple(self._literal(item, name) for item in tree.args)
        return self._literal(tree, name)

    def _literal(self, tree: Any, name: str) -> Any:
        is_negative = isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub)
        if isinstance(tree := tree.operand if is_negative else tree, ast.Name):
            kind, value, *_ = self._lexeme(tree.id)
            if kind == "number" or (kind == "word" and value in _CONSTANTS):
                return (-1 if is_negative else 1) * float(_CONSTANTS.get(value, value))
            if not is_negative:
                return value
        raise self._error(f"{name} must be written out as a number, text or a list of numbers.")

    def _expression(self, tree: Any, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._error(f"operations nest more than {MAX_DEPTH} deep.")

        def inner(child: Any) -> Node:
            return self._expression(child, depth + 1)

        match tree:
            case ast.Name():
                return self._operand(self._lexeme(tree.id))
            case ast.Call():
                return self._call(tree, inner)
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                return Node(_OPERATORS[type(tree.op)], (inner(tree.left), inner(tree.right)))
            case ast.UnaryOp(op=ast.UAdd()):
                return inner(tree.operand)
            case ast.UnaryOp(op=ast.USub() | ast.Not()):
                return Node("-" if isinstance(tree.op, ast.USub) else "==", (number(0), inner(tree.operand)))
            case ast.BoolOp():
                operands = [self._expression(value, depth + len(tree.values)) for value in tree.values]
                return reduce(lambda *pair: Node(_OPERATORS[type(tree.op)], pair), operands)
            case ast.Compare(ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                return self._comparison(_OPERATORS[type(op)], tree.left, right, inner)
        raise self._error("only arithmetic, single comparisons and the listed functions are allowed.")

    def _operand(self, lexeme: Lexeme) -> Node:
        kind, value, *_ = lexeme
        if kind == "text":
            raise self._error("text can only be compared with a column. Names are quoted with backticks.")
        if kind == "number" or (kind == "word" and value in _CONSTANTS and value not in self.columns.by_text):
            return number(float(_CONSTANTS.get(value, value)))
        return column(self.columns.find(value, self.text))

    def _call(self, tree: ast.Call, inner: Callable[[Any], Node]) -> Node:
        name = self._function(tree)
        if name in OPTIONS:
            raise self._error(f"{name}() cannot be inside another function.")
        if name == "cbind":
            raise self._error("write I(successes / trials) ~ ..., with family='binomial', weights='trials'.")
        if name not in FUNCTIONS and name not in _UNARY:
            raise self._error(
                f"there is no function {name!r}. {suggestion(name, [*OPTIONS, *_UNARY, *FUNCTIONS])}"
            )
        count = 2 if name in ("minimum", "maximum") else 1
        if len(tree.args) != count or tree.keywords:
            raise self._error(f"{name}() takes {'one argument' if count == 1 else 'two arguments'}.")
        return inner(tree.args[0]) if name == "I" else Node(name, tuple(map(inner, tree.args)))

    def _comparison(self, op: str, left: Any, right: Any, inner: Callable[[Any], Node]) -> Node:
        if not (isinstance(right, ast.Name) and (given := self._lexeme(right.id)).kind == "text"):
            return Node(op, (inner(left), inner(right)))
        subject = inner(left)
        kind = self.columns.frame.kind(subject.args[0]) if subject.op == "column" else None
        if kind is Kind.LABEL and op in ("==", "!="):
            matches = Node("is", (subject.args[0], given.value))
            return matches if op == "==" else Node("==", (number(0), matches))
        if kind is not Kind.DATE:
            raise self._error("text can only be compared with dates, or by == and != with labels.")
        try:
            return Node(op, (subject, number(float(as_real(np.datetime64(given.value), "date")))))
        except ValueError:
            raise self._error(f"{given.value!r} is not a date such as '2024-12-31'.") from None
