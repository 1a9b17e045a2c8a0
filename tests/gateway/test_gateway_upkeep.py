"""Alarms and notices when models change, wells leave, and links flap."""

import functools
from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from liftwatch.deploy import api
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.core import Core
from liftwatch.edge_runtime.gateway.duty import Assignment, Lineup
from liftwatch.edge_runtime.gateway.host import serve_metrics
from liftwatch.edge_runtime.gateway.settings import Metrics, Settings
from liftwatch.edge_runtime.gateway.silence import Silence
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.rows import Row, to_millis
from tests.gateway import rig
from tests.gateway.test_gateway_core import HOUR, core, feed, ledger, lineup, said, watched

START, DAY = 10**12, 24 * HOUR * 1000


@functools.cache
def relative(*without):
    """A model that knows only how far a well is from its own baseline."""
    frame = rig.table("esp").filter(label="normal").drop("label", *without)
    bundle = api.train("records", frame, folds=2).bundle
    manifest = msgspec.structs.replace(bundle.manifest, name="esp")
    return Model(msgspec.structs.replace(bundle, manifest=manifest))


def running(model, shadow=None):
    return Lineup({"esp": Assignment(model, shadow=shadow)})


def days(first, last, well="W1"):
    """Healthy for 40 days, and then faulty for good. The alarm is up by day 60."""
    source, rows = rig.rows("esp", 20, wells=1), []
    for day in range(first, last):
        share = 1 if day < 40 else 0.8
        values = {name: x and share * x for name, x in source[day % 20].values.items()}
        rows.append(Row(well, START + day * DAY, values))
    return rows


def life(folder, served, rows):
    """What one run of the daemon publishes, from its start."""
    with ledger(folder, served) as opened:
        for row in rows:
            opened.outbox.add(feed(opened, [row]))
            opened.checkpoint_due = True
            opened.commit()
        opened.commit()
        queued = opened.store.outbox(0, 10**6)
        with opened.store.transaction():
            opened.store.dequeue(10**6)
    return [(topic.split("/")[2], msgspec.json.decode(data)) for _, topic, data, _ in queued]


def told(published, kind="alarm", key="state"):
    return [content[key] for each, content in published if each == kind]


@pytest.mark.parametrize("shadowed", [False, True])
def test_a_baseline_relearned_on_a_faulty_pump_clears_no_alarm(tmp_path, shadowed):
    old, new = relative(), relative("water_cut")
    assert told(life(tmp_path, running(old), days(0, 60)))[-1] == "raised"
    life(tmp_path, running(old, new if shadowed else None), days(60, 63))
    stale = Row("W1", START, {"workover": True})
    after = life(tmp_path, running(new), [*days(63, 90), stale])
    assert [d.get("label") for kind, d in after if d.get("status") == "ok"][-5:] == ["normal"] * 5
    assert told(after) == []
    assert told(after, "notice", "held")[-1] == ["esp"]
    assert told(life(tmp_path, running(new), days(90, 100))) == []
    workover = Row("W1", START + 100 * DAY, {"workover": True})
    repaired = life(tmp_path, running(new), [workover, *days(101, 130)])
    assert told(repaired)[-1] == "cleared"
    assert told(repaired, "notice", "held")[-1] == []


def test_a_baseline_relearned_after_a_lost_state_file_gives_no_all_clear():
    forgetful = Core(Settings(), running(relative()), Counter())
    forgetful.site.amnesia = True
    assert said(feed(forgetful, days(60, 90)), "alarm") == []


@pytest.mark.parametrize("after", ["removed", "unassigned"])
def test_an_alarm_that_no_model_follows_is_withdrawn_once(tmp_path, after):
    life(tmp_path, served := running(relative()), days(0, 60))
    unassigned = replace(served, wells=lineup(W1={"models": []}).wells)
    served = Lineup() if after == "removed" else unassigned
    assert told(life(tmp_path, served, [])) == ["withdrawn"]
    assert life(tmp_path, served, []) == []


def test_a_bundle_that_fails_to_load_keeps_its_alarms_and_baselines(tmp_path):
    life(tmp_path, running(relative()), days(0, 60))
    assert told(life(tmp_path, Lineup(complete=False), days(60, 62))) == []
    back = life(tmp_path, running(relative()), days(62, 90))
    assert told(back) == []
    assert not any(told(back, "notice", "held"))
    assert back[-1][1]["label"] != "normal"


def test_a_displaced_well_leaves_no_alarm_or_notice_behind():
    settings = msgspec.convert({"limits": {"wells": 1}}, Settings)
    full = Core(settings, running(relative()), Counter())
    feed(full, days(0, 60))
    full.set_silent(["W1"])
    alarm, notice, _ = feed(full, days(0, 1, "W2"))
    assert said([alarm], "alarm")[0]["state"] == "withdrawn"
    assert notice[:3] == ("wells/W1/notice", b"", True)


def test_a_link_that_drops_every_hour_does_not_hide_a_silent_well():
    notices = watched(lambda well, hour: well != "W2" or hour < 1, online=lambda h: h % 1 < 0.9)
    assert [notice for notice in notices if notice[0]] == [("W2", True)]


def unusable(site, rows, step=600):
    silence, notices = Silence(0), []
    for number, row in enumerate(rows):
        notices += feed(site, [row])
        silence.heard([row.well], number * step)
        notices += silence.look(site, True, number * step)
    return [notice["unusable"] for notice in said(notices, "notice") if not notice["dead"]]


def test_a_well_that_no_model_has_ever_read_gives_one_notice():
    rows = rig.rows("pcp", 300, wells=1)
    misnamed = [Row(row.well, row.timestamp, {"Torque": 1.0}) for row in rows[:150]]
    assert unusable(core("pcp", "esp"), misnamed + rows[150:]) == [["pcp", "esp"], []]
    assert unusable(core("pcp", "esp"), rows) == []


@pytest.mark.parametrize("silence", ["2h", "0"])
def test_a_clock_set_back_gives_a_notice_where_each_row_is_diagnosed(silence):
    values = [row.values for row in rig.rows("esp", 80, wells=1)]
    times = [START + 600_000 * n for n in (*range(40), *range(1, 41))]
    rows = [Row("W1", time, each) for time, each in zip(times, values, strict=True)]
    assert unusable(core("esp", silence=silence), rows)[0] == ["esp"]


def test_a_last_row_from_2099_does_not_put_off_that_notice():
    values = [row.values for row in rig.rows("esp", 6, wells=1)]
    rows = [Row("W1", START + 600_000 * n, each) for n, each in enumerate(values)]
    rows[-1].timestamp = to_millis("2099-01-01")
    rows += [Row("W1", START + 600_000 * n, {}) for n in range(6, 30)]
    assert unusable(core("esp"), rows) == [["esp"]]


def test_a_message_full_of_new_names_searches_a_full_roster_once(monkeypatch):
    full, searches = core(limits={"wells": 2}), []
    feed(full, [Row(name, None, {}) for name in "AAABBB"])
    monkeypatch.setattr(full.roster, "has_room", lambda *_: searches.append(1))
    feed(full, [Row(f"stray{n}", None, {}) for n in range(100)])
    assert (list(full.wells), len(searches)) == (["A", "B"], 1)


def test_a_malformed_metrics_host_is_named():
    with pytest.raises(InputError, match="change `host`"):
        serve_metrics(Metrics(host="a..b"), lambda: None)
