"""Releases over the air: collect, verify, probe, and only then switch."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.duty import Lineup
from liftwatch.edge_runtime.gateway.ledger import Ledger
from liftwatch.edge_runtime.gateway.library import Folder, installed, with_release
from liftwatch.edge_runtime.gateway.link import Delivery
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.gateway.store import CannotWrite
from liftwatch.edge_runtime.releases import history
from liftwatch.edge_runtime.releases.envelope import Release, Trust
from liftwatch.edge_runtime.releases.receiver import Receiver

log = logging.getLogger("liftwatch")


class Updates:
    def __init__(self, settings: Settings, lineup: Lineup, problems: dict[str, str]) -> None:
        self.lineup, self.problems, self._settings = lineup, problems, settings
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
        if ours := self.receiver.handles(delivery.topic):
            self.receiver.receive(delivery.topic, delivery.payload)
            self.due = True
        return ours

    def install(self, ledger: Ledger, switch: Callable[[], None]) -> None:
        """Install what has arrived whole. After a kill it is simply installed again."""
        for release, content in self.receiver.ready():
            try:
                self._install(release, content, ledger, switch)
            except (InputError, CannotWrite) as error:
                log.warning("refused release %d of %s: %s", release.number, release.subject, error)
                self.receiver.finish(release, str(error))
            else:
                log.info("installed release %d of %s", release.number, release.subject)
                self.problems.pop(f"release {release.subject}", None)
                self.receiver.finish(release)
        self._unsaved |= self.receiver.changes()
        self.due = False
        if self._unsaved:
            with contextlib.suppress(CannotWrite):  # Telemetry has first call on a full disk.
                self._folder.write(self._unsaved)
                self._unsaved = {}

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
