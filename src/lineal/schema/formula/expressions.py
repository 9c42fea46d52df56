"""Arithmetic on columns, as a tree of plain data. These operations are all that a formula can run."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.schema.encoded import LARGEST
from lineal.schema.formula.lexer import term_error
from lineal.schema.frames import Frame

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "ceil", "sin", "cos"),
        *("minimum", "maximum"),
    )
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%": np.mod,
}
CONDITIONS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_OPERATIONS = FUNCTIONS | ARITHMETIC | CONDITIONS


class Node(NamedTuple):
    """`op` is a key of the tables above, with nodes as `args`; or one of these leaves.

    - "number", (value,)
    - "column", (name,)
    - "is", (name, label): 1 where the column holds that label
    - "missing", (name,): 1 where the column has no value

    Until training replaces them by arithmetic, there may also be "scale" and "center".
    """

    op: str
    args: tuple[Any, ...]

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.args:
            if isinstance(argument, Node):
                yield from argument.walk()

    @property
    def is_condition(self) -> bool:
        return self.op in CONDITIONS or self.op == "is"

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(n.args[0] for n in self.walk() if n.op in ("column", "is", "missing")))


def number(value: float) -> Node:
    return Node("number", (float(value),))


def column(name: Any) -> Node:
    return Node("column", (name,))


class Evaluator:
    """Computes expressions in float64 on the rows of a frame. `fills` replace missing numbers."""

    def __init__(self, frame: Frame, fills: Mapping[Any, float] | None = None) -> None:
        self.frame, self.fills = frame, fills or {}

    def values(self, node: Node) -> Array:
        with np.errstate(all="ignore"):
            return self._evaluate(node)

    def finite(self, node: Node, term: str) -> Array:
        return check_term(self.values(node), term)

    def _evaluate(self, node: Node) -> Any:
        op, args = node
        if op == "number":
            return np.float64(args[0])
        if op == "missing":
            return self.frame.is_missing(args[0]).astype(np.float64)
        if op == "is":
            codes, labels, _ = self.frame.labelled(args[0])
            return np.array([label == args[1] for label in labels] + [False], np.float64)[codes]
        if op == "column":
            values = self.frame.column(args[0])
            return (
                np.where(np.isnan(values), self.fills[args[0]], values) if args[0] in self.fills else values
            )
        operands = [self._evaluate(argument) for argument in args]
        result = _OPERATIONS[op](*operands)
        if op in CONDITIONS:  # What is undefined stays so, and does not turn into "false".
            return np.where(np.isnan(operands[0]) | np.isnan(operands[1]), np.nan, result)
        return result


def check_term(values: Array, term: str) -> Array:
    if values.min() >= -LARGEST and values.max() <= LARGEST:
        return values
    for what, is_bad in (("undefined (NaN)", np.isnan(values)), ("infinity", np.isinf(values))):
        if count := int(np.count_nonzero(is_bad)):
            raise term_error(term, f"it is {what} in {counted(count, 'row')}. Drop those rows or change it.")
    raise term_error(term, f"it has values beyond {LARGEST:g}. Rescale them.")
