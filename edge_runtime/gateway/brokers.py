"""A gateway's connections: telemetry in, results out, and perhaps a Sparkplug node."""

import hashlib
from collections.abc import Callable

from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.link import Link, Will
from liftwatch.edge_runtime.gateway.settings import Broker, Settings

_RELEASE_BYTES = 2**22  # room for the largest offer, however low `message_bytes` is set
_SPACE = "brokers"


class Brokers:
    """Without an uplink, `input` and `output` are the same link."""

    def __init__(self, settings: Settings, ledger: Ledger, will: Callable[[], Will]) -> None:
        self._ledger, self._saved = ledger, dict(ledger.store.load(_SPACE))
        # A session belongs to a state folder: two daemons of one name must not share one.
        folder = hashlib.sha256(bytes(settings.state.resolve())).hexdigest()[:8]
        name = f"liftwatch-{settings.name}-{folder}"
        limit = max(settings.limits.message_bytes, _RELEASE_BYTES)

        def link(broker: Broker, default_id: str) -> Link:
            client_id = broker.client_id or default_id
            return Link(broker, client_id, persistent=True, will=will, message_bytes=limit)

        self.input = link(settings.broker, name)
        self.output = link(settings.uplink, f"{name}-up") if settings.uplink else self.input
        self.scada = None
        if settings.sparkplug:
            from liftwatch.edge_runtime.gateway.scada import Scada  # protobuf costs 3 MiB

            broker = settings.uplink or settings.broker
            node_id = f"{broker.client_id or name}-node"
            self.scada = Scada(settings.sparkplug, broker, node_id, self._saved.get("node"))
        self._epochs = dict.fromkeys([self.input, self.output], 0)
        self.sessions = list(self._epochs)
        self.all = self.sessions + ([self.scada.link] if self.scada else [])

    def newly_connected(self) -> list[Link]:
        fresh = [link for link, epoch in self._epochs.items() if link.epoch != epoch]
        for link in fresh:
            self._epochs[link] = link.epoch
        return fresh

    def subscribe(self, telemetry: set[str], releases: set[str]) -> None:
        """A session keeps its subscriptions, so they are saved, to end those no longer wanted."""
        for link in self.sessions:
            key = self._role(link)
            filters = telemetry if link is self.input else set()
            filters = filters | releases if link is self.output else filters
            before, listed = self._saved.get(key, b""), "\n".join(sorted(filters)).encode()
            link.subscribe(filters, before.decode().splitlines())
            if link.online and listed != before:
                self._saved[key] = listed
                self._ledger.keep([(_SPACE, key, listed)])

    def save_node(self) -> None:
        if self.scada:
            self._ledger.keep([(_SPACE, "node", self.scada.node.snapshot())])

    def problems(self) -> dict[str, str]:
        found = {}
        for link in self.all:
            if link.trouble or link.refused:
                why = link.trouble or f"it refused {', '.join(sorted(link.refused))}; check its ACL"
                found[self._role(link)] = f"{link.url}: {why}"
        return found

    def close(self) -> None:
        for connection in (self.scada, *self.sessions):
            if connection:
                connection.close()

    def _role(self, link: Link) -> str:
        return "broker" if link is self.input else "uplink" if link is self.output else "sparkplug"
