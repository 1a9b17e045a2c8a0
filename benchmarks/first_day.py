"""Without labels on real wells, and with only failure dates on a simulated field.

python -m benchmarks.first_day DATA_FOLDER [unlabelled] [failures]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupKFold

from benchmarks.common import print_table
from liftwatch.deploy import api
from liftwatch.deploy.inference import diagnoses_of
from liftwatch.edge_runtime.gateway.alarms import alarms_of, policy_of
from liftwatch.edge_runtime.rows import to_millis
from liftwatch.training.reading.table import read
from liftwatch.training.scada.simulator import simulate_year

DAY = 86_400_000
SETS = {
    "scada": ("scada-3w.parquet", "case", 5, {"window": "1h", "stride": "15min", "group": "case"}),
    "records": ("records-espset.parquet", "well", 8, {}),
}


def seen_by(model, frame):
    """Each labelled sample's truth, `abnormal` probability, levels, and levels with deviations."""
    names = [feature.name for feature in model.spec.features()]
    levels = [n in model.spec.fields or n.endswith(" mean") for n in names]
    both = [level or n.endswith(" deviation") for n, level in zip(names, levels, strict=True)]
    rows = [
        (frame["label"][row] != "normal", found.probabilities["abnormal"], x[levels], x[both])
        for row, sample, found in diagnoses_of(model, frame)
        if found.label and frame["label"][row]
        for x in [sample.prepared.tensors["features"][0, : len(names)]]
    ]
    return [np.array(column) for column in zip(*rows, strict=True)]


def fold_scores(task, train, test, settings):
    model = api.load(api.train(task, train.drop("label"), folds=2, **settings))
    _, _, known_levels, known = seen_by(model, train)
    truth, ours, levels, statistics = seen_by(model, test)
    fill = SimpleImputer(strategy="median").fit(known)
    forest = IsolationForest(random_state=0).fit(fill.transform(known))
    sigmas = np.abs(levels - np.nanmean(known_levels, 0)) / np.nanstd(known_levels, 0)
    return truth, ours, -forest.score_samples(fill.transform(statistics)), np.nanmax(sigmas, 1)


def unlabelled(folder):
    def row(task, file, group, folds, settings):
        frame = read(folder / file, task).frame
        splits = GroupKFold(folds, shuffle=True, random_state=1).split(frame, groups=frame[group])
        found = [fold_scores(task, frame[a], frame[b], settings) for a, b in splits]
        truth, *scores = map(np.concatenate, zip(*found, strict=True))
        return [file, *(average_precision_score(truth, s) for s in scores), truth.mean()]

    headings = ["Average precision", "`abnormal`", "isolation forest", "three sigma", "chance"]
    print_table(headings, (row(task, *each) for task, each in SETS.items()))


def warnings_on(model, rows, failures):
    """An alarm is true if it is up in the 30 days before a failure; no fault starts earlier."""
    alarms = list(alarms_of(api.diagnose(model, rows), policy_of(model.manifest)))
    dates = failures.select("well", pl.col("date").dt.epoch("ms")).rows()
    rises, state = [], {}
    for alarm in alarms:
        if alarm.state == "raised" and state.get(alarm.well) != "raised":
            rises.append((alarm.well, to_millis(alarm.timestamp)))
        state[alarm.well] = alarm.state

    def before(rise, failure):
        return rise[0] == failure[0] and 0 <= failure[1] - rise[1] <= 30 * DAY

    leads = np.array([max([f[1] - r[1] for r in rises if before(r, f)], default=0) for f in dates])
    false = sum(not any(before(rise, failure) for failure in dates) for rise in rises)
    months = (rows["running"].sum() / 24 - 30 * len(dates)) / 30.44
    warned = leads >= DAY
    return (
        len(dates),
        warned.mean(),
        np.median(leads[warned]) / DAY,
        false,
        round(months),
        20 * false / months,
    )


def failures(_folder):
    rows, failed = simulate_year(100, seed=1)
    new = pl.col("well") >= "pcp-060"
    with tempfile.TemporaryDirectory() as scratch:
        failed.filter(~new).write_csv(listed := Path(scratch, "failures.csv"))
        reading = api.ReadOptions(labels=str(listed), lead="14d")
        run = api.train(
            "scada",
            rows.filter(~new),
            reading=reading,
            simulated=True,
            budget="3min",
            note=print,
        )
    model = api.load(run)
    headings = ["Simulated, 40 new wells", "failures", "warned a day ahead", "median days"]
    headings += ["false alarms", "healthy well-months", "per 20 well-months"]
    print_table(
        headings,
        [[model.manifest.model, *warnings_on(model, rows.filter(new), failed.filter(new))]],
    )


if __name__ == "__main__":
    for part in sys.argv[2:] or ["unlabelled", "failures"]:
        globals()[part](Path(sys.argv[1]))
