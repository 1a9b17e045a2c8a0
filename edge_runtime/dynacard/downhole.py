"""The pump card: Gibbs's Fourier solution of the damped wave equation, down a tapered string."""

from dataclasses import dataclass

import numpy as np

from liftwatch.edge_runtime.dynacard.card import GRID, STEPS, Array, Card, from_bottom
from liftwatch.edge_runtime.dynacard.units import (
    BUOYANT_SHARE,
    GRAVITY,
    STEEL_DENSITY,
    STEEL_MODULUS,
)

DAMPING = 0.45  # 1/s: fits the loads measured above the pump in Sandia test well 4
POINTS = 100  # of the pump card
# The solution amplifies the position sensor's noise with frequency, and a pumping unit's
# motion holds nothing real that high; the load does, when the plunger pounds.
_POSITION_HARMONICS = 10
_LOAD_HARMONICS = 24
_CROSSING = 0.35  # of the load's range: under the step that rod friction leaves on a downstroke
# Weights that give an upstroke's slope, from two stretches clear of the valves' action.
_SLOPE = np.zeros(STEPS)
_SLOPE[22:34], _SLOPE[44:56] = -1, 1
_SLOPE /= _SLOPE @ GRID


@dataclass(frozen=True)
class RodString:
    """Steel sections from the top down, in metres."""

    lengths: Array
    diameters: Array

    @property
    def areas(self) -> Array:
        return np.pi / 4 * self.diameters**2

    @property
    def weight(self) -> float:
        """In newtons, hanging in water."""
        return float(self.lengths @ self.areas) * STEEL_DENSITY * GRAVITY * BUOYANT_SHARE


def pump_card(surface: Card, rods: RodString, period: float, damping: float = DAMPING) -> Card:
    """From an evenly timed surface card in metres and newtons, the same at the plunger."""
    count = len(surface.load)
    harmonics = np.arange(1, min(_LOAD_HARMONICS, (count - 1) // 2) + 1)
    position, load = np.fft.rfft([_seamless(surface.position), surface.load])[:, harmonics] / count
    position[_POSITION_HARMONICS:] = 0
    omega = 2 * np.pi / period * harmonics
    wavenumber = np.sqrt((omega**2 - 1j * damping * omega) * STEEL_DENSITY / STEEL_MODULUS)
    for length, area in zip(rods.lengths, rods.areas, strict=True):
        cos, sin = np.cos(wavenumber * length), np.sin(wavenumber * length)
        stiffness = STEEL_MODULUS * area * wavenumber
        position, load = (
            position * cos - load * sin / stiffness,
            load * cos + position * sin * stiffness,
        )
    spectra = np.zeros((2, len(harmonics) + 1), complex)
    spectra[1, 0] = surface.load.mean() - rods.weight
    spectra[:, 1:] = position, load
    travel, pull = np.fft.irfft(spectra, POINTS) * POINTS
    return from_bottom(travel - travel.min(), pull)


def _seamless(position: Array) -> Array:
    """Spread out the jolt where a recording's two ends meet.

    A stroke is never a whole number of samples long. The leftover is a small step in position,
    which the wave equation would read as a hammer blow.
    """
    steps = np.diff(np.concatenate((position[-2:], position, position[:1])))
    jolts = steps[1:-1] - (steps[:-2] + steps[2:]) / 2
    seam, count = int(np.abs(jolts).argmax()), len(position)
    return np.asarray(position + jolts[seam] * ((np.arange(count) - seam) % count) / count)


def fillage(card: Card) -> float:
    """The share of the plunger's stroke made in liquid, from a surface card or a pump card.

    The load leaves the rods where the plunger meets liquid. Picking the load up again shows how
    much of the stroke only stretches steel, which is left out of both lengths.
    """
    up, down = _untilted(card.curves)
    loaded = np.sort(up)[STEPS * 5 // 8]
    unloaded = np.sort(down[: STEPS // 4])[STEPS // 8]  # at the bottom it is in liquid if ever
    level = unloaded + _CROSSING * (loaded - unloaded)
    picked_up = GRID[np.argmax(up >= level)]
    # The one split that best leaves low loads before it: ringing crosses the level many times.
    released = GRID[np.cumsum(down - level).argmin()]
    stretch = min(picked_up / _CROSSING, 0.5)
    return float(min(max((released - picked_up) / (1 - stretch), 0), 1))


def _untilted(curves: Array) -> Array:
    """The rods' inertia tips a surface card down to the right, enough to hide an empty pump."""
    slope = float(_SLOPE @ curves[0])
    return curves - min(slope, 0) * GRID
