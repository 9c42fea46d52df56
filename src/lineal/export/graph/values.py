"""The few operations that a target language must have. A null is NULL in SQL, and NaN in ONNX."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lineal.runtime.arrays import Array
from lineal.schema.columns import Kind


class Column(NamedTuple):
    """With a `position`, it is a column of a matrix."""

    name: Any
    kind: Kind
    position: int | None


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Value:
    """One node. Arithmetic on a null gives null, and a comparison with one does not hold.

    - "constant": `data` is a float, or NaN for null
    - "number", "text": `data` is a `Column`
    - "+" and "greatest" of any count; "-", "*", "/", "^"; and the `FUNCTIONS`
    - "dot": the sum of `args` times the weights in `data`
    - conditions: "<", "<=", "=", "missing", and "or" of any count
    - "case": `args` are condition, value, condition, value, ..., and the value if none holds
    - keys: "label" is its argument's place among the labels in `data`, or their count; "interval" is
      the number of breaks that it has passed, where `data` holds them and whether one must be exceeded
    - "lookup": `args` are keys, and `data` has an axis for each
    - "choose": the label in `data` of the first condition that holds, or null
    """

    op: str
    args: tuple["Value", ...] = ()
    data: Any = None

    def __add__(self, other: "Operand") -> "Value":
        return total([self, other])

    def __sub__(self, other: "Operand") -> "Value":
        return self if other == 0 else apply("-", self, other)

    def __rsub__(self, other: float) -> "Value":
        return apply("-", other, self)

    def __neg__(self) -> "Value":
        return apply("*", -1.0, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self if other == 1 else apply("*", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self if other == 1 else apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return apply("/", other, self)

    def __lt__(self, other: "Operand") -> "Value":
        return apply("<", self, other)

    def __le__(self, other: "Operand") -> "Value":
        return apply("<=", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return apply("<", other, self)

    def __ge__(self, other: "Operand") -> "Value":
        return apply("<=", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | float
FUNCTIONS = ("exp", "log", "sqrt", "abs", "floor", "ceil", "sin", "cos")
NULL = Value("constant", data=math.nan)


def value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else Value("constant", data=float(operand))


def apply(op: str, *operands: Operand) -> Value:
    return Value(op, tuple(map(value, operands)))


def total(operands: Iterable[Operand]) -> Value:
    terms = [each for each in operands if each != 0] or [0.0]
    return value(terms[0]) if len(terms) == 1 else apply("+", *terms)


def dot(values: Sequence[Value], weights: Any) -> Value:
    """Several that share one tuple of `values` can become one matrix product."""
    return Value("dot", tuple(values), weights) if len(values) else value(0)


def case(*branches: tuple[Value, Operand], otherwise: Operand = NULL) -> Value:
    return apply("case", *(part for branch in branches for part in branch), otherwise)


def lookup(keys: Sequence[Value], table: Array) -> Operand:
    if (table == (first := float(table.flat[0]))).all():
        return first
    return Value("lookup", tuple(keys), table)


def in_order(roots: Iterable[Value]) -> list[Value]:
    """Every node once, after its arguments."""
    order, seen = [], set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((each, False) for each in reversed(node.args) if each not in seen)]
    return order
