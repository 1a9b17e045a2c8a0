"""The picture of a card that image models see, in training and on the gateway."""

import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.dynacard.card import GRID, Array, Card

SIDE = 32  # CIFAR-10's, as in the paper
_MARGIN = 2  # pixels, so that a small shift in training does not cut off a corner
_SPAN = SIDE - 1 - 2 * _MARGIN
_DOTS = 256  # along each half of the stroke: a few to a pixel
_PIXELS = (np.arange(SIDE) - _MARGIN) / _SPAN
_CORNERS = np.array([0, 1, SIDE, SIDE + 1])[:, None]


def draw(card: Card) -> NDArray[np.float32]:
    """[3, SIDE, SIDE] in 0-1: the upstroke red, the enclosed area green, the downstroke blue."""
    x, y = card.outline
    up, down = np.s_[: card.top + 1], np.s_[card.top :]
    layers = _line(x[up], y[up]), _area(card.curves), _line(x[down], y[down])
    return np.array(layers, dtype=np.float32)


def columns(low: float, high: float) -> slice:
    """The pixel columns that show this range of scaled positions."""
    return slice(round(_MARGIN + _SPAN * low), round(_MARGIN + _SPAN * high) + 1)


def _line(x: Array, y: Array) -> Array:
    """Anti-aliased, with ink by length: it looks the same however many points describe it."""
    path = _MARGIN + _SPAN * x + 1j * (_MARGIN + _SPAN * (1 - y))
    along = np.concatenate(([0], np.abs(path[1:] - path[:-1]).cumsum()))
    step = along[-1] / _DOTS
    dots = np.interp((np.arange(_DOTS) + 0.5) * step, along, path)
    (right, column), (below, row) = np.modf(dots.real), np.modf(dots.imag)
    ink = np.array([1 - below, below])[:, None] * np.array([1 - right, right])
    pixels = (row * SIDE + column).astype(np.intp) + _CORNERS
    layer = np.bincount(pixels.ravel(), ink.ravel(), SIDE * SIDE)
    return np.asarray(np.minimum(layer * step, 1)).reshape(SIDE, SIDE)


def _area(curves: Array) -> Array:
    upper, lower = (np.interp(_PIXELS, GRID, curve, left=-1, right=-1) for curve in curves)
    height = _PIXELS[::-1, None]
    inside = np.minimum(upper - height, height - lower) * _SPAN + 0.5
    return np.asarray(np.minimum(np.maximum(inside, 0), 1))
