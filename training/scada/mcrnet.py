"""MCRNet: train the network, rebalance its 128 features, and retrain the head on them."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from liftwatch.edge_runtime.spec import Tensors
from liftwatch.training.dataset import Dataset, class_weights, mask
from liftwatch.training.models.linear import logistic
from liftwatch.training.network import Network, Schedule, train_network
from liftwatch.training.parts import Chain, Part, robust_statistics
from liftwatch.training.resampling import Method, resample
from liftwatch.training.scada.network import PAPER, Encoder, edge_shape
from liftwatch.training.task import Context, Options, Recipe

TENSORS = ("signals", "levels")
_PER_EPOCH = 3072  # windows drawn for an edge-size epoch, so that its time is bounded


class McrnetOptions(Options, frozen=True):
    attention: bool = True
    residual: bool = True
    multiscale: bool = True
    head_resample: Method = "borderline-tomek"
    epochs: int = 20


def fit(data: Dataset, options: McrnetOptions, context: Context) -> Part:
    inputs = {name: data.tensors[name] for name in TENSORS}
    paper = context.size == "paper"
    shape = PAPER if paper else edge_shape(inputs["signals"].shape[2])
    if not options.multiscale:
        shape = replace(shape, scales=shape.scales[1:2])
    encoder = Encoder(_normal(data), shape, attention=options.attention, residual=options.residual)
    head = nn.Linear(shape.dense[-1], len(data.classes))
    schedule = (
        Schedule(options.epochs)
        if paper
        else Schedule(
            options.epochs,
            min(128, max(32, len(data) // 16)),
            3e-3,
            0.05,
            min(len(data), _PER_EPOCH),
        )
    )

    def augment(batch: Tensors, rng: np.random.Generator) -> None:
        _vary(batch, rng)
        mask(data.spec, batch, rng, share=0.3)

    train_network(
        nn.ModuleList([encoder, head]),
        lambda batch: functional.cross_entropy(
            head(encoder(batch["signals"], batch["levels"])), batch["y"], label_smoothing=0.02
        ),
        inputs | {"y": data.y},
        schedule,
        context,
        weights=class_weights(data.y, 0.5),
        augment=augment,
    )
    network = Network(encoder, inputs)
    seen = data.only(*TENSORS).with_masked_copies(context.rng())
    features, y = resample(network(seen.tensors), seen.y, options.head_resample, context.seed)
    return Chain(network, logistic(features, y, c=0.03))


def _normal(data: Dataset) -> torch.Tensor:
    """Each channel's deviation within a healthy window, and the centre and spread of its level."""
    healthy = np.flatnonzero(data.is_healthy if data.is_healthy.any() else ~data.is_healthy)
    some = healthy[:: max(1, len(healthy) // 1000)]
    deviations = data.tensors["signals"][some].std(2)
    deviation, _ = robust_statistics(np.where(deviations > 0, deviations, np.nan))
    level, spread = robust_statistics(data.tensors["levels"][some, :, 0])
    normal = np.stack([np.where(deviation > 0, deviation, spread), level, spread])
    return torch.tensor(normal, dtype=torch.float32)


def _vary(batch: Tensors, rng: np.random.Generator) -> None:
    """Another well: each channel at another level, and the movements larger or smaller."""
    count, channels, _ = batch["levels"].shape
    gain = np.exp(rng.normal(0, 0.1, (count, channels))).astype(np.float32)
    swing = np.exp(rng.normal(0, 0.2, (count, 1))).astype(np.float32)
    mean, baseline = batch["levels"][:, :, 0], batch["levels"][:, :, 1]
    mean[:] = gain * (baseline + swing * (mean - baseline))
    baseline *= gain
    batch["signals"] *= (gain * swing)[:, :, None]


MCRNET = Recipe(fit, McrnetOptions, TENSORS, quick={"epochs": 1})
