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


def _only_inputs(spec: Spec, row: Values) -> Values:
    """Remarks, ids and the target must not travel in a bundle: drop all that changes nothing."""
    if not (others := [name for name in row if name not in spec.fields]):
        return row
    features = spec.prepare(row, ()).tensors["features"].tobytes()
    for name in others:
        fewer = {key: value for key, value in row.items() if key != name}
        with contextlib.suppress(BadData, KeyError):
            row = (
                fewer if spec.prepare(fewer, ()).tensors["features"].tobytes() == features else row
            )
    return row


def make_probes(part: Part, spec: Spec, wanted: Collection[str], rows: list[Values]) -> list[Probe]:
    """Each row as it is and, where fields are optional, again with one of them missing."""
    optional = spec.optional()
    inputs, prepared = [], []
    for number, row in enumerate(_only_inputs(spec, row) for row in rows):
        gapped = [spec.without(row, optional[number % len(optional)])] if optional else []
        for values in (row, *gapped):
            with contextlib.suppress(BadData):
                prepared.append(spec.prepare(values, wanted))
                inputs.append(values)
    tensors, counts = stack(prepared)
    return [Probe(*pair) for pair in zip(inputs, pool(part(tensors), counts), strict=True)]
