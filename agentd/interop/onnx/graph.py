"""An ONNX graph, written one operation at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

# The oldest with LayerNormalization, since game engines and embedded runtimes trail the standard.
_OPSET, _IR_VERSION = 17, 8

Value = str
"""The name of a tensor in the graph."""


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")

    def input(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Value:
        self._graph.input.append(_batch(name, dtype, shape))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_batch(name, dtype, shape))

    def apply(self, operator: str, *inputs: Value | np.ndarray | np.generic, **attributes: Any) -> Value:
        """Arrays among the inputs become constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.apply("Cast", value, to=_element_type(dtype))

    def reshape(self, value: Value, *row_shape: int) -> Value:
        return self.apply("Reshape", value, np.array([-1, *row_shape], np.int64))

    def join(self, columns: list[Value]) -> Value:
        return self.apply("Concat", *columns, axis=1) if len(columns) > 1 else columns[0]

    def clip(self, value: Value, low: np.ndarray | np.generic, high: np.ndarray | np.generic) -> Value:
        """ONNX's own Clip takes only one bound for all elements."""
        return self.apply("Min", self.apply("Max", value, low), high)

    def serialise(self, metadata: Mapping[str, str]) -> bytes:
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, producer_name="agentd", ir_version=_IR_VERSION, opset_imports=opsets)
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()

    def _constant(self, array: np.ndarray | np.generic) -> Value:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _batch(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])
