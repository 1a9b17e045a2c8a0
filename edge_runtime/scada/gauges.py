"""Telling working gauges from dead ones, one window at a time."""

import math
from typing import NamedTuple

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


class _Runs(NamedTuple):
    """A channel's runs of equal readings. Plain numbers cost less than numpy's."""

    lengths: Array
    readings: int
    longest: int
    suspect: float  # the length from which a run may be a stuck gauge


def working_signals(window: Window, limits: Array, fine: Array, memory: Memory) -> Array:
    """The window's readings, NaN where the pump was off and throughout a dead channel.

    `limits` is [2, channels]. `fine` says which gauges were fine in training, and stands in until
    this well's own have been seen to move. `memory` learns from the window.
    """
    x = window.readings
    possible = (x >= limits[0, :, None]) & (x <= limits[1, :, None]) & window.running
    if (limits[0] <= _SENTINELS[-1]).any():
        possible &= (x[None] != _SENTINELS[:, None, None]).all(0)
    x = np.where(possible, x, np.float32(np.nan))
    runs = [_runs(row) for row in x]
    present = _covered(possible).tolist()
    still = [p and int(r.lengths[-1]) >= r.suspect for p, r in zip(present, runs, strict=True)]
    is_fine = _learn(memory, runs, [p and not s for p, s in zip(present, still, strict=True)], fine)
    stuck = [s and f for s, f in zip(still, is_fine, strict=True)]
    if any(present) and (still == present or 2 * sum(stuck) > sum(present)):
        raise BadData("most channels are frozen; if the pump was stopped, say so with `running`")
    for c, each in enumerate(runs):
        if present[c] and not stuck[c] and (not is_fine[c] or _blank_stuck_runs(x[c], each)):
            memory.had[c] = True
        else:
            x[c] = np.nan
    return x


def _runs(row: Array) -> _Runs:
    readings = row[row == row]
    count = len(readings)
    edges = np.ones(max(count, 1) + 1, bool)
    np.not_equal(readings[1:], readings[:-1], out=edges[1:-1])
    (places,) = edges.nonzero()
    lengths = places[1:] - places[:-1]
    # A quarter of a short window, an eighth of a long one.
    suspect = max(count / 8, min(count / 4, 2 * _STUCK_READINGS), _STUCK_READINGS)
    return _Runs(lengths, count, int(lengths[lengths.argmax()]), min(suspect, max(count, 3)))


def _learn(memory: Memory, runs: list[_Runs], moving: list[bool], fine: Array) -> list[bool]:
    """Which gauges are fine. The longest run is left out of the count: it may be a stuck one."""
    rates = memory.restlessness.tolist()
    for c, (lengths, readings, longest, _) in enumerate(runs):
        unknown = math.isnan(rates[c])
        if len(lengths) > 1 and (moving[c] or unknown):
            if len(lengths) > _STUCK_READINGS:
                rates[c] = (len(lengths) - 1) / (readings - longest)
            else:
                rates[c] = 0.0 if unknown else rates[c] * 0.9
    memory.restlessness[:] = rates
    return [bool(fine[c]) if math.isnan(rate) else rate > FINE for c, rate in enumerate(rates)]


def _blank_stuck_runs(row: Array, runs: _Runs) -> bool:
    """A gauge that has come back leaves its dead stretch behind. Is enough of it left?"""
    if runs.longest < runs.suspect:
        return True
    row[np.flatnonzero(row == row)[np.repeat(runs.lengths >= runs.suspect, runs.lengths)]] = np.nan
    return bool(_covered((row == row)[None])[0])


def _covered(known: Array) -> Array:
    parts = min(_PARTS, known.shape[1])
    seen = np.logical_or.reduceat(known, np.arange(parts) * known.shape[1] // parts, axis=1)
    covered: Array = (2 * seen.sum(1) >= parts) & seen[:, -max(1, parts // 4) :].any(1)
    return covered
