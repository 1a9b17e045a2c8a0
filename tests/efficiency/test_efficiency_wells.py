"""Simulated wells, from their physics to a gateway's estimates."""

import json

import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.training.efficiency.simulator import simulate
from liftwatch.training.settings import Settings
from liftwatch.training.task import input_fields
from tests.fleet.daemons import serving
from tests.mosquitto import Mosquitto, wait_for

LIVE = ["power", "submergence", "fluid_level"]


@pytest.fixture(scope="module")
def wells():
    return simulate(400, 0, strokes=1)


def test_the_simulator_has_the_papers_inputs(wells):
    kinds = list(input_fields(wells, Settings(), "efficiency").values())
    assert [kinds.count(kind) for kind in ("number", "category", "array")] == [23, 2, 3]
    assert wells["power"].list.len().n_unique() > 10
    assert wells.equals(simulate(400, 0, strokes=1))


def test_no_well_lifts_more_than_its_plunger_sweeps(wells):
    """Hydraulic power worked out from the table's own columns, as an engineer would."""
    c = pl.col
    swept = 3.1416 / 4 * (c("pump_diameter") / 1000) ** 2 * c("stroke_length")
    lift = c("fluid_density") * 9.81 * c("fluid_level")
    lift += 1e6 * (c("tubing_pressure") - c("casing_pressure"))
    ideal = swept * c("stroke_frequency") / 60 * lift / 1000 / c("power").list.mean()
    volumetric = wells.select(c("efficiency") / 100 / ideal).to_series()
    assert volumetric.max() < 1.05
    assert 0.55 < volumetric.median() < 0.9
    assert 15 < wells["efficiency"].median() < 45  # The paper's example well makes 22%.


def test_a_gateway_joins_the_power_curve_to_the_wells_settings(wells, tmp_path):
    run = api.train("efficiency", wells, model="compact", folds=2, options={"rounds": 0})
    api.export(run, tmp_path / "rods.lwb")
    rows = simulate(1, 5, strokes=3)
    fixed = rows.drop("well", "timestamp", "efficiency", *LIVE).row(0, named=True)
    lines = ["[wells.W0001.fixed]", *(f"{name} = {json.dumps(v)}" for name, v in fixed.items())]
    (config := tmp_path / "gateway.toml").write_text("\n".join(lines))
    with Mosquitto(tmp_path) as broker:
        client = broker.client("liftwatch/#", "wells/+/diagnosis/rods")
        arguments = ["--broker", broker.url, "--state", tmp_path / "state", "--config", config]
        with serving(client, tmp_path / "rods.lwb", *arguments):
            live = rows.select(*LIVE, pl.col("timestamp").dt.epoch("ms")).to_dicts()
            client.publish("wells/W0001/telemetry", live)
            client.publish("wells/unlisted/telemetry", live[0])
            wait_for(lambda: len(client.heard("wells/#")) == 4)
    expected = [
        (d.id, d.estimate, list(d.interval)) for d in api.diagnose(tmp_path / "rods.lwb", rows)
    ]
    heard = client.heard("wells/W0001/#")
    assert [(d["id"], d["estimate"], d["interval"]) for d in heard] == expected
    [unlisted] = client.heard("wells/unlisted/#")
    assert (unlisted["status"], sorted(unlisted["missing"])) == ("unsure", sorted(fixed))
