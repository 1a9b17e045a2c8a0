"""Results on their way to the broker, in order. Most are confirmed before they need saving."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable

from liftwatch.edge_runtime.gateway.core import Message
from liftwatch.edge_runtime.gateway.link import Link
from liftwatch.edge_runtime.gateway.store import Queued, Store

# Fills a satellite link, and bounds both paho's queue and the repeats after a reconnection.
_IN_FLIGHT, _IN_FLIGHT_BYTES = 500, 2**20
_SHED_TO = 0.9  # of the limit, so that the table is not scanned at every commit


class Outbox:
    """Messages have rising ids. Those up to `_saved` are on disk; up to `_confirmed`, delivered."""

    def __init__(self, store: Store, limit: int, counters: Counter[str]) -> None:
        self._store, self._limit, self._counters = store, limit, counters
        self._stored, self._last = store.outbox_extent()
        self._saved, self._sent, self._confirmed, self._trimmed = self._last, 0, 0, 0
        self._most_bytes = limit if self._stored else 0  # never less than what is on disk
        self._unsaved: deque[Queued] = deque()
        self._flying: dict[int, int] = {}  # packet id to message id, oldest first
        self._epoch = 0

    def backlog(self) -> int:
        return self._stored + len(self._unsaved)

    @property
    def dirty(self) -> bool:
        return bool(self._unsaved) or (self._stored > 0 and self._confirmed > self._trimmed)

    def add(self, messages: Iterable[Message]) -> None:
        for topic, payload, retain, _ in messages:
            self._last += 1
            self._unsaved.append((self._last, topic, payload, retain))

    def pump(self, link: Link) -> None:
        """Note what the broker has confirmed, and send it more."""
        if link.epoch != self._epoch or not link.online:
            self._epoch, self._flying, self._sent = link.epoch, {}, self._confirmed
        for mid in link.confirmed:
            self._flying.pop(mid, None)
        link.confirmed.clear()
        self._confirmed = next(iter(self._flying.values()), self._sent + 1) - 1
        while self._unsaved and self._unsaved[0][0] <= self._confirmed:
            self._unsaved.popleft()
        if link.online and self._sent < self._last and link.unsent < _IN_FLIGHT_BYTES:
            for number, topic, payload, retain in self._next(_IN_FLIGHT - len(self._flying)):
                self._flying[link.publish(topic, payload, retain)] = self._sent = number

    def _next(self, count: int) -> list[Queued]:
        if count and self._sent < self._saved:
            if found := self._store.outbox(self._sent, count):
                return found
            self._sent = self._saved
        skipped = max(self._sent + 1 - self._unsaved[0][0], 0) if self._unsaved else 0
        return list(itertools.islice(self._unsaved, skipped, skipped + count))

    def write(self, trim_only: bool = False) -> Callable[[], None]:
        """Bring the disk up to date. Call what this returns once the transaction has committed."""
        fresh = [] if trim_only else list(self._unsaved)
        stored = self._stored + len(fresh)
        if self._stored and self._confirmed > self._trimmed:
            stored -= self._store.dequeue(self._confirmed)
        if fresh:
            self._store.enqueue(fresh)
        size = self._most_bytes + sum(len(t) + len(payload) + 4 for _, t, payload, _ in fresh)
        dropped = 0
        if size > self._limit and (size := self._store.outbox_bytes()) > self._limit * _SHED_TO:
            target = int(self._limit * _SHED_TO)
            dropped, size = self._store.shed_outbox(size - target), target

        def committed() -> None:
            self._stored, self._trimmed = stored - dropped, self._confirmed
            self._most_bytes = size if self._stored else 0
            self._counters["outbox_dropped"] += dropped
            if fresh:
                self._saved = self._last
                self._unsaved.clear()

        return committed
