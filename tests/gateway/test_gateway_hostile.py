"""Bad messages among good ones."""

import json
import random
import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.gateway.wire import Clipper
from liftwatch.edge_runtime.protocols.names import from_level, topic_level
from liftwatch.edge_runtime.rows import Row
from tests.gateway import rig
from tests.gateway.rig import Gateway

MEBIBYTE = 2**20
MALFORMED = [
    b"",
    b"\xff\xfe\x00",
    b"{",
    b"null",
    b"42",
    b'"text"',
    b"[1, 2]",
    b'[{"pump_current": 1}, 7]',
    b'{"pump_current": 1',
    b'{"timestamp": "yesterday", "pump_current": 1}',
    b'{"timestamp": 1e308, "pump_current": 1}',
    b'{"timestamp": -5, "pump_current": 1}',
    b'{"timestamp": {"a": 1}, "pump_current": 1}',
    b'{"well": "another", "pump_current": 1}',
    b'{"pump_current": "\\ud800"}',
    b'{"pump_current": ' + b"9" * 5000 + b"}",
    b'{"a":' * 40 + b"1" + b"}" * 40,
    b"[" * 5000 + b"]" * 5000,
    json.dumps({f"f{i}": 1 for i in range(1100)}).encode(),
]
OVERSIZED = [
    lambda: b'{"a": "' + b"x" * 6 * MEBIBYTE + b'"}',
    lambda: b'{"a": [' + b"0," * 2 * MEBIBYTE + b"0]}",
    lambda: b"[" + b"{}," * MEBIBYTE + b"{}]",
    lambda: b"[" + b'{"a": 1},' * 20_000 + b"{}]",
    lambda: b"[" * 4 * MEBIBYTE,
]
NAMES = [
    "../../etc/passwd",
    "a/b",
    "#",
    "+",
    "$SYS",
    "x'); DROP TABLE saved; --",
    "<b>",
    "%2F",
    "井",
]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (512 * MEBIBYTE, 512 * MEBIBYTE))


@pytest.mark.parametrize(
    ("count", "largest"), [(1000, 20), pytest.param(10_000, 250, marks=pytest.mark.full)]
)
def test_every_good_message_is_diagnosed_and_every_bad_one_counted(
    tmp_path, broker, ear, count, largest
):
    chance = random.Random(0)
    good = rig.rows("pcp", count // 10) + rig.rows("esp", count // 60)
    good += [Row(name, 1_800_000_000_000, good[-1].values) for name in NAMES]
    wells = [row.well for row in good[:6]]
    bad = [(chance.choice(wells), make()) for make in OVERSIZED * (count // 1000)]
    bad += [("big", b"x" * largest * MEBIBYTE), ("w" * 60_000, b"{}"), ("%00", b"{}")]
    bad += [(f"stray{n}", b"\x80" + chance.randbytes(n)) for n in range(count // 10)]
    bad += [(chance.choice(wells), chance.choice(MALFORMED)) for _ in range(count - len(bad))]
    queues = {
        True: ((topic_level(row.well), rig.message(row)[1]) for row in good),
        False: iter(chance.sample(bad, count)),
    }
    turns = chance.sample([True] * len(good) + [False] * count, len(good) + count)

    with Gateway(tmp_path, broker.url, "pcp", "esp", preexec_fn=cap_memory).start(ear) as gateway:
        ear.send((f"wells/{w}/telemetry", body) for w, body in (next(queues[t]) for t in turns))
        gateway.wait(lambda: ear.count("messages") == len(turns))
        ear.wait_for_all(
            rig.expected(rig.model("pcp"), good) | rig.expected(rig.model("esp"), good)
        )
        assert ear.count("rejected") == count
        assert not ear.status()["problems"]
        print(f"peak resident memory: {gateway.mebibytes('VmHWM'):.0f} MiB")
        assert len(gateway.log().splitlines()) < 50
        gateway.stop()
    topics = {topic for topic, _ in ear.client.messages if "/diagnosis/" in topic}
    assert {from_level(topic.split("/")[1]) for topic in topics} == {row.well for row in good}
    assert {path.name for path in gateway.state.rglob("*")} == {"lock", "state.db"}


def packet(body):
    length, header = len(body), bytearray([0x30])
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body


@given(
    st.lists(st.integers(0, 400) | st.just(20_000), max_size=8), st.integers(1, 300), st.randoms()
)
def test_packets_are_clipped_however_the_stream_is_cut(sizes, limit, chance):
    bodies = [random.Random(size).randbytes(size) for size in sizes]
    stream, clipper, passed = b"".join(map(packet, bodies)), Clipper(limit), b""
    while stream:
        size = chance.choice([1, 2, 3, 150, 5000])
        passed, stream = passed + clipper.feed(stream[:size]), stream[size:]
    assert passed == b"".join(packet(body[:limit]) for body in bodies)
