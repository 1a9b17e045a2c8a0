"""The window rules, on a grid of minutes with a 20-minute window and a 5-minute stride."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.rows import Row
from liftwatch.edge_runtime.scada.features import CHANNEL_FEATURES
from liftwatch.edge_runtime.scada.spec import ScadaSpec

MINUTE = 60_000
ORIGIN = 30_000_000  # minutes; a multiple of the stride, in 2027
YEAR_2099, YEAR_1970 = 38_000_000, -ORIGIN + 100
NAMES = ("a", "b", "c")


def sampler(lateness=0, **changes):
    settings = {"limits": dict.fromkeys(NAMES, (-1e6, 1e6)), "fine": list(NAMES)} | changes
    fields = dict.fromkeys(NAMES, "number")
    spec = ScadaSpec(fields=fields, period=MINUTE, window=20, stride=5, **settings)
    return spec.sampler(("signals", "levels"), lateness)


def row(minute, names=NAMES, case="", **values):
    readings = {name: 10 + np.sin(minute * (1 + i)).item() for i, name in enumerate(NAMES)}
    return Row("w", (ORIGIN + minute) * MINUTE, {n: readings[n] for n in names} | values, case)


def rows(*span, **values):
    return [row(minute, **values) for minute in range(*span)]


def feed(some, into=None):
    into = into or sampler()
    return [sample for each in some for sample in into.feed(each)]


def ends(samples):
    return [sample.timestamp // MINUTE - ORIGIN for sample in samples]


def content(samples):
    """The last word on each window."""
    return {
        s.timestamp: (
            s.status,
            s.fingerprint,
            s.prepared and s.prepared.tensors["features"].tobytes(),
        )
        for s in samples
    }


def test_windows_end_on_the_stride_once_there_is_one_window_of_history():
    found = feed(rows(3, 37))
    assert ends(found) == [25, 30, 35]
    expected = [row(minute).values["a"] for minute in range(6, 26)]
    np.testing.assert_allclose(found[0].values["signals"][0], expected, rtol=1e-6)


def test_the_first_value_for_a_time_wins():
    found = feed([*rows(1, 20), row(7, a=99.0), row(20)])
    assert content(found) == content(feed(rows(1, 21)))


def test_a_window_waits_for_each_field_but_only_five_periods():
    into = sampler()
    feed(rows(1, 20), into)
    assert not feed(rows(20, 25, names="ab"), into)
    assert ends(feed([row(25, names="ab")], into)) == [20]
    assert ends(feed(rows(20, 26, names="c"), into)) == [20, 25]


def test_lateness_delays_the_close():
    into = sampler(lateness=3 * MINUTE)
    assert not feed(rows(1, 23), into)
    assert ends(feed([row(23)], into)) == [20]


def test_a_window_never_spans_two_cases():
    assert not feed(rows(1, 16, case="x") + rows(16, 31, case="y"))


def test_backfill_diagnoses_a_short_window_again_once():
    into = sampler()
    first = feed(rows(1, 22) + rows(34, 41), into)
    assert ends(first) == [20, 25, 30, 35, 40]
    again = feed(rows(22, 34), into)
    assert ends(again) == [25, 30, 35, 40]
    assert content(first + again) == content(feed(rows(1, 41)))
    assert not feed(rows(1, 41), into)


def test_backfill_with_gaps_of_its_own_counts_once_it_has_passed_the_window():
    into = sampler()
    feed(rows(1, 22) + rows(34, 36), into)
    assert ends(feed([row(m) for m in range(22, 28) if m != 23], into)) == [25]


@pytest.mark.parametrize("strays", [[YEAR_2099], [YEAR_1970], [YEAR_2099, YEAR_2099 + 1]])
@pytest.mark.parametrize("place", [0, 30])
def test_a_stray_date_changes_nothing(strays, place):
    clean = rows(1, 61)
    mixed = clean[:place] + [row(minute) for minute in strays] + clean[place:]
    assert content(feed(mixed)) == content(feed(clean))


def test_stray_dates_among_good_rows_leave_the_well_alone():
    mixed = [r for minute in range(1, 61) for r in (row(minute), row(YEAR_2099 + minute // 10))]
    assert content(feed(mixed)) == content(feed(rows(1, 61)))


def test_a_clock_that_jumps_and_returns_loses_no_window():
    found = feed(rows(1, 31) + rows(YEAR_2099, YEAR_2099 + 3) + rows(31, 81))
    assert content(feed(rows(1, 81))).items() <= content(found).items()


def test_an_outage_is_believed_after_three_timestamps_and_gives_no_empty_windows():
    into = sampler()
    assert ends(feed(rows(1, 31) + rows(201, 203), into)) == [20, 25, 30]
    found = feed(rows(203, 221), into)
    assert ends(found) == [35, 40, 45, 205, 210, 215, 220]
    assert [found[2].status, found[3].status, found[-1].status] == ["bad_data", "bad_data", "ok"]


def test_backfill_of_a_long_outage_gives_every_window():
    found = feed(rows(1, 31) + rows(101, 111) + rows(31, 101))
    wanted = {time: kept[:2] for time, kept in content(feed(rows(1, 111))).items()}
    assert {time: kept[:2] for time, kept in content(found).items()} == wanted


def test_a_stop_is_held_until_the_pump_is_said_to_run():
    found = feed(
        [*rows(1, 23), row(23, running=False), *rows(24, 62), row(62, running=True), *rows(63, 81)]
    )
    assert [s.status for s in found] == ["ok", *["stopped"] * 8, *["bad_data"] * 2, "ok", "ok"]


@pytest.mark.parametrize("dead", [0.0, 32.0, -9999.0, -1.2e42, 3e7, "Bad Input", None])
def test_a_dead_gauge_is_missing_and_known_to_have_worked(dead):
    last = feed(rows(1, 31) + rows(31, 61, b=dead))[-1]
    assert (last.status, last.prepared.missing, last.prepared.dead) == ("ok", ["b"], ["b"])


def test_a_stop_outlasts_an_outage():
    assert feed([*rows(1, 31), row(31, running=False), *rows(201, 241)])[-1].status == "stopped"


def shift_of_a(sample):
    return sample.prepared.tensors["features"][0, CHANNEL_FEATURES.index("shift")]


def raised(start, stop, by):
    return [row(minute, a=row(minute).values["a"] + by) for minute in range(start, stop)]


def test_a_lasting_fault_never_becomes_the_baseline():
    assert shift_of_a(feed(rows(1, 300) + raised(300, 1500, 5))[-1]) > 0.4


@pytest.mark.parametrize(("after", "shift"), [(5, 0.5), (-4, 0)], ids=["same pump", "new pump"])
def test_a_long_stop_is_a_workover_only_if_the_pump_comes_back_changed(after, shift):
    stop = rows(400, 3400, running=False)
    found = feed(
        rows(1, 300)
        + raised(300, 400, 5)
        + stop
        + [row(3400, running=True)]
        + raised(3401, 3600, after)
    )
    assert any(s.prepared and "long stop" in (s.prepared.doubt or "") for s in found)
    assert shift_of_a(found[-1]) == pytest.approx(shift, abs=0.1)


def test_a_declared_workover_starts_the_well_afresh_once():
    workover = row(300, names="", workover=True)
    found = feed([*rows(1, 300), workover, *raised(301, 350, 5), workover, *raised(350, 361, 5)])
    assert ends(found)[-1] == 360
    assert abs(shift_of_a(found[-1])) < 0.1


def test_too_few_channels_are_a_doubt():
    assert "only 1 of 3" in feed(rows(1, 31, names="a"), sampler(fewest=2))[-1].prepared.doubt


def test_a_sensor_that_the_well_never_had_is_not_dead():
    last = feed(rows(1, 31, names="ac"))[-1].prepared
    assert (last.missing, last.dead) == (["b"], [])


def test_a_coarse_gauge_may_hold_still():
    found = feed(rows(1, 11, b=5.0) + rows(11, 101, b=6.0))
    assert not any(sample.prepared.missing for sample in found)


def test_a_frozen_well_is_bad_data():
    assert {s.status for s in feed(rows(1, 31, a=0.0, b=0.0, c=0.0))} == {"bad_data"}


def test_a_row_without_a_time_is_reported_and_one_without_inputs_ignored():
    into = sampler()
    assert [s.status for s in into.feed(Row("w", None, {"a": 1.0}))] == ["bad_data"]
    assert not into.feed(Row("w", None, {"load": [1.0]}))


def test_denoising_survives_a_constant_channel_and_cuts_noise():
    from liftwatch.edge_runtime.scada.signals import denoise, remove_outliers

    assert denoise(np.zeros(301)).tolist() == [0] * 301
    wave = np.sin(np.arange(2881) / 200)
    noisy = wave + np.random.default_rng(0).normal(0, 0.1, len(wave))
    assert np.std(denoise(noisy) - wave) < 0.03
    noisy[1000] = 50
    assert np.abs(remove_outliers(noisy) - wave).max() < 0.5


minutes = st.lists(st.integers(0, 120) | st.sampled_from([YEAR_2099, 400, 401, 402]), max_size=90)


@given(minutes, st.integers(0, 90))
def test_a_snapshot_at_any_point_changes_nothing(order, cut):
    some = [row(minute) for minute in order]
    before, after = sampler(), sampler()
    found = feed(some[:cut], before)
    after.restore("w", before.snapshot("w"))
    found += feed(some[cut:], after)
    assert (ends(found), content(found)) == (ends(feed(some)), content(feed(some)))


@given(st.sets(st.integers(1, 150), min_size=60), st.randoms())
def test_repeats_change_nothing(kept, random):
    some = [row(minute) for minute in sorted(kept)]
    repeated = [r for i, each in enumerate(some) for r in (each, some[random.randint(0, i)])]
    assert (ends(feed(repeated)), content(feed(repeated))) == (
        ends(feed(some)),
        content(feed(some)),
    )


@given(st.randoms())
def test_channels_in_separate_messages_make_the_same_windows(random):
    split = rows(1, 2) + [
        row(minute, names=name) for minute in range(2, 46) for name in random.sample(NAMES, 3)
    ]
    assert content(feed(split)) == content(feed(rows(1, 46)))


def test_memory_is_flat():
    into = sampler()
    sizes = []
    for start in range(0, 3000, 500):
        feed([row(minute) for minute in range(start, start + 500) if minute % 7], into)
        sizes.append(len(into.snapshot("w")))
    assert max(sizes) < 1.1 * sizes[0]
