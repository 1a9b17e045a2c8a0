"""The paper's three networks and its meta-learner.

Each maps z-scores, flags of missing fields and a prior estimate to [batch, heads, 3] quantiles.
"""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.spec import Spec
from liftwatch.training.efficiency.blocks import Attention, Head, Recurrent
from liftwatch.training.efficiency.encoders import Encoders
from liftwatch.training.efficiency.sizes import HEADS, Dimensions, Layer


def _heads(model: str, without: Collection[str], dims: Dimensions) -> nn.ModuleList:
    return nn.ModuleList(Head(h, number, without, dims) for number, h in enumerate(HEADS[model], 1))


class Pcfe(nn.Module):
    """Progressive cross-fusion: categories attend to curves, then numbers attend to both."""

    def __init__(self, spec: Spec, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        self.encoders = Encoders(spec, without, dims)
        self.lstm = Recurrent(dims.width, dims.layer(Layer("bilstm", 25, 2)))
        self.to_curves = Attention(self.lstm.width, dims.width, dims.width, dims.late_heads)
        self.gru = Recurrent(dims.width, dims.layer(Layer("bigru", 25, 2)))
        self.to_both = Attention(dims.width, self.gru.width, dims.width, dims.late_heads)
        self.heads = _heads("pcfe", without, dims)

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        curves, categories, numbers = self.encoders(z, gaps, prior)
        both = self.gru(torch.cat([self.to_curves(self.lstm(categories), curves), curves], 1))
        return torch.stack([self.heads[0](self.to_both(numbers, both))], 1)


class Awfe(nn.Module):
    """Late fusion: one head reads numbers with categories, the other numbers with curves."""

    def __init__(self, spec: Spec, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        self.encoders = Encoders(spec, without, dims)
        self.lstm = Recurrent(dims.width, dims.layer(Layer("bilstm", 5)))
        self.to_categories = Attention(dims.width, self.lstm.width, dims.width, dims.late_heads)
        self.to_curves = Attention(dims.width, dims.width, dims.width, dims.late_heads)
        self.heads = _heads("awfe", without, dims)

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        curves, categories, numbers = self.encoders(z, gaps, prior)
        first = self.heads[0](self.to_categories(numbers, self.lstm(categories)))
        return torch.stack([first, self.heads[1](self.to_curves(numbers, curves))], 1)


class Tspe(nn.Module):
    """Two stages on all modalities side by side; the second also reads the first's answer."""

    def __init__(self, spec: Spec, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        self.encoders = Encoders(spec, without, dims)
        self.join = nn.Linear(2 * dims.width, dims.width)
        self.hint = nn.Linear(3, dims.width, bias=False)
        self.heads = _heads("tspe", without, dims)

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        curves, categories, numbers = self.encoders(z, gaps, prior)
        tokens = self.join(torch.cat([curves, numbers], 2)) + categories.mean(1, keepdim=True)
        first = self.heads[0](tokens)
        return torch.stack([first, self.heads[1](tokens + self.hint(first)[:, None])], 1)


class Meta(nn.Module):
    """MEIE's blender. Here `z` is [batch, members, 3]: how each member departs from the prior."""

    def __init__(self, members: int, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        self.embed = nn.Linear(3, dims.width)
        self.places = nn.Parameter(0.1 * torch.randn(members, dims.width))
        self.heads = _heads("meta", without, dims)

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        return torch.stack([self.heads[0](self.embed(z) + self.places)], 1)


NETWORKS = {"pcfe": Pcfe, "awfe": Awfe, "tspe": Tspe}
