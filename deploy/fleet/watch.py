"""What the broker holds about the fleet: each gateway's status, and the offers that stand."""

import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.link import Link, connected, turn
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.gateway.status import Status
from liftwatch.edge_runtime.releases.envelope import OFFERS

# MQTT does not mark the last retained message, so a pause stands for it.
_QUIET_SECONDS = 0.5
_SETTLE_SECONDS = 10  # A large fleet's statuses never pause.


class Watch:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.statuses: dict[str, Status] = {}
        self.offers: dict[str, bytes] = {}
        self._heard_at = time.monotonic()

    def until(self, done: Callable[[], object], seconds: float) -> bool:
        """Listen until `done()`, or for `seconds`. Returns whether it is done."""
        deadline = time.monotonic() + seconds
        while True:
            if self.link.trouble:
                raise InputError(f"{self.link.url}: {self.link.trouble}; run the command again")
            self._read()
            if done() or time.monotonic() > deadline:
                return bool(done())
            turn([self.link], 0.05)

    def settle(self) -> None:
        self.until(lambda: time.monotonic() > self._heard_at + _QUIET_SECONDS, _SETTLE_SECONDS)

    def _read(self) -> None:
        messages, self.link.inbox = self.link.inbox, []
        self.link.ack(message.mid for message in messages if message.qos)
        for message in messages:
            if message.retain:
                self._heard_at = time.monotonic()
            if message.topic.startswith(OFFERS):
                self.offers[message.topic] = message.payload
                continue
            with contextlib.suppress(ValueError, RecursionError):
                status = msgspec.json.decode(message.payload, type=Status)
                self.statuses[status.gateway] = status


@contextlib.contextmanager
def watching(broker: Broker, *topics: str) -> Iterator[Watch]:
    with connected(broker, topics) as link:
        watch = Watch(link)
        watch.settle()
        yield watch
