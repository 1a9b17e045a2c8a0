"""MCRNet's cleaning of one channel, and its autocorrelation."""

import numpy as np

from liftwatch.edge_runtime.rows import Array

_WAVELET, _LEVELS = "db4", 5
_BOX_CELLS = 60  # the stretch that one box plot judges
_MAD_TO_SIGMA = 1 / 0.6745


def fill_gaps(x: Array) -> Array:
    """Straight lines between readings; the ends hold. One NaN would spread under the wavelet."""
    known = x == x
    if known.all():
        return x
    return np.asarray(np.interp(np.arange(len(x)), np.flatnonzero(known), x[known]))


def remove_outliers(x: Array) -> Array:
    """Refill what lies over 1.5 interquartile ranges outside the box of its own stretch."""
    size = min(_BOX_CELLS, len(x))
    boxes = np.pad(x, (-len(x) % size, 0), "reflect").reshape(-1, size)
    low, high = np.percentile(boxes, [25, 75], axis=1, keepdims=True)
    inside = (boxes >= low - 1.5 * (high - low)) & (boxes <= high + 1.5 * (high - low))
    return fill_gaps(np.where(inside.ravel()[-len(x) :], x, np.nan))


def denoise(x: Array) -> Array:
    """A universal hard threshold on the details, with fewer levels for a short window."""
    import pywt  # Only models that denoise pay for its import and memory.

    levels = min(_LEVELS, pywt.dwt_max_level(len(x), _WAVELET))
    if not levels:
        return x
    smooth, *details = pywt.wavedec(x.copy(), _WAVELET, level=levels)
    threshold = np.median(np.abs(details[-1])) * _MAD_TO_SIGMA * np.sqrt(2 * np.log(len(x)))
    kept = [np.where(np.abs(detail) > threshold, detail, 0) for detail in details]
    return np.asarray(pywt.waverec([smooth, *kept], _WAVELET)[: len(x)])


def memory_lengths(series: Array) -> Array:
    """For each row, the first lag at which its autocorrelation is no longer positive."""
    known = series == series
    means = np.where(known, series, 0).sum(1, keepdims=True) / np.maximum(known.sum(1), 1)[:, None]
    power = np.abs(np.fft.rfft(np.where(known, series - means, 0), 2 * series.shape[1])) ** 2
    correlation = np.fft.irfft(power)[:, : series.shape[1] + 1]
    return np.asarray((correlation <= 1e-9 * correlation[:, :1]).argmax(1))
