"""The pieces that fitted models are made of. `export/converters` gives each an ONNX form.

A model's first part receives the dict of tensors; later ones receive [examples, columns] arrays.
Arithmetic is done in float64 and rounded to float32, here and in the graph, so that batch size
and processor do not move a value across a tree's split.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors


class Part(Protocol):
    def __call__(self, x: Any, /) -> Any: ...


def _single(x: Array) -> Array:
    return x.astype(np.float32)


@dataclass
class Pick:
    name: str = "features"

    def __call__(self, tensors: Tensors) -> Array:
        return tensors[self.name]


@dataclass
class Extend:
    """The tensors plus one more, which `part` computes from them: the link of a cascade."""

    name: str
    part: Part

    def __call__(self, tensors: Tensors) -> Tensors:
        return tensors | {self.name: self.part(tensors)}


class Chain:
    def __init__(self, *parts: Part) -> None:
        self.parts = parts

    def __call__(self, x: Any) -> Any:
        for part in self.parts:
            x = part(x)
        return x


class Concat:
    """Each part's output on the same input, side by side."""

    def __init__(self, *parts: Part) -> None:
        self.parts = parts

    def __call__(self, x: Any) -> Array:
        return np.concatenate([part(x) for part in self.parts], axis=1)


class Blend:
    """A weighted sum of the parts' outputs; their mean by default."""

    def __init__(self, parts: Sequence[Part], weights: Sequence[float] | Array | None = None):
        self.parts = parts
        self.weights = np.full(len(parts), 1 / len(parts)) if weights is None else np.array(weights)

    def __call__(self, x: Any) -> Array:
        outputs = np.stack([part(x) for part in self.parts]).astype(np.float64)
        return _single(np.tensordot(self.weights, outputs, 1))


@dataclass
class Columns:
    index: Array

    def __call__(self, x: Array) -> Array:
        return x[:, self.index]


@dataclass
class Impute:
    """Replace NaN, column by column."""

    fill: Array

    def __call__(self, x: Array) -> Array:
        return np.where(np.isnan(x), _single(self.fill), x)


@dataclass
class Scale:
    """x * gain + offset, column by column."""

    gain: Array
    offset: Array

    def __call__(self, x: Array) -> Array:
        return _single(x.astype(np.float64) * self.gain + self.offset)


@dataclass
class Affine:
    """x @ weight + bias."""

    weight: Array
    bias: Array | float = 0.0

    def __call__(self, x: Array) -> Array:
        return _single(x.astype(np.float64) @ self.weight + self.bias)


@dataclass
class Asinh:
    """Linear near zero and logarithmic far from it: tames heavy tails."""

    def __call__(self, x: Array) -> Array:
        return _single(np.arcsinh(x.astype(np.float64)))


@dataclass
class Log:
    floor: float = 1e-3

    def __call__(self, x: Array) -> Array:
        return _single(np.log(np.maximum(x.astype(np.float64), 0) + self.floor))


@dataclass
class Softmax:
    def __call__(self, x: Array) -> Array:
        return _single(softmax(x.astype(np.float64), axis=1))


def robust_statistics(x: Array) -> tuple[Array, Array]:
    """Each column's median and deviation, ignoring NaN. A blank or flat column's deviation is 1."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, centre, high = np.nanpercentile(x.astype(np.float64), [16, 50, 84], axis=0)
        spread = np.maximum((high - low) / 2, 0.1 * np.nanmean(np.abs(x - centre), axis=0))
    return np.nan_to_num(centre), np.where(spread > 1e-6 * np.abs(centre), spread, 1.0)


def standardiser(x: Array) -> Chain:
    """Fill gaps with the median, scale robustly, compress the tails."""
    centre, spread = robust_statistics(x)
    return Chain(Impute(centre), Scale(1 / spread, -centre / spread), Asinh())
