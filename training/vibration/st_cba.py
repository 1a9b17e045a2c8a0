"""ST-CBA: SMOTE and Tomek links, then the CNN-BiGRU-attention network."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors
from liftwatch.training.dataset import Dataset
from liftwatch.training.models.linear import logistic
from liftwatch.training.network import Batch, Network, Schedule, train_network
from liftwatch.training.parts import Chain, Part, Softmax
from liftwatch.training.resampling import Method, resample
from liftwatch.training.task import Context, Options, Recipe
from liftwatch.training.vibration.augment import STRETCH, Stretch, replayed, shifted
from liftwatch.training.vibration.cba import DIMENSIONS, Branches, Cba, Front

_EPOCH = 1024  # segments drawn, so that an epoch costs the same whatever resampling added


class StCbaOptions(Options, frozen=True):
    resample: Method = "smote-tomek"
    space: Literal["waveform", "features"] = "waveform"  # where resampling interpolates
    branches: Branches = "both"
    front: Front = "spectrogram"
    augment: bool = True
    stretch: Stretch = STRETCH
    epochs: Annotated[int, Meta(ge=1)] = 10


def fit(data: Dataset, options: StCbaOptions, context: Context) -> Part:
    x, y = data.tensors["waveform"], data.y
    size = DIMENSIONS[context.size]
    body = Cba(x.shape[1], size, options.branches, options.front)
    whole = nn.Sequential(body, nn.Linear(body.width, len(data.classes)))
    if options.space == "waveform":
        _train(whole, *_rebalanced(x, y, options, context), options, context)
        return Chain(Network(whole, {"waveform": x}), Softmax())
    _train(whole, x, y, options, context)
    embed = Network(body, {"waveform": x})
    return Chain(embed, logistic(*_rebalanced(embed(x), y, options, context)))


def _rebalanced(x: Array, y: Array, options: StCbaOptions, context: Context) -> tuple[Array, Array]:
    """Cleaning compares every pair, so no class brings more examples than the fit can draw."""
    if options.resample == "none":
        return x, y
    most, order = options.epochs * _EPOCH // (y.max() + 1), context.rng().permutation(len(y))
    kept = np.concatenate([order[y[order] == label][:most] for label in np.unique(y)])
    return resample(x[kept], y[kept], options.resample, context.seed)


def _train(network: nn.Module, x: Array, y: Array, options: StCbaOptions, context: Context) -> None:
    def loss(batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(network(batch["x"]), batch["y"], label_smoothing=0.05)

    def augment(batch: Tensors, rng: np.random.Generator) -> None:
        batch["x"] = shifted(replayed(batch["x"], options.stretch, rng), rng)

    rate = 8e-3 if context.size == "edge" else 2e-3
    schedule = Schedule(options.epochs, batch=32, rate=rate, per_epoch=_EPOCH)
    arrays = {"x": x, "y": y}
    train_network(
        network, loss, arrays, schedule, context, augment=augment if options.augment else None
    )


ST_CBA = Recipe(fit, StCbaOptions, tensors=("waveform",), quick={"epochs": 1})
