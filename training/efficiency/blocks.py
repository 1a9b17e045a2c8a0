"""What the fusion networks are built from. Tokens are [batch, count, width].

Every block adds its input to its output. Without that, attention would erase its query, and with it
a whole modality.
"""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from liftwatch.training.efficiency.sizes import Dimensions, Layer

_CELLS = {"birnn": nn.RNN, "bigru": nn.GRU, "bilstm": nn.LSTM}


def _skip(before: int, after: int) -> nn.Module:
    return nn.Identity() if before == after else nn.Linear(before, after, bias=False)


class Attention(nn.Module):
    """Written out, because tracing torch's own would fix the batch size."""

    def __init__(self, query: int, source: int, width: int, heads: int) -> None:
        super().__init__()
        self.query, self.key_value = nn.Linear(query, width), nn.Linear(source, 2 * width)
        self.out, self.skip = nn.Linear(width, width), _skip(query, width)
        self.heads, self.depth, self.width = heads, width // heads, width

    def forward(self, x: Tensor, source: Tensor | None = None) -> Tensor:
        source = x if source is None else source
        # int() makes the token counts constants of the traced graph.
        asking, offered = int(x.shape[1]), int(source.shape[1])
        query = self.query(x).view(-1, asking, self.heads, self.depth).transpose(1, 2)
        pairs = self.key_value(source).view(-1, offered, 2 * self.heads, self.depth)
        key, value = pairs.transpose(1, 2).split(self.heads, 1)
        weights = (query @ key.transpose(2, 3) * self.depth**-0.5).softmax(-1)
        mixed = (weights @ value).transpose(1, 2).reshape(-1, asking, self.width)
        result: Tensor = self.skip(x) + self.out(mixed)
        return result


class Recurrent(nn.Module):
    def __init__(self, before: int, layer: Layer) -> None:
        super().__init__()
        self.width = 2 * layer.units
        self.cell = _CELLS[layer.kind](
            before, layer.units, layer.depth, batch_first=True, bidirectional=True
        )
        self.skip = _skip(before, self.width)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.skip(x) + self.cell(x)[0]
        return result


class Convolution(nn.Module):
    def __init__(self, before: int, width: int, kernel: int) -> None:
        super().__init__()
        self.filters = nn.Conv1d(before, width, kernel, padding=kernel // 2)
        self.skip, self.width = _skip(before, width), width

    def forward(self, x: Tensor) -> Tensor:
        filtered = self.filters(x.transpose(1, 2)).relu().transpose(1, 2)
        result: Tensor = self.skip(x) + filtered[:, : int(x.shape[1])]  # An even kernel adds one.
        return result


def block(before: int, layer: Layer, dims: Dimensions) -> Attention | Recurrent | Convolution:
    if layer.kind == "cnn":
        return Convolution(before, layer.units, dims.kernel)
    if layer.kind == "attention":
        return Attention(before, before, layer.units, dims.late_heads)
    return Recurrent(before, layer)


class Head(nn.Module):
    """Layers over the tokens, then three quantiles that cannot cross: [batch, 3]."""

    def __init__(
        self, layers: Sequence[Layer], number: int, without: Collection[str], dims: Dimensions
    ) -> None:
        super().__init__()
        self.layers, width = nn.Sequential(), dims.width
        for layer in layers:
            if f"{layer.kind}-{number}" not in without:
                self.layers.append(made := block(width, dims.layer(layer), dims))
                width = made.width
        self.quantiles = Quantiles(width)

    def forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = self.quantiles(self.layers(tokens).mean(1))
        return result


class Quantiles(nn.Module):
    """A median, and a positive reach to each side. It starts near [-2, 0, 2]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 3)
        with torch.no_grad():
            self.linear.weight.mul_(0.3)
            self.linear.bias.copy_(torch.tensor([2.0, 0.0, 2.0]))

    def forward(self, x: Tensor) -> Tensor:
        raw = self.linear(x)
        result: Tensor = raw[:, 1:2] + nn.functional.softplus(raw) * raw.new_tensor([-1, 0, 1])
        return result
