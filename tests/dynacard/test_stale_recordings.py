"""A controller that keeps sending its last card, or its last waveform."""

import numpy as np
import pytest

from liftwatch.edge_runtime.repeats import STALE
from liftwatch.edge_runtime.rows import Row
from liftwatch.edge_runtime.vibration.spec import FIELDS, VibrationSpec


@pytest.fixture(params=["card", "waveform"])
def feed(request, card_spec, card):
    """Gives a row's doubt. The sampler restarts from its snapshot before every row."""
    spec, values, name = card_spec, card, "load"
    if request.param == "waveform":
        spec = VibrationSpec(fields=FIELDS, sample_rate=5120, length=256, quietest=1, loudest=1)
        noise = np.random.default_rng(0).normal(size=256)
        values, name = {"waveform": noise, "sample_rate": 5120}, "waveform"
    saved = [spec.sampler().snapshot("W1")]

    def doubt(minute, gain=1.0):
        sampler = spec.sampler()
        sampler.restore("W1", saved[-1])
        [sample] = sampler.feed(Row("W1", minute * 60_000, values | {name: values[name] * gain}))
        saved.append(sampler.snapshot("W1"))
        return sample.prepared.doubt

    return doubt


def test_a_recording_is_stale_after_an_hour_and_until_the_next(feed):
    assert [feed(minute) for minute in range(0, 75, 5)] == [None] * 13 + [STALE] * 2
    assert feed(75, gain=1.01) is None


def test_a_few_repeats_are_not_stale_however_far_apart(feed):
    assert not any(feed(hour * 60) for hour in range(10))
