"""When an answer is only a best guess. Validation and the gateway share these rules."""

import numpy as np

from liftwatch.edge_runtime.rows import Array

CLOSE = "two classes are close"


def pool(per_segment: Array, counts: Array) -> Array:
    """Average each sample's consecutive segments."""
    if len(per_segment) == len(counts):
        return per_segment
    sums = np.add.reduceat(per_segment, np.cumsum(counts) - counts)
    pooled: Array = sums / counts.reshape(-1, *[1] * (sums.ndim - 1))
    return pooled


def lead(probabilities: Array) -> Array:
    """How far the likeliest class is ahead of the next."""
    ordered = np.sort(probabilities, axis=1)
    gap: Array = ordered[:, -1] - ordered[:, -2]
    return gap


def doubt(*, novel: bool, close: bool, healthy: bool, dead: list[str]) -> str | None:
    if novel:
        return "the input is unlike the training data"
    if healthy and dead:
        return f"it looks normal, but these sensors are dead: {', '.join(dead)}"
    return CLOSE if close else None
