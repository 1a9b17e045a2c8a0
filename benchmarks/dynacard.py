"""Card models on wells they have not seen, beside their peers on the same folds.

python -m benchmarks.dynacard DATA_FOLDER [models|peers|augmentation|starter|recording|speed ...]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from benchmarks.common import cpu_ms, print_table
from benchmarks.dynacard_downhole import CARDS, WELL, surface_card
from benchmarks.minirocket import minirocket
from liftwatch.deploy import api
from liftwatch.deploy.commands.cards import starter_run
from liftwatch.edge_runtime.dynacard.spec import FIELDS
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.dynacard.task import TASK
from liftwatch.training.dynacard.wrn import WideResNet
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import assign_folds, out_of_fold

SEEDS = (0, 1, 2)
HEADINGS = ["Macro-F1, mean (seeds)", "5 folds by well", "Each well left out"]
NO_PRETRAINING = {"pretraining_epochs": 0, "epochs": 30, "rate": 0.01, "members": 1}
# Each name, with its model and options.
OURS = {
    "`curves`": ("curves", {}),
    "`curves`, one network": ("curves", {"members": 1}),
    "`curves`, every card weighing the same": ("curves", {"by_well": False}),
    "`curves`, networks left untrained": ("curves", {"pretraining_epochs": 0}),
    "`curve-net`": ("curve-net", {}),
    "`curve-net`, one network, not pretrained": ("curve-net", NO_PRETRAINING),
    "the same, not augmented": ("curve-net", NO_PRETRAINING | {"augment": False}),
    "`forest`": ("forest", {}),
}


def _flat(make):
    def predict(train, labels, test, seed):
        model = make(seed).fit(train.reshape(len(train), -1), labels)
        return model.predict(test.reshape(len(test), -1))

    return predict


PEERS = {
    "MiniRocket": minirocket,
    "Nearest neighbour": _flat(lambda seed: KNeighborsClassifier(1)),
    "SVM": _flat(lambda seed: SVC(C=10)),
    "Random forest": _flat(lambda seed: RandomForestClassifier(random_state=seed)),
}


def _resampled(values, points):
    old, new = (np.arange(count) / count for count in (len(values), points))
    return np.interp(new, old, values, period=1)


RECORDINGS = {
    "100 points": lambda values: _resampled(values, 100),
    "1,100 points": lambda values: _resampled(values, 1100),
    "starting a third of the way round": lambda values: np.roll(values, -len(values) // 3),
    "padded with zeros": lambda values: np.pad(values, (0, 300)),
    "other units": lambda values: values * 1000,
}


def labels_kept(model, frame, change):
    """The share of cards whose label survives a change to both arrays."""
    arrays = (pl.Series(name, [change(a.to_numpy()) for a in frame[name]]) for name in FIELDS)
    other = frame.with_columns(arrays)
    if "load_unit" in frame and change(np.ones(3))[0] == 1000:
        other = other.with_columns(position_unit=pl.lit("mm"), load_unit=pl.lit("N"))
    before, after = (api.evaluate(model, each).labels for each in (frame, other))
    return float(((before == after) & (before != "")).mean())


@cache
def real(folder):
    frame = pl.read_parquet(folder / "dynacard-owid.parquet")
    spec = TASK.plan(frame, Settings())
    return frame, collect(frame, spec, ("curves", "image"), Settings(), estimates=False).data


def ours(data, model, options, folds, seed):
    recipe = TASK.models[model]
    if "simulator_seed" in recipe.options.__struct_fields__:
        options = options | {"simulator_seed": seed}
    split = assign_folds(data, folds, seed)
    answers = out_of_fold(recipe, recipe.options(**options), data, split, Context(seed))
    return macro_f1(data.y, answers.argmax(1))


def peer(data, x, predict, folds, seed):
    split, labels = assign_folds(data, folds, seed), 0 * data.y
    for fold in np.unique(split):
        held = split == fold
        labels[held] = predict(x[~held], data.y[~held], x[held], seed)
    return macro_f1(data.y, labels)


def over_seeds(score, *arguments):
    scores = [score(*arguments, seed) for seed in SEEDS]
    return f"{np.mean(scores):.2f} ({', '.join(f'{each:.2f}' for each in scores)})"


def models(folder):
    data = real(folder)[1]

    def rows():
        for name, (model, options) in OURS.items():
            alone = over_seeds(ours, data, model, options, 0) if name == "`curves`" else ""
            yield name, over_seeds(ours, data, model, options, 5), alone

    print_table(HEADINGS, rows())


def peers(folder):
    """Each on the arrays as they were recorded, at 128 points."""
    frame, data = real(folder)
    x = np.array(
        [[_resampled(values, 128) for values in row] for row in frame.select(FIELDS).rows()]
    )
    rows = (
        (name, over_seeds(peer, data, x, predict, 5), f"{peer(data, x, predict, 0, 0):.2f}")
        for name, predict in PEERS.items()
    )
    print_table(HEADINGS, rows)


def augmentation(folder):
    data = real(folder)[1]
    kinds = {
        "None": {"augmentation": "none"},
        "Traditional": {"augmentation": "traditional"},
        "Teacher, EMA": {},
    }
    rows = ((name, over_seeds(ours, data, "teacher-wrn", o, 5)) for name, o in kinds.items())
    print_table(["`teacher-wrn` augmentation", "Macro-F1, 5 folds by well"], rows)


def starter(folder):
    sandia = [surface_card(folder / "sandia-well-4", name) for name in CARDS]

    def row(seed):
        model = api.load(starter_run(seed))
        scores, sampler = api.evaluate(model, real(folder)[0]).scores(), model.sampler()
        found = model.diagnose([sampler.feed(Row("4", None, card), WELL)[0] for card in sandia])
        said = ", ".join(
            f"{name} {d.label} ({d.status})" for name, d in zip(CARDS, found, strict=True)
        )
        return seed, *(scores[key] for key in ("macro_f1", "error", "ok_share", "ok_error")), said

    headings = ["Seed", "Macro-F1", "Error", "Share `ok`", "Error among `ok`", "Sandia's cards"]
    print_table(headings, map(row, SEEDS))


def recording(folder):
    """A model of half the wells has never seen some conditions, so many cards are near a tie."""
    frame = real(folder)[0]
    half = frame.filter(frame["well"].rank("dense") % 2 == 0)

    def row(name, wells, cards):
        model = api.load(api.train("dynacard", cards, model=name, folds=2))
        kept = (labels_kept(model, frame, change) for change in RECORDINGS.values())
        return f"`{name}`, trained on {wells} wells", *(f"{share:.1%}" for share in kept)

    cases = (
        ("curves", "all", frame),
        ("curves", "half the", half),
        ("teacher-wrn", "half the", half),
    )
    print_table(["Labels unchanged", *RECORDINGS], (row(*case) for case in cases))


def speed(folder):
    """From a row's Python lists to its diagnosis. A fault costs more: it comes with evidence."""
    torch.set_num_threads(1)
    frame = api.simulate("dynacard", 10)
    paper, inputs = WideResNet(14, "paper").eval(), (torch.rand(1, 3, 32, 32), torch.rand(1, 2))
    with torch.inference_mode():
        published = cpu_ms(lambda: paper(*inputs))
    fault = frame.filter(pl.col("label") == "insufficient_liquid").row(0, named=True)
    bare = {name: fault[name] for name in FIELDS}
    long = {name: _resampled(fault[name], 1100).tolist() for name in FIELDS}

    def rows():
        for name in ("curves", "teacher-wrn"):
            options = {"epochs": 1} if name == "teacher-wrn" else {"pretraining_epochs": 1}
            model = api.load(api.train("dynacard", frame, model=name, folds=2, options=options))
            times = [_diagnosis_ms(model, values) for values in (bare, fault, fault | long)]
            yield f"`{name}`", *times, f"1/{published / max(times):.0f}"

    headings = ["ms, with evidence", "200 points", "With pump card", "The same, 1,100 points"]
    print_table([*headings, f"Worst, against WRN-28-10 in PyTorch ({published:.0f} ms)"], rows())


def _diagnosis_ms(model, values):
    sampler, row = model.sampler(), Row("W1", None, values)
    assert model.diagnose(sampler.feed(row))[0].evidence
    return cpu_ms(lambda: model.diagnose(sampler.feed(row)))


if __name__ == "__main__":
    tables = {
        table.__name__: table for table in (models, peers, augmentation, starter, recording, speed)
    }
    for name in sys.argv[2:] or tables:
        tables[name](Path(sys.argv[1]))
