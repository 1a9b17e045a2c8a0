"""A fitted model packed as a bundle, and what it costs a gateway."""

import statistics
import time
from typing import NamedTuple

from liftwatch.edge_runtime.bundle import Bundle, Manifest
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.reference import Reference
from liftwatch.edge_runtime.sampler import Sample, prepare
from liftwatch.export.graph import to_onnx
from liftwatch.export.parity import make_probes
from liftwatch.export.run import shipped
from liftwatch.training.examples import Examples
from liftwatch.training.parts import Part


class Cost(NamedTuple):
    ms: float  # one diagnosis on one core, preprocessing included
    megabytes: float

    def fits_gateway(self) -> bool:
        return self.ms <= 5 and self.megabytes <= 10


def package(part: Part, examples: Examples, manifest: Manifest, reference: Reference) -> Bundle:
    data = examples.data
    probes = make_probes(part, data.spec, data.tensors, examples.values)
    return Bundle(manifest, to_onnx(part, data.tensors), reference, probes)


def gateway_cost(bundle: Bundle) -> Cost:
    """The median over the probes, in CPU time. It fails where the graph fails parity."""
    model = Model(bundle)
    times = []
    for probe in bundle.probes[:40]:
        began = time.thread_time()
        sample = Sample("well", "", None, b"", probe.values)
        model.diagnose([prepare(model.pipeline, sample, model.graph.inputs)])
        times.append(time.thread_time() - began)
    return Cost(round(1000 * statistics.median(times), 3), round(len(shipped(bundle)) / 1e6, 3))
