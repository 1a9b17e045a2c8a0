"""The loop: read, diagnose, publish, commit, and only then acknowledge."""

import contextlib
import gc
import hashlib
import logging
import time
from collections.abc import Iterable
from importlib.metadata import version

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway import host, store
from liftwatch.edge_runtime.gateway.core import Batch, Message
from liftwatch.edge_runtime.gateway.intake import Intake
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.library import load_lineup
from liftwatch.edge_runtime.gateway.link import Delivery, Link, turn
from liftwatch.edge_runtime.gateway.reporter import Reporter
from liftwatch.edge_runtime.gateway.scada import Scada
from liftwatch.edge_runtime.gateway.settings import Broker, Settings
from liftwatch.edge_runtime.gateway.silence import Silence
from liftwatch.edge_runtime.gateway.status import Status
from liftwatch.edge_runtime.gateway.store import CannotWrite, Corrupt, Store
from liftwatch.edge_runtime.gateway.updates import Updates

log = logging.getLogger("liftwatch")

# Mosquitto stops at 20 unacknowledged messages. Fewer wait a moment, to spare the flash.
_GROUP, _GROUP_SECONDS = 10, 0.05
_TICK_SECONDS = 1.0
_PARTING_SECONDS = 2.0
_RELEASE_BYTES = 2**22  # room for the largest offer, however low `message_bytes` is set
_ALWAYS_SHOWN = dict.fromkeys(["messages", "rows", "diagnoses", "rejected"], 0)


def serve(settings: Settings, stop: host.StopSignal | None = None) -> None:
    """Run until `stop` is set, or else until SIGTERM or SIGINT."""
    stop = stop or host.StopSignal().catch()
    lineup, problems = load_lineup(settings)
    if not lineup.models and not settings.releases.keys:
        cure = "give a bundle, or a key under [releases] so that one can be rolled out"
        raise InputError(next(iter(problems.values()), f"there is no model to serve: {cure}"))
    reporter = Reporter(settings)
    with store.lock(settings.state):
        if settings.metrics:
            host.serve_metrics(settings.metrics, lambda: reporter.latest)
        updates = Updates(settings, lineup, problems)
        del lineup  # A replaced model must be free to go.
        while not stop.is_set:
            try:
                with contextlib.closing(Store(settings.state)) as opened:
                    Daemon(settings, opened, updates, reporter, problems).run(stop)
            except Corrupt as error:
                log.error("the state file is corrupt (%s); setting it aside", error)
                store.set_aside(settings.state)
            except CannotWrite as error:
                raise InputError(f"{settings.state}: {error}; free some space there") from None


class Daemon:
    def __init__(
        self,
        settings: Settings,
        opened: Store,
        updates: Updates,
        reporter: Reporter,
        problems: dict[str, str],
    ) -> None:
        self._settings, self._updates, self._reporter = settings, updates, reporter
        self._problems, self._version = problems, version("liftwatch")
        self._ledger = Ledger(opened, settings)
        self._intake = Intake(settings, self._ledger)
        self._saved = dict(opened.load("daemon"))
        self._input = self._link(settings.broker, "")
        self._output = self._link(settings.uplink, "-up") if settings.uplink else self._input
        self._epochs = dict.fromkeys([self._input, self._output], 0)
        self._scada = None
        if settings.sparkplug:
            broker = settings.uplink or settings.broker
            name = self._client_id(broker, "-node")
            self._scada = Scada(settings.sparkplug, broker, name, self._saved.get("node"))
        self._links = [*self._epochs, *([self._scada.link] if self._scada else [])]
        self._unacked: list[int] = []
        self._commit_at: float | None = None
        self._tick_at, self._stalled = 0.0, False
        self._silence = Silence(time.monotonic())
        self._switch()

    def _client_id(self, broker: Broker, role: str) -> str:
        """A session belongs to a state folder: two daemons of one name must not share one."""
        folder = hashlib.sha256(bytes(self._settings.state.resolve())).hexdigest()[:8]
        return (broker.client_id or f"liftwatch-{self._settings.name}-{folder}") + role

    def _link(self, broker: Broker, role: str) -> Link:
        return Link(
            broker,
            self._client_id(broker, "" if broker.client_id else role),
            persistent=True,
            will=self._reporter.will,
            message_bytes=max(self._settings.limits.message_bytes, _RELEASE_BYTES),
        )

    def _switch(self) -> None:
        """Load the state under the current models."""
        self._intake.set_wells(self._updates.lineup.wells)
        self._ledger.start(self._updates.lineup, self._show)
        self._show(self._ledger.core.retained())
        self._tick_at = 0.0

    def run(self, stop: host.StopSignal) -> None:
        host.notify("READY=1")
        gc.freeze()
        try:
            while not stop.is_set:
                due = min(self._tick_at, self._commit_at or self._tick_at)
                turn(self._links, due - time.monotonic(), stop)
                self._step(time.monotonic())
            self._finish()
        finally:
            for link in self._links:
                link.drop("the daemon is stopping")

    def _step(self, now: float) -> None:
        for link, epoch in self._epochs.items():
            if link.epoch != epoch:
                self._greet(link)
        if self._output is not self._input and self._output.inbox:
            self._output.ack(self._read(self._output)[1])
        busy = bool(self._input.inbox)
        if busy:
            self._receive(now)
        if now >= self._tick_at or self._input.subscribed != self._reporter.latest.online:
            self._tick(now, busy)
        self._ledger.outbox.pump(self._output)
        self._input.confirmed.clear()
        if self._scada and self._scada.pump():
            self._ledger.keep([("daemon", "node", self._scada.node.snapshot())])
        self._commit_if_due(now)

    def _greet(self, link: Link) -> None:
        self._epochs[link], self._tick_at = link.epoch, 0.0
        if link is self._input:
            self._unacked = []  # They belong to the old connection, and will be delivered again.
        self._subscribe(link, self._saved.get(link.url, b"").decode().splitlines())
        if link is self._output and not link.resumed:
            self._ledger.outbox.add(self._ledger.core.retained())

    def _subscribe(self, link: Link, stale: Iterable[str] = ()) -> None:
        filters = set(self._intake.decoder.subscriptions() if link is self._input else ())
        if link is self._output:
            filters |= self._updates.receiver.subscriptions()
        link.subscribe(filters, stale)
        listed = "\n".join(sorted(filters)).encode()
        if link.online and listed != self._saved.get(link.url):
            self._saved[link.url] = listed
            self._ledger.keep([("daemon", link.url, listed)])

    def _read(self, link: Link) -> tuple[list[Delivery], list[int]]:
        """Empty an inbox: its telemetry, and the ids to acknowledge."""
        inbox, link.inbox = link.inbox, []
        mids = [delivery.mid for delivery in inbox if delivery.qos]
        if link is self._output and self._settings.releases.keys:
            inbox = [delivery for delivery in inbox if not self._updates.receive(delivery)]
        return inbox, mids

    def _receive(self, now: float) -> None:
        deliveries, mids = self._read(self._input)
        if self._stalled:  # Unacknowledged, they stay with the broker. QoS 0 has no such place.
            self._ledger.counters["unstored"] += sum(not delivery.qos for delivery in deliveries)
            return
        self._unacked += mids
        self._feed(self._intake.take(deliveries, _wall_millis()), now)

    def _feed(self, batch: Batch, now: float) -> None:
        if batch:
            self._silence.heard(batch, now)
            self._emit(self._ledger.feed(batch, _wall_millis()))
        for topic, payload in self._intake.decoder.requests():
            self._input.publish(topic, payload, qos=0)

    def _emit(self, messages: list[Message]) -> None:
        self._ledger.outbox.add(messages)
        self._show(messages)

    def _show(self, messages: list[Message]) -> None:
        if self._scada:
            self._scada.show(messages)

    def _tick(self, now: float, busy: bool) -> None:
        self._tick_at = now + _TICK_SECONDS
        host.notify("WATCHDOG=1")
        listening = self._input.subscribed and not self._stalled
        if listening and not busy:
            self._feed(self._intake.tick(now), now)
        if notices := self._silence.look(self._ledger.core, listening, now):
            self._emit(notices)
            self._ledger.checkpoint_due = True  # The journal holds rows, not the passing of time.
        self._intake.save()
        self._reporter.report(self._status(), self._epochs, now)

    def _commit_if_due(self, now: float) -> None:
        if self._commit_at is None and (self._unacked or self._ledger.dirty or self._updates.due):
            self._commit_at = now + _GROUP_SECONDS
        full = len(self._unacked) >= _GROUP and not self._stalled
        if self._commit_at is not None and (full or now >= self._commit_at):
            self._commit(now)

    def _commit(self, now: float) -> None:
        for link in self._links:
            link.flush()  # A diagnosis need not wait for the disk.
        self._intake.save()
        if self._scada and self._ledger.checkpoint_due:
            self._ledger.keep([("daemon", "node", self._scada.node.snapshot())])
        try:
            self._ledger.commit()
            self._input.ack(self._unacked)
            self._unacked, self._commit_at = [], None
            if self._updates.due:
                self._updates.install(self._ledger, self._switch)
                self._subscribe(self._output)
                self._tick_at = 0.0
        except CannotWrite as error:
            self._problems["disk"] = f"{error}; nothing is acknowledged until there is room"
            self._stalled, self._commit_at = True, now + _TICK_SECONDS
            self._ledger.make_room()
            return
        if self._stalled:
            del self._problems["disk"]
            self._stalled = False
            self._input.flush()
            self._input.drop("reconnecting, to be sent what arrived while the disk was full")

    def _status(self) -> Status:
        settings, ledger = self._settings, self._ledger
        problems = dict(self._problems)
        for link in self._epochs:
            subject = "broker" if link is self._input else "uplink"
            if link.trouble or link.refused:
                why = link.trouble or f"it refused {', '.join(link.refused)}; check its ACL"
                problems[subject] = f"{link.url}: {why}"
        for duty in ledger.core.duties:
            for role, runner in zip(("model", "shadow"), duty.runners(), strict=False):
                if runner.failure:
                    problems[f"{role} {duty.name}"] = runner.failure
        if damaged := store.was_set_aside(settings.state):
            problems["state"] = (
                f"a corrupt state file was set aside; delete {damaged} to clear this"
            )
        return Status(
            self._input.subscribed,
            settings.name,
            self._version,
            {duty.name: duty.status() for duty in ledger.core.duties},
            len(ledger.core.wells),
            ledger.outbox.backlog(),
            _ALWAYS_SHOWN | +ledger.counters,
            problems,
            self._intake.decoder.awaiting_birth(),
            settings.releases.groups,
            self._updates.receiver.status(),
        )

    def _finish(self) -> None:
        """Save, acknowledge, let the outbox drain briefly, and say goodbye."""
        host.notify("STOPPING=1")
        self._ledger.checkpoint_due = True
        self._commit(time.monotonic())
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._output.online and self._ledger.outbox.backlog() and time.monotonic() < deadline:
            turn([self._output], 0.05)
            self._ledger.outbox.pump(self._output)
            self._commit(time.monotonic())
        status = self._status()
        status.online = False
        self._reporter.report(status, self._epochs, time.monotonic())
        for connection in (*self._epochs, self._scada):
            if connection:
                connection.close()


def _wall_millis() -> int:
    return time.time_ns() // 10**6
