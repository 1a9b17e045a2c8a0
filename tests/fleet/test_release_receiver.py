import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.releases import envelope, history
from liftwatch.edge_runtime.releases.envelope import PIECE_BYTES, Trust
from liftwatch.edge_runtime.releases.receiver import Receiver
from liftwatch.edge_runtime.rows import Row

KEY, PUBLIC = envelope.generate_key()
CONTENT = random.Random(0).randbytes(6 * PIECE_BYTES + 17)


def release(number=5, content=CONTENT, key=KEY, name="pcp", target="all"):
    return dict(envelope.messages(key, "model", name, target, number, content))


class Gateway:
    """A receiver, its disk, and the retained messages that it subscribes to."""

    def __init__(self, **trust):
        self.trust = Trust(**{"keys": [PUBLIC], "groups": ["north"]} | trust)
        self.disk, self.fetched, self.installed = {}, [], []
        self.receiver = Receiver(self.trust, "pad4")

    def restart(self):
        self.receiver = Receiver(self.trust, "pad4", {k: v for k, v in self.disk.items() if v})

    def connect(self, retained, messages=1000, error=""):
        """Take up to `messages` before the link drops."""
        asked = set()
        while messages and (new := sorted(self.receiver.subscriptions() - asked)):
            asked.add(wanted := new[0])
            for topic, payload in retained.items():
                if topic == wanted or (wanted.endswith("#") and topic.startswith(wanted[:-1])):
                    messages -= 1
                    self.fetched.append(topic)
                    self.receiver.receive(topic, payload)
            for found, content in self.receiver.ready():
                self.installed += [] if error else [(found.number, content)]
                self.receiver.finish(found, error)
            self.disk |= self.receiver.changes()
        return self

    def said(self):
        return " ".join(f"{o.state} {o.detail}" for o in self.receiver.status().values())


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=6))
def test_a_bad_link_and_restarts_cost_no_piece_twice(outages):
    gateway, retained = Gateway(), release()
    for messages, restart in outages:
        gateway.connect(retained, messages)
        if restart:
            gateway.restart()
    gateway.connect(retained).connect(retained)
    assert gateway.installed == [(5, CONTENT)]
    assert len([topic for topic in gateway.fetched if "pieces" in topic]) == 7
    assert sum(len(data) for data in gateway.disk.values() if data) < 1000


@pytest.mark.parametrize(
    ("target", "reaches"),
    [
        ("group:north", True),
        ("gateway:pad4", True),
        ("group:south", False),
        ("gateway:north", False),
    ],
)
def test_targets(target, reaches):
    assert bool(Gateway().connect(release(target=target)).installed) == reaches


def test_with_no_key_nothing_is_even_heard():
    gateway = Gateway(keys=[])
    for topic, payload in reversed(release().items()):
        gateway.receiver.receive(topic, payload)
    assert (gateway.receiver.subscriptions(), gateway.receiver.ready()) == (set(), [])


def altered(change):
    retained = release()
    topic = next(reversed(retained))
    return retained | {topic: json.dumps(change(json.loads(retained[topic]))).encode()}


def moved(retained):
    *pieces, (_, offer) = retained.items()
    return dict(pieces) | {envelope.offer_topic("all", "model", "pcp"): offer}


@pytest.mark.parametrize(
    ("retained", "why"),
    [
        (release(key=envelope.generate_key()[0]), "matches no key"),
        (altered(lambda o: o | {"release": o["release"].replace(":5,", ":6,")}), "matches no key"),
        (altered(lambda o: o | {"signature": ""}), "matches no key"),
        (altered(lambda o: json.loads(o["release"])), "not a signed offer"),
        (altered(lambda o: o | {"format": 2}), "update Liftwatch"),
        (altered(lambda o: o | {"padding": "x" * 2**21}), "too large"),
        (moved(release(target="gateway:pad9")), "signed as"),
        (moved(release(name="esp")), "signed as"),
        (release(name="../../pcp"), "malformed"),
        (release(content=CONTENT * 2), "max_bytes"),
    ],
)
def test_a_bad_offer_is_refused_before_any_piece_is_fetched(retained, why):
    gateway = Gateway(max_bytes=len(CONTENT)).connect(retained)
    assert "refused" in gateway.said() and why in gateway.said()
    assert not gateway.installed and len(gateway.fetched) == 1
    assert gateway.connect(release(6)).said() == "installed "


@pytest.mark.parametrize("damage", [lambda p: p[:-1], lambda p: p[::-1]])
def test_a_damaged_piece_is_reported_and_a_good_copy_completes_the_release(damage):
    retained = release()
    topic = list(retained)[2]
    gateway = Gateway().connect(retained | {topic: damage(retained[topic])})
    assert "piece 2 is cut short or altered" in gateway.said() and not gateway.installed
    assert gateway.connect(retained).installed == [(5, CONTENT)]


def test_an_old_release_cannot_come_back_by_any_target():
    gateway = Gateway().connect(release(5)).connect(release(6, b"new"))
    gateway.restart()
    assert "replay" in gateway.connect(release(5)).said()
    gateway.connect(release(5, target="group:north"))
    assert [number for number, _ in gateway.installed] == [5, 6]


def test_a_newer_release_replaces_one_half_received():
    gateway = Gateway().connect(release(5), messages=3)
    assert gateway.said() == "receiving 2 of 7 pieces"
    gateway.restart()
    assert gateway.connect(release(6, b"new")).installed == [(6, b"new")]
    assert not any("piece" in key for key, data in gateway.disk.items() if data)


def test_a_release_that_failed_is_not_fetched_again():
    gateway = Gateway().connect(release(), error="its probes fail")
    gateway.restart()
    assert gateway.connect(release()).said() == "refused its probes fail"
    assert not gateway.installed


def test_a_withdrawn_key_stops_a_release_half_way():
    gateway = Gateway().connect(release(), messages=3)
    gateway.trust.keys = [envelope.generate_key()[1]]
    gateway.restart()
    assert not gateway.connect(release()).installed


def test_history_round_trips_and_damage_is_named():
    rows = [Row("W1", 1000 * n, {"amps": n / 3, "running": None}) for n in range(500)]
    packed = history.pack(rows)
    assert list(history.unpack(packed)) == rows
    for bad in (packed[:-20], b"text"):
        with pytest.raises(InputError, match="damaged"):
            list(history.unpack(bad))
