"""A card's load level as a network input. Scaling to 0-1 hides it, and it shows a parted rod."""

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.dynacard.spec import LEVELS
from liftwatch.edge_runtime.rows import Array

WIDTH = 2 * LEVELS
_TYPICAL = (0.5, 1.2)  # a working pump's load swing, and its load over the rods' weight
_GAIN = 4.0  # brings both to about unit spread


class Level(nn.Module):
    """Each ratio, and whether it is known. In training it hides some, as a gateway may."""

    used: Tensor
    typical: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("used", torch.ones(LEVELS, dtype=torch.bool))
        self.register_buffer("typical", torch.tensor(_TYPICAL))

    def limit_to(self, features: Array) -> None:
        """Ignore for good a ratio that under half of these training cards have."""
        self.used = torch.tensor(np.isfinite(features[:, -LEVELS:]).mean(axis=0) >= 0.5)

    def forward(self, features: Tensor) -> Tensor:
        ratios = features[:, -LEVELS:]
        known = ~ratios.isnan() & self.used
        if self.training:
            # One draw for both: a card that has lost its scale has no use for a rod weight.
            known &= torch.rand_like(ratios[:, :1]) > ratios.new_tensor([0.3, 0.6])
        centred = (_GAIN * (ratios - self.typical)).clamp(-4, 4)
        return torch.cat([torch.where(known, centred, 0.0), known.float()], dim=1)
