"""A prediction as an ONNX model, in double precision."""

from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np

import lineal
from lineal.export.graph.outputs import outputs_of
from lineal.export.graph.values import FUNCTIONS, Column, Value, in_order
from lineal.export.predictors import Predictor
from lineal.export.refusal import Unsupported, refusing
from lineal.runtime.errors import listing

try:
    from onnx import ModelProto, TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError("Export to ONNX needs the package onnx: pip install 'lineal[onnx]'") from error

_OPERATOR_SETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9
_OPERATORS = {name: name.capitalize() for name in FUNCTIONS} | {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow", "greatest": "Max"},
    **{"<": "Less", "<=": "LessOrEqual", "=": "Equal", "or": "Or"},
}
_MATRIX, _OUTPUTS = "X", ("prediction", "probabilities")


def to_onnx(predictor: Predictor, original: bool = False) -> ModelProto:
    """See the estimators' `to_onnx`."""
    with refusing("written as ONNX"):
        predictions, probabilities, _ = outputs_of(predictor, original)
        graph = _Graph(in_order([*predictions, *probabilities]), predictor.model.schema.n_columns)
        groups = zip(_OUTPUTS, (predictions, list(probabilities)), strict=True)
        outputs = [graph.output(name, values) for name, values in groups if values]
    return helper.make_model(
        helper.make_graph(graph.nodes, "lineal", list(graph.inputs.values()), outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in _OPERATOR_SETS.items()],
        ir_version=_IR_VERSION,
        producer_name="lineal",
        producer_version=lineal.__version__,
    )


class _Graph:
    """Each value is a vector with an entry per row, or a scalar."""

    def __init__(self, order: list[Value], width: int) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.names: dict[Value, str] = {}
        self.width, self.prefix = width, "_"
        self.products: dict[int, list[Value]] = defaultdict(list)  # Dots, by the arguments that they share.
        for node in order:
            if node.op in ("number", "text"):
                self._declare(node)
            elif node.op == "dot":
                self.products[id(node.args)].append(node)
        if not self.inputs:
            raise Unsupported("it reads no column, so there is nothing to count the rows by")
        while any(name.startswith(self.prefix) for name in self.inputs):
            self.prefix += "_"
        self.shape = self._add("Shape", next(iter(self.inputs)), end=1)
        for node in order:
            if node.op not in ("number", "text", "constant"):  # Those are made when asked for.
                self._name(node)

    def output(self, name: str, values: list[Value]) -> Any:
        result = self._name(values[0]) if len(values) == 1 else self._stacked(values)
        result = self._add("Expand", result, self.shape) if len(values) == 1 else result
        self.nodes.append(helper.make_node("Identity", [result], [name]))
        is_text = values[0].op == "choose" and _are_text(values[0].data)
        shape: Any = ["rows", len(values)] if len(values) > 1 else ["rows"]
        return helper.make_tensor_value_info(
            name, TensorProto.STRING if is_text else TensorProto.DOUBLE, shape
        )

    def _declare(self, node: Value) -> None:
        column: Column = node.data
        name, shape = (str(column.name), []) if column.position is None else (_MATRIX, [self.width])
        kind = TensorProto.STRING if node.op == "text" else TensorProto.DOUBLE
        declared = helper.make_tensor_value_info(name, kind, ["rows", *shape])
        if name in ("", *_OUTPUTS):
            raise Unsupported(f"an input cannot have the name {name!r}. Rename that column")
        if self.inputs.setdefault(name, declared) != declared or (shape and node.op == "text"):
            raise Unsupported(f"column {listing([column.name])} is used both as text and as numbers")

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.prefix}v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, values: Any, dtype: Any = np.float64) -> str:
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _pick(self, matrix: str, index: int) -> str:
        return self._add("Gather", matrix, self._constant(index, np.int64), axis=1)

    def _stacked(self, values: Any) -> str:
        if [each.data.position if each.op == "number" else None for each in values] == list(
            range(self.width)
        ):
            return _MATRIX
        axis = self._constant([1], np.int64)
        vectors = (self._add("Expand", self._name(each), self.shape) for each in values)
        return self._add("Concat", *(self._add("Unsqueeze", each, axis) for each in vectors), axis=1)

    def _name(self, node: Value) -> str:
        if node not in self.names:
            self.names[node] = self._define(node)
        return self.names[node]

    def _define(self, node: Value) -> str:
        op, data = node.op, node.data
        if op == "constant":
            return self._constant(data)
        if op in ("number", "text"):
            return str(data.name) if data.position is None else self._pick(_MATRIX, data.position)
        if op == "dot":
            group = self.products[id(node.args)]
            weights = self._constant(np.column_stack([each.data for each in group]))
            product = self._add("MatMul", self._stacked(node.args), weights)
            self.names |= {each: self._pick(product, index) for index, each in enumerate(group)}
            return self.names[node]
        args = [self._name(each) for each in node.args]
        match op:
            case "missing" if node.args[0].op == "text":
                return self._add("Equal", args[0], self._constant("", object))
            case "missing":
                return self._add("IsNaN", args[0])
            case "case":
                return self._first(list(zip(args[::2], args[1::2], strict=False)), args[-1])
            case "choose":
                places = [self._constant(place, np.int64) for place in range(len(data) + 1)]
                labels = ([*map(str, data), ""], object) if _are_text(data) else ([*data, np.nan],)
                choice = self._first(list(zip(args, places, strict=False)), places[-1])
                return self._add("Gather", self._constant(*labels), choice)
            case "label":
                return self._place(args[0], data, node.args[0].op == "text")
            case "interval":
                column = self._add("Unsqueeze", args[0], axis := self._constant([1], np.int64))
                passed = self._add(
                    "Greater" if data[1] else "GreaterOrEqual", column, self._constant(data[0])
                )
                return self._add(
                    "ReduceSum", self._add("Cast", passed, to=TensorProto.INT64), axis, keepdims=0
                )
            case "lookup":
                place = args[0]
                for key, size in zip(args[1:], data.shape[1:], strict=True):
                    place = self._add("Add", self._add("Mul", place, self._constant(size, np.int64)), key)
                return self._add("Gather", self._constant(data.ravel()), place)
        if op in FUNCTIONS:
            return self._add(_OPERATORS[op], args[0])
        return reduce(lambda a, b: self._add(_OPERATORS[op], a, b), args)

    def _first(self, branches: list[tuple[str, str]], otherwise: str) -> str:
        return reduce(lambda rest, branch: self._add("Where", *branch, rest), reversed(branches), otherwise)

    def _place(self, subject: str, labels: list[Any], is_text: bool) -> str:
        if is_text and "" in labels:
            raise Unsupported("a column has the empty text as a level, and that stands for a missing value")
        keys = [label if label is not None else "" if is_text else np.nan for label in labels]
        arrays = {
            "keys_tensor": np.array(keys, object if is_text else np.float64),
            "values_tensor": np.arange(len(keys), dtype=np.int64),
            "default_tensor": np.array([len(keys)], np.int64),
        }
        tensors = {name: numpy_helper.from_array(array, name) for name, array in arrays.items()}
        return self._add("LabelEncoder", subject, domain="ai.onnx.ml", **tensors)


def _are_text(labels: list[Any]) -> bool:
    """Also whole numbers that a double would round."""
    return any(isinstance(label, str) or float(label) != label for label in labels)
