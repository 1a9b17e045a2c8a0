"""The I/O-free core, and the ledger that makes it durable."""

import contextlib
import json
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftwatch.edge_runtime.gateway.core import Core
from liftwatch.edge_runtime.gateway.duty import Assignment, Lineup
from liftwatch.edge_runtime.gateway.history import History
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.settings import Settings, WellSettings
from liftwatch.edge_runtime.gateway.silence import Silence
from liftwatch.edge_runtime.gateway.store import CannotWrite, Corrupt, Store
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.rows import Row, to_millis
from tests.gateway import rig

HOUR = 3600
seeds = st.integers(0, 2**16).map(random.Random)


def lineup(*names, window="8h", **wells):
    models = {name: Assignment(rig.model(name, 1, window)) for name in names}
    return Lineup(models, msgspec.convert(wells, dict[str, WellSettings]))


def core(*names, wells=None, **table):
    return Core(msgspec.convert(table, Settings), lineup(*names, **wells or {}), Counter())


@contextlib.contextmanager
def ledger(folder, served, **table):
    with contextlib.closing(Store(Path(folder))) as store:
        opened = Ledger(store, msgspec.convert(table, Settings))
        opened.start(served, lambda _: None)
        yield opened


def feed(target, rows):
    batch = defaultdict(list)
    for row in rows:
        batch[row.well].append(Row(row.well, row.timestamp, dict(row.values)))
    return target.feed(batch, 0)


def pieces(rows, chance):
    while rows:
        size = chance.choice([1, 2, 7, 60])
        yield rows[:size]
        rows = rows[size:]


def by_topic(messages):
    found = defaultdict(list)
    for message in messages:
        found[message.topic].append(message.payload)
    return found


def said(messages, kind):
    return [json.loads(m.payload) for m in messages if m.topic.split("/")[2] == kind]


def telemetry():
    return rig.rows("pcp", 150, wells=2) + rig.rows("esp", 90, wells=2)


def disturbed(rows, chance):
    """With gaps, rows out of order, and wrong dates."""
    rows = [row for row in rows if chance.random() > 0.1]
    start = chance.randrange(len(rows))
    del rows[start : start + chance.choice([0, 20, 120])]
    for _ in range(3):
        row = chance.choice(rows)
        wrong = Row(row.well, to_millis(chance.choice(["2099-01-01", "1970-01-02"])), row.values)
        rows.insert(chance.randrange(len(rows)), wrong)
    return [row for _, row in sorted(enumerate(rows), key=lambda p: p[0] + chance.gauss(0, 3))]


@settings(max_examples=15)
@given(seeds)
def test_batching_never_changes_a_result(chance):
    rows, cut = disturbed(telemetry(), chance), core("pcp", "esp")
    messages = [message for piece in pieces(rows, chance) for message in feed(cut, piece)]
    assert by_topic(messages) == by_topic(feed(core("pcp", "esp"), rows))
    assert not cut.problems()


@settings(max_examples=15)
@given(seeds)
def test_repeats_change_nothing(chance):
    rows, repeated = [row for row in telemetry() if chance.random() > 0.1], []
    for piece in pieces(rows, chance):
        repeated += piece
        repeated += repeated[-chance.choice([1, 5, 40]) :] * chance.randrange(3)
    once, again = feed(core("pcp", "esp"), rows), feed(core("pcp", "esp"), repeated)
    assert rig.distinct(said(again, "diagnosis")) == rig.distinct(said(once, "diagnosis"))
    assert by_topic(m for m in again if m.retain) == by_topic(m for m in once if m.retain)


@settings(max_examples=10)
@given(seeds)
def test_order_within_the_lateness_changes_nothing(chance):
    rows = rig.rows("pcp", 150, wells=2)
    jumbled = sorted(rows[:-2], key=lambda row: row.timestamp + chance.uniform(0, HOUR * 1000))
    results = [feed(core("pcp", lateness="1h"), fed) for fed in (rows, jumbled + rows[-2:])]
    assert by_topic(results[0]) == by_topic(results[1]) != {}


@settings(max_examples=8)
@given(seeds)
def test_a_restart_at_any_commit_changes_nothing(chance):
    rows, messages = disturbed(telemetry(), chance), []
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(rows), 100):
            with ledger(folder, lineup("pcp", "esp")) as opened:
                for piece in pieces(rows[start : start + 100], chance):
                    messages += feed(opened, piece)
                    opened.checkpoint_due |= chance.random() < 0.2
                    opened.commit()
                feed(opened, rows[start + 100 :][:30])  # Never committed, so sent again
    assert by_topic(messages) == by_topic(feed(core("pcp", "esp"), rows))


def test_history_outlives_a_change_of_preprocessing(tmp_path):
    rows = rig.rows("pcp", 1000, wells=2)
    with ledger(tmp_path, lineup("pcp"), history="1d") as opened:
        for start in range(0, 1900, 100):
            feed(opened, rows[start : start + 100])
            opened.checkpoint_due = start < 1800
            opened.commit()
        assert len(list(opened.store.history(rows[0].well))) <= 4
    with ledger(tmp_path, lineup("pcp", window="12h")) as opened:
        heard = said(feed(opened, rows[1900:]), "diagnosis")
    longer = rig.model("pcp", 1, "12h")
    wanted = rig.expected(longer, rows).keys() - rig.expected(longer, rows[:1900]).keys()
    assert {each["id"] for each in heard} == wanted != set()


def test_history_written_between_checkpoints_is_not_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr("liftwatch.edge_runtime.gateway.ledger._HISTORY_BYTES", 5000)
    rows = rig.rows("pcp", 100, wells=1)
    with ledger(tmp_path, lineup("pcp")) as opened:
        for start in range(0, 100, 10):
            feed(opened, rows[start : start + 10])
            opened.commit()
        assert len(list(opened.store.history(rows[0].well))) > 2
    with ledger(tmp_path, lineup("pcp")) as opened:
        opened.checkpoint_due = True
        opened.commit()
        assert list(History(opened.store).rows(rows[0].well)) == rows


def test_retraining_keeps_a_memory_that_is_longer_than_the_history(tmp_path):
    old, rows = rig.bundle("pcp"), rig.rows("pcp", 1000, wells=1)
    wider = {name: [low - 1, high + 1] for name, (low, high) in old.manifest.spec().limits.items()}
    preprocessing = old.manifest.preprocessing | {"limits": wider}
    manifest = msgspec.structs.replace(old.manifest, preprocessing=preprocessing)
    new = Model(msgspec.structs.replace(old, manifest=manifest))
    with ledger(tmp_path, lineup("pcp"), history="0") as opened:
        for start in range(0, 900, 100):
            feed(opened, rows[start : start + 100])
            opened.checkpoint_due = True
            opened.commit()
    with ledger(tmp_path, Lineup({"pcp": Assignment(new)})) as opened:
        heard = rig.distinct(said(feed(opened, rows[900:]), "diagnosis"))
    assert heard and heard.items() <= rig.expected(new, rows).items()


def test_a_flipped_bit_is_noticed(tmp_path):
    with ledger(tmp_path, lineup("esp")) as opened:
        opened.commit()
        feed(opened, [Row("W1", 10**12, {"pump_current": 123456.5})])
        opened.commit()
    file = tmp_path / "state.db"
    file.write_bytes(file.read_bytes().replace(b"123456.5", b"923456.5"))
    with pytest.raises(Corrupt), ledger(tmp_path, lineup("esp")):
        pass


def test_a_commit_that_does_not_fit_is_kept_for_the_next(tmp_path):
    rows = rig.rows("pcp", 200, wells=2)
    with ledger(tmp_path, lineup("pcp")) as opened:
        opened.outbox.add(messages := feed(opened, rows[:300]))
        opened.store._db.execute("PRAGMA max_page_count = 1")  # as large as it is now
        with pytest.raises(CannotWrite, match="full"):
            opened.commit()
        opened.make_room()
        opened.store._db.execute("PRAGMA max_page_count = 100000")
        opened.commit()
    with ledger(tmp_path, lineup("pcp")) as opened:
        assert opened.outbox.backlog() == len(messages)
        assert by_topic(messages + feed(opened, rows[300:])) == by_topic(feed(core("pcp"), rows))


def test_alarms_of_a_lost_state_file_are_not_left_standing():
    rows, forgetful = rig.rows("esp", 10, wells=1), core("esp")
    forgetful.site.amnesia = True
    assert [alarm["state"] for alarm in said(feed(forgetful, rows), "alarm")] == ["cleared"]
    assert said(feed(core("esp"), rows), "alarm") == []


def test_a_full_outbox_drops_old_diagnoses_counts_them_and_keeps_each_last_alarm(tmp_path):
    with ledger(tmp_path, lineup("esp"), limits={"outbox_bytes": 20_000}) as opened:
        sent = []
        for piece in pieces(rig.rows("esp", 180), random.Random(0)):
            sent += (fresh := feed(opened, piece))
            opened.outbox.add(fresh)
            opened.commit()
            assert opened.store.outbox_bytes() <= 20_000
        kept = [(topic, payload) for _, topic, payload, _ in opened.store.outbox(0, 10**6)]
        assert opened.counters["outbox_dropped"] == len(sent) - len(kept) > 0
        assert opened.outbox.backlog() == len(kept)
    assert kept[-1] == sent[-1][:2]
    assert {m.topic: m.payload for m in sent if m.retain}.items() <= set(kept)


def test_a_failing_model_does_not_stop_the_others_or_its_other_wells():
    class Failing(Model):
        def diagnose(self, samples):
            if any(sample.well == rows[-1].well for sample in samples):
                raise RuntimeError("out of order")
            return super().diagnose(samples)

    rows = telemetry()
    models = {"esp": Assignment(Failing(rig.bundle("esp"))), "pcp": Assignment(rig.model("pcp"))}
    running = Core(Settings(), Lineup(models), Counter())
    others = [row for row in rows if row.well != rows[-1].well]
    assert by_topic(feed(running, rows)) == by_topic(feed(core("pcp", "esp"), others))
    assert running.duties[0].status().failures == 90
    assert "out of order" in running.problems()["model esp"]


def test_stray_names_never_displace_a_working_well():
    running, rows = core("pcp", limits={"wells": 4}), rig.rows("pcp", 100, wells=2)
    messages = feed(running, rows[:6])
    for number, row in enumerate(rows[6:]):
        messages += feed(running, [Row(f"stray{number}", row.timestamp, row.values), row])
    assert rig.distinct(said(messages, "diagnosis")) == rig.expected(rig.model("pcp"), rows)
    assert len(running.wells) == 4
    assert "full" in running.problems()["wells"]


def test_windows_stay_within_their_memory_however_many_cases_come():
    (row,), each = rig.rows("pcp", 1, wells=1), core("pcp").roster.window_bytes
    running = core("pcp", limits={"window_bytes": 20 * each})
    for well in "ABC":
        running.feed({well: [Row(well, row.timestamp, row.values, str(n)) for n in range(50)]}, 0)
    assert list(running.wells) == ["A", "B"]


def test_a_well_has_its_own_models_fixed_values_and_running_rule():
    values = rig.rows("esp", 1)[0].values
    wells = {
        "other": {"models": ["pcp"]},
        "fixed": {"fixed": {"water_cut": 60}},
        "off": {"running": {"field": "pump_current", "above": 1e6}},
    }
    rows = [Row(name, None, values | {"water_cut": None}) for name in [*wells, "plain"]]
    found = {d["well"]: d for d in said(feed(core("esp", wells=wells), rows), "diagnosis")}
    assert found.keys() == {"fixed", "off", "plain"}
    assert found["off"]["status"] == "stopped"
    assert "water_cut" in found["plain"]["missing"]
    assert "water_cut" not in found["fixed"].get("missing", [])


def test_a_metered_link_carries_changes_and_heartbeats():
    rows = rig.rows("pcp", 1000, wells=1)
    every = feed(core("pcp"), rows)
    few = feed(core("pcp", output={"changes_only": True, "heartbeat": "24h"}), rows)
    wanted = []
    for each in said(every, "diagnosis"):
        key, time = (each["status"], each.get("label")), to_millis(each["timestamp"])
        if not wanted or key != wanted[-1][0] or time - wanted[-1][1] >= 24 * HOUR * 1000:
            wanted.append((key, time, each))
    assert said(few, "diagnosis") == [each for _, _, each in wanted]
    assert said(few, "alarm") == said(every, "alarm")
    assert len(few) < len(every) / 2


def test_a_dead_instrument_gives_one_notice_and_a_blip_gives_none():
    rows = rig.rows("esp", 40, wells=1)
    whole = [Row(r.well, r.timestamp, {k: v or 1.0 for k, v in r.values.items()}) for r in rows]
    for row in [whole[5], *whole[10:30]]:
        row.values["pump_current"] = "Bad Input"
    notices = said(feed(core("esp"), whole), "notice")
    assert [notice["dead"] for notice in notices] == [["pump_current"], []]


def test_drift_names_the_input_that_moved():
    running, rows = core("esp"), rig.rows("esp", 100)
    feed(running, rows)
    assert max(map(abs, running.duties[0].status().drift.values())) < 2
    for row in rows:
        row.values["pump_voltage"] = (row.values["pump_voltage"] or 0) * 100
    feed(running, rows)
    source, shift = next(iter(running.duties[0].status().drift.items()))
    assert (source, shift > 5) == ("pump_voltage", True)


def watched(talks, hours=12, online=lambda hour: True):
    """The notices of five wells that report every ten minutes while `talks(well, hour)`."""
    running, silence, notices = core(), Silence(0), []
    for now in range(0, hours * HOUR, 120):
        well = f"W{now // 120 % 5}"
        if talks(well, now / HOUR) and online(now / HOUR):
            notices += feed(running, [Row(well, 10**12 + now * 1000, {})])
            silence.heard([well], now)
        notices += silence.look(running, online(now / HOUR), now)
    return [(n.get("well"), n.get("silent", n.get("lost"))) for n in said(notices, "notice")]


def test_a_silent_well_gives_one_notice():
    assert watched(lambda well, hour: well != "W2" or not 1 < hour < 9) == [
        *(("W2", True), ("W2", False))
    ]
    assert watched(lambda well, hour: well != "W2" or not 1 < hour < 2.5) == []


def test_a_lost_link_gives_one_notice_and_not_one_a_well():
    once = [(None, True), (None, False)]
    assert watched(lambda well, hour: not 1 < hour < 9) == once
    assert watched(lambda well, hour: True, online=lambda hour: not 1 < hour < 9) == once


@pytest.mark.parametrize("fault", ["nulls", "clock set back", "none"])
def test_rows_that_give_no_diagnosis_give_one_notice(fault):
    running, silence, notices = core("pcp"), Silence(0), []
    for number, row in enumerate(rows := rig.rows("pcp", 500, wells=1)):
        if 200 <= number < 380 and fault != "none":
            blank = Row(row.well, row.timestamp, dict.fromkeys(row.values))
            row = blank if fault == "nulls" else rows[number - 190]
        notices += feed(running, [row])
        silence.heard([row.well], number * 600)
        notices += silence.look(running, True, number * 600)
    told = [notice["unusable"] for notice in said(notices, "notice")]
    assert told == ([] if fault == "none" else [["pcp"], []])


def test_a_daily_well_is_given_days():
    running = core()
    feed(running, rig.rows("esp", 3, wells=1))
    assert running.patience(next(iter(running.wells))) == 72 * HOUR
