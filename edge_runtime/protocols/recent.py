"""Recognising a message that has already been assembled, which would otherwise make a new row."""

import hashlib
from collections import Counter

import msgspec

from liftwatch.edge_runtime.protocols.shelf import Shelf

_DIGEST_BYTES = 8
# Some 2,000 messages: a sender repeats what was in flight, which is hundreds at most. They are
# kept in pages, so that a commit writes only the last page to flash.
_PAGES, _PAGE_BYTES = 16, 128 * _DIGEST_BYTES


class _Page(msgspec.Struct):
    digests: bytes = b""


class Recent:
    def __init__(self, counters: Counter[str]) -> None:
        self.shelf = Shelf("recent", _Page, _PAGES + 1, counters)
        self._counters = counters
        self._known: set[bytes] = set()  # An index of the pages, built when it is empty

    def is_repeat(self, topic: str, payload: bytes) -> bool:
        """Notes the message if it is not."""
        digest = hashlib.sha256(topic.encode() + b"\0" + payload).digest()[:_DIGEST_BYTES]
        pages = self.shelf.entries
        self._known = self._known or {d for page in pages.values() for d in _digests(page)}
        if digest in self._known:
            self._counters["repeats"] += 1
            return True
        last = max(map(int, pages), default=0)
        page = self.shelf.edit(str(last))
        page.digests += digest
        self._known.add(digest)
        if len(page.digests) >= _PAGE_BYTES:
            self._known -= _digests(pages.get(str(last - _PAGES), _Page()))
            self.shelf.remove(str(last - _PAGES))
            self.shelf.edit(str(last + 1))
        return False


def _digests(page: _Page) -> set[bytes]:
    return {
        page.digests[at : at + _DIGEST_BYTES] for at in range(0, len(page.digests), _DIGEST_BYTES)
    }
