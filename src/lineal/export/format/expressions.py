"""Arithmetic on columns: a list of an operation's name and its arguments."""

from typing import Any

from lineal.export.format.fields import Field, write_numbers
from lineal.export.format.values import read_label, write_value
from lineal.schema.formula.expressions import Node, number

_UNARY = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "ceil", "sin", "cos")
_BINARY = ("minimum", "maximum", "+", "-", "*", "/", "^", "%", "<", "<=", ">", ">=", "==", "!=", "&", "|")
_LEAVES = {"number": 1, "column": 1, "missing": 1, "is": 2}
_ARGUMENTS = dict.fromkeys(_UNARY, 1) | dict.fromkeys(_BINARY, 2) | _LEAVES


def write_expression(node: Node) -> list[Any]:
    if node.op == "number":
        return [node.op, write_numbers(node.args[0])]
    return [node.op, *map(write_value if node.op in _LEAVES else write_expression, node.args)]


def read_expression(field: Field) -> Node:
    field.require(parts := field.items(), "must name an operation")
    op, arguments = parts[0].choice(_ARGUMENTS), parts[1:]
    field.require(len(arguments) == _ARGUMENTS[op], f"must have {_ARGUMENTS[op]} arguments")
    if op == "number":
        return number(arguments[0].number(finite=False))
    return Node(op, tuple(map(read_label if op in _LEAVES else read_expression, arguments)))
