"""`--model auto` on wells it has not seen: score, calibration, unknown faults, evidence, tuning.

python -m benchmarks.unseen DATA_FOLDER [auto] [unknown] [evidence] [tuning]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import print_table
from liftwatch.deploy import api
from liftwatch.deploy.inference import diagnoses_of
from liftwatch.training.reading.table import read

SEEDS = (0, 1, 2)
# Each set's split, as on its task's page, where the peers are scored on the same folds.
SETS = {
    "scada": ("scada-3w.parquet", {"window": "1h", "stride": "15min", "group": "case"}),
    "records": ("records-espset.parquet", {"folds": 0}),
    "vibration": ("vibration-hit.parquet", {"folds": 0}),
    "dynacard": ("dynacard-owid.parquet", {}),
    "efficiency": ("efficiency-zema.parquet", {}),
}
BUDGETS = {"scada": "3min", "dynacard": "2min"}  # The others get a minute.
QUICK = {"scada": "linear", "records": "committee", "vibration": "spectrum", "dynacard": "curves"}
# The readings that each simulated fault moves most.
_LOAD, _RATES = {"output_current", "output_power"}, {"daily_liquid", "daily_oil", "daily_water"}
CAUSES = {
    "scada": {
        "power_fault": _LOAD | {"output_voltage"},
        "transmission_fault": _LOAD | {"output_speed"},
        "pump_fault": {"rotor_torque", "output_speed"},
        "tubing_blockage": _LOAD | {"rotor_torque"},
        "tubing_leak": _LOAD | {"rotor_torque"},
    },
    "records": {
        "overload_stop": {"pump_current"},
        "underload_stop": _RATES | {"pump_current"},
        "tubing_leak": _RATES | {"oil_pressure"},
    },
}


def auto(folder):
    def row(task, file, settings):
        runs = [
            api.train(task, folder / file, seed=s, budget=BUDGETS.get(task, "1min"), **settings)
            for s in SEEDS
        ]
        found = [run.bundle.manifest.validation for run in runs]
        tried = {
            line["model"] for run in runs for line in run.summary.candidates if "score" in line
        }
        print(f"{task} tried {sorted(tried)}", file=sys.stderr)

        def mean(key):
            return float(np.mean([each[key] for each in found])) if key in found[0] else ""

        measure = "mae" if task == "efficiency" else "macro_f1"
        kept = ", ".join(dict.fromkeys(run.bundle.manifest.model for run in runs))
        seeds = " ".join(f"{each[measure]:.3f}" for each in found)
        rest = ("calibration_error", "error", "ok_error", "ok_share", "coverage")
        return [file, mean(measure), seeds, kept, *map(mean, rest)]

    headings = ["Set", "Score", "Seeds", "Kept", "Calibration error", "Error", "Error among `ok`"]
    rows = (row(task, *each) for task, each in chosen(SETS).items())
    print_table([*headings, "Share `ok`", "Coverage"], rows)


def unknown(folder):
    """Each fault is left out of training in turn, and with it a third of the wells or cases."""

    def row(task, file, settings):
        frame, group = read(folder / file, task).frame, settings.get("group", "well")
        settings = settings | {"folds": 3, "model": QUICK[task]}
        shares = {}
        for fault in sorted(set(frame["label"].drop_nulls()) - {"normal"}):
            holders = frame.filter(label=fault)[group].unique().sort()[::3]
            new = pl.col(group).is_in(holders.implode())
            run = api.train(task, frame.filter(~new, pl.col("label").ne_missing(fault)), **settings)
            found = api.evaluate(run, frame.filter(new))
            passed = (found.labels == "normal") & (found.frame["status"] == "ok").to_numpy()
            if (own := found.frame["truth"] == fault).any():
                shares[fault] = float(passed[own.to_numpy()].mean())
        worst = max(shares, key=shares.get)
        return [
            file,
            QUICK[task],
            float(np.mean(list(shares.values()))),
            f"{worst} {shares[worst]:.2f}",
        ]

    rows = (row(task, *each) for task, each in chosen(SETS).items() if task in QUICK)
    print_table(["Set", "Model", "Unknown fault called a confident `normal`", "Worst"], rows)


def evidence(_folder):
    def row(task, model):
        every = 10 if task == "scada" else 1
        train, test = (api.simulate(task, 36, seed).gather_every(every) for seed in (0, 1))
        loaded = api.load(api.train(task, train, model=model, folds=2))
        hits = [
            (found.evidence[0].name in causes, bool(causes & {e.name for e in found.evidence}))
            for at, _, found in diagnoses_of(loaded, test)
            if (causes := CAUSES[task].get(test["label"][at])) and found.label == test["label"][at]
        ]
        chance = np.mean([len(each) for each in CAUSES[task].values()]) / len(loaded.spec.fields)
        return [task, model, len(hits), *np.mean(hits, axis=0).tolist(), float(chance)]

    models = [
        ("scada", "linear"),
        ("scada", "forest"),
        ("records", "forest"),
        ("records", "committee"),
    ]
    headings = [
        "Simulated",
        "Model",
        "Faults found",
        "First is right",
        "One is right",
        "First by chance",
    ]
    print_table(headings, (row(*each) for each in models))


def tuning(folder):
    """Three pumps are a new field; five labelled rows a class from them are added to a run."""
    frame = read(folder / SETS["records"][0], "records").frame
    wells, scores = frame["well"].unique().sort(), []
    for seed in SEEDS:
        new = pl.col("well").is_in(wells[seed::3].implode())
        field = frame.filter(new).sample(fraction=1.0, shuffle=True, seed=seed)
        few = pl.int_range(pl.len()).over("well", "label") < 5
        run = api.train("records", frame.filter(~new), model="committee", folds=2, seed=seed)
        tuned = api.train("records", field.filter(few), start_from=run)
        scores.append(
            [api.evaluate(r, field.filter(~few)).scores()["macro_f1"] for r in (run, tuned)]
        )
    print_table(
        ["Macro-F1 on the field's other rows", "before", "after"],
        [["mean of 3", *np.mean(scores, 0).tolist()]],
    )


def chosen(sets):
    """Tasks named on the command line narrow a part."""
    return {task: each for task, each in sets.items() if task in sys.argv} or sets


if __name__ == "__main__":
    parts = (auto, unknown, evidence, tuning)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part(Path(sys.argv[1]))
