"""Which columns become inputs, and what a row turns into."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.records.gauges import STUCK_ROWS
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.records.plan import plan
from liftwatch.training.settings import Settings
from liftwatch.training.task import simulate

FRAME = simulate("records", 4)
N = len(FRAME)
RNG = np.random.default_rng(0)
FAULT = (FRAME["label"] != "normal").to_numpy()
SPEC = plan(FRAME, Settings())
ROWS = FRAME.select(list(SPEC.fields)).head(40).to_dicts()

SUSPECTS = {
    "RecordID": (RNG.normal(size=N), "an id"),
    "n": (RNG.permutation(N) + 5000 * FAULT, "row number"),
    "days_online": (np.arange(N) % 180 * 24, "counter"),
    "ticket": ([f"WO-{i}" for i in range(N)], "an id"),
    "asset": (FRAME["well"] + "-esp", "one well only"),
    "cause": (FRAME["label"].str.to_uppercase(), "gives the label away"),
    "code": (FAULT * RNG.integers(1, 4, N) + (np.arange(N) < 5), "gives the label away"),
    "downtime": (FAULT * RNG.uniform(1, 24, N), "gives the label away"),
    "repair_cost": (np.where(FAULT, RNG.uniform(1, 9, N), -9999), "gives the label away"),
    "frequency": (np.full(N, 60.0), "never changes"),
    "dead": (np.full(N, -9999.0), "never changes"),
    "card": ([[1.0, 2.0]] * N, "arrays"),
}
HONEST = {
    "amps_rounded": RNG.integers(40, 45, N) + 20 * FAULT,
    "gas_scf": RNG.integers(10**5, 10**6, N),
    "pump_depth": np.repeat([1200, 1500, 1750, 2100], 180),
    "choke": RNG.choice(["open", "half"], N),
    "fluid": RNG.normal(size=N),
}


@pytest.mark.parametrize("name", SUSPECTS)
def test_a_suspect_column_is_left_out_with_its_reason(name):
    values, reason = SUSPECTS[name]
    spec = plan(FRAME.with_columns(pl.Series(name, values)), Settings())
    assert spec.fields == SPEC.fields
    assert reason in spec.left_out[name]


def test_honest_columns_stay():
    spec = plan(FRAME.with_columns(pl.Series(*item) for item in HONEST.items()), Settings())
    assert len(spec.fields) == 15 + len(HONEST)


def test_a_column_that_the_user_names_stays():
    frame = FRAME.with_columns(relay=FAULT.astype(float))
    assert list(plan(frame, Settings(inputs=["relay"])).fields) == ["relay"]


def test_a_table_without_inputs_says_why():
    with pytest.raises(InputError, match=r"'id' is left out.*--inputs"):
        plan(FRAME.select("well", "label").with_row_index("id"), Settings())


def test_an_unknown_category_is_missing():
    frame = FRAME.select("well", "label", "daily_oil", choke=HONEST["choke"])
    sampler = plan(frame, Settings()).sampler()
    known, new = (
        sampler.feed(Row("w", None, {"daily_oil": 2, "choke": choke, "note": "private"}))[0]
        for choke in ("open", "shut")
    )
    assert known.prepared.tensors["features"].tolist() == [[2, 0, 1]]
    assert new.prepared.missing == ["choke"]
    assert np.isnan(new.prepared.tensors["features"][0, 1:]).all()


@pytest.mark.parametrize(
    ("count", "status", "doubt"), [(8, "ok", 0), (4, "ok", 1), (3, "bad_data", 0)]
)
def test_few_inputs_bring_doubt_and_then_no_answer(count, status, doubt):
    (sample,) = SPEC.sampler().feed(Row("w", None, dict(list(ROWS[0].items())[:count])))
    assert (sample.status, bool(sample.prepared and sample.prepared.doubt)) == (status, doubt)


def dead_fields(sampler, rows):
    return [sampler.feed(Row("w", None, row))[0].prepared.dead for row in rows]


def test_a_stuck_gauge_is_dead_until_it_moves_and_a_restart_remembers():
    rows = [row | {"pump_current": 32.0} for row in ROWS[:-1]] + ROWS[-1:]
    expected = [[]] * STUCK_ROWS + [["pump_current"]] * (39 - STUCK_ROWS) + [[]]
    retrained = replace(SPEC, lively=SPEC.lively[1:])
    first, second = SPEC.sampler(), retrained.sampler()
    before = dead_fields(first, rows[:7])
    second.restore("w", first.snapshot("w"))
    assert before + dead_fields(second, rows[7:]) == expected
    second.forget("w")
    assert second.snapshot("w") == retrained.sampler().snapshot("w")


def test_slow_gauges_and_repeated_rows_are_not_dead():
    assert "test_oil" not in SPEC.lively
    assert not any(dead_fields(SPEC.sampler(), [row | {"test_oil": 5.0} for row in ROWS]))
    assert not any(dead_fields(SPEC.sampler(), ROWS[:1] * 40))
