"""The simulator and the pump card solve the wave equation separately, so each checks the other."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.dynacard_downhole import CARDS, compare
from liftwatch.edge_runtime.dynacard.card import clean
from liftwatch.edge_runtime.dynacard.downhole import RodString, fillage, pump_card
from liftwatch.training.dynacard.conditions import CONDITIONS, draw_faults, draw_wells
from liftwatch.training.dynacard.rods import simulate_strokes
from liftwatch.training.dynacard.simulate import simulate

LABELS = np.repeat(["normal", "insufficient_liquid", "travelling_valve_leak", "parted_rod"], 12)


@pytest.fixture(scope="module")
def field():
    """Wells without dry friction, which the pump card does not model."""
    rng = np.random.default_rng(1)
    wells, pumps = draw_faults(draw_wells(len(LABELS), rng), LABELS, rng)
    wells = replace(wells, friction=0 * wells.depth, seal_friction=0 * wells.depth)
    return wells, pumps, simulate_strokes(wells, pumps)


def cards_of(field, i):
    wells, _, strokes = field
    lengths = wells.depth[i] * np.array([wells.taper[i], 1 - wells.taper[i]])
    rods = RodString(lengths, np.array([wells.top_rod[i], wells.bottom_rod[i]]))
    surface = clean(strokes.position[i], strokes.load[i])
    return surface, pump_card(surface, rods, wells.period[i], wells.damping[i])


def test_the_pump_card_recovers_the_simulated_pump(field):
    wells, _, strokes = field
    for i in np.flatnonzero(LABELS == "normal"):
        pump = cards_of(field, i)[1]
        assert np.ptp(pump.position) == pytest.approx(np.ptp(strokes.pump_position[i]), rel=0.02)
        low, high = np.percentile(pump.load, [25, 75]) / wells.fluid_load[i]
        assert (low, high) == pytest.approx((0, 1), abs=0.06)


def test_fillage_follows_the_liquid_in_the_pump(field):
    chosen = np.flatnonzero(np.isin(LABELS, ["normal", "insufficient_liquid"]))
    found = np.array([[fillage(card) for card in cards_of(field, i)] for i in chosen])
    from_surface, from_pump = np.abs(found - (1 - field[1].void[chosen, None])).mean(axis=0)
    assert from_pump < 0.04 and from_surface < 0.08


def test_faults_cost_production(field):
    wells, _, strokes = field
    share = strokes.delivered / (np.pi / 4 * wells.plunger**2 * wells.stroke)
    normal, starved, leaking, parted = share.reshape(4, -1).mean(axis=1)
    assert 0.75 < normal < 1 and starved < 0.6 and leaking < 0.5 and parted == 0


def test_only_the_load_level_shows_a_parted_rod(prepare_card, simulated_cards):
    def carried(label):
        rows = simulated_cards.filter(pl.col("label") == label).iter_rows(named=True)
        return [prepare_card(row).tensors["features"][0, -1] for row in rows]

    assert max(carried("parted_rod")) < 1 < min(carried("normal"))


def test_simulated_wells_are_repeatable_and_cover_every_condition():
    frame = simulate(5, seed=3)
    assert set(frame["label"]) == set(CONDITIONS)
    assert frame.equals(simulate(5, seed=3))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"period": None}, "period is not given"),
        ({"period": 9000}, "check its unit"),
        ({"load_unit": None}, "set load_unit"),
        ({"load_unit": "N"}, "peak load"),
        ({"position_unit": "mm"}, "the stroke"),
        ({"rod_diameter_unit": "in"}, "diameter"),
        ({"rod_diameters": [22.0]}, "every section"),
        ({"rod_lengths": "long"}, "rod_lengths must list"),
        ({"rod_lengths": [500, -3]}, "rod_lengths must list"),
        ({"damping": -1}, "damping"),
        ({"position": 3 - np.abs(np.linspace(-3, 3, 200, endpoint=False))}, "even timing"),
    ],
)
def test_a_faulty_setting_costs_only_the_pump_card(prepare_card, card, settings, reason):
    assert prepare_card(card).extras["fillage_from"] == "pump_card"
    details = prepare_card(card | settings).extras
    assert reason in details["no_pump_card"]
    assert "pump_card" not in details and details["fillage_from"] == "surface_card"
    assert details["peak_load"] == pytest.approx(card["load"].max())
    assert details["minimum_load"] == pytest.approx(card["load"].min())


@pytest.mark.parametrize(("name", "state"), CARDS.items())
def test_the_sandia_well(real_data, name, state):
    found = compare(real_data, name)
    for filled in (found["details"]["fillage"], found["from_surface"]):
        assert filled > 0.85 if state == "full" else filled < 0.65
    assert found["computed"] == pytest.approx(found["measured"], rel=0.15)
