"""Casing vibration of an axial piston pump in the seven conditions of the ST-CBA paper.

Forces follow the shaft angle, so their rates move with speed. They ring the casing, whose
resonances do not. The signatures follow each fault's mechanism and are fitted to no real pump.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

Signal = NDArray[np.float64]

SAMPLE_RATE = 5120
SAMPLES = 1024
# Table 1 of the paper.
PAPER_COUNTS = {
    "normal": 4600,
    "ball_head_wear": 129,
    "triangular_hole_plugging": 200,
    "valve_plate_wear": 270,
    "cylinder_block_wear": 217,
    "bowl_wear": 281,
    "plunger_wall_pitting": 242,
}
PISTONS = 9
SPEEDS_RPM = (900, 1500, 1100, 1350, 1000, 1700, 1200)
PUMPS = len(SPEEDS_RPM)
# Centre in Hz of the casing mode that each part rings hardest.
MODES_HZ = {"swash_plate": 620.0, "port": 1150.0, "barrel": 1750.0}
START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z


@dataclass(frozen=True)
class Pump:
    """One installation: its speed, its sensor's mounting and its own casing."""

    rpm: float
    gain: float
    modes_hz: dict[str, float]
    damping: float
    pistons: Signal  # No two pistons deliver quite the same pulse.

    @classmethod
    def draw(cls, rpm: float, rng: np.random.Generator) -> "Pump":
        modes = {part: hz * rng.uniform(0.94, 1.06) for part, hz in MODES_HZ.items()}
        pistons = rng.normal(1, 0.04, PISTONS)
        return cls(rpm, rng.lognormal(0, 0.2), modes, rng.uniform(0.04, 0.06), pistons)


def simulate(wells: int, seed: int) -> pl.DataFrame:
    """Pumps at different speeds. Every `PUMPS` of them together have the paper's class counts."""
    rng = np.random.default_rng(seed)
    labels = [label for label, count in PAPER_COUNTS.items() for _ in range(count)]
    frames = []
    for number in range(wells):
        pump = Pump.draw(SPEEDS_RPM[number % PUMPS] * rng.uniform(0.98, 1.02), rng)
        own = labels[number % PUMPS :: PUMPS]
        waveforms = np.array([record(pump, label, rng) for label in own], dtype=np.float32)
        columns = {
            "well": f"P{number + 1:02}",
            "timestamp": pl.Series(
                START_MS + 60_000 * np.arange(len(own)), dtype=pl.Datetime("ms", "UTC")
            ),
            "label": own,
            "sample_rate": pl.Series([SAMPLE_RATE] * len(own), dtype=pl.Float32),
            "waveform": pl.Series(waveforms).arr.to_list(),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def record(pump: Pump, condition: str, rng: np.random.Generator, samples: int = SAMPLES) -> Signal:
    """One recording in g, starting at a random shaft angle."""
    shaft_hz = pump.rpm / 60 * rng.normal(1, 0.01)
    turns = rng.uniform() + shaft_hz * np.arange(samples) / SAMPLE_RATE
    forces = _healthy_forces(pump, turns, rng)
    for part, force in _fault_forces(condition, turns, rng).items():
        forces[part] = forces[part] + rng.uniform(0.4, 1.2) * force
    casing = _ring(pump, forces) * (pump.rpm / 1200) ** 1.5 * rng.lognormal(0, 0.1)
    return np.asarray(pump.gain * casing + rng.normal(0, 0.01, samples))


def _healthy_forces(pump: Pump, turns: Signal, rng: np.random.Generator) -> dict[str, Signal]:
    """Port opening and flow ripple at the piston rate, slight unbalance, and flow noise."""
    strength = pump.pistons[(turns * PISTONS).astype(int) % PISTONS]
    ripple = sum(_tone(turns, PISTONS * k, rng) / k**2 for k in (1, 2, 3))
    forces = {part: rng.normal(0, 0.05, len(turns)) for part in MODES_HZ}
    forces["port"] += 0.5 * strength * _impacts(turns * PISTONS, rng)
    forces["shaft"] = 0.06 * ripple * strength + 0.02 * _tone(turns, 1, rng)
    return forces


def _fault_forces(condition: str, turns: Signal, rng: np.random.Generator) -> dict[str, Signal]:
    noise = rng.normal(size=len(turns))
    match condition:
        case "normal":
            return {}
        case "ball_head_wear":  # A loose ball knocks at both reversals of its piston.
            return {"swash_plate": 1.6 * _impacts(turns, rng) - _impacts(turns + 0.5, rng)}
        case "triangular_hole_plugging":  # With no relief groove, every piston opens with a shock.
            return {"port": 0.7 * _impacts(turns * PISTONS, rng)}
        case "valve_plate_wear":  # Oil jets across the worn land as each piston passes it.
            return {"port": 0.25 * noise * _gate(turns * PISTONS, 0.5)}
        case "cylinder_block_wear":  # The barrel tilts, and leaks steadily.
            wobble = _tone(turns, 1, rng) + _tone(turns, 2, rng)
            return {"shaft": 0.04 * wobble, "barrel": 0.08 * noise}
        case "bowl_wear":  # One slipper's seat rubs through its delivery stroke.
            return {"swash_plate": 0.2 * noise * _gate(turns, 0.5)}
        case "plunger_wall_pitting":  # The pits scrape the bore at mid-stroke, both ways.
            return {"barrel": 0.3 * noise * _gate(2 * turns, 0.15)}
    raise ValueError(f"No such condition: {condition}")


def _tone(turns: Signal, order: int, rng: np.random.Generator) -> Signal:
    return np.sin(2 * np.pi * (order * turns + rng.uniform()))


def _impacts(cycles: Signal, rng: np.random.Generator) -> Signal:
    """An impulse of uneven strength as each cycle starts."""
    starts = np.diff(np.floor(cycles), prepend=np.floor(cycles[0]))
    return np.asarray(starts * rng.normal(1, 0.15, len(cycles)))


def _gate(cycles: Signal, share: float) -> Signal:
    return np.asarray(cycles % 1 < share, dtype=np.float64)


def _ring(pump: Pump, forces: dict[str, Signal]) -> Signal:
    """Each force rings its own mode, and the others at a quarter of the strength."""
    samples = len(forces["shaft"])
    hz = np.fft.rfftfreq(samples, 1 / SAMPLE_RATE)
    total = np.sum([forces[part] for part in pump.modes_hz], axis=0)
    spectrum = np.zeros(len(hz), dtype=np.complex128)
    for part, centre in pump.modes_hz.items():
        ratio = hz / centre
        response = 0.3 * ratio / (1 - ratio**2 + 2j * pump.damping * ratio)
        spectrum += response * np.fft.rfft(0.75 * forces[part] + 0.25 * total)
    return forces["shaft"] + np.fft.irfft(spectrum, samples)
