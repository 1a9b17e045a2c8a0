import base64
import contextlib
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.settings import Input, Tag
from tests.protocols.helpers import NOW, T0, Site, quick

TOPIC = "wells/W17/telemetry"

# For each format: its settings, a topic, and how it writes one well's values at one time.
WRITERS = {
    "rows": ({}, TOPIC, lambda t, v: {"timestamp": t, **v}),
    "kepware": (
        {"topic": "iotgateway"},
        "iotgateway",
        lambda t, v: {
            "timestamp": t + 380,
            "values": [{"id": f"Pad4.W17.{k}", "v": x, "q": True, "t": t} for k, x in v.items()],
        },
    ),
    "telegraf": (
        {"topic": "telegraf/#"},
        "telegraf/host/rodpump",
        lambda t, v: {"name": "p", "tags": {"well": "W17"}, "fields": v, "timestamp": t * 10**6},
    ),
    "neuron": (
        {"topic": "/neuron/+"},
        "/neuron/mqtt",
        lambda t, v: {"timestamp": t, "node": "W17", "group": "fast", "values": v, "errors": {}},
    ),
    "thingsboard": (
        {"topic": "v1/gateway/telemetry"},
        "v1/gateway/telemetry",
        lambda t, v: {"W17": [{"ts": t, "values": v}]},
    ),
    "thin-edge": (
        {"topic": "te/device/{well}///m/+"},
        "te/device/W17///m/",
        lambda t, v: {"time": t, **v},
    ),
}
READERS = {name: writer[:2] for name, writer in WRITERS.items()} | {
    "tag": ({"topic": "site/{well}/{field}"}, "site/W17/load")
}

numbers = st.floats(-1e9, 1e9) | st.integers(-(2**40), 2**40)
readings = st.dictionaries(
    st.sampled_from(["load", "position", "Ölstand", "motor amps"]),
    numbers | st.lists(numbers, max_size=4) | st.booleans() | st.text(max_size=5),
    min_size=1,
)
KEYS = "well timestamp time values fields tags metrics node errors id v q t ts case dtype data"
documents = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)


def site(name, **extra):
    return Site(format=name, **READERS[name][0], **extra)


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(values=readings, time=st.integers(T0, 2 * T0))
def test_every_shape_gives_back_what_was_sent(name, values, time):
    _, topic, write = WRITERS[name]
    assert site(name).read(topic, write(time, values)) == [("W17", time, values)]


@pytest.mark.parametrize("name", READERS)
@quick
@given(junk=documents, noise=st.binary(max_size=6), at=st.integers(0, 150))
def test_junk_is_refused_or_read_and_the_next_message_is_unharmed(name, junk, noise, at):
    receiver, topic = site(name, tags={"v": {"scale": 2}}), READERS[name][1]
    write = WRITERS[name][2] if name in WRITERS else lambda t, v: {"t": t, "v": v["load"]}
    good = json.dumps(write(T0, {"load": 1})).encode()
    for bad in (junk, write(T0, {"load": junk, "v": junk}), good[:at] + noise + good[at + 1 :]):
        with contextlib.suppress(InputError):
            receiver.send(topic, bad)
    receiver.settle()
    receiver.restart()
    ((well, time, values),) = receiver.read(topic, write(T0 + 60_000, {"load": 7}))
    assert (well, time, values["load"]) == ("W17", T0 + 60_000, 7)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("rows", '{"load":1,"well":"W17"}', (None, {"load": 1})),
        ("rows", '\ufeff{"timestamp":1798880400,"a":NaN,"b":2}', (T0, {"a": None, "b": 2})),
        (
            "kepware",
            '{"timestamp":1798880400500,"values":[{"id":"Pad4.W17.Load","v":14250.5,"q":true,'
            '"t":1798880400120},{"id":"Pad4.W17.Amps","v":0,"q":false,"t":1798880400121},'
            '{"id":"_System._Time","v":1}]}',
            (T0 + 121, {"Load": 14250.5}),
        ),
        (
            "telegraf",
            '{"metrics":[{"name":"a","tags":{"well":"W17"},"fields":{"load":1},"timestamp":1798880400},'
            '{"name":"b","tags":{"well":"W17"},"fields":{"amps":2},"timestamp":1798880400}]}',
            (T0, {"load": 1, "amps": 2}),
        ),
        (
            "neuron",
            '{"timestamp":1798880400120,"node":"W17","values":{"load":1},"errors":{"position":3002}}',
            (T0 + 120, {"load": 1}),
        ),
        ("thingsboard", '{"W17":[{"load":1}]}', (NOW, {"load": 1})),
        (
            "thin-edge",
            '{"time":"2027-01-02T09:00:00.120Z","load":1,"motor":{"amps":31.2}}',
            (T0 + 120, {"load": 1, "motor.amps": 31.2}),
        ),
        ("tag", "14250.5\n", (NOW, {"load": 14250.5})),
        ("tag", "Bad Input", (NOW, {"load": "Bad Input"})),
        ("tag", "[1,2]", (NOW, {"load": [1, 2]})),
        ("tag", '{"value":3,"timestamp":1798880400,"quality":192}', (T0, {"load": 3})),
    ],
)
def test_messages_as_devices_write_them(name, text, expected):
    assert site(name).read(READERS[name][1], text.encode()) == [("W17", *expected)]


def test_rows_come_at_once_keep_their_case_and_leave_no_state():
    for receiver in (Site(), Site(tags={"unused": "tag"})):
        rows = receiver.decoder.decode(TOPIC, b'[{"a":1,"case":7},{"a":1}]', NOW)
        assert [(row.values, row.case) for row in rows] == [({"a": 1}, "7"), ({"a": 1}, "")]
        assert (
            len(receiver.decoder.decode(TOPIC, b'{"case":"%b"}' % (b"x" * 999), 0)[0].case) == 128
        )
        assert receiver.decoder.changes() == {}


@pytest.mark.parametrize("mapped", [{}, {"tags": {"x": "y"}}])
@pytest.mark.parametrize(
    ("body", "cure"),
    [
        (b" " * 5001, "limits.message_bytes"),
        (b'{"a":' * 17 + b"1" + b"}" * 17, "limits.depth"),
        (b"[" * 4000, "nested too deeply"),
        ({"a": [0] * 101}, "limits.array_length"),
        ({"a": base64.b64encode(bytes(4 * 102)).decode()}, "limits.array_length"),
        ({"a": {"dtype": "int16", "data": "AAAA" * 70}}, "limits.array_length"),
        ([{"timestamp": n, "a": 1} for n in range(11)], "limits.rows"),
        (dict.fromkeys("abcdef", 1), "limits.fields"),
        ({"well": "W18", "a": 1}, "its own topic"),
        ({"timestamp": "yesterday"}, "ISO 8601"),
        (b'{"a":"\\ud800"}', "not JSON"),
        (b"\xff", "not JSON"),
        (b"", "not JSON"),
        ([1], "not a row|not rows"),
    ],
)
def test_refusals_name_the_cure(body, cure, mapped):
    limits = {"message_bytes": 5000, "array_length": 100, "rows": 10, "fields": 5}
    with pytest.raises(InputError, match=cure):
        Site(limits, **mapped).send(TOPIC, body)


def test_input_at_the_limits_is_accepted():
    values = {"a": [0] * 100, "b": base64.b64encode(bytes(400)).decode()}
    assert len(Site({"array_length": 100, "rows": 2, "fields": 2}).send(TOPIC, [values] * 2)) == 2


def test_tags_are_renamed_and_converted_without_hiding_sentinels():
    tags = {
        "PT1": {"field": "pressure", "scale": 0.1, "convert": "psi -> kPa"},
        "TT1": {"field": "temperature", "convert": "degF -> degC"},
        "dead": {"convert": "psi -> kPa"},
        "position": {"convert": "in -> mm"},
    }
    message = {"PT1": "1000", "TT1": 212, "dead": -9999, "position": [1, 2]}
    ((well, _, values),) = Site(tags=tags, wells={"W17": "Smith #1"}).send(TOPIC, message)
    assert well == "Smith #1"
    assert values.pop("position") == pytest.approx([25.4, 50.8])
    assert values == pytest.approx({"pressure": 689.4757, "temperature": 100, "dead": None})


def test_a_wells_own_tags_win_and_can_share_one_controller():
    receiver = site("neuron", tags={"AI1": "amps"})
    receiver.decoder.set_tags({"W1": {"pad/AI1": "load"}, "W2": {"pad/AI2": Tag("load", scale=2)}})
    message = {"timestamp": T0, "node": "pad", "values": {"AI1": 1, "AI2": 2}}
    assert receiver.read("/neuron/x", message) == [("W1", T0, {"load": 1}), ("W2", T0, {"load": 4})]
    message["node"] = "W3"
    assert receiver.read("/neuron/x", message) == [("W3", T0, {"amps": 1, "AI2": 2})]


def test_one_wells_tag_map_does_not_capture_another_wells_tags():
    receiver = site("kepware")
    receiver.decoder.set_tags({"W1": {"Load": "load", "Pad4.RTU.AI3": "amps"}})
    values = [{"id": f"Pad4.{tag}", "v": 1, "t": T0} for tag in ("W1.Load", "RTU.AI3", "W2.Load")]
    assert receiver.read("iotgateway", {"values": values}) == [
        ("W1", T0, {"load": 1, "amps": 1}),
        ("W2", T0, {"Load": 1}),
    ]


def test_a_message_that_names_no_well_is_refused():
    with pytest.raises(InputError, match="which well"):
        site("telegraf").send("telegraf/x", {"fields": {"load": 1}})


@pytest.mark.parametrize(
    ("source", "cure"),
    [
        ({"format": "kepware"}, "needs a topic"),
        ({"format": "tag", "topic": "a/{well}"}, "name the tag"),
        ({"topic": "a/#/b"}, "whole level"),
        ({"topic": "{well}/{well}"}, "name of its own"),
        ({"hold": "soon"}, "length of time"),
        ({"repeat": "1min"}, "needs a `hold`"),
        ({"rebirth": True}, "sparkplug"),
        ({"tags": {"a": {"convert": "psi -> mm"}}}, "a pressure"),
        ({"tags": {"a": {"convert": "furlong -> m"}}}, "units from"),
        ({"topics": "a"}, "unknown field"),
    ],
)
def test_wrong_settings_are_explained(source, cure):
    with pytest.raises(msgspec.ValidationError, match=cure):
        msgspec.convert(source, Input)
