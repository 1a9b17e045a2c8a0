"""Probes: inputs with the training-side answers, which the graph must reproduce."""

import contextlib
from collections.abc import Collection

from liftwatch.edge_runtime.bundle import Probe
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.model import stack
from liftwatch.edge_runtime.rows import Values
from liftwatch.edge_runtime.spec import Spec
from liftwatch.edge_runtime.verdict import pool
from liftwatch.training.parts import Part


def make_probes(part: Part, spec: Spec, wanted: Collection[str], rows: list[Values]) -> list[Probe]:
    """Each row as it is and, where fields are optional, again with one of them missing."""
    optional = spec.optional()
    inputs, prepared = [], []
    for number, row in enumerate(rows):
        gapped = [spec.without(row, optional[number % len(optional)])] if optional else []
        for values in (row, *gapped):
            with contextlib.suppress(BadData):
                prepared.append(spec.prepare(values, wanted))
                inputs.append(values)
    tensors, counts = stack(prepared)
    return [Probe(*pair) for pair in zip(inputs, pool(part(tensors), counts), strict=True)]
