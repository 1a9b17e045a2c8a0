"""Check a recording, cut it into segments, and bring them to the model's rate and band."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.errors import BadData

Floats = NDArray[np.float32]

# Recorders are flat to rate / 2.56; above that lies their own anti-alias filter. Models see only
# the flat band, so a resampled recording looks like one made at the model's rate.
PASSBAND, STOPBAND = 0.39, 0.45
RATE_TOLERANCE = 0.01  # Some recorders report their measured clock, a little under nominal.
FEWEST_LEVELS = 5  # A converter with nothing plugged in flickers over its lowest two bits.
CLIPPED_SHARE = 0.002
# A slow, coarsely stored sine spends at most 1 / (sqrt(2) - 1) = 2.4 times as long on its top
# level as on the next. A signal against the rail piles up far more.
CLIPPED_PILE, CLIPPED_FEWEST = 3, 6
DROPOUT = 32  # Vibration never holds one value for this many samples.


def check(waveform: Floats) -> None:
    """Refuse what no model should be asked about."""
    broken = np.flatnonzero(~np.isfinite(waveform))
    if len(broken):
        raise BadData(
            f"waveform has {len(broken)} missing or non-finite samples, "
            f"the first at index {broken[0]}"
        )
    counts = np.unique(waveform, return_counts=True)[1]
    if len(counts) < FEWEST_LEVELS:
        raise BadData(
            f"waveform is silent or wholly clipped: it takes only {len(counts)} distinct "
            "value(s); check the sensor, its cable and its range"
        )
    rails = (counts[0], counts[1]), (counts[-1], counts[-2])
    clipped = sum(int(rail) for rail, inside in rails if rail > CLIPPED_PILE * inside)
    if clipped >= max(CLIPPED_FEWEST, CLIPPED_SHARE * len(waveform)):
        raise BadData(
            f"waveform is clipped: {clipped / len(waveform):.1%} of its samples sit at the limit; "
            "widen the sensor's range"
        )


def segments(
    waveform: Floats, rate: float, model_rate: float, length: int, silence: float
) -> tuple[Floats, Floats]:
    """Unit-RMS segments of `length` samples at `model_rate`, and the RMS that each had."""
    if rate < model_rate * (1 - RATE_TOLERANCE):
        raise BadData(
            f"sample_rate {rate:g} Hz lacks frequencies that the model learned from; "
            f"record at {model_rate:g} Hz or more"
        )
    span = round(length * rate / model_rate)
    if len(waveform) < span:
        raise BadData(
            f"waveform is too short: {len(waveform)} samples, where the model needs {span} "
            f"at {rate:g} Hz"
        )
    check(waveform)
    pieces = _cut(waveform, span)
    shapes, rms = band_limit(pieces, length)
    alive = (rms > silence) & ~_has_dropout(pieces)
    if alive.mean() <= 0.5:
        raise BadData(
            f"waveform is silent, or drops out, in {(~alive).sum()} of its {len(alive)} segments; "
            "check the sensor, its cable and its units"
        )
    return shapes[alive], rms[alive]


def band_limit(pieces: Floats, length: int) -> tuple[Floats, Floats]:
    """Resample each row to `length` samples, without its offset or anything above the passband."""
    spectrum = np.fft.rfft(pieces.astype(np.float64), norm="forward")
    gain = _gain(length)
    kept = np.fft.irfft(
        spectrum[:, : len(gain)] * gain[: spectrum.shape[1]], length, norm="forward"
    )
    rms = np.sqrt(np.einsum("ij,ij->i", kept, kept) / length)
    kept /= np.maximum(rms, np.finfo(np.float64).tiny)[:, None]
    return kept.astype(np.float32), rms.astype(np.float32)


def _cut(waveform: Floats, span: int) -> Floats:
    """Segments overlap just enough to cover every sample."""
    count = -(-len(waveform) // span)
    starts = np.arange(count) * (len(waveform) - span) // max(count - 1, 1)
    return np.stack([waveform[start : start + span] for start in starts])


def _has_dropout(pieces: Floats) -> NDArray[np.bool_]:
    blocks = pieces[:, : pieces.shape[1] // DROPOUT * DROPOUT].reshape(len(pieces), -1, DROPOUT)
    return np.asarray((blocks == blocks[:, :, :1]).all(axis=2).any(axis=1))


@lru_cache(maxsize=16)
def _gain(length: int) -> NDArray[np.float64]:
    """A raised-cosine edge rings for a few samples, where a sharp one rings for hundreds."""
    cycles = np.arange(int(STOPBAND * length) + 1) / length
    edge = np.clip((cycles - PASSBAND) / (STOPBAND - PASSBAND), 0, 1)
    return np.where(cycles > 0, np.cos(edge * np.pi / 2) ** 2, 0.0)
