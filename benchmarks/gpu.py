"""The paper sizes on a GPU: training speed beside plain eager, parity on a CPU, and scores.

    python -m benchmarks.gpu DATA_FOLDER [arithmetic] [speed] [parity] [scores] [--tiny]

It needs a CUDA build of PyTorch. `--tiny` checks the benchmark itself, on any machine.
"""

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import print_table
from liftwatch.deploy import api, console
from liftwatch.edge_runtime.graph import Graph
from liftwatch.edge_runtime.model import TOLERANCE
from liftwatch.export.graph import to_onnx
from liftwatch.training import gpu
from liftwatch.training.dataset import Dataset
from liftwatch.training.examples import collect
from liftwatch.training.scada.mcrnet import TENSORS
from liftwatch.training.scada.network import PAPER, Encoder
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, load_task, options_for
from liftwatch.training.validation import fit_recipe

NETWORKS = {"mcrnet": "scada", "teacher-wrn": "dynacard"}
# Each paper's model on its real set, split as on the task's page.
REAL: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "mcrnet": ("scada", "3w", {"group": "case", "window": "1h", "stride": "15min"}),
    "teacher-wrn": ("dynacard", "owid", {}),
    "st-cba": ("vibration", "hit", {"folds": 0}),
    **{
        name: ("efficiency", "zema", {})
        for name in ("pcfe", "awfe", "tspe", "epci", "edea", "meie")
    },
}


@dataclass(frozen=True)
class Size:
    examples: int  # one batch, and so one epoch
    warm_up: int  # steps, as is `timed`. The augmenter learns at every third.
    timed: int
    every: int  # of the simulated scada rows, which shortens a window


FULL, TINY = Size(128, 6, 30, 1), Size(2, 1, 3, 96)


def simulated(model: str, size: Size) -> Dataset:
    """Half of the examples are healthy."""
    name = NETWORKS[model]
    task, frame = load_task(name), api.simulate(name, 8)
    frame = frame.gather_every(size.every) if name == "scada" else frame
    spec = task.plan(frame, Settings())
    data = collect(frame, spec, task.models[model].tensors, Settings(), estimates=False).data
    rng, halves = np.random.default_rng(0), (data.is_healthy, ~data.is_healthy)
    return data.take(
        np.concatenate([rng.choice(np.flatnonzero(h), size.examples // 2) for h in halves])
    )


def fit(model: str, data: Dataset, steps: int, show: Any = lambda text: None) -> Any:
    recipe = load_task(NETWORKS[model]).models[model]
    options = options_for(recipe.options, Settings(options={"epochs": steps}))
    return fit_recipe(recipe, options, data, Context(size="paper", show=show))


def tuned(on: bool) -> Any:
    return mock.patch.object(gpu, "TUNED_ON", {gpu.device().type} if on else set())


def rate(model: str, data: Dataset, size: Size, on: bool) -> float:
    """Examples a second through the real fit, augmentation included."""
    times = []

    def before_step(_: str) -> None:
        if len(times) in (size.warm_up, size.warm_up + size.timed) and torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter())
        if len(times) > size.warm_up + size.timed:
            raise StopIteration

    with tuned(on), contextlib.suppress(StopIteration):
        fit(model, data, size.warm_up + size.timed + 1, before_step)
    return size.timed * len(data) / (times[-1] - times[size.warm_up])


def form_gap(data: Dataset) -> float:
    """How far MCRNet's tuned features are from the plain ones, bfloat16's rounding included."""
    inputs = [torch.tensor(data.tensors[name][:8]).to(gpu.device()) for name in TENSORS]
    encoder = Encoder(torch.ones(3, inputs[0].shape[1]), PAPER, attention=True, residual=True)
    encoder.to(gpu.device()).dense.eval()  # Batch statistics, as in training, but no dropout.
    found = []
    for on in False, True:
        with tuned(on), torch.no_grad():
            found.append(encoder(*inputs))
    return float((found[1] - found[0]).norm() / found[0].norm())


def arithmetic(*_: Any) -> None:
    """Counted, not timed: a training step of MCRNet's convolutions on 128 whole windows."""
    encoder = Encoder(torch.ones(3, 6), PAPER, attention=True, residual=True).to("meta")
    image, counts = torch.empty(128, 1, 2880, 6, device="meta"), []
    for devices in set(), {"meta"}:
        with mock.patch.object(gpu, "TUNED_ON", devices), FlopCounterMode(display=False) as counter:
            sum(branch(image).sum() for branch in encoder.branches).backward()
        counts.append(counter.get_total_flops() / len(image) / 1e9)
    print_table(["GFLOP a window", "Plain eager", "Liftwatch"], [["mcrnet", *counts]])


def speed(_: Path, size: Size) -> None:
    sets = {model: simulated(model, size) for model in NETWORKS}
    rates = ((m, [rate(m, data, size, on) for on in (False, True)]) for m, data in sets.items())
    rows = ((model, plain, ours, ours / plain) for model, (plain, ours) in rates)
    print_table(["Examples a second", "Plain eager", "Liftwatch", "Ratio"], rows)
    print(f"\nMCRNet's features differ between the two by {form_gap(sets['mcrnet']):.2%}.")


def parity(_: Path, size: Size) -> None:
    def row(model: str) -> tuple[str, float, str]:
        data = simulated(model, size)
        part, some = fit(model, data, size.timed), data.take(np.arange(len(data))[::8]).tensors
        gap = float(np.abs(Graph(to_onnx(part, some), "cpu").run(some) - part(some)).max())
        return model, gap, "passes" if gap <= TOLERANCE else "FAILS"

    print_table(
        ["Trained here, run on the CPU", "Largest difference", "Parity"], map(row, NETWORKS)
    )


def scores(folder: Path, size: Size) -> None:
    """`train` itself fails unless the graph passes parity on the CPU."""

    def row(model: str) -> tuple[str, str, float]:
        task, name, settings = REAL[model]
        frame = pl.read_parquet(folder / f"{task}-{name}.parquet")
        if size is TINY:
            frame, settings = frame.sample(60, seed=0), {"folds": 2, "options": {"epochs": 1}}
        run = api.train(task, frame, model=model, size="paper", **settings)
        return model, console.headline(run.bundle.manifest.validation), run.summary.seconds

    print_table(
        ["Paper size", "Out of fold", "Seconds"], map(row, ["pcfe"] if size is TINY else REAL)
    )


PARTS = {part.__name__: part for part in (arithmetic, speed, parity, scores)}

if __name__ == "__main__":
    data_folder, *parts = (word for word in sys.argv[1:] if word != "--tiny")
    chosen = TINY if "--tiny" in sys.argv else FULL
    if chosen is FULL and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; install a CUDA build, or pass --tiny")
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", torch.__version__)
    for part in parts or PARTS:
        PARTS[part](Path(data_folder), chosen)
