"""Releases over the air: collect, verify, probe, and only then switch."""

import logging
from collections.abc import Callable
from dataclasses import replace

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.duty import Lineup
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.library import Folder, installed, with_release
from liftwatch.edge_runtime.gateway.link import Delivery
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.releases import history
from liftwatch.edge_runtime.releases.envelope import Release, Trust
from liftwatch.edge_runtime.releases.receiver import Receiver

log = logging.getLogger("liftwatch")


class Updates:
    def __init__(self, settings: Settings, lineup: Lineup, problems: dict[str, str]) -> None:
        self.lineup, self._settings, self._problems = lineup, settings, problems
        self._folder = Folder(settings.state / "incoming")
        self._unsaved: dict[str, bytes | None] = {}
        try:
            self.receiver = Receiver(settings.releases, settings.name, self._folder.read())
        except ValueError:
            # Without its numbers, the gateway could not tell an old release from a new one.
            problems["releases"] = f"{self._folder.path} is damaged; delete it to accept releases"
            self.receiver = Receiver(Trust(), settings.name)
        self.due = False

    def receive(self, delivery: Delivery) -> bool:
        """Whether it was part of a rollout."""
        try:
            topic = delivery.topic
        except UnicodeDecodeError:
            return False
        if ours := self.receiver.handles(topic):
            self.receiver.receive(topic, delivery.payload)
            self.due = True
        return ours

    def install(self, ledger: Ledger, switch: Callable[[], None]) -> None:
        """Install what has arrived whole. After CannotWrite, or a kill, it can be tried again."""
        for release, content in self.receiver.ready():
            try:
                self._install(release, content, ledger, switch)
            except InputError as error:
                log.warning("refused release %d of %s: %s", release.number, release.subject, error)
                self.receiver.finish(release, str(error))
            else:
                log.info("installed release %d of %s", release.number, release.subject)
                self._problems.pop(f"release {release.subject}", None)
                self.receiver.finish(release)
        self._unsaved |= self.receiver.changes()
        if self._unsaved:
            self._folder.write(self._unsaved)
        self._unsaved, self.due = {}, False

    def _install(
        self, release: Release, content: bytes, ledger: Ledger, switch: Callable[[], None]
    ) -> None:
        lineup, files = self.lineup, dict[str, bytes | None]()
        if release.kind != "history":
            subject = "wells/" if release.kind == "wells" else release.subject
            lineup, files[subject] = with_release(lineup, self._settings, subject, content), content
            if release.kind == "model" and not content:
                files[subject] = None
        if release.kind == "model" and (given := lineup.models[release.name]).shadow:
            # Its agreement was with the model that is leaving, so the trial ends.
            models = {**lineup.models, release.name: replace(given, shadow=None)}
            lineup, files[f"shadow/{release.name}"] = replace(lineup, models=models), b""
        ledger.checkpoint_due = True
        ledger.commit()  # With the journal empty, a kill at any later point replays nothing.
        installed(self._settings).write(files)
        self.lineup = lineup
        try:
            if release.kind == "history":
                ledger.seed(history.unpack(content))
        finally:
            switch()
