"""The scada task through the commands and the API, on tidy and untidy wells."""

import json
import zipfile

import numpy as np
import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.outcomes import macro_f1

CHANNELS = [
    "input_voltage", "output_current", "output_power", "output_speed", "output_voltage",
    "rotor_torque",
]  # fmt: skip


@pytest.fixture(scope="module")
def history():
    return api.simulate("scada", 24).gather_every(20)


@pytest.fixture(scope="module")
def new_wells():
    return api.simulate("scada", 6, seed=1).gather_every(20)


@pytest.fixture(scope="module")
def bundle(history, tmp_path_factory):
    path = tmp_path_factory.mktemp("scada") / "pcp.lwb"
    api.export(api.train("scada", history, model="linear", folds=3), path)
    return path


def test_from_a_file_to_diagnoses(liftwatch_command, history, new_wells, tmp_path):
    history.write_csv(data := tmp_path / "history.csv")
    new_wells.write_parquet(new := tmp_path / "new.parquet")
    (config := tmp_path / "train.toml").write_text('model = "mcrnet"\nfolds = 2\nseed = 3\n')
    run, out = tmp_path / "run", tmp_path / "pcp.lwb"
    trained = liftwatch_command(
        "train", "scada", data, "--out", run, "--config", config, "--set", "epochs=2"
    )
    assert "Period 20min, window 48h, stride 12h" in trained.stdout
    assert "(simulated data)" in trained.stdout
    liftwatch_command("export", run, "--out", out, "--version", 3)
    assert "pcp, version 3" in liftwatch_command("inspect", out).stdout
    assert "macro-F1" in liftwatch_command("evaluate", out, new).stdout
    first = json.loads(liftwatch_command("diagnose", out, new).stdout.splitlines()[0])
    assert (first["model"], first["version"], first["simulated"]) == ("pcp", 3, True)
    assert first["timestamp"].endswith(":00:00Z")
    assert sum(first["probabilities"].values()) == pytest.approx(1, abs=1e-3)


def test_new_wells_are_diagnosed_but_no_threshold_on_one_channel_would_do(bundle, new_wells):
    outcomes = api.evaluate(bundle, new_wells)
    assert outcomes.scores()["macro_f1"] > 0.7
    faulty = (new_wells["label"] != "normal").to_numpy()
    for name in CHANNELS:
        start = pl.col(name).head(200).median().over("well")
        for x in new_wells.select(name, change=pl.col(name) / start).to_numpy().T:
            cuts = np.nanquantile(x, np.linspace(0.05, 0.95, 19))
            assert max(macro_f1(faulty, side) for c in cuts for side in (x > c, x < c)) < 0.85


@pytest.mark.parametrize(
    "lose", [lambda f: f.drop("output_current"), lambda f: f.with_columns(output_current=None)]
)
def test_a_well_without_a_sensor_is_diagnosed_from_the_rest(bundle, new_wells, lose):
    found = [d for d in api.diagnose(bundle, lose(new_wells)) if d.label]
    assert all("output_current" in d.missing for d in found)
    assert api.evaluate(bundle, lose(new_wells)).scores()["macro_f1"] > 0.6


def test_normal_is_unsure_once_a_gauge_has_died(bundle, new_wells):
    well = new_wells.filter(pl.col("well").str.ends_with("005")).with_row_index()
    dying = pl.when(pl.col("index") > 500).then(0.0).otherwise("rotor_torque")
    last = api.diagnose(bundle, well.with_columns(rotor_torque=dying).drop("index"))[-1]
    assert (last.status, last.missing) == ("unsure", ["rotor_torque"])


def test_a_stopped_pump_gets_no_label_whether_or_not_it_says_so(bundle, new_wells):
    off = new_wells.with_columns(**dict.fromkeys(CHANNELS[1:], 0.0), running=False)
    assert {d.status for d in api.diagnose(bundle, off)} == {"stopped"}
    assert {d.status for d in api.diagnose(bundle, off.drop("running"))} == {"bad_data"}


def test_steps_much_longer_than_the_period_are_never_ok(bundle, new_wells):
    statuses = {d.status for d in api.diagnose(bundle, new_wells.gather_every(9))}
    assert "unsure" in statuses
    assert "ok" not in statuses


def test_training_takes_blank_constant_and_absent_channels_and_a_class_of_three(history):
    first = pl.col("well").str.ends_with("000")
    rare = first & pl.col("timestamp").is_between(
        *(pl.datetime(2026, 1, day, hour, time_zone="UTC") for day, hour in ((4, 1), (5, 13)))
    )
    untidy = history.with_columns(
        blank=pl.lit(None, pl.Float32),
        constant=7.0,
        rotor_torque=pl.when(~first).then("rotor_torque"),
        label=pl.when(rare).then(pl.lit("rare")).otherwise("label"),
    )
    run = api.train("scada", untidy, model="mcrnet", folds=2, options={"epochs": 2})
    assert "rare has only 3 examples: its score is mostly chance" in run.summary.notes
    assert "blank" not in api.load(run).spec.fields
    assert np.isfinite(run.outcomes.answers[run.outcomes.answered]).all()


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f.drop("timestamp"), {}, "timestamp"),
        (lambda f: f.drop("label"), {}, "labelled as faults"),
        (lambda f: f, {"window": "50min"}, "whole number of periods"),
        (lambda f: f, {"window": "90d"}, "shorter --window"),
        (lambda f: f, {"window": "900d", "period": "1s"}, "at most"),
    ],
)
def test_mistakes_get_a_cure(history, change, settings, message):
    with pytest.raises(InputError, match=message):
        api.train("scada", change(history), model="linear", **settings)


def test_a_damaged_or_newer_bundle_is_refused_in_one_line(liftwatch_command, bundle, tmp_path):
    (cut := tmp_path / "cut.lwb").write_bytes(bundle.read_bytes()[:5000])
    assert "cut.lwb is damaged" in liftwatch_command("inspect", cut, code=1).stderr
    with zipfile.ZipFile(newer := tmp_path / "newer.lwb", "w") as archive:
        archive.writestr("manifest.json", '{"format": 99}')
    assert "upgrade Liftwatch" in liftwatch_command("inspect", newer, code=1).stderr
