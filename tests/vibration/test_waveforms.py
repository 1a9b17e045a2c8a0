"""Preprocessing: what is refused, how a recording is cut, and that its rate does not matter."""

import base64

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.vibration.spec import FIELDS, VibrationSpec

SPEC = VibrationSpec(fields=FIELDS, sample_rate=5120, length=1024, quietest=0.1, loudest=3)
NAMES = [feature.name for feature in SPEC.features()]
NOISE = np.random.default_rng(0).normal(size=5120).astype(np.float32)


def prepare(waveform, rate=5120):
    return SPEC.prepare(SPEC.convert({"waveform": waveform, "sample_rate": rate}), ["waveform"])


def features(waveform, rate=5120):
    return prepare(waveform, rate).tensors["features"]


def tone(hertz, rate=5120):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate)


def spoiled(where, value):
    waveform = NOISE.copy()
    waveform[where] = value
    return waveform


@pytest.mark.parametrize(
    ("waveform", "rate", "reason"),
    [
        (np.zeros(5120), 5120, "silent"),
        (np.full(5120, 3.3), 5120, "silent"),
        (NOISE * 1e-5, 5120, "silent"),
        (np.sign(NOISE) + 2048, 5120, "silent"),
        (spoiled(slice(1500, None), 0), 5120, "silent, or drops out"),
        (NOISE.clip(-2, 2), 5120, "clipped: 4.[0-9]%"),
        (NOISE.clip(None, 2.5), 5120, "clipped"),
        ((NOISE * 15000).clip(-32768, 32767).astype(np.int16), 5120, "clipped"),
        (NOISE[:1023], 5120, "too short: 1023 samples, where the model needs 1024"),
        (NOISE[:2000], 10240, "too short: 2000 samples, where the model needs 2048"),
        ([], 5120, "too short"),
        (NOISE, 1e19, "too short"),
        (spoiled(7, np.nan), 5120, "non-finite samples, the first at index 7"),
        (spoiled(9, -np.inf), 5120, "non-finite"),
        ([*NOISE.tolist(), None], 5120, "non-finite"),
        (NOISE, 4000, "record at 5120 Hz or more"),
        (NOISE, None, "sample_rate is missing"),
        (NOISE, -5120, "sample_rate is missing"),
        (None, 5120, "waveform is missing"),
    ],
)
def test_unusable_waveforms_are_refused_with_the_reason(waveform, rate, reason):
    with pytest.raises(BadData, match=reason):
        prepare(waveform, rate)


@pytest.mark.parametrize(
    "waveform",
    [tone(320), tone(50), np.round(4 * tone(20)), np.round(2 * NOISE), NOISE + 1000],
    ids=["tone in step with the clock", "tone", "coarse tone", "coarse noise", "offset"],
)
def test_repeated_extremes_alone_are_not_clipping(waveform):
    assert np.isfinite(features(waveform)).all()


def test_a_brief_dropout_costs_only_its_segment():
    assert np.array_equal(features(spoiled(slice(0, 100), 0)), features(NOISE)[1:])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(samples=st.integers(1024, 5120), where=st.floats(0, 1))
def test_segments_cover_every_sample(samples, where):
    knocked = spoiled(int(where * (samples - 1)), 100)[:samples]
    segments = prepare(knocked).tensors["waveform"]
    assert segments.shape == (-(-samples // 1024), 1024)
    assert np.abs(segments).max() > 10


@settings(max_examples=40, derandomize=True, deadline=None)
@given(length=st.integers(256, 5000), scale=st.sampled_from([1e-2, 1, 1e6, 1e30]))
def test_every_segment_length_and_scale_gives_finite_named_features(length, scale):
    spec = VibrationSpec(fields=FIELDS, sample_rate=5120, length=length, quietest=0.1, loudest=3)
    values = {"waveform": NOISE * np.float32(scale), "sample_rate": 5120}
    found = spec.prepare(values, ()).tensors["features"]
    assert found.dtype == np.float32
    assert found.shape[1] == len({feature.name for feature in spec.features()})
    assert np.isfinite(found).all()


def test_a_long_recording_gives_each_segment_the_same_features():
    assert np.array_equal(features(np.tile(NOISE, 30))[-5:], features(NOISE))


@pytest.mark.parametrize("rate", [8000, 10240, 25600, 44100])
def test_a_faster_recording_gives_the_same_features(rate):
    faster = signal.resample(NOISE, rate)
    # Sampled naively, this tone would fold onto 1,320 Hz.
    gap = features(faster + 3 * tone(3800, rate), rate) - features(NOISE)
    assert np.abs(gap[:, :48]).max() < 0.1
    assert np.abs(gap).mean() < 0.02


def test_the_recorders_own_filter_is_out_of_sight():
    spectrum = np.fft.rfft(NOISE)
    spectrum[2200:] *= np.geomspace(1, 1e-3, len(spectrum) - 2200)
    assert np.abs(features(np.fft.irfft(spectrum)) - features(NOISE)).mean() < 0.02


def test_features_agree_with_scipy():
    tensors = prepare(NOISE + 3 * tone(1000)).tensors
    segment, found = tensors["waveform"][0], dict(zip(NAMES, tensors["features"][0], strict=True))
    power = signal.welch(segment, nperseg=128, detrend=False, scaling="spectrum")[1][1:49]
    assert tensors["features"][0, :48] == pytest.approx(
        np.log(power / np.sort(power)[24]), abs=1e-3
    )
    assert NAMES[tensors["features"][0, :48].argmax()] == "power 980-1020 Hz"
    assert found["kurtosis"] == pytest.approx(np.log(stats.kurtosis(segment) + 3), abs=1e-4)
    assert found["steadiness 980-1020 Hz"] > -0.05 > found["steadiness 420-460 Hz"]


def test_the_envelope_shows_how_fast_a_band_is_modulated():
    found = features(tone(1300) * (1 + 0.8 * tone(60)) + 0.1 * NOISE)[0]
    modulation = {n: v for n, v in zip(NAMES, found, strict=True) if "modulation" in n}
    assert max(modulation, key=modulation.get) == "40-80 Hz modulation 1040-1520 Hz"


def test_base64_samples_equal_a_json_array():
    counts = (NOISE * 4000).astype("<i2")
    packed = {"dtype": "int16", "data": base64.b64encode(counts.tobytes()).decode()}
    assert np.array_equal(features(packed), features(counts.tolist()))
    assert np.array_equal(features(base64.b64encode(NOISE.tobytes()).decode()), features(NOISE))


def test_other_units_raise_a_doubt_and_leave_the_shape():
    assert prepare(NOISE).doubt is None
    assert "check its units" in prepare(NOISE * 32768).doubt
    assert features(NOISE * 32768)[:, :-1] == pytest.approx(features(NOISE)[:, :-1], abs=1e-5)
    assert features(NOISE * 32768)[:, -1] == pytest.approx(np.log(SPEC.loudest))
