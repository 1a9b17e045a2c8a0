"""The CNN-BiGRU-attention network of the ST-CBA paper (sections 2 and 4).

Sizes are spelled out, not read from tensors: shape arithmetic would be a third of the graph.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.vibration.features import fourier_basis
from liftwatch.edge_runtime.vibration.waveform import PASSBAND

Branches = Literal["both", "glfc", "bigru"]
Front = Literal["waveform", "spectrogram"]


class Dimensions(NamedTuple):
    stride: int  # samples between the convolution branch's steps; pooling makes a frame of four
    width: int  # channels of each branch


# The paper gives no layer sizes. `paper` is a typical laboratory network of this shape.
DIMENSIONS = {"edge": Dimensions(stride=16, width=24), "paper": Dimensions(stride=4, width=128)}


class Glfc(nn.Module):
    """Global-local feature complement: (d1 ⊙ d3) + (d5 ⊙ d7) + input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=rate, dilation=rate) for rate in (1, 3, 5, 7)
        )

    def forward(self, steps: Tensor) -> Tensor:
        d1, d3, d5, d7 = (convolve(steps) for convolve in self.dilated)
        return torch.add(d1 * d3 + d5 * d7, steps)


class BiGru(nn.Module):
    """One layer, its two directions summed with learned weights (equation 4)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, width, batch_first=True, bidirectional=True)
        self.weights = nn.Parameter(torch.ones(2, width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, frames: Tensor) -> Tensor:
        forwards, backwards = self.gru(frames)[0].split(self.gru.hidden_size, dim=2)
        return torch.add(self.weights[0] * forwards + self.weights[1] * backwards, self.bias)


class Spectrogram(nn.Module):
    """Log power of Hann frames, as a fixed convolution: [batch, 1, samples] to bands by steps."""

    basis: Tensor

    def __init__(self, stride: int, frame: int = 64) -> None:
        super().__init__()
        self.stride, self.bands = stride, int(PASSBAND * frame)
        self.padding = (frame - stride) // 2
        basis = fourier_basis(frame, self.bands)
        self.register_buffer("basis", torch.tensor(basis)[:, None])
        self.norm = nn.BatchNorm1d(self.bands)

    def forward(self, samples: Tensor) -> Tensor:
        parts = torch.conv1d(samples, self.basis, stride=self.stride, padding=self.padding)
        real, imaginary = (parts * parts).split(self.bands, dim=1)
        # A floor 40 dB down keeps the logarithm from magnifying rounding.
        normed: Tensor = self.norm(torch.log(real + imaginary + 1e-2))
        return normed


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.scale = nn.Linear(width, 3 * width), width**-0.5

    def forward(self, steps: Tensor) -> Tensor:
        query, key, value = self.project(steps).split(self.project.in_features, dim=2)
        weights = torch.softmax(query @ key.transpose(1, 2) * self.scale, dim=2)
        return torch.add(steps, weights @ value)


class Cba(nn.Module):
    """Unit-RMS segments in, `width` attended features out. A linear head follows."""

    def __init__(self, length: int, size: Dimensions, branches: Branches, front: Front) -> None:
        super().__init__()
        stride, width = size
        self.frames = length // (4 * stride)
        self.samples = self.frames * 4 * stride
        if front == "spectrogram":
            self.front: nn.Module = Spectrogram(stride)
            channels = self.front.bands
            stem, frame = nn.Conv1d(channels, width, 1), 4 * channels
        else:
            self.front, frame = nn.Identity(), 4 * stride
            stem = nn.Conv1d(1, width, 4 * stride, stride, padding=3 * stride // 2)
        self.frame = frame
        self.glfc = None if branches == "bigru" else _convolutions(stem, width)
        recurrent = nn.Sequential(BiGru(frame, width), BiGru(width, width))
        self.bigru = None if branches == "glfc" else recurrent
        self.width = width * (2 if branches == "both" else 1)
        self.attention = Attention(self.width)

    def forward(self, waveform: Tensor) -> Tensor:
        signal = self.front(waveform[:, None, : self.samples])
        branches = []
        if self.glfc is not None:
            branches.append(self.glfc(signal).transpose(1, 2))
        if self.bigru is not None:
            frames = signal.transpose(1, 2).reshape(-1, self.frames, self.frame)
            branches.append(self.bigru(frames))
        return torch.mean(self.attention(torch.cat(branches, dim=2)), dim=1)


def _convolutions(stem: nn.Module, width: int) -> nn.Module:
    def block() -> list[nn.Module]:
        return [Glfc(width), nn.BatchNorm1d(width), nn.ReLU(), nn.MaxPool1d(2)]

    return nn.Sequential(stem, nn.BatchNorm1d(width), nn.ReLU(), *block(), *block())
