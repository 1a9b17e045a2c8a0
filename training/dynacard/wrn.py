"""The wide residual network of Zagoruyko and Komodakis, with two 3x3 convolutions to a block."""

import torch
from torch import Tensor, nn

from liftwatch.training import gpu
from liftwatch.training.dynacard import level
from liftwatch.training.settings import Size

# Depth, widening factor and the first convolution's stride. Halving the picture at once makes
# the edge size four times cheaper; lines are anti-aliased, so little is lost.
SHAPES: dict[Size, tuple[int, int, int]] = {"edge": (10, 1, 2), "paper": (28, 10, 1)}


class _Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(before), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
        )
        same = before == after and stride == 1
        self.project = None if same else nn.Conv2d(before, after, 1, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        active = self.activate(x)
        total: Tensor = self.residual(active) + (self.project(active) if self.project else x)
        return total


class WideResNet(nn.Module):
    def __init__(self, classes: int, size: Size) -> None:
        super().__init__()
        depth, widen, first_stride = SHAPES[size]
        layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, first_stride, 1, bias=False)]
        width = 16
        for group, wanted in enumerate((16 * widen, 32 * widen, 64 * widen)):
            for block in range((depth - 4) // 6):
                layers.append(_Block(width, wanted, 2 if group and not block else 1))
                width = wanted
        layers += [nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        self.body, self.level = nn.Sequential(*layers), level.Level()
        self.head = nn.Linear(width + level.WIDTH, classes)
        self.heavy = size == "paper"

    def forward(self, image: Tensor, features: Tensor) -> Tensor:
        # A third faster to train on a CPU; the exported graph keeps the usual layout.
        if gpu.is_tuned(image) or (self.training and image.is_cpu):
            image = image.contiguous(memory_format=torch.channels_last)
        with gpu.half_precision(image, self.heavy):
            shape = self.body(image).to(features.dtype)
        logits: Tensor = self.head(torch.cat([shape, self.level(features)], dim=1))
        return logits
