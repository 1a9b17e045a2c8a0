"""Judging each well against its own beginnings, for any task.

A baseline is the median and spread of a well's features over its first weeks. After that it is
frozen, so that a slow fault cannot drag it along. A workover starts it again.
"""

import functools
from collections.abc import Collection

import msgspec
import numpy as np

from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Array, Row, Values, to_running
from liftwatch.edge_runtime.sampler import Sample, Sampler
from liftwatch.edge_runtime.spec import Feature, Prepared, Region, Spec

_KEY = "\0baseline"  # among a sample's values, where no column's name can collide with it
_HOUR = 3_600_000
USABLE = 8  # samples; with fewer, answers are `unsure`
_QUICK, _SETTLED, _MOST = 16, 32, 64
_SPACING = 7 * _HOUR  # between samples after the quick ones, so that they span a fortnight
_LEARNING = 14 * 24 * _HOUR
WORKOVER = 48 * _HOUR  # No pump is pulled and run again in less.


class Baseline(msgspec.Struct):
    samples: list[np.ndarray] = []  # dropped once it is frozen
    fingerprints: list[bytes] = []
    began: int | None = None
    latest: int | None = None
    summary: np.ndarray | None = None  # [2, features]: median and deviation
    count: int = 0
    stopped_at: int | None = None
    renewed_at: int = -1

    def learn(self, sample: Sample, features: Array) -> None:
        time, frozen = sample.timestamp, self.count and not self.samples
        if frozen or sample.fingerprint in self.fingerprints:
            return
        if time is not None:
            if time < self.renewed_at or (
                self.count >= _QUICK and abs(time - (self.latest or 0)) < _SPACING
            ):
                return
            self.began, self.latest = time if self.began is None else self.began, time
        self.samples.append(features.mean(0))
        self.fingerprints.append(sample.fingerprint)
        self.count += 1
        self.summary = _summary(np.array(self.samples))
        aged = time is not None and time - (self.began or 0) >= _LEARNING
        if self.count >= (_SETTLED if aged else _MOST):
            self.samples, self.fingerprints = [], []

    def is_workover(self, row: Row) -> bool:
        """The row says so, or the pump starts after a long stop. A repeat of either is not one."""
        time = row.timestamp
        if time is not None and time <= self.renewed_at:
            return False
        if to_running(row.values.get("workover")):
            return True
        running = to_running(row.values.get("running"))
        if time is None or running is None:
            return False
        if self.stopped_at is None:
            self.stopped_at = None if running else time
        elif running and time > self.stopped_at:
            stopped_at, self.stopped_at = self.stopped_at, None
            return time - stopped_at >= WORKOVER
        return False


def _summary(samples: Array) -> Array:
    """Each column's median and robust deviation; NaN where it has too few values."""
    counts = (samples == samples).sum(0)
    ranks = (np.array([[0.16], [0.5], [0.84]]) * (counts - 1)).round().astype(int)
    low, median, high = np.take_along_axis(np.sort(samples, 0), ranks, 0)
    return np.where(2 * counts >= len(samples), [median, (high - low) / 2], np.nan)


class Relative(Spec, kw_only=True):
    """`inner`, with each feature followed by its distance from the well's baseline."""

    inner: Spec

    def features(self) -> list[Feature]:
        own = self.inner.features()
        kinds = ("from its baseline", "relative to its baseline")
        return own + [Feature(f"{name} {kind}", source) for kind in kinds for name, source in own]

    def regions(self) -> dict[str, Region]:
        offsets = self._width * np.arange(3)[:, None]
        return {
            source: region | {"features": ((region["features"][0] + offsets).ravel(),)}
            for source, region in self.inner.regions().items()
        }

    def optional(self) -> list[str]:
        return self.inner.optional()

    def without(self, values: Values, field: str) -> Values:
        return self.inner.without(values, field)

    def as_probe(self, values: Values) -> Values:
        return self.inner.as_probe(values) | {_KEY: values[_KEY]}

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        return self.extend(self.inner.prepare(values, wanted), values[_KEY])

    def extend(self, ready: Prepared, summary: Array | None) -> Prepared:
        x = ready.tensors["features"]
        centre, spread = np.full((2, self._width), np.nan) if summary is None else summary
        gap = x - centre
        # The other terms keep the ratio tame where a feature's usual value is near zero.
        ratio = gap / (np.abs(centre) + spread + 0.01 * np.abs(gap) + 1e-30)
        ready.tensors["features"] = np.hstack([x, gap, ratio]).astype(np.float32)
        return ready

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return BaselineSampler(self, self.inner.sampler(wanted, lateness))

    @functools.cached_property
    def _width(self) -> int:
        return len(self.inner.features())


def pipeline(spec: Spec) -> Spec:
    """What turns rows into a model's tensors: the task's spec, under baselines if it asks."""
    if not spec.own_baseline:
        return spec
    return Relative(fields=spec.fields, left_out=spec.left_out, inner=spec)


class BaselineSampler:
    def __init__(self, spec: Relative, inner: Sampler) -> None:
        self._spec, self._inner = spec, inner
        self._wells: dict[str, Baseline] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        baseline = self._wells.get(row.well)
        if baseline and baseline.is_workover(row):
            self._inner.forget(row.well)
            baseline = self._wells[row.well] = Baseline(renewed_at=row.timestamp or -1)
        samples = self._inner.feed(row, fixed)
        for sample in samples:
            if ready := sample.prepared:
                baseline = baseline or self._wells.setdefault(row.well, Baseline())
                baseline.learn(sample, ready.tensors["features"])
                sample.values = sample.values | {_KEY: baseline.summary}
                self._spec.extend(ready, baseline.summary)
                if baseline.count < USABLE:
                    ready.doubt = ready.doubt or "this well's baseline is still being learned"
        return samples

    def snapshot(self, well: str) -> bytes:
        return pack((self._inner.snapshot(well), self._wells.get(well)))

    def restore(self, well: str, snapshot: bytes) -> None:
        inner, baseline = unpack(snapshot, tuple[bytes, Baseline | None])
        self._inner.restore(well, inner)
        if baseline:
            self._wells[well] = baseline

    def forget(self, well: str) -> None:
        self._inner.forget(well)
        self._wells.pop(well, None)
