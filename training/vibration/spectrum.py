"""Spectrum and envelope features under a shrinkage discriminant, fitted on resampled classes."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.vibration.features import measure
from liftwatch.training.dataset import Dataset, class_weights
from liftwatch.training.parts import Affine, Chain, Part, Pick, Softmax
from liftwatch.training.resampling import Method, resample
from liftwatch.training.task import Context, Options, Recipe
from liftwatch.training.vibration.augment import STRETCH, Stretch, replayed

# A discriminant takes its training wells' scatter for the whole truth, so its probabilities
# saturate. Softened, they keep the ranking that calibration and `unsure` need.
_SOFTENING = 6
_COPIES = (2000, 10_000)  # Enough for a covariance of some 170 features, and no more.
_LEAST_SCATTER = 0.01  # Features are logarithms: this is 1%, below any real repeatability.


class SpectrumOptions(Options, frozen=True):
    resample: Literal["replay", Method] = "replay"
    shrinkage: Annotated[float, Meta(ge=0.001, le=1)] = 0.15
    stretch: Stretch = STRETCH


def fit(data: Dataset, options: SpectrumOptions, context: Context) -> Part:
    """Copies at other speeds join the data. Under `replay`, rare classes get as many as any."""
    rng, replay = context.rng(), options.resample == "replay"
    weights = class_weights(data.y, power=replay)
    drawn = data.take(
        rng.choice(len(data), np.clip(len(data), *_COPIES), p=weights / weights.sum())
    )
    copies = replayed(drawn.tensors["waveform"], options.stretch, rng)
    x = np.vstack([data.features, measure(copies, np.exp(drawn.features[:, -1]))])
    y = np.concatenate([data.y, drawn.y])
    method = "none" if options.resample == "replay" else options.resample
    return Chain(Pick(), discriminant(x, y, method, options.shrinkage, context.seed))


def discriminant(x: Array, y: Array, method: Method, shrinkage: float, seed: int) -> Part:
    """Linear discriminant analysis, its covariance shrunk toward the diagonal, as one matrix."""
    scatter = np.maximum((x - _means(x, y)[y]).std(axis=0), _LEAST_SCATTER)
    x, y = resample((x / scatter).astype(np.float32), y, method, seed)
    means = _means(x, y)
    residuals = x - means[y]
    covariance = residuals.T @ residuals / len(x)
    weight = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * np.eye(x.shape[1]), means.T)
    bias = np.log(np.bincount(y)) - (means * weight.T).sum(axis=1) / 2
    return Chain(Affine(weight / scatter[:, None] / _SOFTENING, bias / _SOFTENING), Softmax())


def _means(x: Array, y: Array) -> Array:
    return np.stack([x[y == label].mean(axis=0, dtype=np.float64) for label in range(y.max() + 1)])


SPECTRUM = Recipe(fit, SpectrumOptions, tensors=("waveform",))
