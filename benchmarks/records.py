"""The `records` models against their peers, on pumps left out of training.

python -m benchmarks.records DATA_FOLDER [accuracy] [imbalance] [transfer] [cost]
"""

import resource
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy import api
from liftwatch.edge_runtime.graph import Graph
from liftwatch.edge_runtime.rows import Row
from liftwatch.export.graph import to_onnx
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.reading.table import read
from liftwatch.training.records.task import TASK
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import assign_folds, fit_recipe

SEEDS = range(3)
RATIOS = (1, 10, 50, 200)
FAULT, NORMAL = 0, 1


def ours(name, *, adapt=False, **options):
    def labels(train, test, target, seed):
        recipe, context = TASK.models[name], Context(seed, target=target.tensors if adapt else None)
        return fit_recipe(recipe, recipe.options(**options), train, context)(test.tensors).argmax(1)

    return labels


def peer(make):
    return lambda train, test, target, seed: (
        make(seed).fit(train.features, train.y).predict(test.features)
    )


def xgboost(sampler=None):
    def make(seed):
        before = [sampler(random_state=seed)] if sampler else []
        return make_pipeline(*before, XGBClassifier(n_jobs=1, random_state=seed))

    return peer(make)


SVM = peer(lambda seed: make_pipeline(StandardScaler(), SVC(class_weight="balanced")))
FOREST = peer(lambda seed: RandomForestClassifier(class_weight="balanced", random_state=seed))
PEERS = {"weighted SVM": SVM, "forest": FOREST, "XGBoost": xgboost()}
ACCURACY = {
    **{f"`{name}`": ours(name) for name in TASK.models},
    "`committee`, monotone=false": ours("committee", monotone=False),
    "`committee`, ratios=0": ours("committee", ratios=0),
    "`committee`, balance=1": ours("committee", balance=1),
    "`umtla`, scorers=0": ours("umtla", scorers=0),
    "`umtla`, adapted": ours("umtla", adapt=True),
    **PEERS,
    "SMOTE + XGBoost": xgboost(SMOTE),
}
DETECTORS = {
    "`umtla`": ours("umtla"),
    "`umtla`, adapted": ours("umtla", adapt=True),
    "`umtla`, no scorers": ours("umtla", scorers=0),
    "`umtla`, no scorers, adapted": ours("umtla", adapt=True, scorers=0),
    **PEERS,
    "undersampling + XGBoost": xgboost(RandomUnderSampler),
}


def dataset(frame):
    return collect(frame, TASK.plan(frame, Settings()), (), Settings(), estimates=False).data


def two_classes(data):
    return replace(data, y=np.where(data.is_healthy, NORMAL, FAULT), classes=["fault", "normal"])


def thinned(data, ratio, rng):
    """One fault row to `ratio` normal ones, by dropping rows of whichever side has too many."""
    faults, normal = (rng.permutation(np.flatnonzero(data.y == side)) for side in (FAULT, NORMAL))
    count = max(1, min(len(faults), len(normal) // ratio))
    return data.take(np.concatenate([faults[:count], normal[: count * ratio]]))


def out_of_fold(method, data, count, seed, thin=lambda data, rng: data):
    """Only what a method sees is thinned: it is scored on every row of the pumps left out."""
    folds, labels = assign_folds(data, count, seed), np.zeros(len(data), int)
    rng = np.random.default_rng(seed)
    for fold in np.unique(folds):
        train, test = data.take(folds != fold), data.take(folds == fold)
        labels[folds == fold] = method(thin(train, rng), test, thin(test, rng), seed)
    return labels


def detection(truth, labels, ratio):
    """G-mean, and the fault class's F1 with `ratio` normal rows to a fault."""
    found, alarms = (np.mean(labels[truth == side] == FAULT) for side in (FAULT, NORMAL))
    return np.sqrt(found * (1 - alarms)), 2 * found / (1 + found + ratio * alarms)


def summary(scores):
    return f"{np.mean(scores):.3f}", f"{min(scores):.3f} to {max(scores):.3f}"


def accuracy(frame):
    data = dataset(frame)
    rows = (
        (name, *summary([macro_f1(data.y, out_of_fold(method, data, 0, s)) for s in SEEDS]))
        for name, method in ACCURACY.items()
    )
    print_table(["Each pump left out", "Macro-F1", "Range over seeds"], rows)


def imbalance(frame):
    data = two_classes(dataset(frame))

    def cell(method, ratio):
        thin = lambda data, rng: thinned(data, ratio, rng)  # noqa: E731
        scores = [detection(data.y, out_of_fold(method, data, 4, s, thin), ratio) for s in SEEDS]
        return "{:.2f} / {:.2f}".format(*np.mean(scores, 0))

    rows = ((name, *(cell(method, r) for r in RATIOS)) for name, method in DETECTORS.items())
    print_table(["G-mean / F1", *(f"1:{ratio}" for ratio in RATIOS)], rows)


def transferred(method, data):
    """For each ordered pair of faults: learn one on half the pumps, detect one on the rest."""
    folds, both = assign_folds(data, 2, 0), two_classes(data)
    for known, new in permutations(np.unique(data.y[~data.is_healthy]), 2):
        truth, labels = [], []
        for side in (folds == 0, folds == 1):
            train = both.take(side & (data.is_healthy | (data.y == known)))
            test = both.take(~side & (data.is_healthy | (data.y == new)))
            if (train.y == FAULT).any():
                truth.append(test.y)
                labels.append(method(train, test, test, 0))
        if FAULT in (truth := np.concatenate(truth)):
            yield detection(truth, np.concatenate(labels), np.mean(truth) / np.mean(1 - truth))


def transfer(frame):
    sets = dataset(frame), dataset(api.simulate("records"))

    def cells(method, data):
        g_mean, f1 = np.array(list(transferred(method, data))).T
        return f"{g_mean.mean():.2f} / {f1.mean():.2f}", f"{sum(g_mean >= 0.6)} of {len(g_mean)}"

    rows = ((name, *(c for d in sets for c in cells(m, d))) for name, m in DETECTORS.items())
    headings = ["Pairs with G-mean of 0.60 or more"]
    print_table(["Another fault", "G-mean / F1", *headings, "Simulated", *headings], rows)


def cost(frame):
    """The large run goes through every step of `train`: reading, five folds, the final fit."""
    print_table(
        ["`umtla`, one row", "Graph, ms", "Its parts in Python, ms", "Ratio"], _graphs(frame)
    )
    large = api.simulate("records", wells=278)
    began = time.process_time()
    run = api.train("records", large, model="umtla")
    seconds, model = time.process_time() - began, api.load(run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sampler, fault = model.sampler(), large.filter(label="tubing_leak").row(-1, named=True)
    ms = cpu_ms(lambda: model.diagnose(sampler.feed(Row("well", None, fault))))
    print_table(
        ["Simulated rows", "Training, CPU s", "Peak MiB", "Bundle, MB", "Fault with evidence, ms"],
        [(len(large), round(seconds), round(peak), run.summary.cost["megabytes"], ms)],
    )


def _graphs(frame):
    data, recipe = dataset(frame), TASK.models["umtla"]
    row = data.take([0]).tensors
    for name, context in {
        "edge": Context(),
        "edge, adapted": Context(target=data.take(data.groups == 0).tensors),
        "paper": Context(size="paper"),
    }.items():
        part = recipe.fit(data, recipe.options(), context)
        baked, loose = (cpu_ms(partial(f, row)) for f in (Graph(to_onnx(part, row)).run, part))
        yield name, baked, loose, round(loose / baked)


SECTIONS = {f.__name__: f for f in (cost, accuracy, imbalance, transfer)}

if __name__ == "__main__":
    table = read(Path(sys.argv[1]) / "records-espset.parquet", "records")
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](table.frame)
