"""Recognising a message that has already been assembled, which would otherwise make a new row."""

import hashlib
from collections import Counter

import msgspec

from liftwatch.edge_runtime.protocols.shelf import Shelf

_DIGEST_BYTES = 8
# A broker redelivers what was in flight: 20 messages by default, some hundreds when tuned.
_MESSAGES = 2048


class _Ring(msgspec.Struct):
    digests: bytes = b""


class Recent:
    def __init__(self, counters: Counter[str]) -> None:
        self.shelf = Shelf("recent", _Ring, 1, counters)
        self._counters = counters

    def is_repeat(self, topic: str, payload: bytes) -> bool:
        """Notes the message if it is not."""
        digest = hashlib.sha256(topic.encode() + b"\0" + payload).digest()[:_DIGEST_BYTES]
        ring = self.shelf.edit("")
        if digest in ring.digests:
            self._counters["repeats"] += 1
            return True
        ring.digests = ring.digests[-(_MESSAGES - 1) * _DIGEST_BYTES :] + digest
        return False
