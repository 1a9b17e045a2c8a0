"""Knowing when a well has a new pump, so that what was learned of the old one is dropped."""

import msgspec
import numpy as np

from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Array, Row, Values, to_running
from liftwatch.edge_runtime.sampler import Sample, Sampler

LONG_STOP = 48 * 3_600_000  # No pump is pulled and run again in less.
_YEAR = 365 * 24 * 3_600_000
WATCHED = 6  # samples after a long stop, to see whether the pump is the same one
DOUBT = "the pump has restarted after a long stop, and may be a new one"
_TELLING = 3  # the features furthest from the baseline, which stand for the pump's condition
_REMEMBERED = 4  # workovers, so that a repeated message is not one more


class Declared:
    """A sampler that starts a well afresh at a row whose `workover` is true."""

    def __init__(self, inner: Sampler) -> None:
        self.inner = inner
        self._seen: dict[str, list[int | None]] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        if "workover" in row.values and to_running(row.values["workover"]):
            seen = self._seen.get(row.well, [])
            if row.timestamp is None or row.timestamp not in seen:
                self.inner.forget(row.well)
                self._seen[row.well] = [*seen, row.timestamp][-_REMEMBERED:]
        return self.inner.feed(row, fixed)

    def snapshot(self, well: str) -> bytes:
        return pack((self.inner.snapshot(well), self._seen.get(well, [])))

    def restore(self, well: str, snapshot: bytes) -> None:
        inner, self._seen[well] = unpack(snapshot, tuple[bytes, list[int | None]])
        self.inner.restore(well, inner)

    def forget(self, well: str) -> None:
        self.inner.forget(well)
        self._seen.pop(well, None)


class Downtime(msgspec.Struct):
    """Recognises a workover that nobody declared: a long stop, after which the pump differs.

    A stop alone proves nothing. A faulty pump that was only shut in comes back as it was, and
    must keep its baseline, or its fault would become its normal.
    """

    latest: int = -1  # the newest time at which the pump ran
    stop: tuple[int, int] | None = None  # the first and last times at which it was seen stopped
    before: np.ndarray | None = None  # its recent features
    after: list[np.ndarray] = []  # those since a long stop, while the verdict is open

    def stopped(self, time: int) -> None:
        if time > self.latest:
            first, last = self.stop or (time, time)
            self.stop = (min(first, time), max(last, time))

    def is_new_pump(self, time: int, features: Array, centre: Array, scale: Array) -> bool:
        """Take a sample of the running pump. `centre` and `scale` describe the baseline."""
        if self.latest - _YEAR < time <= self.latest:  # Further back, `latest` was a wrong date.
            return False
        stop, self.stop, self.latest = self.stop, None, time
        long_stop = stop and stop[1] - stop[0] >= LONG_STOP and time > stop[1]
        if self.before is None or not (long_stop or self.after):
            mixed = features if self.before is None else (self.before + features) / 2
            self.before = np.where(mixed == mixed, mixed, features)
            return False
        self.after = [*self.after, features]
        if len(self.after) < WATCHED:
            return False
        was = np.nan_to_num((self.before - centre) / scale)
        now = (np.sort(self.after, 0)[WATCHED // 2 - 1] - centre) / scale
        self.before, self.after = features, []
        telling = np.argsort(-np.abs(was) * (now == now))[:_TELLING]
        kept = np.nan_to_num(now[telling]) @ was[telling] / (was[telling] @ was[telling] + 1e-30)
        return not 0.5 < kept < 2
