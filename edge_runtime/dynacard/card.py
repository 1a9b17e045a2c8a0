"""One stroke, checked and put in a form that no longer shows how it was recorded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import LARGEST, SENTINELS

Array = NDArray[np.float64]

FEWEST_POINTS = 20  # controllers send 100 or more; below 20 a step skips a sixth of the stroke
MOST_POINTS = 20_000  # a 20 s stroke sampled at 1 kHz
STEPS = 64  # of each curve: rod vibration and sand show at up to about 25 cycles a stroke
_HIGHEST_SENTINEL = max(SENTINELS)
_FINE = 4  # readings averaged into each step, so that a dense card's noise does not alias


def _crank_spaced(count: int) -> Array:
    """Positions at even turns of a crank: dense at both ends, where the valves act."""
    return np.asarray((1 - np.cos((np.arange(count) + 0.5) * np.pi / count)) / 2)


GRID = _crank_spaced(STEPS)
_FINE_GRID = _crank_spaced(STEPS * _FINE)


@dataclass(frozen=True)
class Card:
    """A closed stroke in the sender's units, from its bottom, without a repeated last point."""

    position: Array
    load: Array

    @cached_property
    def top(self) -> int:
        return int(self.position.argmax())

    @cached_property
    def outline(self) -> tuple[Array, Array]:
        """Position and load scaled to 0-1, with the first point repeated at the end."""
        x, y = scaled(self.position), scaled(self.load)
        return np.concatenate((x, x[:1])), np.concatenate((y, y[:1]))

    @cached_property
    def curves(self) -> Array:
        """Scaled load on the upstroke and on the downstroke at each position of GRID."""
        x, y = self.outline
        halves = np.s_[: self.top + 1], np.s_[: self.top - 1 : -1]
        fine = [np.interp(_FINE_GRID, np.maximum.accumulate(x[half]), y[half]) for half in halves]
        return scaled(np.reshape(fine, (2, STEPS, _FINE)).sum(axis=2))


def _blur(width: float, margin: float) -> Array:
    """[STEPS, STEPS]: a Gaussian mean over position, of the steps that are clear of both ends."""
    clear = np.abs(GRID - 0.5) < 0.5 - margin
    gaps = GRID[:, None] - GRID.clip(margin, 1 - margin)
    weights = np.exp(-0.5 * (gaps / width) ** 2) * (np.gradient(GRID) * clear)[:, None]
    return np.asarray(weights / weights.sum(axis=0))


# 100 points evenly spaced in position are 2% of the stroke apart. GRID is far finer at its ends,
# where it would show only how near the turn a point happened to fall.
_BLUR = _blur(width=0.005, margin=0.012)


def blurred(curves: Array) -> Array:
    """Without the detail that depends on a card's number of points."""
    return scaled(curves @ _BLUR)


def scaled(values: Array) -> Array:
    low = values.min()
    return np.asarray((values - low) / ((values.max() - low) or 1))


def from_bottom(position: Array, load: Array) -> Card:
    """Start at the first lowest point after the top, wherever the recording began."""
    top = int(position.argmax())
    start = (top + int(np.concatenate((position[top:], position[:top])).argmin())) % len(position)
    order = np.arange(start - len(position), start)
    return Card(position[order], load[order])


def clean(position: NDArray[np.floating], load: NDArray[np.floating]) -> Card:
    """Raise BadData for a recording that cannot be one stroke of a working load cell."""
    x, y = _measured(position.astype(np.float64), load.astype(np.float64))
    if x.min() == x.max():
        raise BadData("position is constant: the unit is stopped, or its position sensor is dead")
    # Rods' own inertia swings the load by several percent, even when they have parted.
    if np.ptp(y) <= 0.002 * abs(y[0]):
        raise BadData("load is constant: check the load cell and its cable")
    card = from_bottom(x, y)
    _check_travel(card.outline[0])
    _check_loop(*card.outline)
    return card


def _measured(position: Array, load: Array) -> tuple[Array, Array]:
    """Bridge a few unreadable points; drop padding, and a last point that repeats the first."""
    if len(position) != len(load):
        raise BadData(f"position has {len(position)} points and load has {len(load)}")
    if len(load) > MOST_POINTS:
        raise BadData(f"the card has {len(load)} points; send one stroke of at most {MOST_POINTS}")
    points = np.stack((position, load))
    known = _readable(points)
    # Blanks after the last reading pad a card, as zeros do. Others are gaps in its timing.
    sent = points.any(axis=0) & np.logical_or.accumulate((known[0] | known[1])[::-1])[::-1]
    usable = np.count_nonzero(sent & known[0] & known[1])
    if usable < FEWEST_POINTS:
        raise BadData(f"the card is too short: {usable} usable points, of {FEWEST_POINTS} needed")
    if usable < 0.9 * np.count_nonzero(sent):
        raise BadData("over a tenth of the card's points have no load or no position")
    x, y = (_bridged(points[i][sent], known[i][sent]) for i in (0, 1))
    return (x[:-1], y[:-1]) if x[0] == x[-1] and y[0] == y[-1] else (x, y)


def _readable(values: Array) -> NDArray[np.bool_]:
    finite = np.abs(values) < LARGEST
    if values.min(initial=0) > _HIGHEST_SENTINEL:
        return finite
    return finite & ~np.isin(values, list(SENTINELS))


def _bridged(values: Array, known: NDArray[np.bool_]) -> Array:
    if known.all():
        return values
    steps = np.arange(len(values))
    return np.asarray(np.interp(steps, steps[known], values[known], period=len(values)))


def _check_travel(x: Array) -> None:
    second, widest = np.sort(np.abs(x[1:] - x[:-1]))[-2:]
    if widest > min(max(0.1, 2.5 * second), 0.5):
        raise BadData(f"the card is open: position jumps by {widest:.0%} of the stroke")
    high = x[np.abs(x - 0.5) > 0.2] > 0.5
    strokes = np.count_nonzero(high[1:] & ~high[:-1])
    if strokes > 1:
        raise BadData(f"position rises and falls {strokes} times; send one stroke in each card")


def _check_loop(x: Array, y: Array) -> None:
    dx, dy = x - x.mean(), y - y.mean()
    # Within 1% of a straight line. A stuck plunger draws a thin card, but friction opens it more.
    if (dx @ dy) ** 2 > 0.999 * (dx @ dx) * (dy @ dy):
        raise BadData("load repeats the position: check which register is sent as load")
    # A pump absorbs work. Mirrored and reversed cards both give it back, and need opposite cures.
    if (x[1:] - x[:-1]) @ (y[1:] + y[:-1]) / 2 < -0.05:
        raise BadData(
            "the card runs backwards: send points in time order, with position measured upwards"
        )
