"""The scada task on the 3W wells beside its peers, MCRNet's ablations, and a window's cost.

python -m benchmarks.scada DATA_FOLDER [scores] [ablations] [wells] [cost]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy import api
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.training.examples import collect
from liftwatch.training.network import Network
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.reading.table import read
from liftwatch.training.rows import rows_of
from liftwatch.training.scada.mcrnet import TENSORS
from liftwatch.training.scada.network import PAPER, Encoder
from liftwatch.training.scada.task import TASK
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, Options, Recipe, options_for
from liftwatch.training.validation import assign_folds, out_of_fold

SEEDS = (0, 1, 2)
FILE, WINDOWS = "scada-3w.parquet", {"window": "1h", "stride": "15min"}
ABLATIONS = {
    "whole": {},
    "without attention": {"attention": False},
    "and without residual connections": {"attention": False, "residual": False},
    "and with one scale": {"attention": False, "residual": False, "multiscale": False},
    "whole, head not resampled": {"head_resample": "none"},
    "whole, all channels denoised": {"denoise": "all"},
    "whole, outliers removed": {"remove_outliers": True},
}


def window_statistics(tensors):
    """What an engineer would compute first: each channel's mean, deviation, range and change."""
    x, mean = tensors["signals"], tensors["levels"][:, :, 0]
    columns = (mean, x.std(2), mean + x.min(2), mean + x.max(2), x[:, :, -1] - x[:, :, 0])
    return np.hstack([*columns, np.abs(np.diff(x)).mean(2)])


def peer(make):
    def fit(data, _options, context):
        model = make(context.seed).fit(window_statistics(data.tensors), data.y)
        return lambda tensors: model.predict_proba(window_statistics(tensors))

    return Recipe(fit, Options, TENSORS)


PEERS = {
    "peer: forest on window statistics": peer(
        lambda seed: RandomForestClassifier(class_weight="balanced", random_state=seed)
    ),
    "peer: XGBoost on window statistics": peer(lambda seed: XGBClassifier(random_state=seed)),
}


# Models named on the command line narrow the tables.
MODELS = {name: r for name, r in TASK.models.items() if name in sys.argv} or PEERS | TASK.models


def examples_of(folder, group="case", **options):
    settings = Settings(group=group, options=options, **WINDOWS)
    frame = read(folder / FILE, "scada").frame
    return collect(frame, TASK.plan(frame, settings), TENSORS, settings, estimates=False)


def score(examples, recipe, seed, folds=5, **options):
    """Macro-F1 of the pooled out-of-fold answers, `bad_data` counting as wrong."""
    data, chosen = examples.data, options_for(recipe.options, Settings(options=options))
    answers = out_of_fold(recipe, chosen, data, assign_folds(data, folds, seed), Context(seed))
    labels = np.full(len(examples.samples), "", object)
    labels[data.samples] = np.array(data.classes)[answers.argmax(1)]
    return macro_f1(examples.samples["truth"].to_numpy(), labels)


def scores(folder):
    examples = examples_of(folder)
    found = (
        (name, [score(examples, recipe, seed) for seed in SEEDS]) for name, recipe in MODELS.items()
    )
    rows = ((name, float(np.mean(each)), *each) for name, each in found)
    print_table(["5 folds by case", "macro-F1", *(f"seed {seed}" for seed in SEEDS)], rows)


def ablations(folder):
    recipe = TASK.models["mcrnet"]
    rows = (
        (name, score(examples_of(folder, **options), recipe, 0, **options))
        for name, options in ABLATIONS.items()
    )
    print_table(["MCRNet, seed 0", "macro-F1"], rows)


def wells(folder):
    examples = examples_of(folder, "well")
    rows = ((name, score(examples, each, 0, folds=0)) for name, each in MODELS.items())
    print_table(["Each well left out", "macro-F1"], rows)


def cost(_folder):
    """From the row that closes a 48-hour window of six channels to its diagnosis."""
    torch.set_num_threads(1)
    run = api.train(
        "scada", api.simulate("scada", 6), model="mcrnet", folds=2, options=COST_OPTIONS
    )
    model = api.load(run)
    sampler, closing = model.sampler(), {}
    for row in rows_of(api.simulate("scada", 1, seed=1)):
        before = sampler.snapshot(row.well) if row.timestamp % 43_200_000 == 0 else None
        if (samples := sampler.feed(row)) and before and samples[0].prepared:
            closing = {"row": row, "state": before, "sample": samples[0]}

    def diagnose():
        sampler.restore(closing["row"].well, closing["state"])
        return model.diagnose(sampler.feed(closing["row"]))

    tensors = {name: closing["sample"].prepared.tensors[name] for name in TENSORS}
    paper = Network(Encoder(torch.ones(3, 6), PAPER, attention=True, residual=True), tensors)
    graph = Graph(to_onnx(paper, tensors))
    with_evidence = "with" if diagnose()[0].evidence else "without"
    times = {
        f"edge size on the gateway: preprocessing, graph, {with_evidence} evidence": cpu_ms(
            diagnose
        ),
        "paper size in PyTorch, network alone": cpu_ms(lambda: paper(tensors)),
        "paper size in onnxruntime, network alone": cpu_ms(lambda: graph.run(tensors)),
    }
    least = min(times.values())
    print_table(
        ["One window, one core", "ms", "ratio"],
        ((n, t, round(t / least)) for n, t in times.items()),
    )


COST_OPTIONS = {"epochs": 3, "denoise": "input_voltage,output_voltage"}

if __name__ == "__main__":
    parts = (scores, ablations, wells, cost)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part(Path(sys.argv[1]))
