"""Spectrum and envelope features that hold still when the shaft speed changes.

A long FFT resolves shaft harmonics, which move with speed. Short frames resolve only the
casing's resonances, which stay put, and show how each one's power comes and goes in time.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Feature
from liftwatch.edge_runtime.vibration.waveform import Floats

FINE, COARSE = 128, 32  # Samples a frame.
FINE_BANDS, COARSE_BANDS, ZONES = 48, 12, 4  # Each set spans 3/8 of the rate, inside the passband.
SHORTEST = 2 * FINE  # Three overlapping frames: the fewest in which power can be seen to vary.
PERCENTILES = (10, 50, 90, 100)
MODULATION_EDGES = (0, 1 / 8, 1 / 4, 1 / 2, 1)  # Shares of the envelope's own Nyquist frequency.
FLOOR = np.float32(1e-7)  # 70 dB under the segment's power: lower is rounding, not vibration.
BLOCK = 64  # Segments at a time, so that a long recording's frames never all sit in memory.


def describe(rate: float, length: int) -> list[Feature]:
    """The columns of `measure`. Evidence names a band of the waveform, its shape or its level."""
    zones = _bands((np.arange(0, COARSE_BANDS + 1, COARSE_BANDS // ZONES) + 0.5) * rate / COARSE)
    columns = []
    for frame, count in ((FINE, FINE_BANDS), (COARSE, COARSE_BANDS)):
        bands = _bands((np.arange(count + 1) + 0.5) * rate / frame)
        for kind in ("power", "steadiness"):
            columns += [(f"{kind} {b}", zones[i * ZONES // count]) for i, b in enumerate(bands)]
    measures = [f"envelope p{percent}" for percent in PERCENTILES]
    measures += [f"{b} modulation" for b in _bands(np.array(MODULATION_EDGES) * rate / COARSE)]
    columns += [(f"{kind} {zone}", zone) for zone in zones for kind in [*measures, "periodicity"]]
    lows = (_low_edges(length) - 0.5) * rate / length
    columns += [(f"low power {band}", _bands(lows[[0, -1]])[0]) for band in _bands(lows)]
    columns += [(kind, "shape") for kind in ("kurtosis", "skewness", "crest factor", "form factor")]
    return [Feature(name, f"waveform {part}") for name, part in [*columns, ("level", "level")]]


def measure(shapes: Floats, rms: Floats) -> Floats:
    """One row of features for each unit-RMS segment. Only the last column knows the level."""
    blocks = [_measure(shapes[start : start + BLOCK]) for start in range(0, len(shapes), BLOCK)]
    return np.column_stack([np.concatenate(blocks), np.log(rms)])


def contrast(measured: Floats) -> Floats:
    """How far each segment's spectrum is from flat. A casing's resonances make it so."""
    return np.asarray(measured[:, :FINE_BANDS].std(axis=1))


def dullness(measured: Floats) -> Floats:
    """How far each segment's loudest low band stands above its median band, as a logarithm."""
    return np.asarray(measured[:, : FINE_BANDS // 6].max(axis=1))


def _measure(shapes: Floats) -> Floats:
    fine, coarse = _power(shapes, FINE, FINE_BANDS), _power(shapes, COARSE, COARSE_BANDS)
    zones = coarse.reshape(len(shapes), ZONES, -1, coarse.shape[2]).sum(axis=2)
    power, steadiness = _spectrum(fine)
    wide_power, wide_steadiness = _spectrum(coarse)
    # Against the total, one loud band would lower all the others, and evidence would name those.
    median = np.sort(power, axis=1)[:, FINE_BANDS // 2, None]
    columns = [power - median, steadiness, wide_power - median, wide_steadiness]
    columns += [_envelope(zones), _low(shapes) - median, _shape(shapes)]
    return np.concatenate(columns, axis=1)


def _power(shapes: Floats, frame: int, bands: int) -> Floats:
    """[segment, band, time] from half-overlapping Hann frames."""
    halves = shapes[:, : shapes.shape[1] // (frame // 2) * (frame // 2)]
    halves = halves.reshape(len(shapes), -1, frame // 2)
    frames = np.concatenate([halves[:, :-1], halves[:, 1:]], axis=2)
    # One small product a segment: faster than as many tiny FFTs, and the same in any batch.
    parts = np.square(fourier_basis(frame, bands) @ frames.transpose(0, 2, 1))
    return np.asarray(parts[:, :bands] + parts[:, bands:] + FLOOR)


@lru_cache
def fourier_basis(frame: int, bands: int) -> Floats:
    angles = 2 * np.pi * np.outer(np.arange(1, bands + 1), np.arange(frame)) / frame
    return np.asarray(np.vstack([np.cos(angles), np.sin(angles)]) * _hann(frame), np.float32)


def _spectrum(power: Floats) -> tuple[Floats, Floats]:
    """Steadiness, the geometric mean over the arithmetic, is 0 for a tone and low for impacts."""
    mean = np.log(power.mean(axis=2))
    return mean, np.log(power).mean(axis=2) - mean


def _envelope(zones: Floats) -> Floats:
    """How deep each zone's bursts are, how fast they come, and how regularly."""
    steps = zones.shape[2]
    relative = zones / zones.mean(axis=2, keepdims=True)
    depth = np.sort(relative, axis=2)[:, :, [(steps - 1) * p // 100 for p in PERCENTILES]]
    spectrum = np.fft.rfft(np.sqrt(relative), norm="forward")[:, :, 1:]
    lines = np.square(spectrum.real) + np.square(spectrum.imag) + FLOOR
    starts = [round(edge * lines.shape[2]) for edge in MODULATION_EDGES[:-1]]
    modulation = np.add.reduceat(lines, starts, axis=2)
    periodicity = lines.max(axis=2, keepdims=True) / lines.sum(axis=2, keepdims=True)
    measures = np.concatenate([depth, modulation, periodicity], axis=2)
    return np.asarray(np.log(measures).reshape(len(zones), -1), np.float32)


def _low(shapes: Floats) -> Floats:
    """Octaves below what a short frame resolves, where the shaft's first orders lie."""
    length = shapes.shape[1]
    edges = _low_edges(length)
    lines = np.fft.rfft(shapes * _hann(length), norm="forward")[:, : edges[-1]]
    octaves = np.add.reduceat(np.square(np.abs(lines)), edges[:-1], axis=1)
    return np.asarray(np.log(octaves + FLOOR))


def _low_edges(length: int) -> Array:
    return 2 ** np.arange((2 * length // FINE).bit_length())


@lru_cache
def _hann(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def _shape(shapes: Floats) -> Floats:
    size, squares = np.abs(shapes), np.square(shapes)
    kurtosis, skewness = np.square(squares).mean(axis=1), (squares * shapes).mean(axis=1)
    crest, form = size.max(axis=1), 1 / size.mean(axis=1)
    return np.column_stack([np.log(kurtosis), skewness, np.log(crest), np.log(form)])


def _bands(edges: Array) -> list[str]:
    return [f"{low:.0f}-{high:.0f} Hz" for low, high in pairwise(edges)]
