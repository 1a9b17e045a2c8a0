"""A curve of any length as a fixed set of columns: its level, then its shape."""

import numpy as np

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import LARGEST, SENTINELS, Array

LEVELS = ("mean", "deviation", "minimum", "maximum")
FEWEST_SAMPLES = 4
_MOST_GAPS = 0.25  # of the samples: past this, bridging the gaps would invent the shape
_SENTINELS = np.array(sorted(SENTINELS), np.float32)


def mend(curve: Array) -> Array:
    """Bridge the samples that are no readings, or raise BadData where too few are left."""
    if len(curve) < FEWEST_SAMPLES:
        raise BadData(f"has fewer than {FEWEST_SAMPLES} samples")
    if curve.min() > _SENTINELS[-1] and curve.max() < LARGEST:
        return curve
    good = (np.abs(curve) < LARGEST) & ~np.isin(curve, _SENTINELS)
    if good.mean() < 1 - _MOST_GAPS:
        raise BadData(f"has only {good.sum()} readings in {len(curve)} samples")
    return np.asarray(np.interp(np.arange(len(curve)), np.flatnonzero(good), curve[good]))


def looks_padded(curve: Array) -> bool:
    """Zeros fill a controller's register block after the stroke's last sample."""
    return not curve[-2:].any()


def resample(curve: Array, points: int) -> Array:
    """Each point stands for an equal slice. Averaging keeps ripple from aliasing into shape."""
    count = len(curve)
    if count == points:
        return curve.astype(np.float64)
    edges = np.arange(points + 1) * (count / points)
    if count < points:
        return np.asarray(np.interp((edges[1:] + edges[:-1] - 1) / 2, np.arange(count), curve))
    area = np.zeros(count + 1)
    np.cumsum(curve, dtype=np.float64, out=area[1:])
    at_edges = np.interp(edges, np.arange(count + 1), area)
    return np.asarray((at_edges[1:] - at_edges[:-1]) * (points / count))


def describe(curve: Array, points: int) -> list[float]:
    """`LEVELS`, then `points` departures from the mean in units of the root mean square.

    Level and shape are kept apart because the level would otherwise fill every column, and hide
    the small changes of shape that betray a loss.
    """
    even = resample(curve, points)
    mean = even.sum() / points
    swing = even - mean
    deviation = (swing @ swing / points) ** 0.5
    shape = swing / (np.hypot(mean, deviation) or 1.0)
    return [mean, deviation, even.min(), even.max(), *shape.tolist()]
