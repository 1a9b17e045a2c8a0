"""A small network on how each channel has moved from the well's own past.

Told which sensors are there, it learns the balances between those that remain, such as power
against torque and speed. It sees no absolute level, so it cannot learn a well by heart.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from liftwatch.training.dataset import Dataset, class_weights, mask
from liftwatch.training.network import Network, Schedule, train_network
from liftwatch.training.parts import Chain, Part, Softmax, robust_statistics
from liftwatch.training.relations import columns_of
from liftwatch.training.task import Context, Options, Recipe

_KINDS = ("shift", "shift_gap", "change", "unrest", "variation", "roughness", "correlation")
_PER_EPOCH = 20_000


class DriftsOptions(Options, frozen=True):
    epochs: int = 20


class Drifts(nn.Module):
    centre: Tensor
    spread: Tensor
    columns: Tensor

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        columns = columns_of(data, lambda name: name.endswith(_KINDS))
        centre, spread = robust_statistics(columns(data.features))
        self.register_buffer("columns", torch.tensor(columns.index))
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        self.register_buffer("spread", torch.tensor(spread, dtype=torch.float32))
        self.layers = nn.Sequential(
            *(nn.Linear(2 * len(centre), 64), nn.SiLU(), nn.Dropout(0.2)),
            *(nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, len(data.classes))),
        )

    def forward(self, features: Tensor) -> Tensor:
        z = (features[:, self.columns] - self.centre) / self.spread
        absent = z.isnan()
        z = 4 * torch.tanh(torch.where(absent, 0, z) / 4)
        logits: Tensor = self.layers(torch.cat([z, absent.float()], 1))
        return logits


def fit(data: Dataset, options: DriftsOptions, context: Context) -> Part:
    module = Drifts(data)
    drawn = int(np.clip(len(data), 2000, _PER_EPOCH))
    train_network(
        module,
        lambda batch: functional.cross_entropy(module(batch["features"]), batch["y"]),
        {"features": data.features, "y": data.y},
        Schedule(options.epochs, 256, 3e-3, 0.3, drawn),
        context,
        weights=class_weights(data.y, 0.3),
        augment=lambda batch, rng: mask(data.spec, batch, rng, share=0.3),
    )
    return Chain(Network(module, {"features": data.features}), Softmax())


DRIFTS = Recipe(fit, DriftsOptions, quick={"epochs": 2})
