"""The short cut through a `scada` table must give what feeding every row gives."""

import numpy as np
import polars as pl
import pytest

from liftwatch.edge_runtime.baseline import pipeline
from liftwatch.edge_runtime.packing import pack
from liftwatch.edge_runtime.scada.spec import ScadaSpec
from liftwatch.training import rows, skimming

CHANNELS = ["a", "b", "absent"]
STEPS = {0: 0.05, 20: 0.2, 60: 0.73, 600: 0.01, 9000: 0.004, -200: 0.004, -9000: 0.002}  # s: odds


def untidy_table(rng, count=1500):
    """Repeats, gaps, jumps both ways, dead gauges, stops, workovers, and cases in turn."""
    steps = rng.choice(list(STEPS), count, p=list(STEPS.values()))
    readings = rng.normal(10, 1, (2, count))
    readings[rng.random((2, count // 10)).repeat(10, 1) < 0.1] = np.nan
    odd = rng.random((2, count)) < 0.02
    readings[odd] = rng.choice([-9999, np.inf, 1e30], odd.sum())
    return pl.DataFrame(
        {
            "well": rng.choice(["A", "B"], count // 300).repeat(300),
            "case": rng.choice(["", "x"], count // 150, p=[0.8, 0.2]).repeat(150),
            "timestamp": pl.Series(1000 * (10**9 + steps.cumsum())).cast(pl.Datetime("ms")),
            "running": rng.choice([None, True, False], count, p=[0.9, 0.09, 0.01]).tolist(),
            "workover": rng.random(count) < 0.002,
        }
        | dict(zip(CHANNELS, readings.astype(np.float32), strict=False))
    )


@pytest.mark.parametrize("seed", range(12))
def test_skimming_changes_no_sample(seed, monkeypatch):
    frame = untidy_table(np.random.default_rng(seed))
    fields = dict.fromkeys(CHANNELS, "number")
    spec = ScadaSpec(
        fields=fields,
        period=60_000,
        window=20,
        stride=(10, 35)[seed % 4 == 0],
        limits=dict.fromkeys(fields, (-1e6, 1e6)),
        fine=[],
        own_baseline=seed % 3 == 0,
    )

    def found():
        sampler, fed = pipeline(spec).sampler(lateness=90_000 * (seed % 2)), []
        feed = sampler.feed
        sampler.feed = lambda row: fed.append(row) or feed(row)
        return [pack(pair) for pair in rows.samples_of(frame, sampler)], len(fed)

    monkeypatch.setattr(skimming, "_SLICE_VALUES", 2000)
    quick, few = found()
    monkeypatch.setattr(rows, "skimmed", lambda *_: None)
    slow, every = found()
    assert len(slow) > 10
    assert quick == slow
    assert few < 0.8 * every
