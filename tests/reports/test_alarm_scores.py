"""A letter a day: n is normal, F a leak, W wax, ? a leak given as unsure, - no label."""

import numpy as np
import polars as pl
import pytest

from liftwatch.deploy.reports.alarms import alarm_scores
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.training.outcomes import Outcomes

DAY = 86_400_000
CLASSES = ["leak", "normal", "wax"]
NAMES = {"n": "normal", "F": "leak", "?": "leak", "W": "wax", "-": None}
MANIFEST = Manifest(task="records", model="", classes=CLASSES, healthy="normal", preprocessing={})


def scores(truth, said, *, newest_first=False):
    days = pl.DataFrame(
        {
            "well": "A",
            "case": "",
            "timestamp": np.arange(len(truth)) * DAY,
            "label": [NAMES[letter] for letter in truth],
            "status": ["unsure" if letter == "?" else "ok" for letter in said],
            "said": [CLASSES.index(NAMES[letter]) for letter in said],
        }
    )
    days = days.reverse() if newest_first else days
    samples = days.with_columns(row=pl.int_range(pl.len()), truth="label").drop_nulls("label")
    outcomes = Outcomes(samples, np.eye(3)[samples["said"]], CLASSES, "normal")
    frame = days.with_columns(pl.col("timestamp").cast(pl.Datetime("ms", "UTC")))
    return alarm_scores(outcomes, frame, MANIFEST)


@pytest.mark.parametrize("newest_first", [False, True])
def test_the_third_answer_raises_the_alarm(newest_first):
    found = scores("nnnFFFFFFF", "nnnnFFFFFF", newest_first=newest_first)
    assert found.events.select("start", "raised", "end", "named").rows() == [
        (3 * DAY, 6 * DAY, 9 * DAY, True)
    ]
    assert found.false_alarms == 0


def test_an_alarm_after_the_event_catches_nothing():
    found = scores("nnFFFnnnn", "nnnnFFFnn")
    assert (len(found.events), len(found.caught), found.false_alarms) == (1, 0, 1)


def test_blips_are_no_alarm_and_a_long_one_counts_once():
    found = scores("n" * 31, "nFFnFnnnFFFFFFnnnnnnnnnnnnnnnnn")
    assert found.false_alarms == 1
    assert found.healthy_months == pytest.approx(30 / 30.44)
    assert found.healthy_in_alarm == pytest.approx(6 / 31)


def test_unsure_warns_but_does_not_catch():
    (event,) = scores("nFFFF", "n????").events.to_dicts()
    assert (event["warned"], event["raised"]) == (3 * DAY, None)


def test_downtime_parts_two_events_and_the_wrong_fault_is_marked():
    found = scores("FFFF--FFFFFF", "WWWWnnFFFFFF")
    assert found.events["named"].to_list() == [False, True]
    assert len(found.caught) == 2
