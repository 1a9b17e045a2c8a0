"""A `waveform` and its `sample_rate` become segments: their features, and their samples."""

from collections.abc import Collection

import numpy as np

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.repeats import RepeatWatch
from liftwatch.edge_runtime.rows import Values
from liftwatch.edge_runtime.sampler import RowSampler, Sampler
from liftwatch.edge_runtime.spec import Feature, Kind, Prepared, Spec
from liftwatch.edge_runtime.vibration import features, waveform

FIELDS: dict[str, Kind] = {"waveform": "array", "sample_rate": "number"}
# Speed and mounting move the level by a few times. Ten times is other units or a new kind of
# trouble, and a hundredth of the quietest running pump is no pump at all.
UNFAMILIAR, SILENT = 10, 100
FLAT = 0.6  # Amplifier noise has under half the contrast of the flattest real spectra seen.
MUFFLED = 1.0  # 4 dB. A loose sensor loses the high bands, where faults are heard.


class VibrationSpec(Spec, kw_only=True):
    sample_rate: float
    length: int  # samples in a segment
    quietest: float  # RMS of the training segments, in the waveform's own units
    loudest: float
    flattest: float = 0.0  # the least contrast among the training spectra
    dullest: float = 20.0  # their greatest dullness; no spectrum reaches the default

    def features(self) -> list[Feature]:
        return features.describe(self.sample_rate, self.length)

    def prepare(self, values: Values, wanted: Collection[str]) -> Prepared:
        if values["waveform"] is None:
            raise BadData("waveform is missing")
        if not values["sample_rate"] > 0:
            raise BadData(
                "sample_rate is missing or not a positive number; send it with the waveform, "
                "or set it among the well's fixed values"
            )
        shapes, rms = waveform.segments(
            values["waveform"],
            values["sample_rate"],
            self.sample_rate,
            self.length,
            self.quietest / SILENT,
        )
        # The level is held to the range seen, so that other units cannot swamp the shape.
        measured = features.measure(shapes, np.clip(rms, self.quietest, self.loudest))
        tensors = {"features": measured} | ({"waveform": shapes} if "waveform" in wanted else {})
        return Prepared(tensors, doubt=self._doubt(float(rms.mean()), measured))

    def sampler(self, wanted: Collection[str] = (), lateness: int = 0) -> Sampler:
        return RepeatWatch(RowSampler(self, wanted))

    def as_probe(self, values: Values) -> Values:
        """Two overlapping segments exercise everything that a long recording does."""
        samples = round(1.5 * self.length * values["sample_rate"] / self.sample_rate)
        return values | {"waveform": values["waveform"][:samples].copy()}

    def _doubt(self, rms: float, measured: waveform.Floats) -> str | None:
        if not self.quietest / UNFAMILIAR <= rms <= self.loudest * UNFAMILIAR:
            return (
                f"the waveform's RMS is {rms:.3g}, where the training data had {self.quietest:.3g} "
                f"to {self.loudest:.3g}; check its units and the sensor"
            )
        if features.contrast(measured).mean() < FLAT * self.flattest:
            return "the waveform is plain noise; check that the sensor is on the casing"
        if features.dullness(measured).mean() > self.dullest + MUFFLED:
            return "the waveform is muffled, or mostly hum; check the sensor's mounting and cable"
        return None


SPEC = VibrationSpec
