"""Tells news from repeats and backfill, which must not move an alarm.

A diagnosis is news unless it was seen lately or is older than the last three. So one or two rows
from 2099 hold nothing up. If a clock is wrong for longer and then comes back, it lands in a gap
that it once jumped over, and is believed at the third distinct time there.
"""

import msgspec

from liftwatch.edge_runtime.diagnosis import Diagnosis

_JUMP = 7 * 86_400_000  # Anything less is taken for an outage, or for its backfill.
_CONFIRMING_TIMES = 3
_IDS, _GAPS = 16, 8  # remembered


class Order(msgspec.Struct, array_like=True):
    case: str = ""
    ids: list[str] = []
    times: list[int] = []
    gaps: list[tuple[int, int]] = []
    strays: list[int] = []

    def is_news(self, diagnosis: Diagnosis, time: int | None) -> bool:
        if diagnosis.id in self.ids:
            return False
        if diagnosis.case != self.case:
            self.case, self.times, self.gaps = diagnosis.case, [], []
        if time is not None:
            if self.times and time < min(self.times) and not self._clock_came_back(time):
                return False
            self._advance(time)
        self.ids.append(diagnosis.id)
        del self.ids[:-_IDS]
        return True

    def _advance(self, time: int) -> None:
        if time - (last := self.times[-1] if self.times else -1) > _JUMP:
            self.gaps = sorted([*self.gaps, (last, time)], key=lambda g: g[0] - g[1])[:_GAPS]
        elif time < last - _JUMP:  # What it has now passed in that gap is no longer unseen.
            self.gaps = [(a, time if a < time < b else b) for a, b in self.gaps]
        self.times, self.strays = [*self.times[1 - _CONFIRMING_TIMES :], time], []

    def _clock_came_back(self, time: int) -> bool:
        unseen = any(start < time < stop for start, stop in self.gaps)
        if unseen and min(self.times) - time > _JUMP and time not in self.strays:
            self.strays.append(time)
        return len(self.strays) >= _CONFIRMING_TIMES
