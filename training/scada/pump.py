"""A progressive cavity pump's surface readings, from the four efficiencies of MCRNet's paper.

Power reaches the motor with efficiency 1, torque reaches the rotor with 2, the rotor lifts fluid
with 3, and the tubing delivers it with 4. Each fault erodes one of them, and the controller raises
the speed to win back the lost flow.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from liftwatch.edge_runtime.rows import Array

FAULTS = ("power_fault", "transmission_fault", "pump_fault", "tubing_blockage", "tubing_leak")
DAY = 1440  # minutes


@dataclass(frozen=True)
class Clock:
    """`count` rows, `step` minutes apart, and the randomness of one well."""

    count: int
    step: int
    rng: np.random.Generator

    @property
    def minutes(self) -> Array:
        return np.arange(self.count) * self.step

    def lagged(self, x: Array, minutes: float) -> Array:
        keep = np.exp(-self.step / minutes)
        return np.asarray(lfilter([1 - keep], [1, -keep], x))

    def drift(self, minutes: float) -> Array:
        """Noise with a deviation of 1 that changes over so many minutes."""
        keep = np.exp(-self.step / minutes)
        return self.lagged(
            self.rng.normal(0, np.sqrt((1 + keep) / (1 - keep)), self.count), minutes
        )

    def spells(self, per_day: float, longest: int) -> Array:
        """True inside a few random stretches of up to `longest` minutes."""
        inside = np.zeros(self.count, bool)
        for start in self.rng.integers(
            1, self.count, self.rng.poisson(per_day * self.count * self.step / DAY)
        ):
            inside[start : start + self.rng.integers(10, longest) // self.step] = True
        return inside


@dataclass
class _State:
    """Factors on a healthy pump's state, for each row."""

    power: Array | float = 1.0  # efficiency 1
    transmission: Array | float = 1.0  # efficiency 2
    filling: Array | float = 1.0  # efficiency 3
    delivery: Array | float = 1.0  # efficiency 4
    head: Array | float = 1.0  # the pressure that the pump works against
    wobble: Array | float = 1.0  # of the speed


def readings(condition: str, severity: Array, running: Array, clock: Clock) -> dict[str, Array]:
    """One pump, with sizes of its own. `severity` runs from 0 to 1."""
    rng = clock.rng
    state = _faulty(condition, severity * rng.uniform(0.6, 1.3), clock)
    lost = (1 - state.filling * state.delivery) * np.ones(clock.count)
    pace = _setpoint(clock) + rng.uniform(0.2, 0.7) * clock.lagged(lost, 240)
    speed = rng.uniform(80, 260) * pace * state.wobble * running
    # The level falls when the pump is sped up, and wanders with the reservoir.
    head = state.head * (1 + 0.3 * clock.lagged(pace - 1, 600) + 0.015 * clock.drift(3 * DAY))
    friction = rng.uniform(0.2, 0.4)
    rotor = rng.uniform(150, 650) * (friction * pace**0.3 + (1 - friction) * head) * running
    motor = rotor / (rng.uniform(0.88, 0.97) * state.transmission)
    power = motor * speed * 2 * np.pi / 60 / (rng.uniform(0.8, 0.92) * state.power)
    daily = np.sin(2 * np.pi * (clock.minutes / DAY + rng.random()))
    supply = rng.uniform(370, 410) * (1 + 0.01 * daily + 0.004 * clock.drift(60))
    volts = rng.uniform(220, 330) * pace * (1 + 0.25 * (1 - state.power)) * running
    exact = {
        "output_speed": (speed, 0.003),
        "output_voltage": (volts, 0.006),
        "output_current": (power / (3**0.5 * np.maximum(volts, 1) * rng.uniform(0.78, 0.9)), 0.012),
        "output_power": (power / 1000, 0.012),
        "rotor_torque": (rotor, 0.015),
        "input_voltage": (supply - 6e-4 * power * rng.uniform(0.3, 1), 0.005),
    }
    noise = rng.uniform(0.6, 1.8)
    return {name: _measured(x, share * noise, clock) for name, (x, share) in exact.items()}


def _setpoint(clock: Clock) -> Array:
    """The operator changes the speed about every four days, by a tenth or so."""
    moves = np.cumsum(clock.rng.random(clock.count) < 0.25 * clock.step / DAY)
    return 1 + clock.lagged(np.append(0, clock.rng.normal(0, 0.07, moves[-1]))[moves], 10)


def _faulty(condition: str, s: Array, clock: Clock) -> _State:
    if condition == "power_fault":  # A worn cable leaks current, fitfully.
        return _State(power=1 - s * (0.12 + 0.03 * np.abs(clock.drift(20))))
    if condition == "transmission_fault":  # A cracking shaft binds and slips.
        shudder = np.sin(2 * np.pi * clock.minutes / clock.rng.uniform(7, 25)) * clock.drift(300)
        return _State(transmission=1 - s * (0.08 + 0.02 * shudder), wobble=1 + 0.012 * s * shudder)
    if condition == "pump_fault":  # Gas or a low level empties some cavities, in slugs.
        slugs = np.maximum(clock.drift(40), 0)
        return _State(filling=1 - s * (0.06 + 0.08 * slugs), head=1 - 0.08 * s * slugs)
    if condition == "tubing_blockage":  # Wax builds up, and breaks away in stages.
        stage = (clock.minutes / (clock.rng.uniform(0.4, 1.2) * DAY)) % 1
        return _State(delivery=1 - 0.04 * s, head=1 + s * (0.12 + 0.12 * stage))
    if condition == "tubing_leak":
        return _State(delivery=1 - 0.2 * s, head=1 - 0.2 * s)
    return _State()


def _measured(x: Array, noise: float, clock: Clock) -> Array:
    rng = clock.rng
    spikes = np.where(rng.random(len(x)) < 3e-4, rng.normal(0, 0.1, len(x)), 0)
    reading = x * (1 + rng.normal(0, noise, len(x)) + 0.004 * clock.drift(DAY) + spikes)
    return np.where(rng.random(len(x)) < 0.002, np.nan, reading.round(3))
