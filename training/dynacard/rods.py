"""The damped wave equation on a tapered rod string, for many wells at once. Units are SI.

The string is a chain of masses and springs. The pumping unit moves its top; the pressure in the
pump's chamber, which the valves and any gas decide, loads its bottom.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.dynacard.units import (
    BUOYANT_SHARE,
    GRAVITY,
    STEEL_DENSITY,
    STEEL_MODULUS,
)

Array = NDArray[np.float64]

ELEMENTS = 10  # resolves the string's first four modes to within 5% of their frequency
WAVE_SPEED = (STEEL_MODULUS / STEEL_DENSITY) ** 0.5
# The plunger's node also carries the pump's and a stop's stiffness, so it needs a Courant
# number well below the chain's own limit of 1.
COURANT = 0.65


@dataclass(frozen=True)
class Wells:
    """What was installed, and how it runs. Each field has one value per well."""

    depth: Array  # m of rods
    top_rod: Array  # m, diameter
    bottom_rod: Array
    taper: Array  # the top rod's share of the depth, in tenths
    plunger: Array  # m, diameter
    lift: Array  # Pa across the plunger
    stroke: Array  # m
    period: Array  # s
    skew: Array  # second harmonic of the unit's motion, against the first
    lag: Array  # rad: how much longer the upstroke takes than the downstroke
    damping: Array  # 1/s, viscous
    friction: Array  # dry friction on the rods, against the fluid load
    seal_friction: Array  # the same in the stuffing box
    tubing_stretch: Array  # against the rods' own; small when the tubing is anchored

    def take(self, index: NDArray[np.integer]) -> "Wells":
        return Wells(**{name: values[index] for name, values in vars(self).items()})

    @property
    def areas(self) -> Array:
        """Cross-section of each element: [ELEMENTS, wells]."""
        upper = (np.arange(ELEMENTS)[:, None] + 0.5) / ELEMENTS < self.taper
        return np.asarray(np.pi / 4 * np.where(upper, self.top_rod, self.bottom_rod) ** 2)

    @property
    def rod_mass(self) -> Array:
        return np.asarray(self.areas.mean(axis=0) * self.depth * STEEL_DENSITY)

    @property
    def fluid_load(self) -> Array:
        return np.asarray(np.pi / 4 * self.plunger**2 * self.lift)

    @property
    def stretch(self) -> Array:
        """How far the fluid load stretches the rods."""
        compliance = (self.depth / ELEMENTS / STEEL_MODULUS / self.areas).sum(axis=0)
        return np.asarray(self.fluid_load * compliance)


@dataclass(frozen=True)
class Pumps:
    """The state of each well's pump. All zeros, but for `pressure_ratio`, is a perfect one."""

    void: Array  # gas drawn in, against the plunger's stroke
    trapped: Array  # gas left at the bottom, measured at intake pressure
    pressure_ratio: Array  # discharge over intake: low cushions the plunger, high makes it pound
    travelling_leak: Array  # at full pressure, against the mean rod speed
    standing_leak: Array
    late_closing: Array  # plunger travel before the travelling valve seats, against its stroke
    tag_down: Array  # how far a stop cuts into the plunger's travel, against the rods' stretch
    tag_up: Array
    sand: Array  # jerks on the plunger, against the fluid load
    sand_rate: Array  # jerks per stroke length
    parted: Array  # share of the string that has dropped off


@dataclass(frozen=True)
class Strokes:
    """One settled stroke of each well, evenly timed from the bottom: [wells, points]."""

    position: Array
    load: Array
    pump_position: Array
    pump_load: Array
    delivered: Array  # [wells]: m³ lifted by the stroke, less what leaked back


class _Pump:
    """The chamber under the plunger. Its pressure is 0 at intake and 1 at discharge."""

    def __init__(self, wells: Wells, pumps: Pumps) -> None:
        self.pumps = pumps
        self.fluid_load = wells.fluid_load * (pumps.parted == 0)
        self.stretch = wells.stretch
        self.give = self.stretch * np.maximum(wells.tubing_stretch, 1 / ELEMENTS)
        self.travel = np.maximum(wells.stroke - self.stretch - self.give, 0.2 * wells.stroke)
        self.mean_speed = 2 * wells.stroke / wells.period
        self.pressure = np.ones_like(self.give)
        self.gas = pumps.trapped * self.travel
        self.delivered = np.zeros_like(self.give)
        self.seats_at = np.full_like(self.give, -np.inf)
        self.floor, self.ceiling = self.seats_at, -self.seats_at

    def place(self, lowest: Array, highest: Array) -> None:
        """Set the faults that depend on where the plunger travels."""
        pumps = self.pumps
        late = lowest + pumps.late_closing * self.travel
        self.seats_at = np.where(pumps.late_closing > 0, late, -np.inf)
        self.floor = np.where(pumps.tag_down > 0, lowest + pumps.tag_down * self.stretch, -np.inf)
        self.ceiling = np.where(pumps.tag_up > 0, highest - pumps.tag_up * self.stretch, np.inf)

    def load(self, position: Array, moved: Array, dt: Array) -> Array:
        """Advance one step, and return the pump's downward pull on the rods."""
        self._compress(position, moved, dt)
        beyond_stops = position - np.clip(position, self.floor, self.ceiling)
        grains = self.pumps.sand_rate * 2 * np.pi * position / self.travel
        jerks = self.pumps.sand * (np.sin(grains) + 0.5 * np.sin(1.618 * grains))
        share = 1 - self.pressure + jerks + beyond_stops * ELEMENTS / 2 / self.stretch
        return np.asarray(self.fluid_load * share)

    def _compress(self, position: Array, moved: Array, dt: Array) -> None:
        pumps, excess = self.pumps, self.pumps.pressure_ratio - 1
        slip = self.mean_speed * dt
        leaked_in = pumps.travelling_leak * slip * (1 - self.pressure)
        leaked_out = pumps.standing_leak * slip * self.pressure
        give = self.give + self.gas * excess / (1 + self.pressure * excess) ** 2  # Boyle's law
        free = self.pressure + (leaked_in - leaked_out - moved) / give
        self.pressure = np.where(position < self.seats_at, 1.0, np.clip(free, 0, 1))
        through_valve = (free - self.pressure) * give * (self.pressure == 1)
        self.delivered += through_valve - leaked_in
        np.copyto(self.gas, pumps.void * self.travel, where=free <= 0)
        np.copyto(self.gas, pumps.trapped * self.travel, where=free >= 1)


class _String:
    """Displacements from hanging at rest, upwards positive. Node 0 is the polished rod."""

    def __init__(self, wells: Wells, pumps: Pumps, points: int) -> None:
        length = wells.depth * (1 - pumps.parted) / ELEMENTS
        needed = (wells.period * WAVE_SPEED / length).max() / COURANT
        self.substeps = int(np.ceil(needed / points))
        self.dt = wells.period / points / self.substeps
        self.stiffness = STEEL_MODULUS * wells.areas / length
        self.mass = STEEL_DENSITY * wells.areas * length
        self.weight = self.mass.sum(axis=0) * GRAVITY * BUOYANT_SHARE
        self.kick = self.dt / self.mass
        self.drag = 1 / (1 + wells.damping * self.dt)
        self.grip = wells.friction * wells.fluid_load / ELEMENTS * self.kick
        self.position = np.zeros((ELEMENTS + 1, len(length)))
        self.speed = np.zeros_like(self.mass)
        self.tension = np.zeros_like(self.position)

    def advance(self, top: Array, pump: _Pump) -> None:
        self.position[0] = top
        self.tension[:-1] = self.stiffness * (self.position[:-1] - self.position[1:])
        self.tension[-1] = pump.load(self.position[-1], self.speed[-1] * self.dt, self.dt)
        self.speed += (self.tension[:-1] - self.tension[1:]) * self.kick
        self.speed *= self.drag
        self.speed -= np.minimum(np.maximum(self.speed, -self.grip), self.grip)
        self.position[1:] += self.speed * self.dt


def _polished_rod(wells: Wells, steps: int) -> Array:
    """Height at each step of one turn of the crank: [steps, wells]."""
    turn = np.arange(steps)[:, None] * 2 * np.pi / steps
    angle = turn - wells.lag * (1 - np.cos(turn)) / 2
    return np.asarray(wells.stroke / 2 * (1 - np.cos(angle) + wells.skew * (1 - np.cos(2 * angle))))


def _one_stroke(string: _String, pump: _Pump, motion: Array) -> Array:
    """Position and tension at both ends of the string: [4, wells, points]."""
    pump.delivered[:] = 0
    samples = []
    for step, top in enumerate(motion):
        string.advance(top, pump)
        if step % string.substeps == 0:
            ends = string.position[0], string.tension[0], string.position[-1], string.tension[-1]
            samples.append(np.stack(ends))
    return np.stack(samples, axis=-1)


def simulate_strokes(wells: Wells, pumps: Pumps, points: int = 200) -> Strokes:
    """Run every well until it repeats itself, and record one stroke."""
    string, pump = _String(wells, pumps, points), _Pump(wells, pumps)
    motion = _polished_rod(wells, points * string.substeps)
    _one_stroke(string, pump, motion)
    plunger = _one_stroke(string, pump, motion)[2]
    pump.place(plunger.min(axis=1), plunger.max(axis=1))
    _one_stroke(string, pump, motion)
    position, tension, plunger, pump_load = _one_stroke(string, pump, motion)

    pace = np.gradient(position, axis=1) * points / (2 * wells.stroke[:, None])
    seal = (wells.seal_friction * wells.fluid_load)[:, None] * np.tanh(pace / 0.1)
    lifted = np.maximum(pump.delivered, 0) * (pumps.parted == 0)
    return Strokes(
        position=position,
        load=string.weight[:, None] + tension + seal,
        pump_position=plunger - plunger.min(axis=1, keepdims=True),
        pump_load=pump_load,
        delivered=lifted * np.pi / 4 * wells.plunger**2,
    )
