"""Which bundles and per-well settings a gateway runs: those of its settings, then releases.

Releases and their numbers are plain files beside the database, so that damage to the database
neither brings back an old model nor lets an old release be replayed.
"""

import contextlib
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from liftwatch.edge_runtime.bundle import read_bundle
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.duty import Assignment, Lineup
from liftwatch.edge_runtime.gateway.settings import Settings, WellSettings
from liftwatch.edge_runtime.gateway.store import CannotWrite
from liftwatch.edge_runtime.model import Model

log = logging.getLogger("liftwatch")
_PARTIAL = "#partial"  # `quote` leaves no # in a key


class Folder:
    """Bytes by key, a file each. A power cut leaves the old content or the new."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, bytes]:
        files = sorted(self.path.glob("*"))
        return {unquote(f.name): f.read_bytes() for f in files if f.name != _PARTIAL}

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        try:
            self.path.mkdir(exist_ok=True)
            for key, data in changes.items():
                self._put(self.path / quote(key, safe=""), data)
            folder = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            (self.path / _PARTIAL).unlink(missing_ok=True)
            raise CannotWrite(f"{self.path}: {error.strerror}") from error

    def _put(self, target: Path, data: bytes | None) -> None:
        if data is None:
            target.unlink(missing_ok=True)
            return
        with (self.path / _PARTIAL).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (self.path / _PARTIAL).replace(target)


def installed(settings: Settings) -> Folder:
    return Folder(settings.state / "installed")


def load_lineup(settings: Settings) -> tuple[Lineup, dict[str, str]]:
    """What can be run, and why the rest cannot."""
    models: dict[str, Assignment] = {}
    problems: dict[str, str] = {}
    for entry in settings.model:
        try:
            model = Model.load(entry.bundle, settings.provider)
            if model.manifest.name in models:
                raise InputError(
                    f"{entry.bundle}: another bundle is also named {model.manifest.name}; "
                    "export one of them to another file name"
                )
            given = models[model.manifest.name] = Assignment(model, entry.wells, entry.alarm)
            if entry.shadow:
                shadow = Model.load(entry.shadow, settings.provider)
                models[model.manifest.name] = replace(given, shadow=shadow)
        except InputError as error:
            problems[f"bundle {entry.bundle.name}"] = str(error)
    lineup = Lineup(models, settings.wells)
    for subject, content in installed(settings).read().items():  # A model sorts before its shadow.
        try:
            lineup = with_release(lineup, settings, subject, content)
            log.info("using the release of %s", subject)
        except InputError as error:
            problems[f"release {subject}"] = f"{error}; roll it out again"
    return replace(lineup, complete=not problems), problems


def with_release(lineup: Lineup, settings: Settings, subject: str, content: bytes) -> Lineup:
    """`lineup` with a release in place, its probes replayed. InputError says why it cannot be."""
    kind, _, name = subject.partition("/")
    if kind == "wells":
        return replace(lineup, wells=settings.wells | _wells(content))
    live = lineup.models.get(name)
    if kind == "shadow":
        if live is None:
            raise InputError(f"no model named {name} runs here for it to shadow")
        candidate = Model(read_bundle(content), settings.provider) if content else None
        return replace(lineup, models={**lineup.models, name: replace(live, shadow=candidate)})
    model = (
        Model(read_bundle(content), settings.provider) if content else _configured(settings, name)
    )
    if model.manifest.name != name:
        raise InputError(f"the bundle is named {model.manifest.name}, not {name}")
    changed = replace(live, model=model) if live else Assignment(model)
    return replace(lineup, models={**lineup.models, name: changed})


def _configured(settings: Settings, name: str) -> Model:
    """An empty release takes back the first one, so the gateway's own bundle runs again."""
    for entry in settings.model:
        with contextlib.suppress(InputError):
            if (model := Model.load(entry.bundle, settings.provider)).manifest.name == name:
                return model
    raise InputError(f"this gateway has no bundle of its own named {name} to go back to")


def _wells(content: bytes) -> dict[str, WellSettings]:
    try:
        return msgspec.json.decode(content, type=dict[str, WellSettings])
    except ValueError as error:
        raise InputError(f"the wells table is not valid: {error}") from None
