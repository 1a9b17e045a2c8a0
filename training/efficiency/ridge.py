"""Ridge regression that shrugs off wrong labels, with its penalty chosen on held-out wells."""

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.efficiency.splits import folds, well_weights

_PENALTIES = np.geomspace(1e-5, 10, 13)  # for each row, on z-scores
_HUBER = 2.0  # median absolute errors; for normal errors this is Huber's 1.345 deviations


class Shortcut(nn.Module):
    """A line through float64 z-scores. `error` is its mean absolute error on held-out wells."""

    slopes: Tensor

    def __init__(self, slopes: Array, bias: float, error: float) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.tensor(slopes))
        self.bias, self.error = float(bias), float(error) + 1e-9

    def forward(self, z: Tensor) -> Tensor:
        return (z * self.slopes).sum(1, keepdim=True).float() + self.bias

    def estimates(self, z: Array) -> Array:
        return np.asarray(self(torch.tensor(z))[:, 0].numpy())


def fit_line(z: Array, y: Array, groups: Array, rng: np.random.Generator) -> Shortcut:
    weights, trust = well_weights(groups), np.ones(len(y))
    for _ in range(2):  # Wrong labels mislead the first choice of penalty.
        errors = np.zeros((len(y), len(_PENALTIES)))
        for rows, held in folds(groups, 3, rng):
            slopes, biases = _solve(z[rows], y[rows], (weights * trust)[rows], _PENALTIES)
            errors[held] = np.abs(z[held] @ slopes + biases - y[held, None])
        scores = weights @ errors / len(y)
        for _ in range(3):
            slopes, biases = _solve(z, y, weights * trust, _PENALTIES[[scores.argmin()]])
            misses = np.abs(z @ slopes[:, 0] + biases[0] - y) + 1e-12
            trust = np.minimum(1, _HUBER * np.median(misses) / misses)
    return Shortcut(slopes[:, 0], biases[0], scores.min())


def _solve(z: Array, y: Array, weights: Array, penalties: Array) -> tuple[Array, Array]:
    """One eigendecomposition serves every penalty."""
    share = weights / weights.sum()
    centre, mean = share @ z, share @ y
    root = np.sqrt(share)
    scaled = (z - centre) * root[:, None]
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    along = vectors.T @ (scaled.T @ ((y - mean) * root))
    slopes = vectors @ (along[:, None] / (values[:, None] + penalties))
    return slopes, mean - centre @ slopes
