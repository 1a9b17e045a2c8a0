"""Signing a release, leaving it on the broker, and following it to each gateway."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from liftwatch.deploy.fleet.archive import Archive, Entry
from liftwatch.deploy.fleet.watch import Watch
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.link import publish_all
from liftwatch.edge_runtime.gateway.status import Status
from liftwatch.edge_runtime.releases import envelope
from liftwatch.edge_runtime.releases.envelope import Kind, Release
from liftwatch.edge_runtime.releases.receiver import UNTRUSTED

# A gateway that is offline or still receiving gets there by itself.
FAILED = ("refused", "waiting", "overtaken")
_ECHO_SECONDS = 10


class Parcel(NamedTuple):
    """A release before it has a number and a signature."""

    kind: Kind
    name: str
    target: str
    content: bytes
    rollback: bool = False


class Progress(NamedTuple):
    gateway: str
    state: str  # installed, refused, receiving, waiting, offline or overtaken
    detail: str = ""


def check_target(text: str) -> str:
    try:
        return str(msgspec.convert(text, envelope.Target))
    except msgspec.ValidationError:
        raise InputError(f"--to {text!r}: write all, group:NAME or gateway:NAME") from None


def rollback_of(name: str, target: str, archive: Archive, watch: Watch) -> Parcel:
    kind, _, gateway = target.partition(":")
    status = watch.statuses.get(gateway) if kind == "gateway" else None
    covering = _targets(status) if status else ["all", target]
    return Parcel("model", name, target, archive.previous(name, covering), rollback=True)


def send(parcel: Parcel, archive: Archive, watch: Watch) -> Release:
    """Returns once the broker has shown that it holds the release."""
    kind, name, target, content, rollback = parcel
    standing = list(_standing(archive, watch, kind, name))
    # The clock orders releases made with different keys; the others cover a clock that is behind.
    last = max([0, *(entry.number for entry in archive.entries), *(old.number for old in standing)])
    number = max(last + 1, int(time.time()))
    messages = envelope.messages(archive.key, kind, name, target, number, content)
    topic, offer = messages[-1]
    release = envelope.verify(offer, [archive.public])
    publish_all(watch.link, messages, retain=True)
    # A broker acknowledges a message that its ACL then discards.
    if not watch.until(lambda: watch.offers.get(topic) == offer, _ECHO_SECONDS):
        raise InputError(
            f"{watch.link.url} did not keep the release: let this user write to "
            f"{envelope.OFFERS}/# and {envelope.PIECES}/#"
        )
    archive.record(Entry(kind, name, target, number, release.sha256, rollback), content)
    replaced = [t for old in standing if old.topic == topic for t in old.piece_topics()]
    publish_all(watch.link, [(piece, b"") for piece in replaced], retain=True)
    return release


def follow(releases: list[Release], watch: Watch, seconds: float) -> list[Progress]:
    """Wait until every online gateway has installed or refused its release."""
    by_target = {release.target: release for release in releases}

    def progress() -> list[Progress]:
        return [
            _progress(status, by_target[target])
            for _, status in sorted(watch.statuses.items())
            for target in _targets(status)
            if target in by_target
        ]

    watch.until(lambda: not any(p.state in ("waiting", "receiving") for p in progress()), seconds)
    return progress()


def _targets(status: Status) -> list[str]:
    return envelope.targets_of(status.gateway, status.groups)


def _progress(status: Status, release: Release) -> Progress:
    outcome = status.releases.get(release.subject)
    if outcome and outcome.number == release.number:
        return Progress(status.gateway, outcome.state, outcome.detail)
    if outcome and outcome.number > release.number and outcome.state == "installed":
        return Progress(status.gateway, "overtaken", f"it already has release {outcome.number}")
    if not status.online:
        return Progress(status.gateway, "offline", "it will fetch the release when it connects")
    untrusted = status.releases.get(UNTRUSTED)
    detail = untrusted.detail if untrusted else "no answer: is this key in its `releases.keys`?"
    return Progress(status.gateway, "waiting", detail)


def _standing(archive: Archive, watch: Watch, kind: str, name: str) -> Iterator[Release]:
    """This key's offers of the same subject, perhaps sent from another machine."""
    for topic, payload in watch.offers.items():
        if topic.endswith(f"/{kind}/{name}"):
            with contextlib.suppress(InputError):
                yield envelope.verify(payload, [archive.public])
