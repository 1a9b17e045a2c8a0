"""The loop: read, diagnose, publish, commit, and only then acknowledge."""

import contextlib
import gc
import logging
import time
from importlib.metadata import version

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway import host, store
from liftwatch.edge_runtime.gateway.brokers import Brokers
from liftwatch.edge_runtime.gateway.core import Batch, Message
from liftwatch.edge_runtime.gateway.intake import Intake
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.library import load_lineup
from liftwatch.edge_runtime.gateway.link import Delivery, Link, turn
from liftwatch.edge_runtime.gateway.reporter import Reporter
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.gateway.silence import Silence
from liftwatch.edge_runtime.gateway.status import Status
from liftwatch.edge_runtime.gateway.store import CannotWrite, Corrupt, Store
from liftwatch.edge_runtime.gateway.updates import Updates

log = logging.getLogger("liftwatch")

# Mosquitto stops at 20 unacknowledged messages. Fewer wait a moment, to spare the flash.
_GROUP, _GROUP_SECONDS = 10, 0.25
# A message this soon after an acknowledgement was waiting for it: the broker's window is small.
_PROMPT_SECONDS = 0.005
_TICK_SECONDS = 1.0
_PARTING_SECONDS = 2.0
_ALWAYS_SHOWN = dict.fromkeys(["messages", "rows", "diagnoses", "rejected"], 0)


def serve(settings: Settings, stop: host.StopSignal | None = None) -> None:
    """Run until `stop` is set, or else until SIGTERM or SIGINT."""
    stop, reporter = stop or host.StopSignal().catch(), Reporter(settings)
    updates = Updates(settings, *load_lineup(settings))
    if not updates.lineup.models and not settings.releases.keys:
        cure = "give a bundle, or a key under [releases] so that one can be rolled out"
        why = next(iter(updates.problems.values()), f"there is no model to serve: {cure}")
        raise InputError(why)
    with store.lock(settings.state):
        if settings.metrics:
            host.serve_metrics(settings.metrics, lambda: reporter.latest)
        for second_time in (False, True):
            try:
                with contextlib.closing(Store(settings.state)) as opened:
                    Daemon(settings, opened, updates, reporter).run(stop)
                break
            except Corrupt as error:
                if second_time:
                    raise InputError(f"{settings.state}: {error}, again; check the disk") from None
                log.error("the state file is corrupt (%s); setting it aside", error)
                store.set_aside(settings.state)
            except CannotWrite as error:
                raise InputError(f"{settings.state}: {error}; free some space there") from None


class Daemon:
    def __init__(
        self, settings: Settings, opened: Store, updates: Updates, reporter: Reporter
    ) -> None:
        self._settings, self._updates, self._reporter = settings, updates, reporter
        self._version = version("liftwatch")
        self._ledger = Ledger(opened, settings)
        self._intake = Intake(settings, self._ledger)
        self._brokers = Brokers(settings, self._ledger, reporter.will)
        self._input, self._output = self._brokers.input, self._brokers.output
        self._telemetry = set(self._intake.decoder.subscriptions())
        self._unacked: list[int] = []
        self._commit_at: float | None = None
        self._tick_at = self._acked_at = 0.0
        self._stalled = ""  # why the disk takes no more
        self._switch()
        self._ledger.core.site.amnesia |= bool(store.was_set_aside(settings.state))
        self._silence = Silence(time.monotonic())

    def run(self, stop: host.StopSignal) -> None:
        host.notify("READY=1")
        gc.freeze()  # Collections would otherwise walk every library, and show in the latency.
        try:
            while not stop.is_set:
                due = min(self._tick_at, self._commit_at or self._tick_at)
                turn(self._brokers.all, due - time.monotonic(), stop)
                self._step(time.monotonic())
            self._finish()
        finally:
            for link in self._brokers.all:
                link.drop("the daemon is stopping")

    def _switch(self) -> None:
        """Load the state under the current models."""
        self._intake.set_wells(self._updates.lineup.wells)
        self._ledger.start(self._updates.lineup, self._show)
        self._show(self._ledger.core.retained())
        host.release_memory()

    def _step(self, now: float) -> None:
        for link in self._brokers.newly_connected():
            self._greet(link)
        if self._output is not self._input and self._output.inbox:
            self._output.ack(self._read(self._output)[1])
        if busy := bool(self._input.inbox):
            self._receive(now)
        if now >= self._tick_at or self._listening() != self._reporter.latest.online:
            self._tick(now, busy)
        self._ledger.outbox.pump(self._output)
        self._input.confirmed.clear()
        if self._brokers.scada and self._brokers.scada.pump():
            self._brokers.save_node()
        if self._commit_at is None and (busy or self._ledger.dirty or self._updates.due):
            prompt = self._updates.due or (busy and now - self._acked_at < _PROMPT_SECONDS)
            self._commit_at = now + (_PROMPT_SECONDS if prompt else _GROUP_SECONDS)
        grouped = len(self._unacked) >= _GROUP and not self._stalled
        if self._commit_at is not None and (grouped or now >= self._commit_at):
            self._commit(now)

    def _listening(self) -> bool:
        return self._telemetry <= self._input.granted

    def _greet(self, link: Link) -> None:
        self._subscribe()
        if link is self._input:
            self._unacked = []  # They belong to the old connection, and will be delivered again.
        if link is self._output and not link.resumed:
            self._ledger.outbox.add(self._ledger.core.retained())

    def _subscribe(self) -> None:
        self._brokers.subscribe(self._telemetry, self._updates.receiver.subscriptions())
        self._tick_at = 0.0

    def _read(self, link: Link) -> tuple[list[Delivery], list[int]]:
        """Empty an inbox: its telemetry, and the ids to acknowledge."""
        inbox, link.inbox = link.inbox, []
        mids = [delivery.mid for delivery in inbox if delivery.mid]
        if link is self._output and self._settings.releases.keys:
            inbox = [delivery for delivery in inbox if not self._updates.receive(delivery)]
        return inbox, mids

    def _receive(self, now: float) -> None:
        deliveries, mids = self._read(self._input)
        if self._stalled:  # Unacknowledged, they stay with the broker. QoS 0 has no such place.
            self._ledger.counters["unstored"] += sum(not delivery.mid for delivery in deliveries)
            return
        self._unacked += mids
        self._feed(self._intake.take(deliveries, host.wall_millis()), now)
        for topic, payload in self._intake.decoder.requests():
            self._input.publish(topic, payload, qos=0)

    def _feed(self, batch: Batch, now: float) -> None:
        if batch:
            self._emit(self._ledger.feed(batch, host.wall_millis()))
            self._silence.heard(batch, now)

    def _emit(self, messages: list[Message]) -> None:
        self._ledger.outbox.add(messages)
        self._show(messages)

    def _show(self, messages: list[Message]) -> None:
        if self._brokers.scada:
            self._brokers.scada.show(messages)

    def _tick(self, now: float, busy: bool) -> None:
        self._tick_at = now + _TICK_SECONDS
        host.notify("WATCHDOG=1")
        listening = self._listening() and not self._stalled
        if listening and not busy:
            self._feed(self._intake.tick(now), now)
        if notices := self._silence.look(self._ledger.core, listening, now):
            self._emit(notices)
            self._ledger.checkpoint_due = True  # The journal holds rows, not the passing of time.
        self._reporter.report(self._status(), self._brokers.sessions, now)

    def _commit(self, now: float) -> None:
        for link in self._brokers.all:
            link.flush()  # A diagnosis need not wait for the disk.
        self._intake.save()
        if checkpoint := self._ledger.checkpoint_due:
            self._brokers.save_node()
        try:
            self._ledger.commit()
        except CannotWrite as error:
            self._stalled = f"{error}; nothing is acknowledged until there is room"
            self._commit_at = now + _TICK_SECONDS
            self._ledger.make_room()
            return
        self._input.ack(self._unacked)
        self._input.flush()
        self._unacked, self._commit_at, self._acked_at = [], None, time.monotonic()
        if checkpoint:
            host.release_memory()
        if self._stalled:
            self._stalled = ""
            self._input.drop("reconnecting, to be sent what arrived while the disk was full")
        if self._updates.due:
            self._updates.install(self._ledger, self._switch)
            self._subscribe()

    def _status(self) -> Status:
        settings, ledger, core = self._settings, self._ledger, self._ledger.core
        problems = self._updates.problems | self._brokers.problems() | core.problems()
        if self._stalled:
            problems["disk"] = self._stalled
        if damaged := store.was_set_aside(settings.state):
            problems["state"] = f"a corrupt file was set aside; delete {damaged} to clear this"
        return Status(
            online=self._listening(),
            gateway=settings.name,
            version=self._version,
            models={duty.name: duty.status() for duty in core.duties},
            wells=len(core.wells),
            backlog=ledger.outbox.backlog(),
            counters=_ALWAYS_SHOWN | +ledger.counters,
            problems=problems,
            awaiting_birth=self._intake.decoder.awaiting_birth(),
            groups=settings.releases.groups,
            releases=self._updates.receiver.status(),
        )

    def _finish(self) -> None:
        """Save, acknowledge, let the outbox drain briefly, and say goodbye."""
        host.notify("STOPPING=1")
        outbox, self._ledger.checkpoint_due = self._ledger.outbox, True
        self._commit(time.monotonic())
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._output.online and outbox.backlog() and time.monotonic() < deadline:
            turn([self._output], _GROUP_SECONDS)
            outbox.pump(self._output)
            self._commit(time.monotonic())
        status = self._status()
        status.online = False
        self._reporter.report(status, self._brokers.sessions, time.monotonic())
        self._brokers.close()
