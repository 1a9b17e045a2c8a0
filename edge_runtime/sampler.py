"""Rows in, samples out. A sample is one thing to diagnose: a row, or a window of rows."""

from collections.abc import Collection
from typing import Literal, Protocol

import msgspec

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row, Values, to_running
from liftwatch.edge_runtime.spec import Prepared, Spec

STOPPED = "the pump was not running"


class Sample(msgspec.Struct):
    well: str
    case: str
    timestamp: int | None
    fingerprint: bytes
    values: Values  # converted: what `Spec.prepare` took
    prepared: Prepared | None = None
    status: Literal["ok", "bad_data", "stopped"] = "ok"
    reason: str | None = None


class Sampler(Protocol):
    """Holds what a model remembers of each well. It does no I/O and reads no clock."""

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        """The samples that this row completes. `fixed` holds the well's settings; the row wins."""

    def snapshot(self, well: str) -> bytes: ...

    def restore(self, well: str, snapshot: bytes) -> None:
        """Load a snapshot taken under equal preprocessing."""

    def forget(self, well: str) -> None: ...


def prepare(spec: Spec, sample: Sample, wanted: Collection[str]) -> Sample:
    try:
        sample.prepared = spec.prepare(sample.values, wanted)
    except BadData as error:
        sample.status, sample.reason = "bad_data", str(error)
    return sample


class RowSampler:
    """One sample a row. It remembers only which fields each well has never sent."""

    def __init__(self, spec: Spec, wanted: Collection[str]) -> None:
        self._spec, self._wanted = spec, wanted
        arrays = [name for name, kind in spec.fields.items() if kind == "array"]
        self._triggers = frozenset(arrays or spec.fields)
        self._never: dict[str, list[str]] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        values = row.values
        if self._triggers.isdisjoint(values):
            return []
        if fixed:
            values = fixed | {name: v for name, v in values.items() if v is not None}
        sample = Sample(row.well, row.case, row.timestamp, b"", values)
        try:
            sample.values = self._spec.convert(values)
            sample.fingerprint = self._spec.fingerprint(sample.values)
        except BadData as error:
            sample.status, sample.reason = "bad_data", str(error)
        if "running" in values and to_running(values["running"]) is False:
            sample.status, sample.reason = "stopped", STOPPED
        if sample.status == "ok" and (ready := prepare(self._spec, sample, self._wanted).prepared):
            self._note_dead(row.well, ready)
        return [sample]

    def _note_dead(self, well: str, ready: Prepared) -> None:
        known = self._never.get(well, ready.missing)
        never = self._never[well] = [name for name in known if name in ready.missing]
        ready.dead = [name for name in ready.missing if name not in never]

    def snapshot(self, well: str) -> bytes:
        return pack(self._never.get(well, list(self._spec.fields)))

    def restore(self, well: str, snapshot: bytes) -> None:
        self._never[well] = unpack(snapshot, list[str])

    def forget(self, well: str) -> None:
        self._never.pop(well, None)
