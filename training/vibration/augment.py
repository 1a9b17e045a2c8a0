"""Recordings as they might have been on another pump."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.vibration.waveform import band_limit

Stretch = Annotated[float, Meta(ge=0, le=0.5)]
STRETCH = 0.12
_STEPS = 16  # Segments that share a speed share one FFT call.


def replayed(shapes: Array, most: float, rng: np.random.Generator) -> Array:
    """Each segment played up to `most` (a share) faster or slower.

    That moves shaft orders as another speed would, and resonances as another casing would.
    """
    if not most:
        return shapes
    length = shapes.shape[1]
    spans = np.round(length * (1 + np.linspace(-most, most, _STEPS)) / 2).astype(int) * 2
    chosen = rng.choice(spans, len(shapes))
    copies = np.empty_like(shapes)
    for span in np.unique(chosen):
        looped = shapes[chosen == span].take(np.arange(span), axis=1, mode="wrap")
        copies[chosen == span] = band_limit(looped, length)[0]
    return copies


def shifted(shapes: Array, rng: np.random.Generator) -> Array:
    """Each segment started at another shaft angle, with another gain."""
    rolled = np.stack([np.roll(shape, rng.integers(len(shape))) for shape in shapes])
    return np.asarray(rolled * rng.lognormal(0, 0.3, (len(shapes), 1)), np.float32)
