"""From recordings on disk to diagnoses, as a user goes."""

import base64
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import signal
from scipy.io import wavfile

from liftwatch.deploy import api
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.vibration.simulator import Pump, record
from tests.mosquitto import Mosquitto, wait_for

CONDITIONS = ("normal", "valve_plate_wear", "plunger_wall_pitting", "bowl_wear")


def recording(condition, seconds=1, rpm=1250, seed=99):
    """A new seed is a new pump."""
    rng = np.random.default_rng(seed)
    return record(Pump.draw(rpm, rng), condition, rng, 5120 * seconds).astype(np.float32) / 8


def save(path, waveform, rate=5120):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, rate, np.round(waveform * 32768).astype(np.int16))
    return path


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, liftwatch_command):
    root = tmp_path_factory.mktemp("vibration")
    for seed, rpm in enumerate(range(900, 1700, 100)):
        for condition in CONDITIONS:
            save(root / f"wav/P{seed}/{condition}/a.wav", recording(condition, 8, rpm, seed))
    liftwatch_command("train", "vibration", root / "wav", "--model=spectrum", "--out", root / "run")
    api.export(root / "run", root / "pump.lwb")
    return root / "pump.lwb"


def diagnosis(bundle, waveform, rate=5120):
    model = api.load(bundle)
    row = Row("P9", None, {"waveform": waveform, "sample_rate": rate})
    (found,) = model.diagnose(model.sampler().feed(row))
    return found


def test_wav_files_of_any_length_and_rate_get_one_diagnosis_each(
    bundle, tmp_path, liftwatch_command
):
    waveform = recording("valve_plate_wear", 3)
    save(tmp_path / "wav/long.wav", waveform)
    save(tmp_path / "wav/odd.wav", waveform[:2777])
    save(tmp_path / "wav/fast.wav", signal.resample(waveform, 3 * 44100), 44100)
    save(tmp_path / "wav/slow.wav", waveform[::2], 2560)
    liftwatch_command("diagnose", bundle, tmp_path / "wav", "--out", tmp_path / "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    found = {each["well"]: each for each in map(json.loads, lines)}
    assert len(lines) == 4
    assert {found[name]["label"] for name in ("long", "odd", "fast")} == {"valve_plate_wear"}
    assert found["fast"]["probabilities"] == pytest.approx(found["long"]["probabilities"], abs=0.02)
    assert (found["slow"]["status"], found["slow"].get("label")) == ("bad_data", None)


def test_long_training_recordings_do_not_swell_the_bundle(bundle):
    assert bundle.stat().st_size < 300_000  # The recordings take 2.6 MB.


def test_base64_and_arrays_give_one_answer(bundle):
    waveform = recording("bowl_wear")
    packed = base64.b64encode(waveform.astype("<f4").tobytes()).decode()
    assert diagnosis(bundle, packed) == diagnosis(bundle, waveform.tolist())


def test_the_daemon_answers_as_the_library_does(bundle, tmp_path):
    waveform = recording("valve_plate_wear")
    packed = base64.b64encode(waveform.astype("<f4").tobytes()).decode()
    with Mosquitto(tmp_path) as broker:
        client = broker.client("wells/+/diagnosis/#", "liftwatch/+/status")
        serve = ["serve", bundle, "--broker", broker.url, "--state", tmp_path / "state"]
        with subprocess.Popen([sys.executable, "-m", "liftwatch.deploy", *serve]) as daemon:
            try:
                wait_for(lambda: any(s["online"] for s in client.heard("liftwatch/+/status")))
                for sent in (waveform.tolist(), packed, [0] * 5120):
                    client.publish("wells/P9/telemetry", {"waveform": sent, "sample_rate": 5120})
                wait_for(lambda: len(client.heard("wells/#")) == 3)
            finally:
                daemon.terminate()
        listed, encoded, silent = client.heard("wells/#")
    assert listed == encoded
    assert listed["probabilities"] == diagnosis(bundle, waveform).probabilities
    assert silent["status"] == "bad_data"


def test_a_sensor_that_hears_only_its_amplifier_is_unsure(bundle):
    found = diagnosis(bundle, np.random.default_rng(0).normal(0, 0.01, 5120))
    assert found.status == "unsure"
    assert "plain noise" in found.reason


def test_a_loose_sensor_does_not_pass_a_worn_pump_as_normal(bundle):
    muffled = np.convolve(recording("valve_plate_wear"), np.ones(8) / 4, "same")
    found = diagnosis(bundle, muffled)
    assert found.status == "unsure"
    assert "muffled" in found.reason


def test_mains_hum_raises_no_alarm(bundle):
    hum = 0.05 * np.sin(2 * np.pi * 50 * np.arange(5120) / 5120)
    assert "hum" in diagnosis(bundle, hum + recording("normal") / 100).reason


def test_raw_counts_for_a_model_of_full_scale_are_unsure(bundle):
    found = diagnosis(bundle, recording("valve_plate_wear") * 32768)
    assert (found.status, found.label) == ("unsure", "valve_plate_wear")
    assert "check its units" in found.reason


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x: x * 0, "silent"),
        (lambda x: x.clip(-x.std(), x.std()), "clipped"),
        (lambda x: x[:500], "too short"),
        (lambda x: np.append(x, np.nan), "non-finite"),
    ],
)
def test_bad_waveforms_in_a_table_are_bad_data(bundle, spoil, reason):
    waveform = spoil(recording("normal")).tolist()
    frame = pl.DataFrame({"well": "P9", "waveform": [waveform], "sample_rate": 5120})
    (found,) = api.diagnose(bundle, frame)
    assert (found.status, found.label) == ("bad_data", None)
    assert reason in found.reason


def test_evidence_names_the_band_that_the_fault_rings(bundle):
    bands = {
        "bowl_wear": "560-1040",
        "valve_plate_wear": "1040-1520",
        "plunger_wall_pitting": "1520-2000",
    }
    model = api.load(bundle)
    found = [(c, diagnosis(model, recording(c, seed=s))) for c in bands for s in range(100, 140)]
    named = [d.evidence[0].name == f"waveform {bands[c]} Hz" for c, d in found if d.label == c]
    assert len(named) > 90
    assert np.mean(named) >= 0.8


def test_an_unseen_speed_of_the_real_rig(real_data):
    run = api.train("vibration", real_data / "vibration-hit.parquet", model="spectrum", folds=0)
    assert run.outcomes.scores()["macro_f1"] >= 0.94
