"""Rows of many wells in, cleaned windows out."""

import hashlib
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from liftwatch.edge_runtime import workover
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Array, Row, Values, to_number
from liftwatch.edge_runtime.sampler import STOPPED, Sample, prepare
from liftwatch.edge_runtime.scada.gauges import working_signals
from liftwatch.edge_runtime.scada.memory import Memory
from liftwatch.edge_runtime.scada.stream import Stream, StreamState
from liftwatch.edge_runtime.scada.track import Grid, Window

if TYPE_CHECKING:
    from liftwatch.edge_runtime.scada.spec import ScadaSpec

_MAX_CASES = 8  # open at once in one well; the one that began first makes room


class WindowSampler:
    def __init__(self, spec: "ScadaSpec", wanted: Collection[str], lateness: int) -> None:
        self._spec, self._wanted = spec, wanted
        self.grid = Grid(list(spec.fields), spec.period, spec.window, spec.stride, lateness)
        self._limits = np.array([spec.limits[name] for name in spec.fields], np.float32).T
        self._fine = np.array([name in spec.fine for name in spec.fields])
        self._wells: dict[str, dict[str, Stream]] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        """A well's fixed settings are not readings, and play no part here."""
        values = row.values
        for name in self.grid.channels:
            if (value := values.get(name)) is not None and (number := to_number(value)) == number:
                break
        else:
            if values.get("running") is None or row.case not in self._wells.get(row.well, ()):
                return []
        if row.timestamp is None:
            reason = "the row has no timestamp, so it belongs to no window"
            return [Sample(row.well, row.case, None, b"", {}, None, "bad_data", reason)]
        try:
            stream = self._wells[row.well][row.case]
        except KeyError:
            stream = self._open(row)
        closed = stream.add(row.timestamp, values)
        return [self._sample(row, *pair) for pair in closed] if closed else []

    def skim(self, well: str, case: str, times: Array, table: Array) -> int:
        """A file's short cut past the rows between two windows: see `Track.skim`."""
        stream = self._wells.get(well, {}).get(case)
        return stream.skim(times, table) if stream else 0

    def snapshot(self, well: str) -> bytes:
        return pack({case: each.snapshot() for case, each in self._wells.get(well, {}).items()})

    def restore(self, well: str, snapshot: bytes) -> None:
        states = unpack(snapshot, dict[str, StreamState])
        self._wells[well] = {case: Stream(self.grid, state) for case, state in states.items()}

    def forget(self, well: str) -> None:
        self._wells.pop(well, None)

    def _open(self, row: Row) -> Stream:
        cases = self._wells.setdefault(row.well, {})
        if len(cases) == _MAX_CASES:
            del cases[next(iter(cases))]
        return cases.setdefault(row.case, Stream(self.grid, StreamState()))

    def _sample(self, row: Row, window: Window, memory: Memory) -> Sample:
        fingerprint = hashlib.sha256(window.readings.data).digest()
        time = window.end * self.grid.period
        sample = Sample(row.well, row.case, time, fingerprint, {})
        if not window.running[-1]:
            sample.status, sample.reason = "stopped", STOPPED
            memory.downtime.stopped(time)
            return sample
        try:
            signals = working_signals(window, self._limits, self._fine, memory)
        except BadData as error:
            sample.status, sample.reason = "bad_data", str(error)
            return sample
        past = memory.past(window.end, self.grid.window)
        if memory.watch_for_new_pump(time, signals, past):
            past[:] = np.nan
        memory.settle(past)
        sample.values = {"signals": signals, "past": past, "anchor": memory.anchor}
        memory.record(window.end, signals)
        if ready := prepare(self._spec, sample, self._wanted).prepared:
            had = dict(zip(self.grid.channels, memory.had.tolist(), strict=True))
            ready.dead = [name for name in ready.missing if had[name]]
            ready.doubt = ready.doubt or (workover.DOUBT if memory.downtime.after else None)
        return sample
