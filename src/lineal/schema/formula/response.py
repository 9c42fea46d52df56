"""The left side of a formula, and the way back from a transformed response to its column's units."""

import math
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.schema.columns import Kind
from lineal.schema.formula.expressions import ARITHMETIC, Evaluator, Node, check_term
from lineal.schema.formula.lexer import term_error
from lineal.schema.frames import Frame

_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_OPPOSITE = {"+": "-", "-": "+", "*": "/", "/": "*"}


class Response(NamedTuple):
    """`correction` is learned in training: the mean of `bias_of(residuals)`."""

    name: str
    expression: Node
    is_labels: bool = False
    correction: float | None = None

    @property
    def is_transformed(self) -> bool:
        return self.expression.op != "column"

    @property
    def is_curved(self) -> bool:
        """Whether the inverse of the mean is a biased prediction that we can correct."""
        return self.expression.op in (*_LOG_OF_BASE, "sqrt")

    def read(self, frame: Frame, checked: Array | slice = slice(0)) -> Any:
        """For all rows. Those in `checked` must be finite."""
        kind = None if self.is_transformed else frame.kind(self.expression.args[0])
        if kind is not Kind.LABEL:
            values = self.numbers(frame)
            if len(part := values[checked]):
                check_term(part, self.name)
        if kind in (Kind.LABEL, Kind.NUMBER):
            return frame.series(self.expression.args[0])  # Class labels keep their type.
        return values == 1 if self.expression.is_condition else values

    def numbers(self, frame: Frame) -> Array:
        return Evaluator(frame).values(self.expression)

    def bias_of(self, residuals: Array) -> Array:
        """Averaged over the training rows, this is Duan's smearing estimate."""
        op = self.expression.op
        return residuals**2 if op == "sqrt" else np.exp(residuals * _LOG_OF_BASE[op])

    def inverse(self, values: Array, correction: float | None = None) -> Array:
        """Undo a logarithm or a square root, and any shift and scale of the column inside it."""
        node = self.expression
        if node.op == "sqrt":
            values, node = np.maximum(values, 0) ** 2 + (correction or 0.0), node.args[0]
        elif node.op in _LOG_OF_BASE:
            power = values * _LOG_OF_BASE[node.op] + math.log(correction or 1.0)
            values, node = np.expm1(power) if node.op == "log1p" else np.exp(power), node.args[0]
        while node.op in _OPPOSITE:
            left, right = node.args
            if left.op == "number" and node.op in ("+", "*"):
                left, right = right, left
            if right.op == "number":
                values, node = ARITHMETIC[_OPPOSITE[node.op]](values, right.args[0]), left
            elif left.op == "number" and node.op == "-":
                values, node = left.args[0] - values, right
            else:
                break
        if node.op != "column":
            raise term_error(self.name, "only log and sqrt of one shifted or scaled column can be undone.")
        return values
