"""Following Sparkplug edge nodes through their births, data and deaths.

Liftwatch is no host application: it never publishes STATE, and asks for a rebirth only if allowed.
"""

from collections import Counter
from typing import Any

import msgspec

from liftwatch.edge_runtime.protocols.batch import Batch
from liftwatch.edge_runtime.protocols.names import from_level
from liftwatch.edge_runtime.protocols.settings import Limits
from liftwatch.edge_runtime.protocols.shelf import Shelf
from liftwatch.edge_runtime.protocols.sparkplug import codec, schema
from liftwatch.edge_runtime.protocols.sparkplug.reader import METRICS, Device, Reader

# A birth resends every tag of every device, which a metered link feels.
_REBIRTH_INTERVAL = 300_000
_LEVELS = {"NBIRTH": 4, "NDATA": 4, "NDEATH": 4, "DBIRTH": 5, "DDATA": 5, "DDEATH": 5}


class _Node(msgspec.Struct, omit_defaults=True):
    bd_seq: int | None = None
    seq: int | None = None
    asked_at: int | None = None
    awaiting: set[str] = set()


class Listener:
    def __init__(self, limits: Limits, counters: Counter[str]) -> None:
        self._nodes = Shelf("sparkplug-node", _Node, limits.wells, counters)
        self._devices = Shelf("sparkplug-device", Device, 2 * limits.wells, counters)
        self.shelves = (self._nodes, self._devices)
        self.requests: dict[str, bytes] = {}
        self._limits = limits
        self._counters = counters

    def awaiting_birth(self) -> list[str]:
        return sorted(key.rstrip("/") for n in self._nodes.entries.values() for key in n.awaiting)

    def feed(self, topic: str, data: bytes, now: int, may_ask: bool) -> list[Batch]:
        levels = topic.split("/")
        if len(levels) < 4 or len(levels) != _LEVELS.get(levels[2]) or levels[1] == "STATE":
            return []  # Commands and STATE are between the nodes and their host.
        payload = codec.read_payload(data, self._limits)
        if payload.uuid == codec.OWN_UUID:
            return []
        _, group, verb, name, device = [*levels, ""][:5]
        node_key, key = f"{group}/{name}/", f"{group}/{name}/{device}"
        if verb == "NDEATH":
            return self._node_death(node_key, payload)
        born = verb.endswith("BIRTH")
        known = (None if born else self._devices.use(key)) or Device()
        reader = Reader(known, self._limits, born)
        batches = [] if verb == "DDEATH" else reader.batches(payload, _names(key))
        node = self._nodes.edit(node_key)
        lost = self._count(node, payload, verb)
        if verb == "NBIRTH":
            node.bd_seq = _bd_seq(payload)
        if not verb.endswith("DATA"):
            batches[:0] = self._bury(node, key, family=verb == "NBIRTH")
        self._note(node, key, reader)
        if may_ask and (lost or reader.unknown):
            self._ask(node, f"{codec.NAMESPACE}/{group}/NCMD/{name}", now)
        return batches

    def _count(self, node: _Node, payload: Any, verb: str) -> bool:
        """Follow `seq`, one counter for a node and its devices. Returns whether it jumped."""
        if not payload.HasField("seq"):
            return False
        last, node.seq = node.seq, payload.seq % 256
        if verb == "NBIRTH" or last is None or (step := (payload.seq - last) % 256) <= 1:
            return False
        self._counters.update(sparkplug_gaps=1, sparkplug_lost=step - 1)
        return True

    def _note(self, node: _Node, key: str, reader: Reader) -> None:
        if reader.unknown:
            self._counters["sparkplug_before_birth"] += reader.unknown
            if len(node.awaiting) < self._limits.fields:
                node.awaiting.add(key)
        if reader.born or not reader.tags <= reader.device.tags:
            device = self._devices.edit(key)
            device.aliases, device.types = reader.device.aliases, reader.device.types
            device.tags |= reader.tags

    def _ask(self, node: _Node, topic: str, now: int) -> None:
        if node.asked_at is None or abs(now - node.asked_at) >= _REBIRTH_INTERVAL:
            node.asked_at = now
            request = (codec.REBIRTH, codec.Type.BOOLEAN, True)
            self.requests[topic] = codec.write_payload([request], now, seq=None)
            self._counters["sparkplug_rebirths"] += 1

    def _node_death(self, key: str, payload: Any) -> list[Batch]:
        bd_seq = _bd_seq(payload)
        node = self._nodes.edit(key)
        # The will of an earlier connection can arrive after the next birth.
        if None not in (node.bd_seq, bd_seq) and node.bd_seq != bd_seq:
            return []
        node.bd_seq = node.seq = None
        return self._bury(node, key, family=True)

    def _bury(self, node: _Node, key: str, family: bool) -> list[Batch]:
        """Forget one device, or a node with all its devices, and list the tags that end."""
        node.awaiting = set() if family else node.awaiting - {key}
        gone = []
        for dead in [k for k in self._devices.entries if k.startswith(key)] if family else [key]:
            if device := self._devices.use(dead):
                gone.append(Batch(_names(dead), None, dict.fromkeys(sorted(device.tags)), "gone"))
                self._devices.remove(dead)
        return gone


def _names(key: str) -> dict[str, str]:
    return dict(zip(("group", "node", "device"), map(from_level, key.split("/")), strict=True))


def _bd_seq(payload: Any) -> int | None:
    for data in payload.metrics[:METRICS]:
        metric = codec.parse(schema.Metric, data)
        if metric.name == "bdSeq":
            return int(metric.long_value or metric.int_value)
    return None
