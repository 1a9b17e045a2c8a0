"""One-class support vector machines with a Gaussian kernel."""

from dataclasses import dataclass

import numpy as np
from sklearn.svm import OneClassSVM

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.grid import batches, squared_distances

FLOOR = 1e-30  # under the logarithm
_OUTSIDE = 0.1  # nu: the share of the training rows left outside the boundary


@dataclass
class OneClass:
    """Minus the logarithm of the mean kernel, which keeps rising where the mean itself is flat."""

    support: Array
    weights: Array
    gamma: float

    def __call__(self, z: Array) -> Array:
        sums = [
            np.exp(-self.gamma * squared_distances(z[rows], self.support)) @ self.weights
            for rows in batches(len(z))
        ]
        return np.asarray(-np.log(np.concatenate(sums) + FLOOR), np.float32)


def fit_one_class(points: Array, gamma: float) -> OneClass:
    model = OneClassSVM(nu=_OUTSIDE, gamma=gamma).fit(points)
    return OneClass(model.support_vectors_, model.dual_coef_.T / model.dual_coef_.sum(), gamma)
