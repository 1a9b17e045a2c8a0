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
_STUCK_CELLS = 15  # the shortest stillness that counts as stuck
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
    still = present & _still(x)
    rate = restlessness(x)
    learned = present & (rate > 0) & (~still | np.isnan(memory.restlessness))
    memory.restlessness[learned] = rate[learned]
    stuck = still & np.where(np.isnan(memory.restlessness), fine, memory.restlessness > FINE)
    if present.any() and ((still == present).all() or 2 * stuck.sum() > present.sum()):
        raise BadData("most channels are frozen; if the pump was stopped, say so with `running`")
    working = present & ~stuck
    memory.had |= working
    x[~working] = np.nan
    return x


def restlessness(x: Array) -> Array:
    """For each channel, the share of its readings that differ from the one before."""
    readings = [row[row == row] for row in x]
    return np.array([np.count_nonzero(r[1:] != r[:-1]) / max(1, len(r) - 1) for r in readings])


def _covered(known: Array) -> Array:
    parts = min(_PARTS, known.shape[1])
    seen = np.logical_or.reduceat(known, np.arange(parts) * known.shape[1] // parts, axis=1)
    covered: Array = (2 * seen.sum(1) >= parts) & seen[:, -max(1, parts // 4) :].any(1)
    return covered


def _still(x: Array) -> Array:
    tail = x[:, -max(_STUCK_CELLS, x.shape[1] // 4) :]
    still: Array = np.fmax.reduce(tail, axis=1) == np.fmin.reduce(tail, axis=1)
    return still & ((tail == tail).sum(1) > 2)  # type: ignore[no-any-return]
