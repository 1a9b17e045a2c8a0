"""A reading that stays put while its neighbours move is a dead gauge, and counts as missing."""

import math
from array import array

from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row, Values, to_number, to_running
from liftwatch.edge_runtime.sampler import Sample, Sampler

# A lively field repeats in at most one row of ten, so a live gauge all but never gets this far.
STUCK_ROWS = 10
_Gauges = dict[str, tuple[float, int]]


class GaugeWatch:
    """Blanks each well's stuck readings before `inner` sees the row."""

    def __init__(self, inner: Sampler, lively: list[str]) -> None:
        self._inner, self._lively = inner, lively
        self._wells: dict[str, tuple[list[float], list[int]]] = {}  # last readings, their repeats
        self._times: dict[str, int | None] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        if stuck := self._stuck(row):
            row = Row(row.well, row.timestamp, row.values | dict.fromkeys(stuck), row.case)
        return self._inner.feed(row, fixed)

    def _stuck(self, row: Row) -> list[str]:
        if row.well not in self._wells:
            self._wells[row.well] = self._fresh()
        last, repeats = self._wells[row.well]
        # As float32, so that a file and a message agree on what is a repeat.
        readings = array("f", [to_number(row.values.get(name)) for name in self._lively])
        still, moved, later = [], 0, self._is_later(row)
        for i, reading in enumerate(readings):
            if reading == last[i]:
                still.append(i)
            elif reading == reading:
                last[i], repeats[i] = reading, 0
                moved += 1
        # A row sent twice, or a pump at rest, holds most of its readings still.
        # So that counts only if time has moved on and the pump is not said to be off.
        if moved >= len(still) or later:
            for i in still:
                repeats[i] = min(repeats[i] + 1, STUCK_ROWS)
        return [self._lively[i] for i in still if repeats[i] == STUCK_ROWS]

    def _is_later(self, row: Row) -> bool:
        if row.timestamp is None or not any(name in row.values for name in self._lively):
            return False
        before, self._times[row.well] = self._times.get(row.well), row.timestamp
        later = before is not None and row.timestamp > before
        return later and to_running(row.values.get("running")) is not False

    def snapshot(self, well: str) -> bytes:
        """By field name, so that it outlives a retraining that changes which fields are lively."""
        last, repeats = self._wells.get(well) or self._fresh()
        gauges = dict(zip(self._lively, zip(last, repeats, strict=True), strict=True))
        return pack((self._inner.snapshot(well), gauges, self._times.get(well)))

    def restore(self, well: str, snapshot: bytes) -> None:
        inner, gauges, self._times[well] = unpack(snapshot, tuple[bytes, _Gauges, int | None])
        self._inner.restore(well, inner)
        last, repeats = self._wells[well] = self._fresh()
        for i, name in enumerate(self._lively):
            last[i], repeats[i] = gauges.get(name, (math.nan, 0))

    def _fresh(self) -> tuple[list[float], list[int]]:
        return [math.nan] * len(self._lively), [0] * len(self._lively)

    def forget(self, well: str) -> None:
        self._inner.forget(well)
        self._wells.pop(well, None)
        self._times.pop(well, None)
