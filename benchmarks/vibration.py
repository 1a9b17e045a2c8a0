"""The `vibration` task against its peers, under imbalance, and per second of signal.

python -m benchmarks.vibration DATA_FOLDER [peers] [levers] [imbalance] [cost]
"""

import base64
import functools
import sys
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.common import cpu_ms, print_table
from benchmarks.minirocket import minirocket
from liftwatch.deploy import api
from liftwatch.edge_runtime.protocols.decoder import Decoder
from liftwatch.edge_runtime.protocols.settings import Input
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import fit_recipe
from liftwatch.training.vibration import simulator
from liftwatch.training.vibration.spectrum import SpectrumOptions, discriminant
from liftwatch.training.vibration.task import TASK

SEEDS = (0, 1, 2)
RATIO = 20  # healthy examples to each fault's, about as in the paper's Table 1


def dataset(frame):
    spec = TASK.plan(frame, Settings())
    return collect(frame, spec, ["waveform"], Settings(), estimates=False).data


def each_well_out(data, predict, seed=0, thin=False):
    """Pooled labels from `predict(training rows, test rows, seed)`. Only training is thinned."""
    rng, labels = np.random.default_rng(seed), np.zeros(len(data), int)
    for well in np.unique(data.groups):
        train, test = np.flatnonzero(data.groups != well), np.flatnonzero(data.groups == well)
        if thin:
            healthy = train[data.is_healthy[train]]
            faults = [train[data.y[train] == c] for c in set(data.y) - set(data.y[healthy])]
            few = [rng.choice(rows, round(len(healthy) / RATIO), replace=False) for rows in faults]
            train = np.concatenate([healthy, *few])
        labels[test] = predict(train, test, seed)
    return labels


def model(data, name, **options):
    recipe = TASK.models[name]

    def predict(train, test, seed):
        part = fit_recipe(recipe, recipe.options(**options), data.take(train), Context(seed))
        return part(data.take(test).tensors).argmax(1)

    return predict


def score(data, predict, seeds=SEEDS, thin=False):
    return spread([macro_f1(data.y, each_well_out(data, predict, s, thin)) for s in seeds])


def spread(scores):
    mean = f"{np.mean(scores):.3f}"
    return f"{mean} ({min(scores):.3f}-{max(scores):.3f})" if np.ptp(scores) >= 0.0005 else mean


def log_spectra(raw):
    """The usual ways to band a spectrum. The peer gets whichever scores best on the test folds."""
    spectra = {}
    for name, window in (("plain", 1), ("Hann", np.hanning(raw.shape[1]))):
        power = np.abs(np.fft.rfft(raw * window))[:, 1:] ** 2
        for count in (32, 64, 128, 256):
            bands = power.reshape(len(raw), count, -1)
            spectra[f"{name}, {count} bands, log of means"] = np.log(bands.mean(2))
            spectra[f"{name}, {count} bands, mean of logs"] = np.log(bands + 1e-20).mean(2)
    return spectra


def peers(frame, data):
    raw = np.array(frame["waveform"].to_list(), np.float32)

    def spectral(make, x):
        return lambda train, test, seed: make(seed).fit(x[train], data.y[train]).predict(x[test])

    def lda(seed):
        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")

    def forest(seed):
        return RandomForestClassifier(random_state=seed)

    def rocket(train, test, seed):
        return minirocket(raw[train, None], data.y[train], raw[test, None], seed)

    def rows():
        for name in ("spectrum", "linear", "forest", "boosting", "st-cba"):
            yield f"`{name}`", score(data, model(data, name))
        yield "`st-cba`, raw waveform", score(data, model(data, "st-cba", front="waveform"), [0])
        yield "`st-cba`, no replay", score(data, model(data, "st-cba", stretch=0), [0])
        spectra = log_spectra(raw)
        tried = {name: score(data, spectral(lda, x), [0]) for name, x in spectra.items()}
        best = max(tried, key=tried.get)
        yield f"Peer: shrinkage LDA on a log spectrum, at its best ({best})", tried[best]
        yield "Peer: forest on that spectrum", score(data, spectral(forest, spectra[best]))
        yield "Peer: MiniRocket", score(data, rocket, [0])

    print_table(["Each speed left out", "Macro-F1 (range over seeds)"], rows())


def levers(frame, data):
    """Each line adds to those above it."""
    simulated = [(dataset(api.simulate("vibration", pumps)), False) for pumps in (4, 7)]
    sets = [(data, False), (data, True), *simulated]

    def first(columns, data):
        x, shrinkage = data.features[:, :columns], SpectrumOptions().shrinkage
        return lambda train, test, seed: discriminant(
            x[train], data.y[train], "none", shrinkage, seed
        )(x[test]).argmax(1)

    steps = {
        "Band power from short frames": functools.partial(first, 48),
        "Steadiness of each band": functools.partial(first, 96),
        "Coarse bands, envelope, low orders, shape, level": functools.partial(first, None),
        "Copies at other speeds": lambda data: model(data, "spectrum", resample="none"),
        "Copies drawn evenly from the classes": lambda data: model(data, "spectrum"),
    }
    print_table(
        ["Lever", "Real", f"Real, thinned {RATIO}:1", "4 simulated pumps", "7 simulated pumps"],
        (
            [name, *(score(d, step(d), SEEDS if d is data else [0], thin) for d, thin in sets)]
            for name, step in steps.items()
        ),
    )


def imbalance(frame, data):
    variants = {
        "`spectrum`, none": ("spectrum", {"resample": "none"}),
        "`spectrum`, SMOTE + Tomek": ("spectrum", {"resample": "smote-tomek"}),
        "`spectrum`, replay": ("spectrum", {}),
        "`st-cba`, none": ("st-cba", {"resample": "none"}),
        "`st-cba`, SMOTE + Tomek": ("st-cba", {}),
        "`st-cba`, SMOTE + ENN": ("st-cba", {"resample": "smote-enn"}),
        "`st-cba`, SMOTE + Tomek on features": ("st-cba", {"space": "features"}),
        "`st-cba`, GLFC only": ("st-cba", {"branches": "glfc"}),
        "`st-cba`, BiGRU only": ("st-cba", {"branches": "bigru"}),
        "`st-cba`, no augmentation": ("st-cba", {"augment": False}),
        "`st-cba`, raw waveform": ("st-cba", {"front": "waveform"}),
    }

    def row(title, name, options):
        runs = [each_well_out(data, model(data, name, **options), s, thin=True) for s in (0, 1)]
        found = [precision_recall_fscore_support(data.y, r, zero_division=0) for r in runs]
        _, recall, f1, _ = np.mean(found, axis=0)
        cells = (f"{r:.2f} / {f:.2f}" for r, f in zip(recall, f1, strict=True))
        return [title, spread([macro_f1(data.y, labels) for labels in runs]), *cells]

    rows = (row(title, *variant) for title, variant in variants.items())
    print_table(["Recall / F1", "Macro-F1", *(c.replace("_", " ") for c in data.classes)], rows)


def cost(frame, data):
    """From a message's bytes to its diagnosis's, for a fault, whose evidence costs extra passes."""
    rng, pumps = np.random.default_rng(0), api.simulate("vibration", 2).gather_every(4)
    pump = simulator.Pump.draw(1200, rng)
    recording = simulator.record(pump, "valve_plate_wear", rng, 30 * 5120).astype("<f4")

    def message(waveform, rate=5120):
        return msgspec.json.encode({"waveform": waveform, "sample_rate": rate})

    messages = {
        "1 s, JSON array": message(recording[:5120].astype(float).round(6).tolist()),
        "1 s, base64": message(base64.b64encode(recording[:5120]).decode()),
        "1 s at 25,600 Hz, base64": message(
            base64.b64encode(recording[:5120].repeat(5)).decode(), 25600
        ),
        "30 s, base64": message(base64.b64encode(recording).decode()),
    }

    def row(name):
        options = {"epochs": 3} if name == "st-cba" else {}
        served = api.load(api.train("vibration", pumps, model=name, options=options))
        decoder, sampler = Decoder([Input()]), served.sampler()

        def answer(payload):
            (row,) = decoder.decode("wells/P1/telemetry", payload, 0)
            (diagnosis,) = served.diagnose(sampler.feed(row))
            assert diagnosis.evidence, diagnosis
            return msgspec.json.encode(diagnosis)

        # The quietest of four rounds: other work on a shared core inflates even CPU time.
        calls = [functools.partial(answer, payload) for payload in messages.values()]
        times = np.min([[cpu_ms(call, 0.1) for call in calls] for _ in range(4)], axis=0)
        return [f"`{name}`", *times.tolist()]

    print_table(["CPU ms a diagnosis", *messages], map(row, TASK.models))


def main(folder, *chosen):
    frame = pl.read_parquet(Path(folder) / "vibration-hit.parquet")
    data = dataset(frame)
    for part in (peers, levers, imbalance, cost):
        if not chosen or part.__name__ in chosen:
            part(frame, data)


if __name__ == "__main__":
    main(*sys.argv[1:])
