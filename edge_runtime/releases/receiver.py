"""A gateway's side of a rollout: check offers, collect their pieces, remember what came of them.

Pieces are retained messages, and a gateway fetches one by subscribing to its topic. So it sets
its own pace, resumes where a bad link or a restart left it, and never fetches what it already has.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.names import topic_level
from liftwatch.edge_runtime.releases import envelope
from liftwatch.edge_runtime.releases.envelope import Release, Trust

# Pieces asked for at once: enough to fill a slow link, too few to hold up telemetry.
_WINDOW = 4
_LEDGER, _PIECE = "releases/1/ledger", "releases/1/piece/"
_ORDER = ("wells", "model", "shadow", "history")  # History is of use only once its model is there.
UNTRUSTED = "untrusted"


class Outcome(msgspec.Struct, omit_defaults=True):
    """One line of the status message. `detail` gives the reason for a refusal, or the progress."""

    number: int
    state: Literal["receiving", "installed", "refused"]
    detail: str = ""


class _Ledger(msgspec.Struct):
    seen: dict[str, int] = {}  # The highest number on each offer topic
    installed: dict[str, int] = {}  # The rest are by subject
    outcomes: dict[str, Outcome] = {}


class Receiver:
    def __init__(
        self, trust: Trust, gateway: str, saved: Mapping[str, bytes] | None = None
    ) -> None:
        saved = saved or {}
        self._trust = trust
        self._targets = envelope.targets_of(gateway, trust.groups)
        self._ledger = msgspec.json.decode(saved.get(_LEDGER, b"{}"), type=_Ledger)
        self._pieces = {k.removeprefix(_PIECE): v for k, v in saved.items() if k.startswith(_PIECE)}
        self._changes: dict[str, bytes | None] = {}
        # Offers are not saved, because their key may be withdrawn while the daemon is down.
        # The broker sends them again at the next connection, and saved pieces then count.
        self._pending: dict[str, Release] = {}
        self._wanted: dict[str, tuple[Release, str]] = {}

    def handles(self, topic: str) -> bool:
        return topic.startswith((f"{envelope.OFFERS}/", f"{envelope.PIECES}/"))

    def subscriptions(self) -> set[str]:
        """The topics wanted now. They change as offers and pieces arrive."""
        if not self._trust.keys:
            return set()
        return {f"{envelope.OFFERS}/{topic_level(t)}/#" for t in self._targets} | set(self._wanted)

    def receive(self, topic: str, payload: bytes) -> None:
        if not payload or not self._trust.keys:
            return  # The sender is clearing a retained message.
        if topic in self._wanted:
            self._piece(topic, payload)
        elif topic.startswith(envelope.OFFERS):
            try:
                self._offer(topic, envelope.verify(payload, self._trust.keys))
            except InputError as error:
                # One line for all of these, so that a stranger cannot fill the status.
                self._report(UNTRUSTED, Outcome(0, "refused", f"{topic:.200}: {error}"))

    def ready(self) -> list[tuple[Release, bytes]]:
        """Complete releases with their content. Install each, then call `finish`."""
        complete = [r for r in self._pending.values() if not any(self._missing(r))]
        found = []
        for release in sorted(complete, key=lambda r: (_ORDER.index(r.kind), r.number)):
            content = b"".join(self._pieces[topic] for topic in release.piece_topics())
            if (len(content), envelope.digest(content)) == (release.size, release.sha256):
                found.append((release, content))
            else:
                self.finish(release, "its content does not match its signed hash: send it again")
        return found

    def finish(self, release: Release, error: str = "") -> None:
        """Record that a release was installed, or why it was not. It is not fetched again."""
        if not error:
            self._ledger.installed[release.subject] = release.number
            self._ledger.outcomes.pop(UNTRUSTED, None)
        self._ledger.seen[release.topic] = release.number
        if self._pending.get(release.subject) == release:
            del self._pending[release.subject]
        self._discard(release.subject)
        state: Literal["refused", "installed"] = "refused" if error else "installed"
        self._report(release.subject, Outcome(release.number, state, error[:500]))
        self._want()

    def status(self) -> dict[str, Outcome]:
        """By subject, such as "model/pcp"."""
        return dict(self._ledger.outcomes)

    def changes(self) -> dict[str, bytes | None]:
        """State changed since the last call, by key. None deletes a key."""
        changes, self._changes = self._changes, {}
        return changes

    def _offer(self, topic: str, release: Release) -> None:
        if release.topic != topic or release.target not in self._targets:
            raise InputError(f"it was signed as {release.subject} for {release.target}")
        seen = self._ledger.seen.get(topic, 0)
        if release.number < seen:
            raise InputError(f"release {release.number} is a replay: {seen} came after it")
        pending = self._pending.get(release.subject)
        newest = max(
            self._ledger.installed.get(release.subject, 0), pending.number if pending else 0
        )
        if release.number <= max(seen, newest):
            return  # Sent again at each connection, or overtaken by a release to another target.
        if release.size > self._trust.max_bytes:
            self.finish(release, f"it has {release.size:,} bytes: raise `releases.max_bytes`")
            return
        self._pending[release.subject] = release
        self._discard(release.subject)
        self._progress(release)

    def _piece(self, topic: str, payload: bytes) -> None:
        release, expected = self._wanted[topic]
        if len(payload) <= envelope.PIECE_BYTES and envelope.digest(payload) == expected:
            self._pieces[topic] = self._changes[_PIECE + topic] = payload
            self._progress(release)
        else:
            # Still subscribed, so a good copy completes the release.
            detail = f"piece {topic.rpartition('/')[2]} is cut short or altered: send it again"
            self._report(release.subject, Outcome(release.number, "refused", detail))

    def _progress(self, release: Release) -> None:
        total = len(release.pieces)
        detail = f"{total - sum(1 for _ in self._missing(release))} of {total} pieces"
        last = self._ledger.outcomes.get(release.subject)
        flawed = last and (last.number, last.state) == (release.number, "refused")
        if not flawed:
            self._report(release.subject, Outcome(release.number, "receiving", detail))
        self._want()

    def _missing(self, release: Release) -> Iterator[tuple[str, str]]:
        pieces = zip(release.piece_topics(), release.pieces, strict=True)
        return ((topic, expected) for topic, expected in pieces if topic not in self._pieces)

    def _want(self) -> None:
        self._wanted = {
            topic: (release, expected)
            for release in self._pending.values()
            for topic, expected in itertools.islice(self._missing(release), _WINDOW)
        }

    def _discard(self, subject: str) -> None:
        """Drop a subject's pieces, except those of its pending release."""
        pending = self._pending.get(subject)
        keep = set(pending.piece_topics()) if pending else set()
        for topic in [t for t in self._pieces if "/".join(t.split("/")[3:5]) == subject]:
            if topic not in keep:
                del self._pieces[topic]
                self._changes[_PIECE + topic] = None

    def _report(self, subject: str, outcome: Outcome) -> None:
        if self._ledger.outcomes.get(subject) != outcome:
            self._ledger.outcomes[subject] = outcome
            self._changes[_LEDGER] = msgspec.json.encode(self._ledger)
