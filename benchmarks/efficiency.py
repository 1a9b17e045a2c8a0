"""Efficiency models beside their peers: python -m benchmarks.efficiency DATA_FOLDER [TABLE...]

The tables are peers, levers, gaps, real and simulated; all of them by default.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy import api
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.efficiency.curves import LEVELS
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.packaging import gateway_cost, package
from liftwatch.training.calibration import Held, calibrate, judge
from liftwatch.training.efficiency import student
from liftwatch.training.efficiency.simulator import simulate
from liftwatch.training.efficiency.task import TASK
from liftwatch.training.efficiency.widening import widened
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.reference import summarise
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, Recipe
from liftwatch.training.validation import assign_folds, fit_recipe, out_of_fold

SEEDS = (0, 1, 2)
SCORES = {"r2": "R²", "mae": "MAE", "pinball": "Pinball", "coverage": "Coverage"}
MODELS = ["gp", "compact", "pcfe", "awfe", "tspe", "epci", "edea", "meie"]
PEERS = {
    "ridge": lambda: make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-3, 1e3, 13))),
    "extra trees": lambda: ExtraTreesRegressor(100, random_state=0),
    "XGBoost": lambda: XGBRegressor(n_estimators=300, max_depth=4, learning_rate=0.08, max_bin=64),
}


def examples_of(frame):
    return collect(frame, TASK.plan(frame, Settings()), (), Settings(), estimates=True)


def plain(data):
    """The columns as a peer gets them: numbers, one-hot categories, each curve's raw points."""
    features = data.features.copy()
    for name, region in data.spec.regions().items():
        if data.spec.fields[name] == "array":
            levels, shape = np.split(region["features"][0], [len(LEVELS)])
            mean, deviation = features[:, levels[:1]], features[:, levels[1:2]]
            features[:, shape] = mean + features[:, shape] * np.hypot(mean, deviation)
            features[:, levels] = 0
    return replace(data, tensors={"features": features})


def peer(name):
    """Calibration gives its estimates an interval of constant width."""

    def fit(data, _options, _context):
        model = PEERS[name]().fit(data.features, data.y)
        return lambda tensors: model.predict(tensors["features"])[:, None].repeat(3, 1)

    return Recipe(fit)


def held(data, answers):
    return Held(answers, np.zeros((len(data), 1)), data.y, data.groups, data.samples)


def answers_of(data, recipe, seed, **options):
    folds = assign_folds(data, 5, seed)
    return out_of_fold(recipe, recipe.options(**options), data, folds, Context(seed))


def scores_of(examples, answers, seed):
    data = examples.data
    return judge(examples, held(data, answers), assign_folds(data, 5, seed)).scores()


def summary(name, scores):
    """`scores` has an entry for each seed."""
    errors = [each["mae"] for each in scores]
    means = [float(np.mean([each[key] for each in scores])) for key in ("mae", "coverage", "width")]
    return [name, *means, ", ".join(f"{error:.3f}" for error in errors)]


SUMMARY = ["Model", "MAE", "Coverage", "Width", "MAE by seed"]


def peers(frame):
    examples = examples_of(frame)
    data = plain(examples.data)

    def rows():
        for name in PEERS:
            found = [scores_of(examples, answers_of(data, peer(name), s), s) for s in SEEDS]
            yield [*summary(name, found), ""]
        runs = [api.train("efficiency", frame, model="gp", seed=seed) for seed in SEEDS]
        costs = ", ".join(f"{run.summary.cost['ms']:.2f}" for run in runs)
        yield [*summary("`gp`", [run.outcomes.scores() for run in runs]), costs]

    print_table([*SUMMARY, "Gateway ms"], rows())


def levers(frame):
    examples = examples_of(frame)
    data, gp, compact = examples.data, TASK.models["gp"], TASK.models["compact"]
    trials = {
        "ridge on level and shape": partial(answers_of, data, peer("ridge")),
        "robust line on raw points": partial(answers_of, plain(data), compact, rounds=0),
        "robust line": partial(answers_of, data, compact, rounds=0),
        "robust line and trees": partial(answers_of, data, compact),
        "gp": partial(answers_of, data, gp),
        "gp on raw points": partial(answers_of, plain(data), gp),
        "gp, kernel not learned": partial(answers_of, data, gp, steps=0),
        "gp, no well offsets": partial(answers_of, data, gp, well_offsets=False),
        "gp, no logarithms": partial(answers_of, data, gp, logarithms=False),
    }
    found = {name: np.array([trial(seed) for seed in SEEDS]) for name, trial in trials.items()}
    found["gp and compact, averaged"] = (found["gp"] + found["robust line and trees"]) / 2
    scored = {name: list(map(partial(scores_of, examples), a, SEEDS)) for name, a in found.items()}
    print_table(SUMMARY, [summary(name, scores) for name, scores in scored.items()])


def gaps(frame):
    """`gp`, trained on whole rows, on unseen runs that lack a field."""
    examples, gp = examples_of(frame), TASK.models["gp"]
    data, regions = examples.data, examples.data.spec.regions()
    folds = assign_folds(data, 5, 0)
    parts = [fit_recipe(gp, gp.options(), data.take(folds != k), Context()) for k in range(5)]

    def answers(fields):
        features = data.features.copy()
        for field in fields:
            features[:, regions[field]["features"][0]] = np.nan
        return np.stack([part({"features": features}) for part in parts])[folds, range(len(data))]

    scale = calibrate(held(data, answers([]))).part
    curves = [name for name, kind in data.spec.fields.items() if kind == "array"]
    rows = []
    for fields in ([], *([name] for name in regions), curves):
        scores = Outcomes(examples.samples, scale(answers(fields)), [], None).scores()
        rows.append([" and ".join(fields) or "nothing", *summary("", [scores])[1:4]])
    print_table(["Missing", *SUMMARY[1:4]], rows)


def figures(scores):
    return [f"{scores[key]:.4f}" if key == "r2" else scores[key] for key in SCORES]


def real(frame):
    """Seconds are CPU time for all that `train` does: five folds, the final fit and the export."""
    trials = [(model, {}) for model in MODELS]
    trials += [("pcfe", {"shortcut": False})]

    def rows():
        examples, began = examples_of(frame), time.process_time()
        scores = scores_of(examples, answers_of(examples.data, peer("XGBoost"), 0), 0)
        seconds = (time.process_time() - began) * 6 / 5
        yield ["XGBoost", *figures(scores), round(seconds), "", "", ""]
        for model, options in trials:
            began = time.process_time()
            run = api.train("efficiency", frame, model=model, options=options)
            seconds = round(time.process_time() - began)
            cost = [*run.summary.cost.values(), api.load(run).parity]
            yield [_named(model, options), *figures(run.outcomes.scores()), seconds, *cost]

    print_table(["Model", *SCORES.values(), "`train`, s", "ms", "MB", "Parity"], rows())


def _named(model, options):
    return " ".join([f"`{model}`", *(f"{key}={value}".lower() for key, value in options.items())])


def simulated(_frame):
    """The paper's 3,938 wells and its split: 70% to fit, 15% to calibrate and 15% to test."""
    examples = examples_of(simulate(3938, 0, strokes=1))
    data = examples.data
    training, calibration, test = map(data.take, np.split(np.arange(len(data)), [2756, 3347]))
    manifest = Manifest(
        task="efficiency",
        model="trial",
        classes=[],
        target_range=float(np.ptp(data.y)),
        preprocessing=msgspec.to_builtins(data.spec),
    )
    reference, one, parts = summarise(training, 0), {"features": test.features[:1]}, {}

    def distilled(data, options, context):
        taught = student.distil(parts["`meie`"], data, options.lessons, context)
        return widened(taught, data, context.rng())

    def row(name, recipe, **options):
        began = time.process_time()
        part = parts[name] = fit_recipe(recipe, recipe.options(**options), training, Context())
        seconds = round(time.process_time() - began, 1)
        scale = calibrate(held(calibration, part(calibration.tensors))).part
        scores = Outcomes(examples.samples[test.samples], scale(part(test.tensors)), [], None)
        cost = ["", "", ""]
        if name not in PEERS:
            bundle = package(part, examples, manifest, reference)
            cost = [*gateway_cost(bundle), cpu_ms(partial(Graph(bundle.graph).run, one), 0.2)]
        return [name, *figures(scores.scores()), seconds, *cost, cpu_ms(partial(part, one), 0.2)]

    def rows():
        yield row("XGBoost", peer("XGBoost"))
        yield from (row(f"`{model}`", TASK.models[model]) for model in MODELS)
        yield row("`student`", Recipe(distilled, student.StudentOptions))
        yield row("`pcfe` shortcut=false", TASK.models["pcfe"], shortcut=False)

    costs = ["Fit, s", "ms", "MB", "Graph alone, ms", "In its training library, ms"]
    print_table(["Model", *SCORES.values(), *costs], rows())


TABLES = {table.__name__: table for table in (peers, levers, gaps, real, simulated)}

if __name__ == "__main__":
    rig = pl.read_parquet(Path(sys.argv[1]) / "efficiency-zema.parquet")
    for chosen in sys.argv[2:] or TABLES:
        TABLES[chosen](rig)
