"""The space in which scorers work: scaled inputs on a grid, so that distances are exact.

Squared distances between grid points are whole multiples of 2**-20 below 2**21 (for up to 2,048
columns). float64 adds those without rounding in any order, so numpy and onnxruntime find the same
neighbours whatever the batch, even among duplicates.
"""

from dataclasses import dataclass

import numpy as np

from liftwatch.edge_runtime.rows import Array

STEPS = 2.0**10  # to a unit
REACH = 16.0  # after asinh, this is four million deviations


@dataclass
class Snap:
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.round(x.clip(-REACH, REACH) * STEPS) / STEPS, np.float32)


def squared_distances(z: Array, points: Array) -> Array:
    """[rows, points]. `points` is float64."""
    z = z.astype(np.float64)
    squared: Array = z @ (-2 * points.T)
    squared += (points**2).sum(1)
    squared += (z**2).sum(1, keepdims=True)
    return squared


def batches(count: int) -> list[slice]:
    """Few enough rows that their distances to every stored point take some megabytes."""
    return [slice(start, start + 256) for start in range(0, count, 256)]
