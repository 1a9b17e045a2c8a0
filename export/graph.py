"""A fitted model as one ONNX graph."""

import importlib
import pkgutil

from onnx import TensorProto, helper

from liftwatch.edge_runtime.graph import EXACT
from liftwatch.edge_runtime.spec import Tensors
from liftwatch.export import converters
from liftwatch.export.builder import IR_VERSION, ML_OPSET, OPSET, Builder, convert
from liftwatch.training.parts import Part


def to_onnx(part: Part, example: Tensors) -> bytes:
    """The graph takes those of `example`'s tensors that the part uses, in batches of any size."""
    for module in pkgutil.iter_modules(converters.__path__):
        importlib.import_module(f"{converters.__name__}.{module.name}")
    g = Builder()
    result = convert(part, {name: name for name in example}, g)
    g.nodes.append(helper.make_node("Identity", [result], ["answer"]))
    used = {name for node in g.nodes for name in node.input}
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *tensor.shape[1:]])
        for name, tensor in example.items()
        if name in used
    ]
    output = helper.make_tensor_value_info("answer", TensorProto.FLOAT, ["batch", "columns"])
    model = helper.make_model(
        helper.make_graph(g.nodes, "liftwatch", inputs, [output], g.constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
        ir_version=IR_VERSION,
        producer_name="liftwatch",
    )
    helper.set_model_props(model, {EXACT: "true"} if g.exact else {})
    return bytes(model.SerializeToString())
