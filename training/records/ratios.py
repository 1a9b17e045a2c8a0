"""Ratios that hold steady from well to well, such as the day's rate over the last test's.

Wells differ in size, and such a ratio cancels it. Trees cannot form one by themselves.
"""

from dataclasses import dataclass

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.parts import robust_statistics

SMALLEST = np.float32(1e-12)  # divisor: readings are below 1e20, so a ratio fits a float32
_STEADIER = 0.5  # a ratio may vary this much of what the steadier of its two columns does
_POSITIVE = 0.95  # the share of a column's readings that must be above zero
_ROWS = 2000  # enough to measure a spread


@dataclass
class WithRatios:
    """The columns, then the ratio of each of `pairs`."""

    pairs: Array  # [ratios, 2]

    def __call__(self, x: Array) -> Array:
        top, bottom = x[:, self.pairs[:, 0]], x[:, self.pairs[:, 1]]
        return np.hstack([x, top / np.where(bottom > SMALLEST, bottom, np.float32(np.nan))])


def fit_ratios(healthy: Array, most: int) -> WithRatios:
    """The steadiest ratios among the columns that are positive quantities."""
    if not most or not len(healthy):
        return WithRatios(np.zeros((0, 2), np.int64))
    x = healthy[:: len(healthy) // _ROWS + 1]
    positive = np.flatnonzero((x > 0).sum(0) > _POSITIVE * (x == x).sum(0))
    logs = np.log(np.where(x > 0, x, np.nan))
    spread = robust_statistics(logs)[1]
    found = []
    for place, top in enumerate(positive[:-1]):
        bottoms = positive[place + 1 :]
        varies = robust_statistics(logs[:, [top]] - logs[:, bottoms])[1]
        shares = varies / np.minimum(spread[top], spread[bottoms])
        found += [(s, top, b) for s, b in zip(shares, bottoms, strict=True) if s < _STEADIER]
    pairs = [pair for _, *pair in sorted(found)[:most]]
    return WithRatios(np.array(pairs, np.int64).reshape(-1, 2))
