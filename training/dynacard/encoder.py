"""The small network that reads a stroke's two curves, and its pretraining on simulated cards."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from liftwatch.edge_runtime.dynacard.card import GRID, STEPS
from liftwatch.edge_runtime.dynacard.spec import FIELDS, CardSpec
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors
from liftwatch.training.dynacard import level
from liftwatch.training.dynacard.conditions import CONDITIONS
from liftwatch.training.dynacard.simulate import catalogue
from liftwatch.training.dynacard.variation import vary
from liftwatch.training.examples import collect
from liftwatch.training.network import Batch, Schedule, train_network
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, Options

INPUTS = ("curves", "features")
EMBEDDING = 64
_CHANNELS = (5, 16, 32, 32, 48)  # in: both loads, both slopes, and the position


class Pretraining(Options, frozen=True):
    members: Annotated[int, Meta(ge=1, le=32)] = 4  # networks, each from its own random start
    simulated_cards: Annotated[int, Meta(ge=2, le=10_000)] = 300  # of each condition
    pretraining_epochs: Annotated[int, Meta(ge=0)] = 30
    simulator_seed: Annotated[int, Meta(ge=0)] = 0


class Encoder(nn.Module):
    position: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("position", torch.tensor(2 * GRID - 1).float()[None, None])
        layers: list[nn.Module] = []
        for depth, (before, after) in enumerate(pairwise(_CHANNELS)):
            convolution = nn.Conv1d(before, after, 5, 2 if depth else 1, 2, bias=False)
            layers += [convolution, nn.BatchNorm1d(after), nn.ReLU()]
        # No pooling: where in the stroke a shape appears is what it means.
        self.shape, self.level = nn.Sequential(*layers, nn.Flatten()), level.Level()
        joined = nn.Linear(_CHANNELS[-1] * STEPS // 8 + level.WIDTH, EMBEDDING)
        self.join = nn.Sequential(joined, nn.BatchNorm1d(EMBEDDING), nn.ReLU())

    def forward(self, curves: Tensor, features: Tensor) -> Tensor:
        slopes = torch.cat([curves[..., 1:], curves[..., -1:]], dim=2) - curves
        position = self.position + 0 * curves[:, :1]
        shape = self.shape(torch.cat([2 * curves - 1, 8 * slopes, position], dim=1))
        embedding: Tensor = self.join(torch.cat([shape, 3 * self.level(features)], dim=1))
        return embedding


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(EMBEDDING, classes)

    def forward(self, curves: Tensor, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(curves, features))
        return logits

    def learn(
        self,
        arrays: Tensors,
        schedule: Schedule,
        context: Context,
        weights: Array | None = None,
        augment: bool = True,
    ) -> None:
        def loss(batch: Batch) -> Tensor:
            logits = self(batch["curves"], batch["features"])
            return functional.cross_entropy(logits, batch["y"], label_smoothing=0.1)

        changes = vary if augment else None
        train_network(self, loss, arrays, schedule, context, weights=weights, augment=changes)


# Pretraining sees none of the user's data, so every fold and model of a process can share it.
_simulated: dict[tuple[int, int], Tensors] = {}
_pretrained: dict[tuple[int, ...], Encoder] = {}


def encoders(options: Pretraining, features: Array, context: Context) -> list[Encoder]:
    """Fresh copies, set to use only the load levels that the training cards have."""
    found = [_encoder(options, member, context) for member in range(options.members)]
    for encoder in found:
        encoder.level.limit_to(features)
    return found


def _encoder(options: Pretraining, member: int, context: Context) -> Encoder:
    if not options.pretraining_epochs:
        return Encoder().eval()
    key = (options.simulator_seed, options.simulated_cards, options.pretraining_epochs, member)
    if key not in _pretrained:
        own = replace(context, seed=options.simulator_seed, checkpoint=None).child("member", member)
        with torch.random.fork_rng():  # so that a fit is the same whether or not this had to run
            torch.manual_seed(own.seed)
            network = Classifier(Encoder(), len(CONDITIONS))
            schedule = Schedule(options.pretraining_epochs, rate=1e-2, decay=0.05)
            network.learn(_simulated_cards(options), schedule, own)
        _pretrained[key] = network.encoder
    return copy.deepcopy(_pretrained[key])


def _simulated_cards(options: Pretraining) -> Tensors:
    key = options.simulated_cards, options.simulator_seed
    if key not in _simulated:
        spec = CardSpec(fields=dict.fromkeys(FIELDS, "array"))
        rows = catalogue(*key).drop("period")  # without it no time goes into pump cards
        data = collect(rows, spec, INPUTS, Settings(), estimates=False).data
        _simulated[key] = data.tensors | {"y": np.asarray(data.y)}
    return _simulated[key]
