"""The paper's image augmentations: learned colour and geometry, and the traditional three.

Equation numbers are the paper's.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from liftwatch.training.settings import Size

NOISE = 128
# Hidden units on the noise, and on each pixel. The second runs 1,024 times for each card.
_HIDDEN: dict[Size, tuple[int, int]] = {"edge": (128, 16), "paper": (512, 128)}
_DROPOUT = 0.8
_PROJECTIONS = 4  # new ones at each step, so that over a fit they cover every direction
_TRADITIONAL_SHARE = 0.3  # the paper's 1,800 augmented cards among 6,000


def _perceptron(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    """It starts by giving zeros, so that each augmenter starts as the identity."""
    last = nn.Linear(hidden, outputs)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    layers: list[nn.Module] = []
    for before in (inputs, hidden):
        layers += [nn.Linear(before, hidden), nn.Dropout(dropout), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, last)


class _Gate(nn.Module):
    """Whether to apply an augmenter to each card: a relaxed Bernoulli draw, so it can learn."""

    def __init__(self) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(()))

    def forward(self, count: int) -> Tensor:
        noise = torch.logit(torch.rand(count, 1, 1, device=self.logit.device), eps=1e-6)
        return torch.sigmoid((self.logit + noise) / 0.05)


def triangle(x: Tensor) -> Tensor:
    """Fold values into 0-1. As arccos(cos(πx))/π it has an infinite gradient at 0 and at 1."""
    return 1 - (1 - x.remainder(2)).abs()


def warp(images: Tensor, matrices: Tensor) -> Tensor:
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


class Augmenter(nn.Module):
    """Equations 5 to 11. The context vector is the card's class."""

    def __init__(self, classes: int, size: Size) -> None:
        super().__init__()
        on_noise, on_pixel = _HIDDEN[size]
        self.classes = classes
        self.by_pixel = _perceptron(3, on_pixel, 6, _DROPOUT if size == "paper" else 0)
        self.by_noise = _perceptron(NOISE + classes, on_noise, 2, _DROPOUT)
        self.geometry = _perceptron(NOISE + classes, on_noise, 6, _DROPOUT)
        self.colour_gate, self.geometry_gate = _Gate(), _Gate()

    def forward(self, images: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The augmented cards, and the same before the geometric step."""
        noise = torch.randn(len(y), NOISE, device=y.device)
        seed = torch.cat([noise, functional.one_hot(y, self.classes)], dim=1)
        coloured = self._colour(images, seed)
        residual = 0.5 * (self.geometry(seed).sigmoid() - 0.5).view(-1, 2, 3)
        matrices = torch.eye(2, 3, device=y.device) + self.geometry_gate(len(y)) * residual
        return warp(coloured, matrices), coloured

    def _colour(self, images: Tensor, seed: Tensor) -> Tensor:
        pixels = images.flatten(2).transpose(1, 2)
        raw = self.by_pixel(pixels) + self.by_noise(seed).repeat_interleave(3, dim=1)[:, None]
        scale, shift = (self.colour_gate(len(seed)) * (raw.sigmoid() - 0.5)).chunk(2, dim=2)
        changed = triangle((1 + 0.8 * scale) * pixels + shift)  # scale 0.6 to 1.4, shift ±0.5
        return changed.transpose(1, 2).reshape(images.shape)


def sliced_wasserstein(before: Tensor, after: Tensor) -> Tensor:
    """Equation 1, as a mean: how far each pixel's colours, over the batch, have moved."""
    directions = functional.normalize(torch.randn(3, _PROJECTIONS, device=before.device), dim=0)
    ranked = [torch.einsum("bchw,cp->hwpb", x, directions).sort().values for x in (before, after)]
    return (ranked[0] - ranked[1]).abs().mean()


def traditional(images: Tensor) -> Tensor:
    """Rotate, crop or flip some cards, in equal numbers. A flip changes what a card means."""
    count = len(images)
    kind = (torch.rand(count) * 3 / _TRADITIONAL_SHARE).long()
    angle = (kind == 0) * 2 * math.pi * torch.rand(count)
    shift = (kind == 1)[:, None] * (torch.rand(count, 2) - 0.5) / 2  # up to CIFAR's four pixels
    flip = 1 - 2 * (kind == 2)
    rows = [flip * angle.cos(), -angle.sin(), shift[:, 0], angle.sin(), angle.cos(), shift[:, 1]]
    return warp(images, torch.stack(rows, dim=1).view(-1, 2, 3).to(images.device))
