"""Telling working gauges from dead ones, one window at a time."""

import numpy as np

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import SENTINELS, Array
from liftwatch.edge_runtime.scada.memory import Memory
from liftwatch.edge_runtime.scada.track import Window

# A gauge is fine if more than this share of its readings differ from the one before.
# Only a fine gauge is suspect when it holds still: a coarse one may rightly do so for days.
FINE = 0.5
_PARTS = 12  # A usable channel has readings in half the window's parts, and in its last quarter.
_STUCK_READINGS = 8
_SENTINELS = np.array(sorted(SENTINELS), np.float32)


def working_signals(window: Window, limits: Array, fine: Array, memory: Memory) -> Array:
    """The window's readings, NaN where the pump was off and throughout a dead channel.

    `limits` is [2, channels]. `fine` says which gauges were fine in training, and stands in until
    this well's own have been seen to move. `memory` learns from the window.
    """
    x = window.readings
    possible = (x >= limits[0, :, None]) & (x <= limits[1, :, None]) & window.running
    if (limits[0] <= _SENTINELS[-1]).any():
        possible &= ~np.isin(x, _SENTINELS)
    x = np.where(possible, x, np.float32(np.nan))
    present = _covered(possible)
    runs = [_runs(row) for row in x]
    still = present & np.array([lengths[-1] >= _long(lengths) for lengths in runs])
    is_fine = _learn(memory, runs, present & ~still, fine)
    stuck = still & is_fine
    if present.any() and ((still == present).all() or 2 * stuck.sum() > present.sum()):
        raise BadData("most channels are frozen; if the pump was stopped, say so with `running`")
    for channel in np.flatnonzero(present & is_fine & ~stuck):
        present[channel] = _blank_stuck_runs(x[channel], runs[channel])
    working = present & ~stuck
    memory.had |= working
    x[~working] = np.nan
    return x


def _runs(row: Array) -> Array:
    """The length of each run of equal readings."""
    readings = row[row == row]
    edges = np.flatnonzero(readings[1:] != readings[:-1])
    return np.diff(edges, prepend=-1, append=len(readings) - 1)


def _long(lengths: Array) -> float:
    """How many equal readings are suspect: a quarter of a short window, an eighth of a long one."""
    count = lengths.sum()
    return float(
        min(max(count / 8, min(count / 4, 2 * _STUCK_READINGS), _STUCK_READINGS), max(count, 3))
    )


def _learn(memory: Memory, runs: list[Array], moving: Array, fine: Array) -> Array:
    """Which gauges are fine. The longest run is left out of the count: it may be a stuck one."""
    for channel, lengths in enumerate(runs):
        if len(lengths) > 1 and (moving[channel] or np.isnan(memory.restlessness[channel])):
            rate = (len(lengths) - 1) / (lengths.sum() - lengths.max())
            seen_enough = len(lengths) > _STUCK_READINGS
            earlier = np.nan_to_num(memory.restlessness[channel])
            memory.restlessness[channel] = rate if seen_enough else earlier * 0.9
    return np.where(np.isnan(memory.restlessness), fine, memory.restlessness > FINE)


def _blank_stuck_runs(row: Array, lengths: Array) -> bool:
    """A gauge that has come back leaves its dead stretch behind. Is enough of it left?"""
    suspect = lengths >= _long(lengths)
    if suspect.any():
        row[np.flatnonzero(row == row)[np.repeat(suspect, lengths)]] = np.nan
        return bool(_covered((row == row)[None])[0])
    return True


def _covered(known: Array) -> Array:
    parts = min(_PARTS, known.shape[1])
    seen = np.logical_or.reduceat(known, np.arange(parts) * known.shape[1] // parts, axis=1)
    covered: Array = (2 * seen.sum(1) >= parts) & seen[:, -max(1, parts // 4) :].any(1)
    return covered
