from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.protocols import shelf
from tests.protocols.helpers import T0, Site, quick

MINUTE = 60_000
FIELDS = ("amps", "torque", "speed")


class Tags(Site):
    def __init__(self, limits=None, **settings):
        super().__init__(limits, format="tag", topic="s/{well}/{field}", **settings)

    def put(self, field, after, value, well="W"):
        rows = self.send(f"s/{well}/{field}", {"t": T0 + after, "v": value})
        return [(time - T0, values) for _, time, values in rows]

    def run(self, *readings):
        rows = [row for reading in readings for row in self.put(*reading)]
        return rows + [(time - T0, values) for _, time, values in self.settle()]


@quick
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=8), st.randoms())
def test_changes_alone_rebuild_the_table_through_repeats_and_restarts(table, random):
    site, rows, sent, expected, before = Tags(), [], [], [], {}
    for step, values in enumerate(table):
        state = dict(zip(FIELDS, values, strict=True))
        changed = [field for field in FIELDS if before.get(field) != state[field]]
        scan = [(f, step * MINUTE + random.randrange(1500), state[f]) for f in changed]
        expected += [(max(time for _, time, _ in scan), state)] if scan else []
        random.shuffle(scan)
        for reading in scan:
            sent.append(reading)
            rows += site.put(*reading) + site.put(*random.choice(sent))
            if random.random() < 0.3:
                site.restart()
        before = state
    assert rows + site.run() == expected


def test_a_complete_row_does_not_wait():
    site = Tags()
    site.run(("a", 0, 1), ("b", 0, 2))
    assert site.put("a", MINUTE, 3) == [] and site.decoder.waiting()
    assert site.put("b", MINUTE + 5, 4) == [(MINUTE + 5, {"a": 3, "b": 4})]
    assert not site.decoder.waiting()


def test_a_held_value_ends_with_a_bad_reading_or_with_age():
    first = [("a", 0, 1), ("b", 0, 2)]
    assert Tags().run(*first, ("b", MINUTE, None), ("a", 2 * MINUTE, 3))[-1][1] == {"a": 3}
    assert Tags().run(*first, ("a", 60 * MINUTE, 3))[-1][1] == {"a": 3, "b": 2}
    assert Tags().run(*first, ("a", 61 * MINUTE, 3))[-1][1] == {"a": 3}


def test_a_late_reading_neither_sees_the_future_nor_replaces_the_present():
    rows = Tags().run(
        ("a", 9 * MINUTE, 1), ("b", 9 * MINUTE, 2), ("b", 0, 0), ("a", 10 * MINUTE, 3)
    )
    assert rows[1:] == [(0, {"b": 0}), (10 * MINUTE, {"a": 3, "b": 2})]


def test_a_reading_dated_2099_does_not_blind_the_well():
    rows = Tags().run(("b", 72 * 525_960 * MINUTE, 9), ("b", 0, 2), ("a", MINUTE, 1))
    assert rows[-1] == (MINUTE, {"a": 1, "b": 2})


def test_a_card_is_paired_once_and_never_with_another_strokes_half():
    readings = [
        ("position", 0, [0, 1]),
        ("load", 900, [5, 6]),
        ("spm", MINUTE, 7),
        ("load", 2 * MINUTE, [7, 8]),
    ]
    assert Tags().run(*readings) == [
        (900, {"position": [0, 1], "load": [5, 6]}),
        (MINUTE, {"spm": 7}),
        (2 * MINUTE, {"spm": 7, "load": [7, 8]}),
    ]
    assert Tags(hold_arrays=["position"]).run(*readings)[1:] == [
        (MINUTE, {"spm": 7}),
        (2 * MINUTE, {"spm": 7, "position": [0, 1], "load": [7, 8]}),
    ]


def test_fast_readings_of_one_field_all_come_through():
    assert [v["a"] for _, v in Tags().run(*[("a", 100 * n, n) for n in range(9)])] == list(range(9))


def test_repeat_fills_the_quiet_between_changes():
    rows = Tags(repeat="1min").run(("a", 0, 1), ("a", 3 * MINUTE, 2))
    assert rows == [
        (0, {"a": 1}),
        (MINUTE, {"a": 1}),
        (2 * MINUTE, {"a": 1}),
        (3 * MINUTE, {"a": 2}),
    ]
    assert len(Tags(repeat="1s", hold="forever").run(("a", 0, 1), ("a", 10**9, 2))) == 2


def test_repeats_are_known_for_two_thousand_messages_and_cheap_to_save():
    site = Tags()
    for n in range(3000):
        site.put("a", n * MINUTE, n)
    site.restart()
    assert site.run(("a", 1000 * MINUTE, 1000)) == []
    site.put("a", 3000 * MINUTE, 1)
    assert sum(map(len, site.decoder.changes().values())) < 2000
    assert sum(len(data) for data in site.saved.values() if data) < 25_000


def test_invented_wells_and_fields_cannot_grow_the_state(monkeypatch):
    monkeypatch.setattr(shelf, "_BYTES", 8000)
    site = Tags({"wells": 20, "fields": 8})
    for n in range(300):
        site.put("a", 0, [n] * 1000, well=f"junk{n}")
        site.put(f"junk{n}", n * MINUTE, n)
    site.restart()
    assert sum(len(data) for data in site.saved.values() if data) <= 2 * 8000
    assert len(site.run(("a", 300 * MINUTE, 1))[-1][1]) <= 10


def test_a_workover_happens_once():
    readings = ("workover", 0, True), ("a", 0, 1), ("a", MINUTE, 2)
    rows = Tags(hold="forever").run(*readings)
    assert rows == [(0, {"workover": True, "a": 1}), (MINUTE, {"a": 2})]
