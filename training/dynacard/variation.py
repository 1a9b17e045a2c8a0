"""Augmentation that respects the physics: the same condition, as another well would draw it."""

import numpy as np

from liftwatch.edge_runtime.dynacard.card import GRID, STEPS
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors

_CRANK = np.linspace(0, np.pi, STEPS, dtype=np.float32)
_TRAVELLED = np.array([GRID, 1 - GRID], np.float32)  # since each half of the stroke began
# Friction adds load going up and takes it off coming down, fading where the rods stop.
_FRICTION = np.array([[1], [-1]], np.float32) * np.tanh(8 * np.sin(_CRANK))


def vary(batch: Tensors, rng: np.random.Generator) -> None:
    """Change a batch's curves. Each effect stays below what would make it a fault of its own."""
    curves = batch["curves"]

    def between(low: float, high: float, halves: int = 1) -> Array:
        return rng.uniform(low, high, (len(curves), halves, 1)).astype(np.float32)

    stretch = between(-0.08, 0.08) * np.sin(_CRANK) + between(-0.04, 0.04) * np.sin(2 * _CRANK)
    curves = _resampled(curves, (_CRANK / np.pi + stretch) * (STEPS - 1))
    curves += between(-1, 1).clip(0) * (_smoothed(curves) - curves)  # a controller's filter
    curves += between(-0.06, 0.06) * _TRAVELLED[0]  # inertia
    curves += between(-0.02, 0.08) * _FRICTION
    ringing = np.sin(2 * np.pi * (between(2, 9) * _TRAVELLED + between(0, 1, halves=2)))
    curves += between(-0.03, 0.05).clip(0) * ringing * np.exp(-between(0, 3) * _TRAVELLED)
    curves += between(0, 0.008) * rng.standard_normal(curves.shape, np.float32)
    batch["curves"] = _rescaled(curves)


def coarsened(curves: Array, offset: float) -> Array:
    """As 100 points evenly spaced in position would give them: with their corners cut."""
    loop, points = np.concatenate([GRID, 2 - GRID[::-1]]), (np.arange(100) + offset) / 50
    through = [
        np.interp(loop, points, np.interp(points, loop, step, period=2), period=2)
        for step in np.eye(len(loop))
    ]
    cut = np.hstack([curves[:, 0], curves[:, 1, ::-1]]) @ np.array(through, np.float32)
    return _rescaled(np.stack([cut[:, :STEPS], cut[:, : STEPS - 1 : -1]], axis=1))


def _rescaled(curves: Array) -> Array:
    raised = curves - curves.min(axis=(1, 2), keepdims=True)
    return np.asarray(raised / raised.max(axis=(1, 2), keepdims=True).clip(1e-9))


def _resampled(curves: Array, steps: Array) -> Array:
    share, whole = np.modf(steps.clip(0, STEPS - 1.001))
    left, right = (np.take_along_axis(curves, whole.astype(int) + i, 2) for i in (0, 1))
    return np.asarray(left + share * (right - left))


def _smoothed(curves: Array) -> Array:
    padded = np.pad(curves, [(0, 0), (0, 0), (2, 2)], mode="edge")
    return np.asarray(sum(padded[..., i : i + STEPS] for i in range(5)) / 5)
