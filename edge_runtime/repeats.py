"""A controller that has stopped measuring goes on sending its last card or waveform."""

import zlib

import msgspec

from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row, Values
from liftwatch.edge_runtime.sampler import Sample, Sampler

# No two recordings are equal, but a poller may be faster than the controller that it reads.
STALE_ROWS, STALE_AFTER = 10, 3_600_000
STALE = "the same recording has been sent for over an hour; check the controller"


class Repeat(msgspec.Struct, array_like=True):
    checksum: int
    since: int
    rows: int = 0


class RepeatWatch:
    """Makes the answer to a stale recording `unsure`, until another recording arrives."""

    def __init__(self, inner: Sampler) -> None:
        self._inner = inner
        self._wells: dict[str, Repeat] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        samples = self._inner.feed(row, fixed)
        for sample in samples:
            if sample.prepared and self._is_stale(sample):
                sample.prepared.doubt = STALE
        return samples

    def _is_stale(self, sample: Sample) -> bool:
        if sample.timestamp is None:
            return False
        checksum, repeat = zlib.crc32(sample.fingerprint), self._wells.get(sample.well)
        if not repeat or repeat.checksum != checksum:
            repeat = self._wells[sample.well] = Repeat(checksum, sample.timestamp)
        repeat.rows += 1
        return repeat.rows > STALE_ROWS and abs(sample.timestamp - repeat.since) > STALE_AFTER

    def snapshot(self, well: str) -> bytes:
        return pack((self._inner.snapshot(well), self._wells.get(well)))

    def restore(self, well: str, snapshot: bytes) -> None:
        inner, repeat = unpack(snapshot, tuple[bytes, Repeat | None])
        self._inner.restore(well, inner)
        if repeat:
            self._wells[well] = repeat

    def forget(self, well: str) -> None:
        self._inner.forget(well)
        self._wells.pop(well, None)
