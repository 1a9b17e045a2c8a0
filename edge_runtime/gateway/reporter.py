"""When the status is worth publishing, and what of it is worth a line in the log."""

import logging
from collections.abc import Collection

import msgspec

from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.gateway.core import topic_of
from liftwatch.edge_runtime.gateway.link import Link, Will
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.gateway.status import Status

log = logging.getLogger("liftwatch")
_COUNTERS_EVERY = 2.0  # seconds
_MOST_UNSENT = 2**20


class Reporter:
    """News goes out at once. Counters wait their turn, which on a metered link is the heartbeat."""

    def __init__(self, settings: Settings) -> None:
        output = settings.output
        self._topic = topic_of(settings.topics.status, settings.name)
        self._metered = output.changes_only
        self._every = parse_duration(output.heartbeat) / 1000 if self._metered else _COUNTERS_EVERY
        self.latest = self._gone = Status(False, settings.name, groups=settings.releases.groups)
        self._sent: dict[Link, tuple[int, float, Status]] = {}

    def will(self) -> Will:
        return self._topic, msgspec.json.encode(self._gone), True

    def report(self, status: Status, links: Collection[Link], now: float) -> None:
        self._log(self.latest, status)
        self.latest = status
        for link in links:
            epoch, when, sent = self._sent.get(link, (0, 0.0, status))
            if epoch != link.epoch and not link.subscribed:
                continue  # A connection's first status should not be a passing "offline".
            due = now - when >= self._every and (self._metered or status != sent)
            if (due or epoch != link.epoch or _headline(status) != _headline(sent)) and (
                link.online and link.unsent < _MOST_UNSENT
            ):
                link.publish(self._topic, msgspec.json.encode(status), retain=True)
                self._sent[link] = (link.epoch, now, status)

    @staticmethod
    def _log(before: Status, after: Status) -> None:
        for subject, text in after.problems.items():
            if before.problems.get(subject) != text:
                log.warning("%s: %s", subject, text)
        for subject in before.problems.keys() - after.problems.keys():
            log.info("%s: in order again", subject)
        if after.online and not before.online:
            models = ", ".join(f"{name} v{m.version}" for name, m in after.models.items())
            log.info("%s is online with %s", after.gateway, models or "no model yet")


def _headline(status: Status) -> object:
    models = {n: (m.version, m.shadow and m.shadow.version) for n, m in status.models.items()}
    releases = {name: (each.number, each.state) for name, each in status.releases.items()}
    return status.online, models, releases, list(status.problems), status.awaiting_birth
