"""The one module that owns paho."""

import contextlib
import select
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, cast

import msgspec
import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.credentials import password_of, tls_of
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.gateway.wire import Wire

Will = tuple[str, bytes, bool]  # topic, payload, retain
matches = mqtt.topic_matches_sub

_FIRST_RETRY, _LAST_RETRY = 0.25, 15.0
_COMMAND_IN_FLIGHT = 100
_SLOW_LINK_SECONDS = 600  # A dead link shows sooner, through the keep-alive.
_HEADER_BYTES = 65_540  # the longest topic, its length and a packet id, and a byte to spare


class Delivery(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    qos: int
    mid: int  # to acknowledge it by; 0 at QoS 0
    dup: bool  # whether the broker may have sent it before
    retain: bool


class Link:
    """One connection, driven by its caller's loop, that comes back by itself.

    Each attempt has a new paho client, so paho queues nothing and old packet ids mean nothing.
    """

    def __init__(
        self,
        broker: Broker,
        client_id: str = "",
        *,
        persistent: bool = False,
        will: Callable[[], Will] | None = None,
        message_bytes: int = 2**24,
    ) -> None:
        self.url, self.trouble = broker.url, ""
        self.epoch = 0  # how many connections there have been
        self.online = self.resumed = False
        self.inbox: list[Delivery] = []
        self.confirmed: list[int] = []  # ids of publications that the broker has taken
        self.granted: set[str] = set()  # subscriptions, by the broker's answer
        self.refused: set[str] = set()
        self._broker, self._address = broker, broker.address()
        self._tls, self._password = tls_of(broker), password_of(broker)
        self._id, self._persistent, self._will = client_id, persistent, will
        self._limit = message_bytes + _HEADER_BYTES
        self._client: mqtt.Client | None = None
        self._dialler: threading.Thread | None = None
        self._filters: set[str] = set()
        self._asked: dict[int | None, list[str]] = {}
        self._retry_at, self._delay = 0.0, _FIRST_RETRY

    @property
    def wire(self) -> Wire | None:
        """What to wait on, while there is a socket."""
        return self._wire if self._client and not self._dialler else None

    @property
    def unsent(self) -> int:
        """Bytes that the socket has not yet taken."""
        return len(self._wire.outgoing) if self.wire else 0

    @property
    def subscribed(self) -> bool:
        """Whether the broker has answered every request to subscribe."""
        return self.online and not self._asked

    def patience(self, now: float) -> float:
        """Seconds until `poll` is due even if no data comes."""
        if self._dialler:
            return 0.01 if now < self._dialled_at + 1 else 0.25
        return 1.0 if self._client else max(self._retry_at - now, 0)

    def poll(self, now: float, readable: bool) -> None:
        if self._dialler and not self._dialler.is_alive():
            self._dialler = None
        if self._client is None and now >= self._retry_at:
            self._dial(now)
        if self._client is None or self._dialler:
            return
        if readable and not self._wire.error:
            self._wire.fill()
            try:
                while self._wire.pending() and not self._client.loop_read():
                    pass
            except Exception as error:  # paho's parser, on a peer that is not an MQTT broker
                self._wire.error = OSError(f"unreadable answer ({error!r:.100})")
        if self._wire.error or self._client.loop_misc():
            self.drop(str(self._wire.error or "the broker stopped answering"))

    def _dial(self, now: float) -> None:
        client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            self._id,
            clean_session=not self._persistent,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self._wire, self._refusal = Wire(self._tls, self._limit), ""
        client.tls_set_context(cast(ssl.SSLContext, self._wire))
        client.max_inflight_messages_set(0)
        if self._broker.username is not None:
            client.username_pw_set(self._broker.username, self._password)
        if self._will:
            topic, payload, retain = self._will()
            client.will_set(topic, payload, 1, retain)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = lambda _client, _data, mid, *_: self.confirmed.append(mid)
        client.on_socket_register_write = lambda *_: None  # `flush` writes, a batch at a time.
        # Name look-up, TCP and TLS block for seconds on a bad link, and the other links must not.
        self._dialler = threading.Thread(target=self._connect, args=[client], daemon=True)
        self._client, self._dialled_at = client, now
        self._dialler.start()

    def _connect(self, client: mqtt.Client) -> None:
        try:
            client.connect(*self._address, keepalive=self._broker.keepalive)
        except (OSError, ValueError) as error:
            self._wire.error = OSError(str(error))

    def _on_connect(self, _client: Any, _data: Any, flags: Any, reason: Any, _: Any) -> None:
        if reason.is_failure:
            self._refusal = f"refused ({reason}); check the username, password and certificate"
            return
        self.online, self.resumed, self.trouble = True, flags.session_present, ""
        self.epoch += 1

    def _on_message(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:  # Not every broker checks. No input matches an empty topic.
            topic = ""
        mid = message.mid if message.qos else 0
        payload = bytes(message.payload)
        self.inbox.append(Delivery(topic, payload, message.qos, mid, message.dup, message.retain))

    def _on_subscribe(self, _client: Any, _data: Any, mid: int, reasons: Any, _: Any) -> None:
        for topic_filter, reason in zip(self._asked.pop(mid, []), reasons, strict=False):
            (self.refused if reason.is_failure else self.granted).add(topic_filter)

    def drop(self, why: str) -> None:
        """Hang up. The broker sends the will, and later repeats what was not acknowledged."""
        if self.wire is None or self._client is None:
            return
        now = time.monotonic()
        if self.online and now - self._dialled_at > _LAST_RETRY:
            self._delay = _FIRST_RETRY
        self._retry_at, self._delay = now + self._delay, min(self._delay * 1.5, _LAST_RETRY)
        if sock := self._client.socket():
            sock.close()
        self._client, self.online, self.trouble = None, False, self._refusal or why
        self._filters, self._asked, self.granted, self.refused = set(), {}, set(), set()

    def subscribe(self, filters: set[str], stale: Iterable[str] = ()) -> None:
        """Make `filters` the subscriptions. `stale` ones may linger in a resumed session."""
        if self.online and self._client:
            if gone := sorted(self._filters.union(stale) - filters):
                self._client.unsubscribe(gone)
                self.granted, self.refused = self.granted & filters, self.refused & filters
            if new := sorted(filters - self._filters):
                self._asked[self._client.subscribe([(each, 1) for each in new])[1]] = new
            self._filters = set(filters)

    def publish(self, topic: str, payload: bytes, retain: bool = False, qos: int = 1) -> int:
        """The id that `confirmed` will show, or 0 while offline."""
        if self.online and self._client:
            return self._client.publish(topic, payload, qos, retain).mid
        return 0

    def ack(self, mids: Iterable[int]) -> None:
        if self.online and self._client:
            for mid in filter(None, mids):
                self._client.ack(mid, 1)

    def flush(self) -> None:
        if self._client and not self._dialler and not self._wire.error:
            if self._client.want_write():
                self._client.loop_write()
            self._wire.flush()

    def close(self) -> None:
        """Leave without the will being sent."""
        self.flush()
        if self.online and self._client:
            self._wire.parting = True
            self._client.disconnect()
            self._client.loop_write()
        elif self.wire and self._client and (sock := self._client.socket()):
            sock.close()
        self._client, self.online = None, False


def turn(links: Collection[Link], seconds: float, *others: Any) -> None:
    """Send what is queued, wait up to `seconds` for data on `links` or `others`, and read it."""
    now = time.monotonic()
    for link in links:
        link.flush()
        seconds = min(seconds, link.patience(now))
    wires = [wire for link in links if (wire := link.wire)]
    readable: list[Any] = []
    if not any(wire.error for wire in wires):
        blocked = [wire for wire in wires if wire.outgoing]
        readable = select.select([*wires, *others], blocked, [], max(seconds, 0))[0]
    now = time.monotonic()
    for link in links:
        link.poll(now, link.wire in readable)


def wait(link: Link, done: Callable[[], object], seconds: float = 30) -> None:
    """Drive `link` until `done()`. For a command, a lost link is an error and not retried."""
    deadline = time.monotonic() + seconds
    while not done():
        if link.trouble or time.monotonic() > deadline:
            why = link.trouble or f"no answer in {seconds:g} s"
            raise InputError(f"{link.url}: {why}; check the address and that the broker runs")
        turn([link], 0.1)


def idle(link: Link, until: float) -> None:
    """Keep `link` alive until the monotonic clock reads `until`."""
    while not link.trouble and (left := until - time.monotonic()) > 0:
        turn([link], left)


@contextlib.contextmanager
def connected(broker: Broker, filters: Iterable[str] = ()) -> Iterator[Link]:
    """A clean session for a command. Acknowledge what you take from its `inbox`."""
    link = Link(broker)
    try:
        wait(link, lambda: link.online)
        link.subscribe(set(filters))
        wait(link, lambda: link.subscribed)
        if link.refused:
            raise InputError(f"{link.url} refused {', '.join(link.refused)}; check its ACL")
        yield link
    finally:
        link.close()


def publish_all(link: Link, messages: Iterable[tuple[str, bytes]], retain: bool = False) -> None:
    """Return once the broker has taken every message."""
    waiting: set[int] = set()

    def at_most(count: int) -> bool:
        waiting.difference_update(link.confirmed)
        link.confirmed.clear()
        return len(waiting) <= count

    for topic, payload in messages:
        waiting.add(link.publish(topic, payload, retain))
        if len(waiting) >= _COMMAND_IN_FLIGHT:
            wait(link, lambda: at_most(_COMMAND_IN_FLIGHT // 2), _SLOW_LINK_SECONDS)
    wait(link, lambda: at_most(0), _SLOW_LINK_SECONDS)
