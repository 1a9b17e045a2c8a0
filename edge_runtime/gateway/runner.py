"""One model at work on a gateway's wells. Whatever goes wrong in it stays in it."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.rows import Array, Row, Values
from liftwatch.edge_runtime.sampler import Sample

log = logging.getLogger("liftwatch")
Result = tuple[Sample, Diagnosis]

# The settings that shape a sampler's snapshot. Retraining changes others, such as a gauge's limits,
# and must not cost a well its baseline or its month of past levels.
_GRID = ("period", "window", "stride")
_DRIFT_MEMORY = 1000  # inputs: ten from each of a hundred wells
_DRIFT_SHOWN = 5
_DRIFT_FOLDED_AT = 256


class Drift(msgspec.Struct):
    """A fading mean of each feature, in the training data's scale."""

    sums: np.ndarray
    counts: np.ndarray

    def add(self, scaled: Array) -> None:
        present = np.isfinite(scaled)
        fade = np.exp(-len(scaled) / _DRIFT_MEMORY)
        self.sums = fade * self.sums + np.where(present, scaled, 0).sum(0)
        self.counts = fade * self.counts + present.sum(0)


class Runner:
    def __init__(self, model: Model, lateness: int) -> None:
        self.model, self.sampler = model, model.sampler(lateness)
        self.failures, self.failure = 0, ""
        given = model.manifest.preprocessing
        layout = [model.spec.fields, model.pipeline.features(), *map(given.get, _GRID)]
        self.shape = hashlib.sha256(msgspec.json.encode(layout)).hexdigest()[:16]
        period, window, stride = (given.get(key, 0) for key in _GRID)
        self.window: int = window * period  # milliseconds; 0 where each row is diagnosed alone
        self.needs_history = bool(window or model.spec.own_baseline)
        # Four bytes a reading, for the open window and the one that backfill may reopen.
        self.bytes_a_well: int = 4 * (2 * window + stride) * (len(model.spec.fields) + 1)
        width = len(model.reference.centre)
        self._drift = Drift(np.zeros(width), np.zeros(width))
        self._features: list[Array] = []
        # Inputs prepared from arrays can take a megabyte each.
        self._batch = 16 if "array" in model.spec.fields.values() else 256

    def run(self, wells: Iterable[tuple[Sequence[Row], Values]]) -> Iterator[Result]:
        """Diagnose each well's rows, given with its fixed settings."""
        samples: list[Sample] = []
        feed = self.sampler.feed
        for rows, fixed in wells:
            for row in rows:
                try:
                    samples += feed(row, fixed)
                except Exception as error:
                    self.fail(row.well, error)
                if len(samples) >= self._batch:
                    yield from self._diagnose(samples)
                    samples = []
        if samples:
            yield from self._diagnose(samples)

    def snapshot(self, well: str) -> bytes | None:
        try:
            return self.sampler.snapshot(well)
        except Exception as error:
            self.fail(well, error)
            return None

    def restore(self, well: str, snapshot: bytes) -> bool:
        try:
            self.sampler.restore(well, snapshot)
        except Exception:  # The caller falls back on the history.
            self.sampler.forget(well)
            return False
        return True

    def refill(self, rows: Iterable[Row], fixed: Values) -> None:
        """Rebuild a well's windows from its history, and diagnose nothing."""
        for row in rows:
            try:
                self.sampler.feed(row, fixed)
            except Exception as error:
                self.fail(row.well, error)

    def _diagnose(self, samples: list[Sample]) -> list[Result]:
        try:
            diagnoses = self.model.diagnose(samples)
        except Exception as error:
            if len(samples) > 1:  # Batching must not decide which wells get an answer.
                return [result for sample in samples for result in self._diagnose([sample])]
            self.fail(samples[0].well, error)
            return []
        self.failure = ""
        self._features += [s.prepared.tensors["features"][:1] for s in samples if s.prepared]
        if len(self._features) >= _DRIFT_FOLDED_AT:
            self._fold()
        return list(zip(samples, diagnoses, strict=True))

    def fail(self, well: str, error: Exception) -> None:
        if not self.failures:
            log.error("%s failed on %r", self.model.manifest.name, well, exc_info=error)
        self.failures += 1
        self.failure = f"it failed on an input: {error!r:.200}"

    def _fold(self) -> None:
        if self._features:
            self._drift.add(self.model.reference.scale(np.concatenate(self._features)))
            self._features = []

    @property
    def drift(self) -> Drift:
        self._fold()
        return self._drift

    @drift.setter
    def drift(self, saved: Drift) -> None:
        self._drift = saved

    def worst_drift(self) -> dict[str, float]:
        """The sources that have moved most, each by its furthest feature."""
        drift, features = self.drift, self.model.pipeline.features()
        shifts = np.sinh(drift.sums / np.maximum(drift.counts, 1e-9))
        worst: dict[str, float] = {}
        for index in np.argsort(-np.abs(shifts)):
            if drift.counts[index] and len(worst) < _DRIFT_SHOWN:
                worst.setdefault(features[index].source, round(float(shifts[index]), 1))
        return worst
