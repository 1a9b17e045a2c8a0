"""What a release stored must open whole, and give the same answers."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.deploy.replay import replay
from tests.formats.fixtures import MODELS, SEEN, gateway
from tests.mosquitto import wait_for

pytestmark = pytest.mark.parametrize("stored", [Path(__file__).parent / "format-1"], ids=["1"])


def recorded(stored, task):
    return pl.read_parquet(stored / f"{task}.rows"), json.loads(
        (stored / f"{task}.json").read_text()
    )


def numbers(diagnosis):
    return [*diagnosis.get("probabilities", {}).values(), *diagnosis.get("interval", ())]


@pytest.mark.parametrize("task", MODELS)
def test_a_bundle_gives_its_recorded_diagnoses(stored, task):
    rows, expected = recorded(stored, task)
    found = api.diagnose(stored / f"{task}.lwb", rows)
    assert [(d.id, d.status) for d in found] == [(d["id"], d["status"]) for d in expected]
    for new, old in zip(found, expected, strict=True):
        answer = list(new.interval or new.answer())
        assert answer == pytest.approx(numbers(old), rel=1e-3, abs=1e-3)


def test_a_run_exports_and_fine_tunes(stored, tmp_path):
    assert api.export(stored / "run", tmp_path / "again.lwb").parity < 1e-4
    before = api.load(stored / "run").manifest.data["wells"]
    tuned = api.train("records", api.simulate("records", 1, seed=2), start_from=stored / "run")
    assert tuned.bundle.manifest.data["wells"] == before + 1


def test_a_gateway_carries_on_from_its_state(stored, tmp_path):
    rows, expected = recorded(stored, "scada")
    wanted = expected[len(api.diagnose(stored / "scada.lwb", rows.head(SEEN))) :]
    state = shutil.copytree(stored / "state", tmp_path / "state")
    with gateway(stored / "scada.lwb", state, tmp_path) as (url, heard):
        replay(rows[SEEN:], url)
        wait_for(lambda: {d["id"] for d in heard()} >= {d["id"] for d in wanted}, 60)
    found = {d["id"]: d for d in heard()}
    for old in wanted:
        assert numbers(found[old["id"]]) == pytest.approx(numbers(old), abs=1e-3)
