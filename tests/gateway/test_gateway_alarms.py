"""The alarm rules, on hand-made diagnoses."""

import pytest

from liftwatch.edge_runtime.bundle import Manifest, Thresholds
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.gateway.alarms import Policy, alarms_of, policy_of
from liftwatch.edge_runtime.gateway.settings import AlarmSettings
from liftwatch.edge_runtime.rows import to_iso, to_millis

POLICY = Policy("normal", warning=0.3, alarm=0.5)
START, MINUTE = to_millis("2027-01-01"), 60_000
# A letter is a diagnosis: its status, and the probabilities of a leak and of wear.
LETTERS = {
    ".": ("ok", 0.02, 0.01),
    "w": ("ok", 0.35, 0.01),
    "h": ("ok", 0.43, 0.0),
    "L": ("ok", 0.9, 0.01),
    "W": ("ok", 0.01, 0.9),
    "T": ("ok", 0.48, 0.35),
    "?": ("unsure", 0.9, 0.01),
    ",": ("unsure", 0.02, 0.01),
    "n": ("unsure", 0.45, 0.01),
}


def diagnosis(letter, number, time):
    found = Diagnosis(f"{letter}{number}", "W1", time and to_iso(time), "pcp", 1, "ok")
    if letter in "_x":
        found.status = "stopped" if letter == "_" else "bad_data"
        return found
    found.status, leak, wear = LETTERS[letter]
    found.probabilities = {"normal": 1 - leak - wear, "leak": leak, "wear": wear}
    found.label = max(found.probabilities, key=found.probabilities.get)
    return found


def series(letters, step=5 * MINUTE, start=START):
    return [diagnosis(x, start + n, start + n * step) for n, x in enumerate(letters)]


def story(diagnoses, policy=POLICY):
    return [f"{alarm.state} {alarm.label}" for alarm in alarms_of(diagnoses, policy)]


@pytest.mark.parametrize(
    ("letters", "told"),
    [
        ("..LL.LL.L..", []),
        ("LLLLLL", ["raised leak"]),
        ("wwwLLL...", ["warning leak", "raised leak", "cleared leak"]),
        ("LLL..L..L..L", ["raised leak"]),
        ("hhhhhh", ["warning leak"]),
        ("LLLhhhhhhwww", ["raised leak", "warning leak"]),
        ("TTT", ["raised leak"]),
        ("LLLWLWWW", ["raised leak", "raised wear"]),
        ("??????", ["warning leak"]),
        ("nnnnnn", []),
        ("LLL,,,,,,", ["raised leak"]),
        ("???,,,,,,", ["warning leak"]),
        ("LLL______xxxxxx", ["raised leak"]),
        ("LxLxL", ["raised leak"]),
        ("LL_L", []),
        ("LLL.._.", ["raised leak"]),
    ],
)
def test_what_an_operator_is_told(letters, told):
    assert story(series(letters)) == told


def test_a_run_must_also_last():
    assert story(series("L" * 6, step=10_000)) == []
    (alarm,) = alarms_of(series("." + "L" * 7, step=10_000), POLICY)
    assert (alarm.since, alarm.timestamp) == ("2027-01-01T00:00:10Z", "2027-01-01T00:01:10Z")


def test_rows_with_no_time_are_counted():
    assert story([diagnosis("L", n, None) for n in range(3)]) == ["raised leak"]
    assert story([diagnosis("L", 0, None)] * 9) == []


@pytest.mark.parametrize("days", [0.01, 1, 6])
def test_repeats_and_backfill_change_nothing(days):
    once = series("." * 30 + "LLL", step=int(days * 1440 * MINUTE))
    assert story(once + once + series("....", start=START + MINUTE)) == ["raised leak"]


@pytest.mark.parametrize("wrong", ["2099-01-01", "1970-01-02"])
@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("before", ["", "...."])
def test_a_wrong_date_does_not_blind_a_well(wrong, count, before):
    strays = series("." * count, start=to_millis(wrong))
    later = series("L" * 6, start=START + 60 * MINUTE)
    assert story(series(before) + strays + later) == ["raised leak"]


def test_an_estimate_alarms_only_below_a_given_floor():
    def estimates(*values):
        return [
            Diagnosis(str(n), "W1", None, "eff", 1, "ok", estimate=x, interval=(x - 2, x + 2))
            for n, x in enumerate(value for value in values for _ in range(3))
        ]

    floor = Policy(None, 0.3, 0.5, below=20)
    assert story(estimates(30, 19, 15, 20.2, 30), floor) == [
        *("warning low", "raised low", "warning low", "cleared low")
    ]
    assert story(estimates(1), Policy(None, 0.3, 0.5)) == []


def test_settings_override_the_bundle_in_turn():
    manifest = Manifest(
        task="records", model="m", preprocessing={}, thresholds=Thresholds(0.2, 0.6)
    )
    site, well = AlarmSettings(alarm=0.7, raise_after="1h"), AlarmSettings(alarm=0.9)
    policy = policy_of(manifest, site, None, well)
    assert (policy.warning, policy.alarm, policy.raise_after) == (0.2, 0.9, 60 * MINUTE)
