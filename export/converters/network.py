"""A torch module, spliced into the graph."""

import io
import warnings

import onnx
import torch

from liftwatch.export.builder import OPSET, Builder, convert
from liftwatch.training.network import Network


@convert.register
def _network(part: Network, x: str | dict[str, str], g: Builder) -> str:
    prefix, g.exact = f"{g.name()}/", False
    graph = onnx.compose.add_prefix_graph(_traced(part).graph, prefix)
    sources = {prefix + name: x[name] if isinstance(x, dict) else x for name in part.example}
    for entry in graph.input:  # The exporter drops inputs that the module ignores.
        g.nodes.append(onnx.helper.make_node("Identity", [sources[entry.name]], [entry.name]))
    g.nodes.extend(graph.node)
    g.constants.extend(graph.initializer)
    return str(graph.output[0].name)


def _traced(part: Network) -> onnx.ModelProto:
    """By tracing: torch's newer exporter unrolls RNNs and takes up to 30 s for each one."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            part.module,
            tuple(torch.tensor(tensor) for tensor in part.example.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(part.example),
            output_names=["output"],
            dynamic_axes={name: {0: "batch"} for name in [*part.example, "output"]},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())
