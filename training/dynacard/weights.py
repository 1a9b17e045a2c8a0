"""How much each training card counts."""

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset, class_weights


def well_weights(data: Dataset) -> Array:
    """Classes count equally, and so do a class's wells: one well's cards are near copies."""
    cells = np.unique(data.groups * len(data.classes) + data.y, return_inverse=True)[1]
    weights = class_weights(cells)
    weights /= np.bincount(data.y, weights)[data.y]
    return np.asarray(weights / weights.mean())
