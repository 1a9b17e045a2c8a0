"""MCRNet's layers: three scales of residual convolutions under a correlation attention."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from liftwatch.training import gpu


@dataclass(frozen=True)
class Scale:
    kernels: tuple[int, int]  # in time
    widths: tuple[int, int]
    stride: int  # of the first convolution


@dataclass(frozen=True)
class Shape:
    scales: tuple[Scale, ...]
    blocks: tuple[int, int]  # the two residual blocks' widths
    dense: tuple[int, ...]
    planar: bool  # convolve across neighbouring channels too, as the paper does


PAPER = Shape(
    (Scale((16, 7), (16, 64), 2), Scale((64, 17), (64, 64), 2), Scale((256, 37), (256, 256), 2)),
    blocks=(128, 256),
    dense=(8640, 1080, 128),
    planar=True,
)


def edge_shape(cells: int) -> Shape:
    """Strides of 4, 8 and 16 over 48 hours of minutes; a shorter window needs less."""
    unit = max(1, round(cells / 720))
    scales = (Scale((k * unit, 5), (16, 24), s * unit) for k, s in ((4, 1), (8, 2), (24, 4)))
    return Shape(tuple(scales), blocks=(24, 32), dense=(128, 128), planar=False)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, planar: bool) -> nn.Module:
    if planar:
        layer = gpu.TallConv2d(inputs, outputs, kernel, stride)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))
    line = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(line, nn.BatchNorm1d(outputs))


class Block(nn.Module):
    """Two convolutions that halve the length, with or without the residual connection."""

    def __init__(self, inputs: int, outputs: int, planar: bool, residual: bool) -> None:
        super().__init__()
        self.main = nn.Sequential(
            _convolution(inputs, outputs, 3, 2, planar),
            nn.ReLU(),
            _convolution(outputs, outputs, 3, 1, planar),
        )
        self.skip = _convolution(inputs, outputs, 1, 2, planar) if residual else None

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.main(x) + self.skip(x) if self.skip else self.main(x))


def _branch(channels: int, scale: Scale, shape: Shape, residual: bool) -> nn.Module:
    planar, (first, second) = shape.planar, scale.widths
    return nn.Sequential(
        _convolution(1 if planar else channels, first, scale.kernels[0], scale.stride, planar),
        nn.ReLU(),
        _convolution(first, second, scale.kernels[1], 2, planar),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1) if planar else nn.MaxPool1d(3, 2, 1),
        Block(second, shape.blocks[0], planar, residual),
        Block(*shape.blocks, planar, residual),
    )


class Condition(nn.Module):
    """What is particular to this well: its channels' memory lengths and their coupling."""

    weak = 0.3  # Correlations below this are no edge of the graph.

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.graph = nn.Linear(channels, channels)

    def forward(self, x: Tensor, lags: Tensor, present: Tensor) -> Tensor:
        longest = lags.amax(1, keepdim=True)
        shortest = torch.where(present, lags, longest).amin(1, keepdim=True)
        memory = (lags - shortest).clamp(min=0) / (longest - shortest).clamp(min=1)
        centred = x - x.mean(2, keepdim=True)
        unit = centred / (centred.square().sum(2, keepdim=True) + 1e-6).sqrt()
        strength = (unit @ unit.transpose(1, 2)).abs()
        # A steep ramp, not a step: rounding beside a step would change the answer.
        edges = strength * ((strength - self.weak) * 20 + 0.5).clamp(0, 1)
        degree = (edges.sum(2) + 1e-3).rsqrt()
        adjacency = degree[:, :, None] * edges * degree[:, None, :]
        coupling = torch.relu(self.graph(x.transpose(1, 2) @ adjacency)).mean(1)
        return torch.cat([memory, coupling], 1)


class Encoder(nn.Module):
    """A window's 128 features. `normal` is [3, channels]: deviation, level, spread of levels."""

    normal: Tensor

    def __init__(self, normal: Tensor, shape: Shape, *, attention: bool, residual: bool) -> None:
        super().__init__()
        channels, width = normal.shape[1], shape.blocks[1]
        self.register_buffer("normal", normal)
        self.planar = self.heavy = shape.planar
        self.width = width
        self.branches = nn.ModuleList(_branch(channels, s, shape, residual) for s in shape.scales)
        self.condition = Condition(channels) if attention else None
        self.queries = nn.ModuleList(nn.Linear(2 * channels, width) for _ in shape.scales)
        sizes = (width * len(shape.scales) + 6 * channels, *shape.dense)
        self.dense = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.dense.extend([nn.Dropout(0.1), nn.Linear(inputs, outputs), nn.ReLU()])

    def forward(self, signals: Tensor, levels: Tensor) -> Tensor:
        present = ~levels[:, :, 0].isnan()
        signals = torch.where(present[:, :, None], signals, 0) / self.normal[0, :, None]
        levels = torch.where(present[:, :, None], levels, 0)
        x = _squash(signals)
        condition = self.condition(x, levels[:, :, 2], present) if self.condition else None
        image = x.transpose(1, 2)[:, None] if self.planar else x
        pooled = []
        for branch, query in zip(self.branches, self.queries, strict=True):
            with gpu.half_precision(image, self.heavy):
                maps = branch(image).flatten(2).to(image.dtype)
            if condition is None:
                pooled.append(maps.mean(2))
            else:
                scores = query(condition)[:, None] @ maps / self.width**0.5
                pooled.append((maps * scores.softmax(2)).sum(2))
        features: Tensor = self.dense(
            torch.cat([*pooled, self._levels(signals, levels, present)], 1)
        )
        return features

    def _levels(self, signals: Tensor, levels: Tensor, present: Tensor) -> Tensor:
        """What centring erases: a leak is a steady offset from the well's own baseline."""
        deviation, level, spread = self.normal
        mean, baseline = levels[:, :, 0], levels[:, :, 1]
        late = signals[:, :, -max(1, int(signals.shape[2]) // 8) :].mean(2) * deviation
        size = baseline.abs() + deviation
        unrest = signals.square().mean(2).sqrt()
        columns = (
            _squash(30 * (mean - baseline) / size),
            _squash(30 * (mean - baseline + late) / size),
            _squash((mean - level) / spread),
            (unrest + 0.01).log() / 2,
            _squash(30 * unrest * deviation / size),
            torch.ones_like(mean),
        )
        return (torch.stack(columns, 2) * present[:, :, None]).flatten(1)


def _squash(x: Tensor) -> Tensor:
    """Faults reach thousands of normal deviations."""
    return x.sign() * (1 + x.abs()).log()
