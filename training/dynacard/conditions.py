"""Random rod-pumped wells, and the pump behind each working condition."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from liftwatch.edge_runtime.dynacard.units import GRAVITY
from liftwatch.training.dynacard.rods import WAVE_SPEED, Array, Pumps, Wells

Ranges = dict[str, tuple[float, float]]

_HEALTHY: Ranges = {
    "void": (0.0, 0.05),
    "pressure_ratio": (4, 30),
    "travelling_leak": (0.0, 0.06),
    "standing_leak": (0.0, 0.04),
}
_STARVED: Ranges = {"void": (0.18, 0.85), "pressure_ratio": (40, 300)}
# A plunger hits a stop whether or not the pump is full: half of these wells are part filled.
_ANY_FILL: Ranges = {"void": (-0.7, 0.7), "pressure_ratio": (6, 100)}

# Each condition overrides the range of some fields of Pumps or Wells. Negative draws become 0.
CONDITIONS: dict[str, Ranges] = {
    "normal": {},
    "gas_interference": {"void": (0.25, 0.85), "trapped": (0, 0.15), "pressure_ratio": (4, 16)},
    "gas_lock": {"void": (0.9, 1.15), "trapped": (0.05, 0.4), "pressure_ratio": (10, 150)},
    "insufficient_liquid": _STARVED,
    "sand_insufficient_liquid": _STARVED | {"sand": (0.02, 0.07), "sand_rate": (9, 24)},
    "travelling_valve_leak": {"travelling_leak": (0.5, 1.5)},
    "standing_valve_leak": {"standing_leak": (0.4, 1.4)},
    "double_valve_leak": {"travelling_leak": (0.8, 1.8), "standing_leak": (0.8, 1.8)},
    "late_travelling_valve": {"late_closing": (0.1, 0.5)},
    "tagging_down": {"tag_down": (0.4, 2.0)},
    "tagging_up": _ANY_FILL | {"tag_up": (0.4, 1.5)},
    "inertia": {},
    "wax": {"damping": (2.5, 6.0), "friction": (0.35, 0.7)},
    "parted_rod": {"parted": (0.05, 0.4)},
}


def draw_wells(count: int, rng: np.random.Generator) -> Wells:
    """Plausible designs: speed and plunger are sized to the depth, as a designer would."""

    def between(low: float, high: float) -> Array:
        return rng.uniform(low, high, count)

    def log_between(low: float, high: float) -> Array:
        return np.exp(between(np.log(low), np.log(high)))

    depth, stroke = between(500, 2200), between(2.0, 5.0)
    bottom_rod = rng.choice([0.01905, 0.022225], count)  # 3/4 and 7/8 inch
    # Pumping speed against the string's natural frequency: N/No of API RP 11L.
    speed = log_between(0.03, 0.15)
    wells = Wells(
        depth=depth,
        top_rod=bottom_rod + 0.003175,
        bottom_rod=bottom_rod,
        taper=rng.integers(2, 7, count) / 10,
        plunger=np.full(count, 0.044),
        lift=depth * between(0.6, 1.0) * 950 * GRAVITY,
        stroke=stroke,
        period=np.clip(4 * depth / WAVE_SPEED / speed, 4 * np.sqrt(stroke), 24),
        skew=between(-0.06, 0.09),
        lag=between(-0.15, 0.25),
        damping=log_between(0.35, 2.5),
        friction=between(0.0, 0.25),
        seal_friction=between(0.0, 0.12),
        tubing_stretch=between(0.0, 0.35),
    )
    stretch = log_between(0.03, 0.22) * stroke  # Fo/Skr of API RP 11L
    # No more fluid than the rods weigh, or friction would hold them up on the way down.
    area = np.minimum(stretch / wells.stretch, wells.rod_mass * GRAVITY / wells.fluid_load)
    return replace(wells, plunger=np.clip(wells.plunger * np.sqrt(area), 0.028, 0.083))


def draw_faults(
    wells: Wells, conditions: Sequence[str], rng: np.random.Generator
) -> tuple[Wells, Pumps]:
    """Put each well in its named condition, at a random severity."""
    names = np.asarray(conditions)
    well = {field.name: getattr(wells, field.name).copy() for field in fields(Wells)}
    pump = {field.name: np.zeros(len(names)) for field in fields(Pumps)}
    for name in np.unique(names):
        chosen = names == name
        for key, (low, high) in (_HEALTHY | CONDITIONS[name]).items():
            (pump | well)[key][chosen] = rng.uniform(low, high, chosen.sum()).clip(0)
    return _race(Wells(**well), names == "inertia", rng), Pumps(**pump)


def calmed(wells: Wells, chosen: NDArray[np.bool_]) -> Wells:
    """Slow the chosen wells until accelerating the rods takes at most a tenth of the load."""
    slowest = _period_at(wells, 0.1 * wells.fluid_load)
    return replace(wells, period=np.where(chosen, np.maximum(wells.period, slowest), wells.period))


def _period_at(wells: Wells, inertia: Array) -> Array:
    """The period at which accelerating the rods takes this force."""
    return np.asarray(2 * np.pi * np.sqrt(wells.stroke / 2 * wells.rod_mass / inertia))


def _race(wells: Wells, chosen: NDArray[np.bool_], rng: np.random.Generator) -> Wells:
    """Lighten and speed up wells until accelerating the rods takes a good share of the load."""
    count = len(chosen)
    lighter = np.minimum(rng.uniform(0.015, 0.06, count) * wells.stroke / wells.stretch, 1)
    inertia = rng.uniform(0.17, 0.4, count) * lighter * wells.fluid_load
    period = np.maximum(_period_at(wells, inertia), 4)
    return replace(
        wells,
        lift=np.where(chosen, wells.lift * lighter, wells.lift),
        period=np.where(chosen, np.minimum(period, wells.period), wells.period),
    )
