"""Small sigmoid autoencoders."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from liftwatch.edge_runtime.rows import Array


@dataclass
class Autoencoder:
    """The distance between a row and its reconstruction. The last layer is linear."""

    layers: list[tuple[Array, Array]]  # weights and biases

    def __call__(self, z: Array) -> Array:
        hidden = z.astype(np.float64)
        for weight, bias in self.layers[:-1]:
            hidden = expit(hidden @ weight + bias)
        weight, bias = self.layers[-1]
        error = hidden @ weight + bias - z
        return np.asarray(np.linalg.norm(error, axis=1, keepdims=True), np.float32)


def fit_autoencoder(points: Array, widths: Sequence[int], seed: int) -> Autoencoder:
    model = MLPRegressor(
        hidden_layer_sizes=widths,
        activation="logistic",
        solver="lbfgs",
        max_iter=60,
        random_state=seed,
    )
    points = points.astype(np.float64)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(points, points if points.shape[1] > 1 else points[:, 0])
    return Autoencoder(list(zip(model.coefs_, model.intercepts_, strict=True)))
