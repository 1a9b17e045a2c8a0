"""The first layer of every efficiency model: scale the features, and fill in missing fields."""

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec

_LIMIT = 12.0  # deviations: a wild reading must not overflow a network or drag an estimate far
_DROP_RATE = 0.05  # how often the filler expects any other field to be missing too
_SPREAD_FOR_LOG = 1.5  # largest over smallest; below this a logarithm is nearly a straight line


def owners(spec: Spec) -> Array:
    """For each column of the features, the number of its field."""
    order = {name: i for i, name in enumerate(spec.fields)}
    return np.array([order[feature.source] for feature in spec.features()])


def first_columns(spec: Spec) -> Array:
    """A field is missing whole, so one of its columns tells."""
    return np.unique(owners(spec), return_index=True)[1]


class Front(nn.Module):
    """Gives z-scores with no NaN, and a flag for each missing field. It works in float64.

    Efficiency is a ratio of products, so quantities that are always positive are taken as
    logarithms. A missing field is predicted from the others by a linear map.
    """

    logged: Tensor
    floor: Tensor
    centre: Tensor
    scale: Tensor
    filler: Tensor
    firsts: Tensor

    def __init__(self, spec: Spec, features: Array, logarithms: bool = True) -> None:
        super().__init__()
        owner = owners(spec)
        known = np.ma.masked_invalid(features.astype(np.float64))
        low, high = known.min(0).filled(0), known.max(0).filled(0)
        logged = logarithms & (low > 0) & (high > _SPREAD_FOR_LOG * low)
        known[:, logged] = np.ma.log(known[:, logged])
        centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
        # Nothing can be learned from a column that never varied, so it is silenced.
        scale = 1 / np.where(spread > 1e-9 * np.abs(centre), spread, np.inf)
        buffers = {
            "logged": logged,
            "floor": np.where(logged, low / 2, 1.0),
            "centre": centre,
            "scale": scale,
            "filler": _filler(((known - centre) * scale).filled(0), owner),
            "firsts": first_columns(spec),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(values))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        absent = features.isnan()
        x = torch.where(absent, 0.0, features).double()
        x = torch.where(self.logged, torch.maximum(x, self.floor).log(), x)
        gaps = absent.double()
        z = ((x - self.centre) * self.scale).clamp(-_LIMIT, _LIMIT) * (1 - gaps)
        return z + gaps * (z @ self.filler), gaps.index_select(1, self.firsts)

    def encode(self, features: Array) -> tuple[Array, Array]:
        z, gaps = self(torch.tensor(features))
        return z.numpy(), gaps.numpy()


def _filler(z: Array, owner: Array) -> Array:
    """Regress each field on the others, averaged in closed form over which of those are missing."""
    covariance = z.T @ z / len(z)
    same_field = owner[:, None] == owner
    shrunk = covariance * np.where(same_field, 1, 1 - _DROP_RATE) + 0.01 * np.eye(len(owner))
    filler = np.zeros_like(covariance)
    for field in np.unique(owner):
        own, rest = owner == field, owner != field
        solved = np.linalg.solve(shrunk[np.ix_(rest, rest)], covariance[np.ix_(rest, own)])
        filler[np.ix_(rest, own)] = solved
    return np.asarray(filler)
