"""The Sparkplug edge node, on a clean-session connection of its own."""

from collections.abc import Iterable

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.gateway.alarms import Alarm
from liftwatch.edge_runtime.gateway.core import Message
from liftwatch.edge_runtime.gateway.host import wall_millis
from liftwatch.edge_runtime.gateway.link import Link
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.protocols.settings import NodeSettings
from liftwatch.edge_runtime.protocols.sparkplug.node import Node

_LEVELS = {"raised": "alarm", "warning": "warning", "cleared": "normal", "withdrawn": "normal"}
_MOST_UNSENT = 2**23  # QoS 0 has no window. Past this, new births are the shorter way to catch up.


class Scada:
    def __init__(
        self, settings: NodeSettings, broker: Broker, client_id: str, saved: bytes | None
    ) -> None:
        self.node = Node(settings, saved)
        self.link = Link(broker, client_id, will=lambda: (*self.node.will(), False))
        self._born = 0

    def show(self, messages: Iterable[Message]) -> None:
        now = wall_millis()
        for _, payload, _, content in messages:
            if isinstance(content, Diagnosis):
                self._send(self.node.diagnosis(payload, now))
            elif isinstance(content, Alarm):
                level = _LEVELS[content.state]
                self._send(self.node.alarm(content.well, content.model, level, content.label, now))

    def pump(self) -> bool:
        """Answer the broker. Returns whether a new life began, whose number must be saved."""
        link, now = self.link, wall_millis()
        born = link.online and link.epoch != self._born
        if born:
            self._born = link.epoch
            link.subscribe({self.node.command_topic})
            self._send(self.node.births(now))
        for command in link.inbox:
            self._send(self.node.command(command.payload, now))
        link.ack(command.mid for command in link.inbox)
        link.inbox.clear()
        link.confirmed.clear()
        if link.unsent > _MOST_UNSENT:
            link.drop("the link is too slow for the Sparkplug data")
        return born

    def close(self) -> None:
        self.link.publish(*self.node.death())
        self.link.close()

    def _send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        for topic, payload in messages:
            self.link.publish(topic, payload, qos=0)
