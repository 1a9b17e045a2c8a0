"""What is remembered of a well beyond its window: its gauges' habits and its past levels."""

from typing import Any

import msgspec
import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.workover import Downtime

BLOCKS_PER_WINDOW = 8
PAST_BLOCKS = 120  # 15 windows: a month, at 48 hours a window
_SETTLED_BLOCKS = 56  # 7 windows: a fortnight, at 48 hours a window
_KEPT_BLOCKS = PAST_BLOCKS + 3 * BLOCKS_PER_WINDOW  # A late window still finds its whole past.


def block_cells(window: int) -> int:
    return -(-window // BLOCKS_PER_WINDOW)


def median(values: Array, default: Any) -> Array:
    """Along the last axis, ignoring NaN. numpy's nanmedian takes ten times as long."""
    counts = (values == values).sum(-1)
    starts = np.arange(0, values.size, values.shape[-1]).reshape(counts.shape)
    middle = np.sort(values).ravel()[starts + counts // 2]
    medians: Array = np.where(counts > 0, middle, default)
    return medians


class Memory(msgspec.Struct):
    had: np.ndarray  # [channels]: whether the gauge has ever been seen to work
    restlessness: np.ndarray  # [channels]: the share of its readings that differ from the last
    blocks: np.ndarray  # [2, channels, blocks]: each block's mean and deviation
    anchor: np.ndarray  # [2, channels]: the medians of the first blocks, NaN until there are enough
    downtime: Downtime = msgspec.field(default_factory=Downtime)
    stop: int = 0  # the number of the block after the last

    @classmethod
    def empty(cls, channels: int) -> "Memory":
        blocks = np.full((2, channels, _KEPT_BLOCKS), np.nan, np.float32)
        return cls(
            np.zeros(channels, bool), np.full(channels, np.nan), blocks, blocks[:, :, 0].copy()
        )

    def past(self, end: int, window: int) -> Array:
        """The blocks that lie wholly before the window."""
        return self._span((end - window) // block_cells(window), PAST_BLOCKS)

    def settle(self, past: Array) -> None:
        """Freeze each channel's baseline: a rolling one would come to include a lasting fault."""
        if (unsettled := np.isnan(self.anchor[0])).any():
            ready = unsettled & ((past[0] == past[0]).sum(1) >= _SETTLED_BLOCKS)
            self.anchor = np.where(ready, median(past, np.nan), self.anchor).astype(np.float32)

    def watch_for_new_pump(self, time: int, signals: Array, past: Array) -> bool:
        """Forget the levels if a long stop has turned out to be a workover."""
        centre, unrest = median(past, np.nan) if np.isnan(self.anchor).all() else self.anchor
        levels = median(signals[:, :: max(1, signals.shape[1] // 32)], np.nan)
        if new := self.downtime.is_new_pump(time, levels, centre, np.abs(centre) + unrest + 1e-30):
            self.blocks, self.anchor = (np.full_like(x, np.nan) for x in (self.blocks, self.anchor))
        return new

    def record(self, end: int, signals: Array) -> None:
        """Block n holds cells n * size + 1 to (n + 1) * size."""
        channels, window = signals.shape
        size = block_cells(window)
        first, stop = -(-(end - window) // size), end // size
        if stop > self.stop:
            self.blocks, self.stop = self._span(stop, _KEPT_BLOCKS), stop
        place = first - (self.stop - _KEPT_BLOCKS)
        if place < 0 or stop <= first:
            return
        skipped = first * size - (end - window)
        cut = signals[:, skipped : skipped + (stop - first) * size].reshape(channels, -1, size)
        known = cut == cut
        with np.errstate(invalid="ignore"):
            counts = known.sum(2)
            means = np.where(known, cut, 0).sum(2, np.float64) / counts
            deviations = np.sqrt((np.where(known, cut - means[..., None], 0) ** 2).sum(2) / counts)
        held = self.blocks[:, :, place : place + stop - first]
        np.copyto(held, (means, deviations), casting="same_kind", where=counts > 0)

    def _span(self, stop: int, count: int) -> Array:
        span = np.full((*self.blocks.shape[:2], count), np.nan, np.float32)
        shift = stop - count - (self.stop - _KEPT_BLOCKS)
        low, high = max(0, -shift), min(count, _KEPT_BLOCKS - shift)
        if low < high:
            span[:, :, low:high] = self.blocks[:, :, low + shift : high + shift]
        return span
