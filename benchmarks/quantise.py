"""Whether onnxruntime's graph optimisations and static int8 pay on the edge networks.

    python -m benchmarks.quantise

Each network is trained briefly on simulated wells, and scored on other simulated wells.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime import quantization

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy import api
from liftwatch.edge_runtime.spec import Tensors
from liftwatch.export.graph import to_onnx
from liftwatch.training.dataset import Dataset
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, load_task, options_for
from liftwatch.training.validation import fit_recipe

# The task, its wells, the share of their rows, and the options.
NETWORKS: dict[str, tuple[Any, int, int, dict[str, Any]]] = {
    "mcrnet": ("scada", 24, 1, {"epochs": 8}),
    "curves": ("dynacard", 26, 2, {"simulated_cards": 60, "pretraining_epochs": 12}),
    "teacher-wrn": ("dynacard", 26, 2, {"epochs": 12, "augmentation": "none"}),
    "st-cba": ("vibration", 6, 5, {"epochs": 4}),
    "pcfe": ("efficiency", 120, 1, {"epochs": 5}),
}
CALIBRATION = 64  # examples
LEVELS = ort.GraphOptimizationLevel


class Feed(quantization.CalibrationDataReader):
    def __init__(self, examples: list[Tensors]) -> None:
        self._examples = iter(examples)

    def get_next(self) -> Tensors | None:
        return next(self._examples, None)


def session(graph: bytes, level: Any = LEVELS.ORT_ENABLE_ALL) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, level
    options.log_severity_level = 4
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"])


def one_by_one(data: Dataset, names: list[str]) -> list[Tensors]:
    return [{name: data.tensors[name][n : n + 1] for name in names} for n in range(len(data))]


def int8(graph: bytes, examples: list[Tensors]) -> bytes:
    """Only the layers with weights: quantising the rest would erase NaN, which marks a gap."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(graph)
        quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            target,
            Feed(examples),
            op_types_to_quantize=["Conv", "Gemm", "Relu", "MaxPool"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return target.read_bytes()


def halves(model: str) -> tuple[Dataset, Dataset]:
    name, wells, every, _ = NETWORKS[model]
    task, frame = load_task(name), api.simulate(name, wells).gather_every(every)
    spec, wanted = task.plan(frame, Settings()), task.models[model].tensors
    data = collect(frame, spec, wanted, Settings(), estimates=task.estimates).data
    held = np.random.default_rng(0).permutation(wells)[data.groups] < wells // 3
    return data.take(~held), data.take(held)


def trial(model: str) -> list[Any]:
    task, *_, options = NETWORKS[model]
    recipe, (seen, unseen) = load_task(task).models[model], halves(model)
    chosen = options_for(recipe.options, Settings(options=options))
    graph = to_onnx(fit_recipe(recipe, chosen, seen, Context()), seen.tensors)
    names = [entry.name for entry in session(graph).get_inputs()]
    some = seen.take(np.random.default_rng(0).permutation(len(seen))[:CALIBRATION])
    small, examples = int8(graph, one_by_one(some, names)), one_by_one(unseen, names)
    forms = session(graph, LEVELS.ORT_DISABLE_ALL), session(graph), session(small)
    times = [cpu_ms(lambda form=form: form.run(None, examples[0]), 0.2) for form in forms]
    exact, rough = (np.vstack([form.run(None, x)[0] for x in examples]) for form in forms[1:])
    if seen.classes:
        scores = [f"F1 {macro_f1(unseen.y, each.argmax(1)):.3f}" for each in (exact, rough)]
    else:
        scores = [f"MAE {np.abs(each[:, 1] - unseen.y).mean():.3f}" for each in (exact, rough)]
    sizes = f"{len(graph) / 1e3:.0f}, {len(small) / 1e3:.0f}"
    return [f"`{model}`", *times, sizes, *scores, f"{np.abs(exact - rough).max():.2g}"]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    headings = ["Network", "Unoptimised, ms", "Optimised, ms", "int8, ms", "kB: float, int8"]
    headings += ["Float", "int8", "Largest change in an answer"]
    print_table(headings, map(trial, NETWORKS))
