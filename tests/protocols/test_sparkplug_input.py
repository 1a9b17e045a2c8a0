import contextlib
import gzip
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.sparkplug import codec, schema
from tests.protocols.helpers import (
    DOUBLE,
    INT16,
    NOW,
    T0,
    Site,
    bd_seq,
    birth,
    data,
    metric,
    payload,
    quick,
)

MINUTE = 60_000
NBIRTH, NDEATH = (f"spBv1.0/Field/{verb}/Pad4" for verb in ("NBIRTH", "NDEATH"))
DBIRTH, DDATA, DDEATH = (f"spBv1.0/Field/{v}/Pad4/W17" for v in ("DBIRTH", "DDATA", "DDEATH"))


def born(limits=None, **settings):
    site = Site(limits, format="sparkplug", **settings)
    assert site.read(NBIRTH, payload(0, T0, bd_seq(3))) == []
    assert site.read(DBIRTH, birth(1, T0, amps=1, torque=2)) == [
        ("W17", T0, {"amps": 1, "torque": 2})
    ]
    return site


def values(site, topic, message):
    return [row[2] for row in site.read(topic, message)]


@quick
@given(
    st.lists(
        st.tuples(st.integers(1, 2), st.floats(-9, 9), st.booleans(), st.booleans()), max_size=20
    )
)
def test_aliases_and_last_values_survive_losses_and_restarts(steps):
    site, state, unseen, lost = born(), {"amps": 1, "torque": 2}, 0, 0
    for n, (alias, value, drop, restart) in enumerate(steps, 2):
        if drop:
            unseen += 1
            continue
        if restart:
            lost += site.decoder.counters["sparkplug_lost"]
            site.restart()
        state[("amps", "torque")[alias - 1]] = value
        assert values(site, DDATA, data(n, T0 + n * MINUTE, {alias: value})) == [state]
        assert lost + site.decoder.counters["sparkplug_lost"] == unseen


def test_seq_wraps_and_a_repeat_changes_nothing():
    site = born()
    for n in range(2, 300):
        message = data(n % 256, T0 + n * MINUTE, {1: n, 2: n})
        assert (len(site.send(DDATA, message)), site.send(DDATA, message)) == (1, [])
    assert site.decoder.counters == {"repeats": 298}


def test_every_birth_replaces_the_aliases():
    site = born()
    assert values(site, DBIRTH, birth(2, T0 + MINUTE, speed=5)) == [{"speed": 5}]
    assert values(site, DDATA, data(3, T0 + 2 * MINUTE, {1: 6, 2: 7})) == [{"speed": 6}]


@pytest.mark.parametrize(
    ("topic", "message", "alive"),
    [
        (NDEATH, payload(None, None, bd_seq(2)), True),
        (NDEATH, payload(None, None, bd_seq(3)), False),
        (DDEATH, payload(2, T0), False),
        (NBIRTH, payload(0, T0 + 1, bd_seq(4)), False),
        ("spBv1.0/Field/NDEATH/Pad", payload(None, None, bd_seq(3)), True),
    ],
)
def test_a_death_ends_aliases_and_held_values(topic, message, alive):
    site = born()
    site.send(topic, message)
    site.restart()
    named = payload(4, T0 + 2 * MINUTE, metric(name="amps", double_value=8))
    held = {"torque": 2} if alive else {}
    assert bool(site.read(DDATA, data(3, T0 + MINUTE, {1: 5}))) == alive
    assert site.decoder.awaiting_birth() == ([] if alive else ["Field/Pad4/W17"])
    assert values(site, DDATA, named) == [{"amps": 8, **held}]


def test_history_is_backfill_and_never_the_present():
    site = born()
    past = [
        metric(alias=1, timestamp=T0 - n * MINUTE, double_value=-n, is_historical=True)
        for n in (1, 2)
    ]
    assert site.read(DDATA, payload(2, T0 + MINUTE, *past)) == [
        ("W17", T0 - 2 * MINUTE, {"amps": -2}),
        ("W17", T0 - MINUTE, {"amps": -1}),
    ]
    assert values(site, DDATA, data(3, T0 + MINUTE, {2: 9})) == [{"amps": 1, "torque": 9}]


def quality(code):
    return {"keys": ["Quality"], "values": [schema.Property(int_value=code).SerializeToString()]}


@pytest.mark.parametrize(
    ("flags", "good"),
    [
        ({"is_null": True}, False),
        ({"properties": quality(500)}, False),
        ({"properties": quality(192)}, True),
    ],
)
def test_null_and_bad_quality_are_no_value(flags, good):
    expected = {"amps": 5, "torque": 2} if good else {"torque": 2}
    assert values(born(), DDATA, data(2, T0 + MINUTE, {1: 5}, **flags)) == [expected]


@pytest.mark.parametrize("wire", [0xFFFE, 0xFFFFFFFE])
def test_signed_integers_need_the_type_from_the_birth(wire):
    site = Site(format="sparkplug")
    update = metric(name="t", int_value=wire)
    assert values(site, DDATA, payload(9, T0, update)) == []
    site.read(DBIRTH, payload(1, T0, metric(name="t", datatype=INT16, int_value=0)))
    assert site.decoder.awaiting_birth() == []
    assert values(site, DDATA, payload(2, T0 + MINUTE, update)) == [{"t": -2}]


@pytest.mark.parametrize(("datatype", "code"), list(enumerate("bhiqBHIQfd", 22)))
def test_arrays_are_little_endian(datatype, code):
    samples = [1, 100, -3 if code.islower() else 3]
    packed = metric(name="load", datatype=datatype, bytes_value=struct.pack(f"<3{code}", *samples))
    assert values(Site(format="sparkplug"), DBIRTH, payload(1, T0, packed)) == [{"load": samples}]


def test_booleans_are_packed_from_the_top_bit_and_a_ragged_array_is_no_value():
    flags = metric(name="flags", datatype=32, bytes_value=b"\x03\0\0\0\xc0")
    ragged = metric(name="load", datatype=30, bytes_value=bytes(7))
    site = Site(format="sparkplug")
    assert values(site, DBIRTH, payload(1, T0, flags, ragged)) == [{"flags": [1, 1, 0]}]


def test_held_values_cannot_multiply_a_message_without_limit():
    burst = [metric(alias=1, double_value=n) for n in range(50)]
    with pytest.raises(InputError, match="smaller batches"):
        born({"rows": 10}).send(DDATA, payload(2, T0 + MINUTE, *burst))


def compressed(body):
    return schema.Payload(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString()


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_compression_is_undone_up_to_the_size_limit(compress):
    site = born({"message_bytes": 10_000})
    body = compress(data(2, T0 + MINUTE, {1: 5}))
    assert values(site, DDATA, compressed(body)) == [{"amps": 5, "torque": 2}]
    for bad in (body[:-9], compress(bytes(10**6)), b"plain"):
        with pytest.raises(InputError, match="compressed"):
            site.send(DDATA, compressed(bad))


def nested(depth):
    inner = metric(name="x", datatype=DOUBLE, double_value=1)
    for _ in range(depth):
        inner = metric(name="t", template_value={"metrics": [inner]})
    return inner


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        (payload(2, T0, *[b""] * 100_001), "metrics"),
        (payload(2, T0, nested(20)), "limits.depth"),
        (payload(2, T0, metric(name="a", datatype=26, bytes_value=bytes(101))), "array_length"),
        (
            payload(2, T0, metric(name="a", datatype=32, bytes_value=b"h\0\0\0" + bytes(13))),
            "array_length",
        ),
        (
            payload(2, T0, *[metric(name="a", datatype=26, bytes_value=bytes(100))] * 4),
            "too many samples",
        ),
        (payload(2, T0, metric(name="a", dataset_value={"rows": [b""] * 101})), "array_length"),
        (
            payload(2, T0, metric(name="a", dataset_value={"columns": ["x"], "rows": [b""]})),
            "differ",
        ),
        (payload(2, T0, metric(name="a" * 300)), "shorten"),
        (b'{"load": 1}', "not a Sparkplug"),
    ],
    ids=range(9),
)
def test_a_refused_birth_leaves_the_old_one_standing(message, cure):
    site = born({"array_length": 100})
    with pytest.raises(InputError, match=cure):
        site.send(DBIRTH, message)
    assert values(site, DDATA, data(2, T0 + MINUTE, {1: 5})) == [{"amps": 5, "torque": 2}]


CELL = schema.Row(elements=[{"string_value": "text"}]).SerializeToString()
RICH = payload(
    2, T0, bd_seq(1), nested(2),
    metric(name="a", alias=7, datatype=30, bytes_value=bytes(8), properties=quality(192)),
    metric(name="b", datatype=16, dataset_value={"columns": ["c"], "types": [12], "rows": [CELL]}),
    metric(name="d", datatype=12, string_value="text"),
)  # fmt: skip


@quick
@given(st.binary(max_size=40), st.integers(0, 255))
def test_damaged_payloads_raise_nothing_but_input_errors(noise, byte):
    site = born()
    damaged = [RICH[:at] + bytes([byte]) + RICH[at + 1 :] for at in range(len(RICH))]
    for n, message in enumerate([noise, *damaged]):
        with contextlib.suppress(InputError):
            site.send((DDATA, DBIRTH, NBIRTH, NDEATH)[(n + byte) % 4], message)
        site.decoder.changes()
    site.send(NBIRTH, payload(0, NOW, bd_seq(9)))
    site.settle()
    assert values(site, DBIRTH, birth(1, NOW, amps=4))[-1]["amps"] == 4


def test_rebirths_are_opt_in_and_rate_limited_across_restarts():
    quiet, asking = Site(format="sparkplug"), Site(format="sparkplug", rebirth=True)
    requests = []
    for minute in range(7):
        for site in (quiet, asking):
            site.send(DDATA, data(minute, T0, {1: 5}), now=T0 + minute * MINUTE)
        requests += asking.decoder.requests()
        asking.restart()
    assert quiet.decoder.requests() == []
    assert [topic for topic, _ in requests] == ["spBv1.0/Field/NCMD/Pad4"] * 2


def test_commands_state_and_our_own_results_are_not_telemetry():
    site = Site(format="sparkplug")
    own = codec.write_payload([("pcp/Estimate", codec.Type.DOUBLE, 1.0)], T0, 1)
    assert site.read(DBIRTH, own) == []
    assert site.read("spBv1.0/STATE/scada", {"online": True}) == []
    assert site.read("spBv1.0/Field/DCMD/Pad4/W17", birth(None, T0, amps=1)) == []
