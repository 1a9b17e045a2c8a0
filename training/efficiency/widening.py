"""Widen a model's interval by as much as the missing fields could have moved its estimate."""

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency.front import first_columns, owners
from liftwatch.training.network import Network
from liftwatch.training.parts import Chain, Extend, Part

_TRIALS = 1500


class Widen(nn.Module):
    """The added variance has a term for each field, and one for fields that cover for each other:
    losing both of two redundant curves costs far more than twice losing one."""

    firsts: Tensor

    def __init__(self, firsts: Array, unit: float) -> None:
        super().__init__()
        self.register_buffer("firsts", torch.from_numpy(firsts))
        self.costs = nn.Parameter(torch.full((len(firsts), 2), -2.0))  # logarithms, in `unit`
        self.unit = unit

    def variance(self, gaps: Tensor) -> Tensor:
        alone, jointly = (self.unit * self.costs.exp()).unbind(1)
        pairs = (gaps @ jointly) ** 2 - gaps @ jointly**2
        return gaps @ alone**2 + pairs * (gaps.sum(1) > 1)

    def forward(self, features: Tensor, answer: Tensor) -> Tensor:
        added = self.variance(features.index_select(1, self.firsts).isnan().float())[:, None]
        estimate = answer[:, 1:2]
        reach = ((answer - estimate) ** 2 + added).sqrt()
        return estimate + reach * torch.tensor([-1.0, 0.0, 1.0])


def widened(part: Part, data: Dataset, rng: np.random.Generator) -> Part:
    """Blank random fields of training rows, and fit the 90% quantile of the estimate's shift."""
    firsts = first_columns(data.spec)
    whole = data.features[rng.integers(0, len(data), _TRIALS)]
    draws = rng.random((_TRIALS, len(firsts)))
    gaps = (draws == draws.min(1, keepdims=True)) | (draws < rng.random((_TRIALS, 1)) ** 4)
    gaps &= ~np.isnan(whole[:, firsts])
    blanked = np.where(gaps[:, owners(data.spec)], np.nan, whole)
    answer = part({"features": whole})
    shift = np.abs(part({"features": blanked})[:, 1] - answer[:, 1])
    widen = Widen(firsts, float(np.quantile(shift, 0.9)))
    flags, shifts = torch.tensor(gaps, dtype=torch.float32), torch.tensor(shift)
    optimiser = torch.optim.Adam(widen.parameters(), 0.15)
    for _ in range(100):
        optimiser.zero_grad()
        miss = shifts - (widen.variance(flags) + 1e-12).sqrt()
        torch.maximum(0.9 * miss, -0.1 * miss).mean().backward()
        optimiser.step()
    return Chain(Extend("plain", part), Network(widen, {"features": whole, "plain": answer}))
