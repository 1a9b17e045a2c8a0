"""What an engineer would write without `diagnose`: pandas, the fitted model, and json.

They call the very model that the bundle was exported from, and borrow its features. They do less
than `diagnose`: no checks of the file or the gauges, no novelty, no evidence, no ids.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.model import Model, stack
from liftwatch.edge_runtime.scada.memory import Memory
from liftwatch.edge_runtime.spec import Prepared
from liftwatch.edge_runtime.verdict import pool
from liftwatch.training.parts import Part

Peer = Callable[[Model, Part, Path, Path], None]


def loop(model: Model, part: Part, file: Path, out: Path) -> None:
    with out.open("w") as stream:
        for row, ready in _inputs(model, file):
            stream.write(_line(row, part(ready.tensors).mean(0)))


def batch(model: Model, part: Part, file: Path, out: Path) -> None:
    """The loop with one call of the model for the whole file."""
    rows, prepared = zip(*_inputs(model, file), strict=True)
    tensors, counts = stack(prepared)
    with out.open("w") as stream:
        stream.writelines(map(_line, rows, pool(part(tensors), counts)))


def _line(row: Any, answer: Any) -> str:
    found = {"well": row["well"], "timestamp": str(row.get("timestamp")), "answer": answer.tolist()}
    return json.dumps(found) + "\n"


def _inputs(model: Model, file: Path) -> Iterator[tuple[Any, Prepared]]:
    frame, spec = pd.read_parquet(file), model.spec
    if model.manifest.task == "scada":
        pairs = _windows(frame, spec)
    else:
        pairs = ((row, spec.convert(row)) for row in frame.to_dict("records"))
    for row, values in pairs:
        with contextlib.suppress(BadData):
            yield row, spec.prepare(values, model.graph.inputs)


def _windows(frame: pd.DataFrame, spec: Any) -> Iterator[tuple[Any, Any]]:
    """It trusts the rows to be sorted and evenly spaced, as simulated ones are."""
    for name, well in frame.groupby("well"):
        memory, times = Memory.empty(len(spec.fields)), well["timestamp"]
        readings = well[list(spec.fields)].to_numpy(np.float32)
        for end in range(spec.window, len(well) + 1, spec.stride):
            signals = readings[end - spec.window : end].T
            memory.settle(past := memory.past(end, spec.window))
            values = {"signals": signals, "past": past, "anchor": memory.anchor}
            memory.record(end, signals)
            yield {"well": name, "timestamp": times.iloc[end - 1]}, values
