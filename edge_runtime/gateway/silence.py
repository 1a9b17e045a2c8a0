"""Who has stopped talking, by the monotonic clock: a model, a well, or the link to them all."""

import math
from collections.abc import Iterable

from liftwatch.edge_runtime.gateway.core import Core, Message

_BROKER_GRACE = 60.0  # seconds: longer than a broker's restart or a modem's redial
_LONGEST_PAUSE = 10.0  # between looks at a large fleet
_USUAL_SILENCE = 7200.0  # the default of `silence`
_WELLS_A_SECOND = 100  # keeps the looks under a thousandth of a core


class Silence:
    """Its clock stands still while the link is down, so an outage excuses no well."""

    def __init__(self, now: float) -> None:
        self._heard: dict[str, float] = {}
        self._latest: dict[tuple[str, str], tuple[str, float]] = {}  # diagnosis, and since when
        self._unread: dict[str, float] = {}  # wells that have had no diagnosis, and since when
        # A well cannot be blamed for the time before this: the daemon or all telemetry was down.
        self._listening_since = self._last_heard = self._next_look = now
        self._last_online = self._last_look = now
        self._paused = 0.0

    def heard(self, wells: Iterable[str], now: float) -> None:
        self._last_heard = now = now - self._paused
        for well in wells:
            self._heard[well] = now

    def look(self, core: Core, online: bool, now: float) -> list[Message]:
        """The notices that are due."""
        elapsed, self._last_look = now - self._last_look, now
        if online:
            self._last_online = now
        if core.site.lost or not online:
            self._paused += elapsed
            overdue = not core.site.lost and now - self._last_online > _BROKER_GRACE
            return core.set_lost(True) if overdue and core.wells else []
        if (now := now - self._paused) < self._next_look:
            return []
        self._next_look = now + min(len(core.wells) / _WELLS_A_SECOND, _LONGEST_PAUSE)
        self._heard = {name: self._heard.get(name, 0.0) for name in core.wells}
        return self._stalled(core, now) + self._never_read(core, now) + self._silent(core, now)

    def _stalled(self, core: Core, now: float) -> list[Message]:
        """Rows come but give nothing new: their clock was set back, or their inputs have gone."""
        notices, before, self._latest = [], self._latest, {}
        for duty in core.duties:
            for name, watch in duty.watches.items():
                if watch.stalled or core.wells[name].silent or not watch.tracker.order.ids:
                    continue
                latest = watch.tracker.order.ids[-1]
                known, since = before.get((duty.name, name), ("", now))
                since = since if known == latest else now
                self._latest[duty.name, name] = latest, since
                waited = self._heard[name] - max(since, self._listening_since)
                if waited > 0 and waited > max(duty.patience(name), _allowance(core, name)):
                    notices += core.set_stalled(duty, name)
        return notices

    def _never_read(self, core: Core, now: float) -> list[Message]:
        """Rows come, but no model has ever found its inputs in them."""
        read = {n for duty in core.duties for n, w in duty.watches.items() if w.tracker.order.ids}
        self._unread = {name: self._unread.get(name, now) for name in core.wells.keys() - read}
        notices = []
        for name, since in self._unread.items():
            if not core.wells[name].unread and (serving := core.serving(name)):
                windows = [2 * duty.live.window / 1000 for duty in serving]
                if self._heard[name] - since > max(_allowance(core, name), *windows):
                    notices += core.set_unread(name)
        return notices

    def _silent(self, core: Core, now: float) -> list[Message]:
        used = {
            name: (now - max(self._heard[name], self._listening_since)) / core.patience(name)
            for name, well in core.wells.items()
            if not well.silent
        }
        if not (silent := [name for name, share in used.items() if share >= 1]):
            return []
        # Wells do not report in step, so those cut off with it are only part of the way there.
        together = sum(share >= 0.5 for share in used.values()) > 1
        if together and now - self._last_heard >= core.patience(silent[0]) / 2:
            self._listening_since = now
            return core.set_lost(True)
        return core.set_silent(silent)


def _allowance(core: Core, name: str) -> float:
    """Turning off the notice of silence does not turn off those about rows that do come."""
    return patience if (patience := core.patience(name)) < math.inf else _USUAL_SILENCE
