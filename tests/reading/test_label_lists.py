"""Labels from a list of events or of failures. A letter a day: normal, Fault, or - for none."""

from datetime import date, timedelta

import polars as pl
import pytest

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.table import read

DAYS = [date(2026, 1, 1) + timedelta(days=day) for day in range(20)]
DATA = pl.DataFrame({"well": ["W17"] * 20 + ["W18"] * 20, "timestamp": DAYS * 2, "amps": 1.0})


@pytest.fixture
def labelled(tmp_path):
    def run(text, data=DATA, **options):
        (tmp_path / "list.csv").write_text(text)
        options = {"lead": "3d", "downtime": "4d", "restart": "1d"} | options
        return read(data, "scada", ReadOptions(labels=str(tmp_path / "list.csv"), **options))

    return run


def letters(table, well="W17"):
    labels = table.frame.filter(well=well)["label"]
    return "".join({"normal": "n", None: "-"}.get(label, "F") for label in labels)


def test_a_failure_labels_its_run_up_and_leaves_out_the_repair(labelled):
    table = labelled("Well Name,Failure Date\nW17,2026-01-08\n")
    assert letters(table) == "nnnnFFF-----nnnnnnnn"
    assert letters(table, "W18") == "n" * 20


def test_downtime_is_not_the_next_failures_run_up(labelled):
    table = labelled("well,date\nW17,2026-01-11\nW17,2026-01-05\n")
    assert letters(table) == "nFFF-----F-----nnnnn"


def test_the_restart_comes_from_the_list_or_from_running(labelled):
    table = labelled("well,date,restart\nW17,2026-01-08,2026-01-09\n")
    assert letters(table) == "nnnnFFF--nnnnnnnnnnn"
    stopped = DATA.with_columns(running=~pl.col("timestamp").dt.day().is_between(9, 16))
    assert letters(labelled("well,date\nW17,2026-01-08\n", stopped)) == "nnnnFFF----------nnn"


def test_events_keep_their_fault_and_may_still_be_open(labelled):
    table = labelled("well,start,end,fault\nW17,2026-01-03,2026-01-05,leak\nW18,2026-01-19,,wax\n")
    assert letters(table) == "nnFFF-nnnnnnnnnnnnnn"
    assert table.frame["label"].tail(3).to_list() == ["normal", "wax", "wax"]


def test_wells_match_loosely_and_the_rest_are_named(labelled):
    table = labelled("well,date\nw-017,2026-01-08\nW99,2026-01-08\nW18,2025-01-08\n")
    assert letters(table) == "nnnnFFF-----nnnnnnnn"
    notes = " ".join(table.notes)
    assert "match none in the data: 'W99'" in notes
    assert "no rows fall within 'W18 2025-01-08" in notes


def test_free_text_causes_become_a_class_only_when_they_recur(labelled):
    text = """well,date,cause
W17,2026-01-04,Tubing leak
W17,2026-01-18,tubing leak
W18,2026-01-04,tubing  leak.
W18,2026-01-18,"rod, parted at 3,000 ft"
"""
    assert set(labelled(text).frame["label"]) == {"normal", None, "tubing leak", "failure"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("well,date\nX,2026-01-08\n", "none of its wells"),
        ("well,cause,cost\nW17,leak,5\n", "needs a failure date"),
        ("well,start,end\nW17,2026-01-08,2026-01-02\n", "ends before it starts"),
        ("well,date\nW17,03/04/2026\n", "--date-order"),
    ],
)
def test_a_list_that_cannot_be_used(labelled, text, message):
    with pytest.raises(InputError, match=f"list.csv.*{message}"):
        labelled(text)


@pytest.mark.parametrize("closed", ["", "X,2026-01-01T00:00Z,2026-01-01T06:00Z,leak\n"])
def test_an_open_event_runs_from_its_start(read_text, tmp_path, closed):
    """Its start gives its own zone, which neither the blank end nor --timezone may change."""
    events = tmp_path / "events.csv"
    events.write_text(f"Well,Start,End,Fault\nW,2026-01-02T00:00Z,,leak\n{closed}")
    text = "well,time,amps\nW,2026-01-01T23:00Z,1\nW,2026-01-02T01:00Z,2\n"
    frame = read_text(text, labels=str(events), timezone="America/Chicago").frame
    assert frame["label"].to_list() == ["normal", "leak"]
