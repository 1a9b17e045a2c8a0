"""Simulated progressive cavity pump wells, built on the four efficiencies of MCRNet's paper.

Power reaches the motor with efficiency 1, torque reaches the rotor with 2, the rotor lifts fluid
with 3, and the tubing delivers it with 4. Each fault erodes one of them over days, and the
controller raises the speed to win back the lost flow. Only surface readings are reported.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import lfilter

from liftwatch.edge_runtime.rows import Array

FAULTS = ("power_fault", "transmission_fault", "pump_fault", "tubing_blockage", "tubing_leak")
_DAY = 1440  # rows, one a minute
_DAYS = 16
_START_MS = 1_767_225_600_000  # the start of 2026
_VISIBLE = 0.2  # the severity from which a row is labelled as the fault


@dataclass
class _Pump:
    """Factors on a healthy pump's state, for each minute."""

    power: Array | float = 1.0  # efficiency 1
    transmission: Array | float = 1.0  # efficiency 2
    filling: Array | float = 1.0  # efficiency 3
    delivery: Array | float = 1.0  # efficiency 4
    head: Array | float = 1.0  # the pressure that the pump works against
    wobble: Array | float = 1.0  # of the speed


def simulate(wells: int, seed: int) -> pl.DataFrame:
    """Every sixth well stays healthy; each of the others develops one fault."""
    conditions = (*FAULTS, "normal")
    return pl.concat(
        _well(f"pcp-{n:03d}", conditions[n % len(conditions)], np.random.default_rng([seed, n]))
        for n in range(wells)
    )


def _well(name: str, condition: str, rng: np.random.Generator) -> pl.DataFrame:
    minutes = np.arange(_DAYS * _DAY)
    onset, growth = rng.uniform(5, 8) * _DAY, rng.uniform(2, 5) * _DAY
    severity = np.clip((minutes - onset) / growth, 0, 1) * (condition != "normal")
    running = ~_spells(rng, count=rng.poisson(0.7), longest=8 * 60)
    channels = _readings(_faulty(condition, severity * rng.uniform(0.6, 1.3), rng), running, rng)
    frame = pl.DataFrame(
        {
            "well": name,
            "timestamp": pl.Series(_START_MS + 60_000 * minutes).cast(pl.Datetime("ms", "UTC")),
            **{key: pl.Series(x, dtype=pl.Float32).fill_nan(None) for key, x in channels.items()},
            "running": running,
            "label": np.where(severity >= _VISIBLE, condition, "normal"),
        }
    )
    return frame.filter(~_spells(rng, count=rng.poisson(3), longest=4 * 60))  # The link drops.


def _faulty(condition: str, s: Array, rng: np.random.Generator) -> _Pump:
    """`s` is the severity, from 0 to about 1."""
    if condition == "power_fault":  # A worn cable leaks current, fitfully.
        return _Pump(power=1 - s * (0.12 + 0.03 * np.abs(_drift(rng, 20))))
    if condition == "transmission_fault":  # A cracking shaft binds and slips.
        shudder = np.sin(2 * np.pi * np.arange(len(s)) / rng.uniform(7, 25)) * _drift(rng, 300)
        return _Pump(transmission=1 - s * (0.08 + 0.02 * shudder), wobble=1 + 0.012 * s * shudder)
    if condition == "pump_fault":  # Gas or a low level empties some cavities, in slugs.
        slugs = np.maximum(_drift(rng, 40), 0)
        return _Pump(filling=1 - s * (0.06 + 0.08 * slugs), head=1 - 0.08 * s * slugs)
    if condition == "tubing_blockage":  # Wax builds up, and breaks away in stages.
        stage = (np.arange(len(s)) / (rng.uniform(0.4, 1.2) * _DAY)) % 1
        return _Pump(delivery=1 - 0.04 * s, head=1 + s * (0.12 + 0.12 * stage))
    return _Pump(delivery=1 - 0.2 * s, head=1 - 0.2 * s)  # A leak; for a healthy well s is 0.


def _readings(pump: _Pump, running: Array, rng: np.random.Generator) -> dict[str, Array]:
    count, noise = len(running), rng.uniform(0.6, 1.8)
    moves = np.where(rng.random(count) < 0.3 / _DAY, rng.normal(0, 0.05, count), 0)
    lost = (1 - pump.filling * pump.delivery) * np.ones(count)
    control = 1 + rng.uniform(0.2, 0.7) * _lagged(lost, 240)
    pace = _lagged(np.cumsum(moves), 10) + control  # as a share of the well's first speed
    speed = rng.uniform(80, 260) * pace * pump.wobble * running
    # The level falls when the pump is sped up, and wanders with the reservoir.
    head = pump.head * (1 + 0.3 * _lagged(pace - 1, 600) + 0.015 * _drift(rng, 3 * _DAY))
    friction = rng.uniform(0.2, 0.4)
    rotor = rng.uniform(150, 650) * (friction * pace**0.3 + (1 - friction) * head) * running
    motor = rotor / (rng.uniform(0.88, 0.97) * pump.transmission)
    power = motor * speed * 2 * np.pi / 60 / (rng.uniform(0.8, 0.92) * pump.power)
    daily = np.sin(2 * np.pi * (np.arange(count) / _DAY + rng.random()))
    supply = rng.uniform(370, 410) * (1 + 0.01 * daily + 0.004 * _drift(rng, 60))
    supply = supply - 6e-4 * power * rng.uniform(0.3, 1)
    volts = rng.uniform(220, 330) * pace * (1 + 0.25 * (1 - pump.power)) * running
    current = power / (np.sqrt(3) * np.maximum(volts, 1) * rng.uniform(0.78, 0.9))
    exact = {
        "output_speed": (speed, 0.003),
        "output_voltage": (volts, 0.006),
        "output_current": (current, 0.012),
        "output_power": (power / 1000, 0.012),
        "rotor_torque": (rotor, 0.015),
        "input_voltage": (supply, 0.005),
    }
    return {key: _measured(x, share * noise, rng) for key, (x, share) in exact.items()}


def _measured(x: Array, noise: float, rng: np.random.Generator) -> Array:
    spikes = np.where(rng.random(len(x)) < 3e-4, rng.normal(0, 0.1, len(x)), 0)
    reading = x * (1 + rng.normal(0, noise, len(x)) + 0.004 * _drift(rng, _DAY) + spikes)
    return np.where(rng.random(len(x)) < 0.002, np.nan, reading.round(3))


def _lagged(x: Array, minutes: float) -> Array:
    return np.asarray(lfilter([1 / minutes], [1, 1 / minutes - 1], x))


def _drift(rng: np.random.Generator, minutes: float) -> Array:
    """Noise with a deviation of about 1 that changes over so many minutes."""
    return _lagged(rng.normal(0, np.sqrt(2 * minutes), _DAYS * _DAY), minutes)


def _spells(rng: np.random.Generator, count: int, longest: int) -> Array:
    inside = np.zeros(_DAYS * _DAY, bool)
    for start in rng.integers(1, len(inside), count):
        inside[start : start + rng.integers(10, longest)] = True
    return inside
