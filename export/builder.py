"""Assembling one ONNX graph from parts."""

import functools
import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Pinned: onnx's defaults are newer than onnxruntime accepts.
OPSET, ML_OPSET, IR_VERSION = 18, 3, 9


class Builder:
    """Values are named by strings. Any other argument of `op` becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.exact = True  # False once a part sums in float32, in an order that the batch sets
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        """The value keeps numpy's type for it: Python floats are float64, ints int64."""
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.constants[-1].name

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """A node with several outputs. Pass `domain="ai.onnx.ml"` for tree ensembles."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def double(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.DOUBLE)

    def single(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)


@functools.singledispatch
def convert(part: object, x: Any, g: Builder) -> Any:
    """Add a part's nodes, and return its float32 output. `x` is a name, or a dict of them."""
    raise NotImplementedError(f"export/converters has no ONNX form of {type(part).__name__}")
