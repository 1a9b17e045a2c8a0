"""Training one quantile network as a correction to a prior estimate."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency import sizes
from liftwatch.training.efficiency.front import Front
from liftwatch.training.efficiency.fusion import NETWORKS
from liftwatch.training.efficiency.ridge import Shortcut, fit_line
from liftwatch.training.efficiency.splits import hold_out, well_weights
from liftwatch.training.network import Batch, Network, Schedule, train_network
from liftwatch.training.outcomes import QUANTILES
from liftwatch.training.parts import Part
from liftwatch.training.task import Context

_MASKED_SHARE = 0.2


@dataclass(frozen=True)
class Rows:
    """Examples as the front layer gives them."""

    z: Array
    gaps: Array
    y: Array
    groups: Array
    whole: Array  # False for a copy with fields masked

    def take(self, index: Array) -> "Rows":
        return Rows(*(array[index] for array in vars(self).values()))

    def answers(self, module: nn.Module) -> Array:
        inputs = {"z": self.z, "gaps": self.gaps}
        return Network(module, inputs)(inputs)


class Learner(nn.Module):
    """Keeps the target's unit out of the network, and blends its heads.

    `trust` is the share of the network's correction to the prior that is applied.
    """

    blend: Tensor

    def __init__(self, body: nn.Module, heads: int, y: Array, prior: Array) -> None:
        super().__init__()
        self.body, self.trust = body, 1.0
        self.centre, self.range = float(y.mean()), float(y.std()) or 1.0
        self.unit = float(np.abs(y - prior).mean()) + 1e-9
        self.register_buffer("blend", torch.eye(heads)[-1])

    def heads(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        scaled = (prior - self.centre) / self.range
        found: Tensor = prior[:, None] + self.unit * self.body(z.float(), gaps.float(), scaled)
        return found

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        answer = (self.heads(z, gaps, prior) * self.blend[:, None]).sum(1)
        if self.trust == 1:
            return answer
        return answer + (self.trust - 1) * (answer[:, 1:2] - prior)

    def medians(self, rows: Rows, prior: Array) -> Array:
        """[heads, rows]"""
        with torch.inference_mode():
            inputs = (torch.tensor(array) for array in (rows.z, rows.gaps, prior[:, None]))
            return self.heads(*inputs)[:, :, 1].T.numpy()

    def learn(self, rows: Rows, prior: Array, schedule: Schedule, context: Context) -> None:
        """By the pinball loss of every head. `rows.y` may instead hold a teacher's quantiles."""
        levels = QUANTILES if rows.y.ndim == 1 else np.full(3, 0.5)

        def loss(batch: Batch) -> Tensor:
            miss = batch["y"] - self.heads(batch["z"], batch["gaps"], batch["prior"])
            level = miss.new_tensor(levels)
            return torch.maximum(level * miss, (level - 1) * miss).mean() / self.unit

        arrays = {"z": rows.z, "gaps": rows.gaps, "prior": prior[:, None]}
        arrays["y"] = rows.y.reshape(len(prior), 1, -1)
        single = {name: array.astype(np.float32) for name, array in arrays.items()}
        train_network(self, loss, single, schedule, context, weights=well_weights(rows.groups))


class Corrected(nn.Module):
    def __init__(self, shortcut: Shortcut, learner: Learner) -> None:
        super().__init__()
        self.shortcut, self.learner = shortcut, learner

    def forward(self, z: Tensor, gaps: Tensor) -> Tensor:
        answer: Tensor = self.learner(z, gaps, self.shortcut(z))
        return answer


class Whole(nn.Module):
    def __init__(self, front: Front, rest: nn.Module) -> None:
        super().__init__()
        self.front, self.rest = front, rest

    def forward(self, features: Tensor) -> Tensor:
        answer: Tensor = self.rest(*self.front(features))
        return answer


def convex_weights(first: Array, second: Array, y: Array) -> Tensor:
    """The two weights, summing to 1, with the least squared error."""
    gap = (first - second).astype(np.float64)
    share = np.clip(gap @ (y - second) / (gap @ gap), 0, 1) if gap.any() else 0.5
    return torch.tensor([share, 1 - share], dtype=torch.float32)


class Workshop:
    """Trains the networks of one fit, which share a front layer, a size and their options."""

    def __init__(self, data: Dataset, options: sizes.FusionOptions, context: Context) -> None:
        self.data, self.options, self.size = data, options, context.size
        self.dims, self.without = sizes.DIMENSIONS[context.size], options.removed()
        self.front = Front(data.spec, data.features)
        grown = data.with_masked_copies(context.rng(), _MASKED_SHARE)
        whole = np.arange(len(grown)) < len(data)
        self.rows = Rows(*self.front.encode(grown.features), grown.y, grown.groups, whole)

    def part(self, module: nn.Module) -> Part:
        return Network(Whole(self.front, module), self.data.tensors)

    def shortcut(self, rows: Rows, context: Context) -> Shortcut:
        if not (self.size == "edge" if self.options.shortcut is None else self.options.shortcut):
            return Shortcut(np.zeros(rows.z.shape[1]), rows.y.mean(), 0)
        rows = rows.take(rows.whole) if rows.whole.any() else rows
        return fit_line(rows.z, rows.y, rows.groups, context.rng())

    def bases(self, names: list[str], rows: Rows, context: Context) -> dict[str, nn.Module]:
        shortcut = self.shortcut(rows, context)
        prior = shortcut.estimates(rows.z)
        return {
            name: Corrected(shortcut, self.learner(name, rows, prior, context.child(name)))
            for name in names
        }

    def learner(self, name: str, rows: Rows, prior: Array, context: Context) -> Learner:
        torch.manual_seed(context.seed)
        body = NETWORKS[name](self.data.spec, self.without, self.dims)
        learner = Learner(body, len(sizes.HEADS[name]), rows.y, prior)
        schedule = sizes.schedule(name, len(prior), self.options, self.size)
        if name == "awfe":
            _weigh_heads(learner, rows, prior, schedule, context.child("weights"))
            schedule = replace(schedule, epochs=-(-schedule.epochs // 8), rate=schedule.rate / 5)
        learner.learn(rows, prior, schedule, context)
        return learner


def _weigh_heads(
    learner: Learner, rows: Rows, prior: Array, schedule: Schedule, context: Context
) -> None:
    """Train without some wells, and solve the heads' weights on those."""
    kept, held = hold_out(rows.groups, 0.15, context.rng())
    learner.learn(rows.take(kept), prior[kept], schedule, context)
    first, second = learner.medians(rows.take(held), prior[held])
    learner.blend = convex_weights(first, second, rows.y[held])


def fit_network(name: str, data: Dataset, options: sizes.FusionOptions, context: Context) -> Part:
    options.check(sizes.ablations(name))
    shop = Workshop(data, options, context)
    return shop.part(shop.bases([name], shop.rows, context)[name])
