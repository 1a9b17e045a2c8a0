"""Each modality as tokens. One that the data lacks becomes learned constant tokens."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.efficiency.curves import LEVELS
from liftwatch.edge_runtime.spec import Kind, Spec
from liftwatch.training.efficiency.blocks import Attention
from liftwatch.training.efficiency.front import owners
from liftwatch.training.efficiency.sizes import Dimensions


class CurveEncoder(nn.Module):
    """A ResNet on each curve, a Transformer over all their tokens, and attention that pools them.

    It takes [batch, curves, levels + points] and gives [batch, tokens, width].
    """

    def __init__(self, count: int, points: int, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        width = dims.width
        self.count, self.points, self.dims = count, points, dims
        self.stem = nn.Conv1d(1, width, 7, stride=2, padding=3)
        self.residual = nn.Sequential(
            nn.Conv1d(width, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv1d(width, width, 3, padding=1),
        )
        self.pool = nn.Linear((points + 3) // 4, dims.tokens)
        self.levels = nn.Parameter(0.3 * torch.randn(count, len(LEVELS), width))
        self.places = nn.Parameter(0.3 * torch.randn(count, dims.tokens, width))
        self.transformer = nn.Identity() if "transformer" in without else _Transformer(dims)
        self.attention = (
            None if "cross-attention" in without else Attention(width, width, width, dims.heads)
        )

    def forward(self, curves: Tensor) -> Tensor:
        levels, shape = curves.split([len(LEVELS), self.points], 2)
        x = self.stem(shape.reshape(-1, 1, self.points)).relu()
        x = self.pool((x[:, :, ::2] + self.residual(x)).relu()).transpose(1, 2)
        apart = (-1, self.count, self.dims.tokens, self.dims.width)
        x = x.reshape(apart) + self.places + (levels[..., None] * self.levels).sum(2, keepdim=True)
        tokens = self.transformer(x.reshape(-1, self.count * self.dims.tokens, self.dims.width))
        pooled: Tensor = tokens.view(apart).mean(1)
        return self.attention(pooled, tokens) if self.attention else pooled


class _Transformer(nn.Module):
    def __init__(self, dims: Dimensions) -> None:
        super().__init__()
        width = dims.width
        self.attention = Attention(width, width, width, dims.heads)
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.attention(x)
        result: Tensor = x + self.dense(x)
        return result


class Encoders(nn.Module):
    """Tokens of the curves, of each category, and of the numbers.

    The flags of missing fields, and the estimate so far, count as numbers.
    """

    curve_columns: Tensor
    category_columns: Tensor
    number_columns: Tensor

    def __init__(self, spec: Spec, without: Collection[str], dims: Dimensions) -> None:
        super().__init__()
        self.dims = dims
        curves, categories, numbers = (_columns(spec, k) for k in ("array", "category", "number"))
        if curves.shape[1] == 1:
            curves = curves.repeat(1, len(LEVELS) + 1)
        self.register_buffer("curve_columns", curves)
        self.register_buffer("category_columns", categories)
        self.register_buffer("number_columns", numbers[:, 0])
        self.curves = CurveEncoder(len(curves), curves.shape[1] - len(LEVELS), without, dims)
        self.embeddings = nn.Parameter(0.1 * torch.randn(*categories.shape, dims.width))
        self.fields = nn.Parameter(0.3 * torch.randn(len(categories), dims.width))
        hidden = 4 * dims.width
        self.numbers = nn.Sequential(
            nn.Linear(len(numbers) + len(spec.fields) + 1, hidden),
            nn.GELU(),
            nn.Linear(hidden, dims.tokens * dims.width),
        )

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        z = torch.cat([z, 0 * prior], 1)
        categories = (z[:, self.category_columns, None] * self.embeddings).sum(2) + self.fields
        numbers = self.numbers(torch.cat([z[:, self.number_columns], gaps, prior], 1))
        numbers = numbers.view(-1, self.dims.tokens, self.dims.width)
        return self.curves(z[:, self.curve_columns]), categories, numbers


def _columns(spec: Spec, kind: Kind) -> Tensor:
    """[fields, columns], at least 1 by 1. Padding points at a column of zeros after the last."""
    owner = owners(spec)
    found = [np.flatnonzero(owner == i) for i, k in enumerate(spec.fields.values()) if k == kind]
    table = np.full((len(found) or 1, max(map(len, found), default=1)), len(owner))
    for row, columns in zip(table, found, strict=False):
        row[: len(columns)] = columns
    return torch.from_numpy(table)
