"""Judging each well against its own beginnings, for any task.

A baseline is the median and spread of a well's features over its first weeks. After that it is
frozen, so that a slow fault cannot drag it along. A workover starts it again.
"""

import functools
from collections.abc import Collection

import msgspec
import numpy as np

from liftwatch.edge_runtime import workover
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Array, Row, Values
from liftwatch.edge_runtime.sampler import Sample, Sampler
from liftwatch.edge_runtime.spec import Feature, Prepared, Region, Spec
from liftwatch.edge_runtime.workover import Downtime

_KEY = "\0baseline"  # among a sample's values, where no column's name can collide with it
_HOUR = 3_600_000
USABLE = 8  # samples; with fewer, answers are `unsure`
_QUICK, _SETTLED, _MOST = 16, 32, 64
_SPACING = 7 * _HOUR  # between samples after the quick ones, so that they span a fortnight
_LEARNING = 14 * 24 * _HOUR


class Baseline(msgspec.Struct):
    """Learned in rounds: the first, and one more whenever a gauge appears that had been absent."""

    summary: np.ndarray  # [2, features]: median and deviation, NaN where unknown
    frozen: np.ndarray  # [features]
    downtime: Downtime = msgspec.field(default_factory=Downtime)
    samples: list[np.ndarray] = []  # of this round
    fingerprints: list[bytes] = []
    times: list[int] = []

    @classmethod
    def empty(cls, width: int) -> "Baseline":
        return cls(np.full((2, width), np.nan), np.zeros(width, bool))

    def learn(self, sample: Sample, features: Array) -> None:
        time, count = sample.timestamp, len(self.samples)
        if (self.frozen | (features != features)).all() or sample.fingerprint in self.fingerprints:
            return
        if time is not None:
            if count >= _QUICK and self.times and abs(time - self.times[-1]) < _SPACING:
                return
            self.times.append(time)
        self.samples.append(features)
        self.fingerprints.append(sample.fingerprint)
        self.summary = np.where(self.frozen, self.summary, _summary(np.array(self.samples)))
        aged = self.times and self.times[-1] - self.times[0] >= _LEARNING
        if count + 1 >= (_SETTLED if aged else _MOST):
            self.frozen = ~np.isnan(self.summary[0])
            self.samples, self.fingerprints, self.times = [], [], []

    def is_new_pump(self, time: int, features: Array) -> bool:
        centre, spread = self.summary
        scale = spread + 0.01 * np.abs(centre) + 1e-30
        return self.downtime.is_new_pump(time, features, centre, scale)

    def doubt(self) -> str | None:
        if len(self.samples) < USABLE and not self.frozen.any():
            return "this well's baseline is still being learned"
        return workover.DOUBT if self.downtime.after else None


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

    def extend(self, ready: Prepared, summary: Array) -> Prepared:
        x = ready.tensors["features"]
        centre, spread = summary
        gap = x - centre
        # The other terms keep the ratio tame where a feature's usual value is near zero.
        ratio = gap / (np.abs(centre) + spread + 0.01 * np.abs(gap) + 1e-30)
        ready.tensors["features"] = np.hstack([x, gap, ratio]).astype(np.float32)
        return ready

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return workover.Declared(BaselineSampler(self, self.inner.sampler(wanted, lateness)))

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
        self._spec, self.inner = spec, inner
        self._wells: dict[str, Baseline] = {}

    def feed(self, row: Row, fixed: Values | None = None) -> list[Sample]:
        samples = self.inner.feed(row, fixed)
        for sample in samples:
            if sample.prepared:
                self._relate(sample, sample.prepared)
            elif sample.status == "stopped" and sample.timestamp and row.well in self._wells:
                self._wells[row.well].downtime.stopped(sample.timestamp)
        return samples

    def _relate(self, sample: Sample, ready: Prepared) -> None:
        features, time = ready.tensors["features"].mean(0), sample.timestamp
        baseline = self._wells.get(sample.well)
        if not baseline or (time is not None and baseline.is_new_pump(time, features)):
            baseline = self._wells[sample.well] = Baseline.empty(len(features))
        baseline.learn(sample, features)
        sample.values = sample.values | {_KEY: baseline.summary}
        self._spec.extend(ready, baseline.summary)
        ready.doubt = ready.doubt or baseline.doubt()

    def snapshot(self, well: str) -> bytes:
        return pack((self.inner.snapshot(well), self._wells.get(well)))

    def restore(self, well: str, snapshot: bytes) -> None:
        inner, baseline = unpack(snapshot, tuple[bytes, Baseline | None])
        self.inner.restore(well, inner)
        if baseline:
            self._wells[well] = baseline

    def forget(self, well: str) -> None:
        self.inner.forget(well)
        self._wells.pop(well, None)
