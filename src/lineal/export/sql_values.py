"""The operations of `graph.values` as SQLGlot's expressions."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp, parse_one

from lineal.export.graph.values import Column, Value
from lineal.export.refusal import Unsupported
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.columns import Kind

_FUNCTIONS = {
    "exp": exp.Exp,
    "log": exp.Ln,
    "sqrt": exp.Sqrt,
    "abs": exp.Abs,
    "floor": exp.Floor,
    "ceil": exp.Ceil,
}
_COMPARISONS = {"<": (exp.LT, exp.GT), "<=": (exp.LTE, exp.GTE), "=": (exp.EQ, exp.EQ)}
_MAX_CHAIN = 40  # Longer sums are grouped: parsers limit the depth of a tree, and the arguments of a call.

# How a column x becomes a double. NaN counts as missing. PostgreSQL casts a boolean only by way of text,
# and SQLite would cast any word to zero.
_NUMBERS = {
    "sqlite": "CASE WHEN x = CAST(x AS REAL) OR TYPEOF(x) = 'integer' THEN CAST(x AS REAL) END",
    "duckdb": "NULLIF(CAST(x AS DOUBLE), CAST('NaN' AS DOUBLE))",
    "postgres": "CAST(CASE CAST(x AS TEXT) WHEN 'true' THEN '1' WHEN 'false' THEN '0' WHEN 'NaN' THEN NULL "
    "ELSE CAST(x AS TEXT) END AS DOUBLE PRECISION)",
}
_DAYS = {
    "duckdb": "EPOCH(x) / 86400",
    "postgres": "CAST(EXTRACT(EPOCH FROM x) AS DOUBLE PRECISION) / 86400",
    "sqlite": "ROUND((JULIANDAY(x) - 2440587.5) * 86400000) / 86400000",
}


def identifier(name: Any) -> exp.Identifier:
    return exp.Identifier(this=_checked(str(name)), quoted=True)


def operands(node: Value) -> list[Value]:
    """Each as often as its text would be written, or at least twice. Keys are part of their lookups."""
    if node.op == "lookup":
        return [key.args[0] for key in node.args] * 2
    return [] if node.op in ("label", "interval") else list(node.args)


class Speller:
    """`names` are those of the values that an earlier step has computed."""

    def __init__(self, dialect: str, source: str, names: Mapping[Value, str]) -> None:
        self.dialect, self.source, self.names = dialect, source, names

    @staticmethod
    def is_number(node: Value) -> bool:
        """A computed one. Not every dialect can hold a condition in a column."""
        return node.op not in ("constant", "missing", "or", "label", "interval", *_COMPARISONS)

    def spell(self, node: Value) -> Any:
        return exp.column(self.names[node]) if node in self.names else self.define(node)

    def result(self, node: Value) -> Any:
        return self._double(self.spell(node)) if node.op == "constant" else self.spell(node)

    def define(self, node: Value) -> Any:
        op, data = node.op, node.data
        if op == "constant":
            return _number(data)
        if op in ("kept", "number", "text"):
            return self._read(op, data)
        if op == "lookup":
            return self._double(self._lookup(node.args, data))
        args = [self.spell(each) for each in node.args]
        match op:
            case "+":
                return _chain(exp.Add, args)
            case "dot":
                terms = zip(data.tolist(), args, strict=True)
                return _chain(exp.Add, [exp.Mul(this=_number(w), expression=_tight(x)) for w, x in terms])
            case "-":
                return exp.Sub(this=args[0], expression=_tight(args[1]))
            case "*":
                return exp.Mul(this=_tight(args[0]), expression=_tight(args[1]))
            case "/":
                return exp.Div(this=_tight(args[0]), expression=_tight(args[1]), typed=True)
            case "^":
                return exp.Anonymous(this="POWER", expressions=args)
            case "sin" | "cos":
                return exp.Anonymous(this=op.upper(), expressions=args)
            case "greatest":
                return _grouped(self._greatest, args)
            case "missing":
                return exp.Is(this=_tight(args[0]), expression=exp.Null())
            case "or":
                return _chain(exp.Or, args)
            case "case":
                choice = _case(list(zip(args[::2], args[1::2], strict=False)), args[-1])
                is_literal = all(each.op == "constant" for each in (*node.args[1::2], node.args[-1]))
                return self._double(choice) if is_literal else choice
            case "choose":
                return _case(list(zip(args, map(_label, data), strict=True)), exp.Null())
            case "<" | "<=" | "=":
                is_mirrored = node.args[0].op == "constant"
                left, right = args[::-1] if is_mirrored else args
                return _COMPARISONS[op][is_mirrored](this=left, expression=right)
        return _FUNCTIONS[op](this=args[0])

    def _greatest(self, args: list[Any]) -> Any:
        return exp.Anonymous(this="MAX" if self.dialect == "sqlite" else "GREATEST", expressions=args)

    def _double(self, expression: Any) -> Any:
        """PostgreSQL takes literals for decimals."""
        return exp.cast(expression, "DOUBLE", copy=False) if self.dialect == "postgres" else expression

    def _read(self, form: str, source: Column | str) -> Any:
        # Unless it is qualified, SQLite takes a quoted name that matches no column for a string.
        name = source.name if isinstance(source, Column) else source
        column = exp.Column(this=identifier(name), table=identifier(self.source))
        if not isinstance(source, Column):
            return column
        if form == "text":
            return exp.cast(column, "TEXT", copy=False) if self.dialect in _NUMBERS else column
        if source.kind in (Kind.NUMBER, Kind.LABEL):
            template = _NUMBERS.get(self.dialect)
        elif self.dialect not in _DAYS or (source.kind, self.dialect) == (Kind.DURATION, "sqlite"):
            raise Unsupported(f"column {listing([name])} holds {source.kind.value}, in {self.dialect}")
        else:
            template = _DAYS[self.dialect]
        if template is None:
            return exp.cast(column, "DOUBLE", copy=False)
        tree = parse_one(template, self.dialect)
        for placeholder in list(tree.find_all(exp.Column)):
            placeholder.replace(column.copy())
        return tree

    def _lookup(self, keys: Sequence[Value], table: Array) -> Any:
        if not keys or (table == table.flat[0]).all() or np.isnan(table).all():
            return _number(float(table.flat[0]))
        key, otherwise = keys[0], self._lookup(keys[1:], table[-1])

        def subject() -> Any:
            return self.spell(key.args[0])

        if key.op == "interval":
            breaks, is_closed = key.data
            below = exp.LTE if is_closed else exp.LT
            tests = [below(this=subject(), expression=_number(end)) for end in breaks]
            return _case(
                [(t, self._lookup(keys[1:], r)) for t, r in zip(tests, table, strict=False)], otherwise
            )
        is_default = ((table == table[-1]) | (np.isnan(table) & np.isnan(table[-1]))).reshape(len(table), -1)
        rows = {
            key.data[k]: self._lookup(keys[1:], table[k]) for k in np.flatnonzero(~is_default.all(axis=1))
        }
        if None in rows:
            otherwise = _case([(exp.Is(this=subject(), expression=exp.Null()), rows.pop(None))], otherwise)
        branches = [(_label(label), row) for label, row in rows.items()]
        return _case(branches, otherwise, subject()) if rows else otherwise


def _checked(text: str) -> str:
    if "\0" in text:
        raise Unsupported(f"{text!r} holds a NUL character")
    return text


def _number(number: float) -> Any:
    """With an exponent, which makes it a double and not a decimal in most dialects."""
    if math.isnan(number):
        return exp.Null()
    if math.isinf(number):
        raise Unsupported("it holds an infinite number")
    text = repr(abs(float(number))).removesuffix(".0")
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=literal) if number < 0 else literal


def _label(label: Any) -> Any:
    if isinstance(label, str):
        return exp.Literal.string(_checked(label))
    return _number(label) if isinstance(label, float) else exp.convert(label)


def _case(branches: list[tuple[Any, Any]], otherwise: Any, subject: Any = None) -> exp.Case:
    default = None if isinstance(otherwise, exp.Null) else otherwise
    return exp.Case(this=subject, ifs=[exp.If(this=a, true=b) for a, b in branches], default=default)


def _tight(expression: Any) -> Any:
    return exp.Paren(this=expression) if isinstance(expression, exp.Binary) else expression


def _chain(kind: Any, args: list[Any]) -> Any:
    def joined(group: list[Any]) -> Any:
        return reduce(
            lambda a, b: kind(this=a, expression=exp.Paren(this=b) if isinstance(b, loose) else b), group
        )

    loose = (exp.Add, exp.Sub, exp.Or)
    return _grouped(joined, args)


def _grouped(join: Callable[[list[Any]], Any], args: list[Any]) -> Any:
    while len(args) > 1:
        groups = (args[start : start + _MAX_CHAIN] for start in range(0, len(args), _MAX_CHAIN))
        args = [join(group) if len(group) > 1 else group[0] for group in groups]
    return args[0]
