"""Building whole rows from channels that arrive separately, or only when they change.

The rules, for each well:

- Readings less than `gather` apart form one row, dated by the latest of them.
- The row closes when every field that the well has reported is in it, when a reading arrives
  that cannot join it, or when nothing more has come for `gather`.
- A field absent from the row takes its last value, if that is no newer than the row and no older
  than `hold`. A bad reading or a death ends that.
- Arrays are not held unless named: a new load beside an old position is a card nobody measured.
- A `workover` is never held: on each later row it would restart the well's baseline.
- Backfill that is marked as such is assembled apart from live data.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.batch import BatchKind
from liftwatch.edge_runtime.protocols.mapping import is_array
from liftwatch.edge_runtime.protocols.settings import Input, Limits
from liftwatch.edge_runtime.protocols.shelf import Shelf
from liftwatch.edge_runtime.rows import Row, Values

# An older reading never replaces a held one, unless the held one's date is this far out.
_WRONG_CLOCK = 30 * 86_400_000
# Held values multiply a message's size. This many take about 80 MiB.
_VALUES = 3_000_000
_LIVE, _HISTORY = "live/", "history/"


class _Last(msgspec.Struct, array_like=True, gc=False):
    timestamp: int
    value: Any
    expires: int | None


class _Lane(msgspec.Struct, omit_defaults=True):
    last: dict[str, _Last] = {}
    closed_at: int | None = None
    # The open row: its readings, their first and latest times, and how long it waits.
    readings: dict[str, _Last] = {}
    fresh: Values = {}
    start: int = 0
    end: int = 0
    gather: int = 0
    quiet_ticks_since: float | None = None


class Assembler:
    def __init__(self, limits: Limits, counters: Counter[str]) -> None:
        self.shelf = Shelf("assembly", _Lane, 2 * limits.wells, counters)
        self._limits = limits
        self._counters = counters

    def feed(self, parts: list[tuple[BatchKind, Row]], source: Input, now: int) -> list[Row]:
        """One message's readings, each part from one well at one time."""
        rows: list[Row] = []
        values = 0
        for kind, part in sorted(parts, key=lambda p: (p[0] != "gone", p[1].timestamp or 0)):
            time = now if part.timestamp is None else part.timestamp
            for row in self._take(kind, part, time, source, self._limits.rows - len(rows)):
                rows.append(row)
                values += len(row.values)
            if len(rows) > self._limits.rows or values > _VALUES:
                raise InputError(
                    f"over {self._limits.rows:,} rows or {_VALUES:,} values once held values are "
                    "filled in: send smaller batches"
                )
        return rows

    def _take(
        self, kind: BatchKind, part: Row, time: int, source: Input, room: int
    ) -> Iterator[Row]:
        if kind == "gone":
            yield from self._forget(part.well, part.values)
            return
        if (step := source.timing.repeat) and kind == "live":
            yield from self._repeats(part.well, time, step, room // 2)
        yield from self._add(part, time, source, _HISTORY if kind == "history" else _LIVE)

    def waiting(self) -> bool:
        return any(lane.fresh for lane in self.shelf.entries.values())

    def _add(self, row: Row, time: int, source: Input, prefix: str) -> Iterator[Row]:
        lane = self.shelf.edit(prefix + row.well)
        values = {f: v for f, v in row.values.items() if _is_news(lane, f, time, v)}
        if not values:
            return
        if lane.fresh and not _can_join(lane, time, values):
            yield from _close(row.well, lane)
        if not lane.fresh:
            lane.start = lane.end = time
            lane.gather = source.timing.gather
        lane.start, lane.end = min(lane.start, time), max(lane.end, time)
        lane.quiet_ticks_since = None
        self._record(lane, time, values, source)
        if not lane.gather or (lane.last and lane.fresh.keys() >= lane.last.keys()):
            yield from _close(row.well, lane)

    def _repeats(self, well: str, before: int, step: int, most: int) -> list[Row]:
        """The held values at each multiple of `step` that passed with no reading."""
        lane = self.shelf.edit(_LIVE + well)
        if lane.fresh and abs(before - lane.start) < lane.gather:
            return []
        rows = list(_close(well, lane))
        if lane.closed_at is not None:
            times = range((lane.closed_at // step + 1) * step, before, step)
            if len(times) <= min(most, _VALUES // 2 // max(len(lane.last), 1)):
                rows += [r for time in times for r in _row(well, time, _held(lane, time))]
                lane.closed_at = times[-1] if times else lane.closed_at
        return rows

    def _forget(self, well: str, fields: Iterable[str]) -> Iterator[Row]:
        """The source of these fields has died, so their values no longer hold."""
        for key in (_HISTORY + well, _LIVE + well):
            if key in self.shelf:
                lane = self.shelf.edit(key)
                yield from _close(well, lane)
                for field in fields:
                    lane.last.pop(field, None)

    def tick(self, seconds: float) -> Iterator[Row]:
        for key in [key for key, lane in self.shelf.entries.items() if lane.fresh]:
            lane = self.shelf.edit(key)
            since = lane.quiet_ticks_since
            if since is None or seconds < since:  # The monotonic clock restarts at a reboot.
                lane.quiet_ticks_since = seconds
            elif (seconds - since) * 1000 >= lane.gather:
                yield from _close(key.partition("/")[2], lane)

    def _record(self, lane: _Lane, time: int, values: Values, source: Input) -> None:
        hold = source.timing.hold
        expires = None if hold is None else time + hold
        for field, value in values.items():
            if len(lane.fresh) >= self._limits.fields:
                self._counters["fields_dropped"] += 1
                continue
            held = hold != 0 and (not is_array(value) or field in source.hold_arrays)
            lane.fresh[field] = value
            lane.readings[field] = _Last(time, value if held else None, expires)
        while len(lane.last) > self._limits.fields:
            del lane.last[min(lane.last, key=lambda field: lane.last[field].timestamp)]
            self._counters["fields_dropped"] += 1


def _is_news(lane: _Lane, field: str, time: int, value: Any) -> bool:
    """Kepware can resend every tag each time, with the time at which it last changed."""
    last = lane.readings.get(field) or lane.last.get(field)
    return last is None or last.timestamp != time or value is None or last.value != value


def _can_join(lane: _Lane, time: int, values: Values) -> bool:
    span = max(lane.end, time) - min(lane.start, time)
    return span < lane.gather and lane.fresh.keys().isdisjoint(values)


def _close(well: str, lane: _Lane) -> Iterator[Row]:
    if not lane.fresh:
        return
    held = _held(lane, lane.end)
    if any(map(is_array, lane.fresh.values())):
        held |= _held(lane, lane.end, arrays=True)
    values = held | lane.fresh
    for field, reading in lane.readings.items():
        last = lane.last.get(field)
        if last is None or not 0 < last.timestamp - reading.timestamp < _WRONG_CLOCK:
            lane.last[field] = reading
    lane.fresh, lane.readings, lane.closed_at = {}, {}, lane.end
    yield from _row(well, lane.end, values)


def _held(lane: _Lane, time: int, arrays: bool = False) -> Values:
    return {
        field: last.value
        for field, last in lane.last.items()
        if last.timestamp <= time <= (time if last.expires is None else last.expires)
        and is_array(last.value) == arrays
        and field != "workover"
    }


def _row(well: str, time: int, values: Values) -> Iterator[Row]:
    if readings := {field: value for field, value in values.items() if value is not None}:
        yield Row(well, time, readings)
