"""No labels, each well's own baseline, the false-alarm budget, feedback and fine-tuning."""

import numpy as np
import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.deploy.thresholds import parse_rate
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.rows import rows_of

DAY = 86_400_000
FIELDS = ("amps", "psi", "rate", "volts")


def well(name, days=200, seed=0, level=None):
    """Wells differ in level by far more than any of them moves."""
    rng = np.random.default_rng([seed, *name.encode()])
    levels = rng.uniform(50, 150, len(FIELDS)) if level is None else [level] * len(FIELDS)
    times = pl.Series(1_800_000_000_000 + DAY * np.arange(days)).cast(pl.Datetime("ms", "UTC"))
    columns = {f: rng.normal(at, 1, days) for f, at in zip(FIELDS, levels, strict=True)}
    return pl.DataFrame({"well": name, "timestamp": times, **columns, "running": True})


def changed(frame, field, by):
    return frame.with_columns(pl.col(field) + pl.Series(by(np.arange(len(frame)))))


@pytest.fixture(scope="module")
def usual():
    return api.train("records", pl.concat(well(f"w{n}") for n in range(12)), folds=3)


def share_abnormal(found):
    return np.mean([d.label == "abnormal" for d in found if d.label])


def test_a_new_well_is_unsure_at_first_and_then_normal(usual):
    found = api.diagnose(usual, well("new", level=100))
    assert "baseline is still being learned" in found[0].reason
    assert share_abnormal(found[40:]) < 0.05


def test_a_slow_fault_does_not_drag_the_baseline_and_is_named(usual):
    creeping = changed(well("new", 700, level=100), "psi", lambda day: -0.03 * (day - 50).clip(0))
    late = api.diagnose(usual, creeping)[-50:]
    assert share_abnormal(late) > 0.9
    assert {d.evidence[0].name for d in late if d.label == "abnormal"} == {"psi"}


@pytest.mark.parametrize(
    ("marked", "renewed"),
    [
        (lambda f, day: f.with_columns(workover=day == 100), True),
        (lambda f, day: f.with_columns(running=~day.is_between(96, 99)), True),
        (lambda f, day: f.with_columns(running=day != 99), False),
        (lambda f, day: f.filter(~day.is_between(90, 99)), False),
    ],
    ids=["flag", "long stop", "short stop", "lost link"],
)
def test_only_a_workover_starts_the_baseline_again(usual, marked, renewed):
    new_pump = changed(well("new", level=100), "amps", lambda day: 25.0 * (day >= 100))
    found = api.diagnose(usual, marked(new_pump, pl.int_range(pl.len())))
    assert (share_abnormal(found[-50:]) < 0.2) == renewed


def test_a_faulty_pump_that_was_only_shut_in_stays_abnormal(usual):
    faulty = changed(well("new", level=100), "amps", lambda day: 25.0 * (day >= 80))
    shut_in = faulty.with_columns(running=~pl.int_range(pl.len()).is_between(96, 99))
    assert share_abnormal(api.diagnose(usual, shut_in)[-50:]) > 0.9


def test_a_gauge_fitted_later_gets_a_baseline(usual):
    rows = changed(
        well("new", level=100), "psi", lambda day: np.where(day < 40, np.nan, -25.0 * (day > 140))
    )
    assert share_abnormal(api.diagnose(usual, rows)[-50:]) > 0.9


def test_a_newest_first_file_gives_the_same_diagnoses(usual):
    faulty = changed(well("new", level=100), "amps", lambda day: 25.0 * (day >= 150))
    assert api.diagnose(usual, faulty.reverse()) == api.diagnose(usual, faulty)


def test_a_frozen_feed_is_bad_data(usual):
    frozen = well("new").with_columns(pl.col(FIELDS).gather(pl.int_range(pl.len()).clip(0, 100)))
    assert {d.status for d in api.diagnose(usual, frozen)[120:]} == {"bad_data"}


def test_a_few_labels_cannot_replace_a_model_of_the_usual(usual):
    with pytest.raises(InputError, match="serve beside it"):
        api.train("records", well("new", 8).with_columns(label=pl.lit("leak")), start_from=usual)


def test_a_bundle_holds_no_remarks(tmp_path):
    rows = api.simulate("efficiency", 30).with_columns(remark=pl.lit("private"))
    inputs = ["stroke_frequency", "fluid_level", "power"]
    run = api.train("efficiency", rows, model="gp", folds=2, inputs=inputs)
    assert all(set(probe.values) <= set(inputs) for probe in run.bundle.probes)


@pytest.mark.parametrize("cut", [5, 25, 120])
def test_the_baseline_survives_a_restart_and_repeats(usual, cut):
    model, rows = api.load(usual), list(rows_of(well("new")))
    before, after = model.sampler(), model.sampler()
    for row in rows[:cut] + rows[:cut]:
        before.feed(row)
    after.restore("new", before.snapshot("new"))
    found = model.diagnose([sample for row in rows[cut:] for sample in after.feed(row)])
    assert found == api.diagnose(model, well("new"))[cut:]


@pytest.mark.parametrize(("task", "every"), [("scada", 20), ("records", 1), ("vibration", 6)])
def test_each_task_trains_without_labels_and_ranks_faults_higher(task, every, tmp_path):
    rows = api.simulate(task, 3 if task == "vibration" else 8).gather_every(every)
    api.train(task, rows.drop("label"), tmp_path / "run", folds=2)
    assert "no score" in (tmp_path / "run/report.html").read_text()
    api.export(tmp_path / "run", tmp_path / "usual.lwb")
    outcomes = api.evaluate(tmp_path / "usual.lwb", rows)
    assert outcomes.classes == ["abnormal", "normal"]
    healthy = (outcomes.frame["truth"] == "normal").to_numpy()
    odds = outcomes.answers[:, 0]
    assert np.nanmedian(odds[~healthy]) > np.nanquantile(odds[healthy], 0.7)


@pytest.mark.parametrize(
    ("task", "every", "field"), [("records", 1, "pump_current"), ("scada", 20, "rotor_torque")]
)
def test_one_input_of_many_that_halves_is_abnormal(task, every, field):
    history, new = (
        api.simulate(task, wells, seed).gather_every(every).filter(label="normal").drop("label")
        for wells, seed in ((12, 0), (6, 1))
    )
    new = new.filter(pl.col("well").str.ends_with("005"))
    late = pl.int_range(pl.len()) > 0.7 * pl.len()
    run = api.train(task, history, folds=2)
    halved = api.diagnose(run, new.with_columns(pl.col(field) * (1 - 0.5 * late)))
    assert share_abnormal(halved[-5:]) == 1
    assert share_abnormal(api.diagnose(run, new)[-5:]) < 0.5


def faulty_field(wells=12):
    """Faults come in spells, and healthy wells have look-alike spells a little weaker."""
    frames = []
    for n in range(wells):
        day = np.arange(400)
        fault, scare = day % 100 > 85, (day % 100 > 40) & (day % 100 < 45)
        rows = changed(
            well(f"w{n}", 400, level=100), "amps", lambda _, f=fault, s=scare: 5 * f + 2.8 * s
        )
        frames.append(rows.with_columns(label=np.where(fault, "overload", "normal")))
    return pl.concat(frames)


def test_a_tighter_budget_raises_the_threshold_and_the_bundle_keeps_it():
    loose, tight = (
        api.load(api.train("records", faulty_field(), model="linear", false_alarms=rate)).manifest
        for rate in ("1", "1/20")
    )
    assert loose.thresholds.alarm < tight.thresholds.alarm
    alarms = tight.validation["alarms"]
    assert alarms["false_alarms"] <= alarms["healthy_well_months"] / 20
    assert loose.validation["alarms"]["false_alarms"] > alarms["false_alarms"]


def test_a_short_history_says_what_it_can_show():
    short = faulty_field(2).filter(pl.int_range(pl.len()).over("well").is_between(50, 99))
    notes = api.train("records", short, model="linear").summary.notes
    assert any("too little data to show the budget" in note for note in notes)


@pytest.mark.parametrize("text", ["0", "1/0", "often", "-1"])
def test_a_senseless_budget_is_refused(text):
    with pytest.raises(InputError, match="1/20"):
        parse_rate(text)


def test_corrections_become_rows_and_fine_tuning_learns_them(liftwatch_command, tmp_path):
    """In the new field a low rate is a fault that the first model has never seen."""
    run = api.train("records", faulty_field(6), tmp_path / "run", model="forest", folds=2)
    api.export(run, bundle := tmp_path / "esp.lwb")
    field = [changed(well(n, 60, level=100), "rate", lambda day: -6.0 * (day >= 40)) for n in "ab"]
    field[0].write_csv(rows := tmp_path / "rows.csv")
    found = api.diagnose(bundle, rows)
    labels = [d.label for d in found[:50]] + ["leak"] * 10
    pl.DataFrame({"id": [d.id for d in found], "label": labels}).write_csv(tmp_path / "fixed.csv")
    out = tmp_path / "new.parquet"
    liftwatch_command(
        "feedback", bundle, rows, "--corrections", tmp_path / "fixed.csv", "--out", out
    )
    assert pl.read_parquet(out)["label"].to_list() == [None] * 50 + ["leak"] * 10
    liftwatch_command("train", "records", out, "--from", tmp_path / "run", "--out", tmp_path / "2")
    tuned = api.load(tmp_path / "2")
    assert (tuned.manifest.model, tuned.manifest.classes) == (
        "forest",
        ["leak", "normal", "overload"],
    )
    assert np.mean([d.label == "leak" for d in api.diagnose(tuned, field[1])[40:]]) > 0.8
    assert api.evaluate(tuned, faulty_field(8).tail(800)).scores()["macro_f1"] > 0.8
