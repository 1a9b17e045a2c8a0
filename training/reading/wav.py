"""A WAV file as one row."""

import struct
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array


def read_wav(path: Path, channel: int | None = None) -> pl.DataFrame:
    """`waveform` and `sample_rate`. Full scale is 1 at every bit depth; channels count from 1."""
    from scipy.io import wavfile  # SciPy is slow to import, and only WAV files need it.

    try:
        with warnings.catch_warnings():
            # It warns of recorders' own chunks, and of a file that ends early: both leave
            # good samples.
            warnings.simplefilter("ignore", wavfile.WavFileWarning)
            rate, samples = wavfile.read(path)
    # A header without a data chunk, or with zero channels, fails in these last two ways.
    except (OSError, ValueError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        raise InputError(
            f"{path}: cannot be read as a WAV file ({error}); save it as uncompressed PCM or float"
        ) from None
    waveform = _full_scale(_one_channel(path, samples, channel))
    return pl.DataFrame({"waveform": pl.Series(waveform).implode(), "sample_rate": [float(rate)]})


def _one_channel(path: Path, samples: Array, channel: int | None) -> Array:
    channels = np.atleast_2d(samples.T)
    if channel is None and all(np.array_equal(channels[0], other) for other in channels[1:]):
        channel = 1  # Mono, or mono saved as stereo.
    if channel is None or not 1 <= channel <= len(channels):
        raise InputError(
            f"{path}: has {len(channels)} channel(s); choose the sensor's with --channel, "
            f"from 1 to {len(channels)}"
        )
    return np.asarray(channels[channel - 1])


def _full_scale(samples: Array) -> Array:
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    half = 2.0 ** (8 * samples.itemsize - 1)
    offset = half if samples.dtype.kind == "u" else 0  # 8-bit WAV alone is unsigned.
    return ((samples - offset) / half).astype(np.float32)
