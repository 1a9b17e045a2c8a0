"""Prepared, labelled examples: what a model is fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec, Tensors


@dataclass(frozen=True)
class Dataset:
    """Every array has one entry for each example: a row, a window or a waveform's segment.

    In the data that a recipe is given, each of `classes` has at least one example.
    """

    spec: Spec
    tensors: Tensors
    y: Array  # an index into `classes`, or the target
    groups: Array  # numbers the wells or cases; split only between groups
    samples: Array  # numbers the samples; segments of one waveform share a number
    classes: list[str]  # empty for an estimate
    healthy: str | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def features(self) -> Array:
        return self.tensors["features"]

    @property
    def is_healthy(self) -> Array:
        if self.healthy not in self.classes:
            return np.zeros(len(self), bool)
        healthy: Array = self.y == self.classes.index(self.healthy)
        return healthy

    def take(self, index: Array) -> "Dataset":
        return replace(
            self,
            tensors={name: tensor[index] for name, tensor in self.tensors.items()},
            y=self.y[index],
            groups=self.groups[index],
            samples=self.samples[index],
        )

    def only(self, *names: str) -> "Dataset":
        return replace(self, tensors={name: self.tensors[name] for name in ("features", *names)})

    def with_masked_copies(self, rng: np.random.Generator, share: float = 0.3) -> "Dataset":
        """Add copies of some examples with inputs removed, as on a well with fewer sensors."""
        if len(self.spec.optional()) < 2:
            return self
        copies = np.flatnonzero(rng.random(len(self)) < share)
        grown = self.take(np.concatenate([np.arange(len(self)), copies]))
        mask(self.spec, {name: t[len(self) :] for name, t in grown.tensors.items()}, rng)
        return grown


def mask(spec: Spec, tensors: Tensors, rng: np.random.Generator, share: float = 1.0) -> None:
    """In place, blank one or more optional fields, but never all, in a share of the examples."""
    fields, count = spec.optional(), len(next(iter(tensors.values())))
    if len(fields) < 2:
        return
    draws = rng.random((count, len(fields)))
    drop = (draws < 0.1) | (draws == draws.min(1, keepdims=True))
    drop &= (draws < draws.max(1, keepdims=True)) & (rng.random((count, 1)) < share)
    regions = spec.regions()
    for column, field in enumerate(fields):
        for name, index in regions[field].items():
            if name in tensors:
                blanked = tensors[name][drop[:, column]]
                blanked[(slice(None), *index)] = np.nan
                tensors[name][drop[:, column]] = blanked


def class_weights(y: Array, power: float = 1.0) -> Array:
    """A weight for each example, with mean 1. Power 1 balances the classes; 0 changes nothing."""
    weights: Array = np.bincount(y)[y].astype(float) ** -power
    return weights / weights.mean()  # type: ignore[no-any-return]
