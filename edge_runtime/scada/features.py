"""Window statistics. Most are relative to the well's own past, so they carry to other wells."""

import functools

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.scada.memory import BLOCKS_PER_WINDOW, median

CHANNEL_FEATURES = (
    *("mean", "deviation", "variation", "noise", "roughness", "trend", "skew", "kurtosis"),
    *("lowest", "highest", "change", "late_change", "shift", "late_shift", "shift_in_deviations"),
    *("trailing_shift", "recent_shift"),
    *("unrest", "late_unrest", "frequency", "tonality", "slow", "middle", "fast"),
)
PAIR_FEATURES = ("correlation", "shift_gap", "late_shift_gap")
MAX_PAIRED = 8  # channels; the number of pairs grows with the square
_TINY = 1e-30


@functools.cache
def pairs(channels: int) -> tuple[Array, Array]:
    first, second = np.triu_indices(channels if channels <= MAX_PAIRED else 0, 1)
    return first, second


class Statistics:
    """Of `x`, [channels, cells] without gaps, `past`, the blocks before it, and their `anchor`."""

    def __init__(self, x: Array, past: Array, anchor: Array) -> None:
        starts, sizes, _, _ = _layout(x.shape[1])
        self.mean = _mean(x)
        self.centred = x - self.mean[:, None]
        self._squares = self.centred * self.centred
        offsets = np.add.reduceat(self.centred, starts, axis=1) / sizes
        powers = np.add.reduceat(self._squares, starts, axis=1) / sizes
        self.blocks = offsets + self.mean[:, None]
        self._unrest = np.sqrt(np.maximum(powers - offsets * offsets, 0))
        # A new well has no past: the start of the window stands in.
        self._trailing = median(past, (self.blocks[:, 0], self._unrest[:, 0]))
        self.baseline, self._usual_unrest = np.where(anchor == anchor, anchor, self._trailing)
        self._recent = median(past[0, :, -BLOCKS_PER_WINDOW:], self.blocks[:, 0])

    def features(self) -> Array:
        x, squares, blocks, baseline = self.centred, self._squares, self.blocks, self.baseline
        cells = x.shape[1]
        _, _, ramp, bands = _layout(cells)
        deviation = np.sqrt(_mean(squares))
        size = np.abs(baseline) + self._usual_unrest + 0.01 * np.abs(self.mean) + _TINY
        floor = 1e-6 * size  # about float32's resolution
        spread, usual = deviation + floor, self._usual_unrest + floor
        noise = _mean(np.abs(x[:, 1:] - x[:, :-1]))
        slope = x @ ramp
        spectrum = np.fft.rfft(x - slope[:, None] * ramp)[:, 1:]
        power = spectrum.real**2 + spectrum.imag**2
        power /= (power.sum(1) + floor * floor)[:, None]
        shift, late_shift = (self.mean - baseline) / size, (blocks[:, -1] - baseline) / size
        columns = (
            self.mean,
            deviation,
            np.log(spread / size),
            np.log((noise + floor) / size),
            noise / spread,
            slope / (spread * cells**0.5),
            _mean(squares * x) / spread**3,
            _mean(squares * squares) / spread**4,
            x.min(1) / size,
            x.max(1) / size,
            (blocks[:, -1] - blocks[:, 0]) / size,
            (blocks[:, -1] - blocks[:, -3]) / size,
            shift,
            late_shift,
            (blocks[:, -1] - baseline) / usual,
            (self.mean - self._trailing[0]) / size,
            (self.mean - self._recent) / size,
            np.log((_mean(self._unrest) + floor) / usual),
            np.log((self._unrest[:, -1] + floor) / usual),
            np.log1p(power.argmax(1)),
            power.max(1),
            *(power @ bands).T,
        )
        a, b = pairs(len(x))
        correlation = (x @ x.T)[a, b] / (cells * spread[a] * spread[b])
        paired = (correlation, shift[a] - shift[b], late_shift[a] - late_shift[b])
        return np.concatenate([np.array(columns).T.ravel(), np.array(paired).T.ravel()])


@functools.cache
def _layout(cells: int) -> tuple[Array, Array, Array, Array]:
    """Blocks' starts and sizes, a unit ramp, and which of three bands each frequency is in."""
    count = min(BLOCKS_PER_WINDOW, cells)
    edges = np.arange(count + 1) * cells // count
    ramp = np.linspace(-1, 1, cells)
    band = (3 * np.log(np.arange(1, cells // 2 + 1)) / np.log(cells // 2 + 1)).astype(int)
    return edges[:-1], np.diff(edges), ramp / np.linalg.norm(ramp), np.eye(3)[band]


def _mean(rows: Array) -> Array:
    """`rows.mean(1)` spends longer in its Python wrapper than on a short window's sums."""
    means: Array = np.add.reduce(rows, 1) / rows.shape[1]
    return means
