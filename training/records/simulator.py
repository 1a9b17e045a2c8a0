"""Daily production records of submersible pumps, with the 15 variables of the UMTLA paper.

Each well has its own size, fluids, motor and gauges. A fault changes a few physical quantities, and
the 15 variables follow from those. The well test lags behind the daily meters, as in the field.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Series = NDArray[np.float64]

DAY_MS = 86_400_000
START_MS = 1_767_225_600_000  # 2026-01-01
CASE_DAYS = 60
OIL_DENSITY = 0.88  # t/m3
SEA_TEMPERATURE = 18.0  # °C


class Effect(NamedTuple):
    """Relative change in each quantity once a fault is fully developed."""

    rate: float = 0.0
    pressure: float = 0.0
    current: float = 0.0
    voltage: float = 0.0
    gas: float = 0.0


FAULTS = {
    # Fluid runs back through the hole: less reaches the wellhead while the motor works as before.
    "tubing_leak": Effect(rate=-0.45, pressure=-0.45, current=0.02),
    # Solids or a failing motor add drag, until the overload relay trips.
    "overload_stop": Effect(rate=-0.2, pressure=-0.08, current=0.45, voltage=-0.05),
    # Inflow fails and gas breaks out at the intake, until the underload relay trips.
    "underload_stop": Effect(rate=-0.55, pressure=-0.2, current=-0.4, voltage=0.02, gas=0.6),
}


def simulate(wells: int, seed: int) -> pl.DataFrame:
    """Each well runs into every fault once; a case is the days that lead up to one workover."""
    rng = np.random.default_rng(seed)
    frame = pl.concat(_well(f"esp-{number + 1:03}", rng) for number in range(wells))
    return frame.cast({pl.Float64: pl.Float32})


def _well(name: str, rng: np.random.Generator) -> pl.DataFrame:
    faults = np.repeat(rng.permutation(list(FAULTS)), CASE_DAYS)
    severity = np.concatenate([_severity(rng) for _ in FAULTS])
    change = 1 + severity[:, None] * np.array([FAULTS[fault] for fault in faults])
    days = np.arange(len(faults))
    return pl.DataFrame(
        {
            "well": name,
            "timestamp": pl.Series(START_MS + days * DAY_MS).cast(pl.Datetime("ms", "UTC")),
            "case": [f"{name}-{day // CASE_DAYS + 1}" for day in days],
            "label": np.where(severity > 0, faults, "normal"),
            **_variables(Effect(*change.T), rng),
        }
    )


def _severity(rng: np.random.Generator) -> Series:
    """Zero while healthy, then a ramp over the last days of the case."""
    days = int(rng.integers(5, 13))
    ramp = np.linspace(0.6, 1, days) * rng.uniform(0.85, 1.2)
    return np.concatenate([np.zeros(CASE_DAYS - days), ramp])


def _variables(change: Effect, rng: np.random.Generator) -> dict[str, Series]:
    days = CASE_DAYS * len(FAULTS)

    def noise(scale: float) -> Series:
        return np.exp(rng.normal(0, scale, days))

    def wander(scale: float) -> Series:
        return np.exp(np.cumsum(rng.normal(0, scale / np.sqrt(days), days)))

    healthy_rate = rng.lognormal(np.log(300), 0.25) * wander(0.08)  # m3/day
    rate = healthy_rate * change.rate
    cut = np.clip(rng.uniform(0.3, 0.9) * wander(0.04), 0.05, 0.97)
    liquid = rate * rng.lognormal(0, 0.03) * noise(0.03)
    water = liquid * np.minimum(cut * noise(0.01), 0.99)
    oil = liquid - water
    gas = oil * rng.lognormal(np.log(40), 0.4) * change.gas * noise(0.06)

    # Better wells need less lift, so power grows more slowly than the rate.
    volts = rng.normal(1500, 60)
    amps = 7500 * rng.lognormal(0, 0.05) * healthy_rate**0.35 / volts
    # Faster flow loses less heat on the way up.
    warming = (rng.normal(95, 4) - SEA_TEMPERATURE) * np.exp(-90 / rate)

    interval = int(rng.integers(7, 22))
    last_test = np.arange(days) // interval * interval
    tested = rate * noise(0.03)
    test_water, test_oil = (tested * cut)[last_test], (tested * (1 - cut))[last_test] * OIL_DENSITY
    return {
        "daily_liquid": liquid,
        "wellhead_temperature": SEA_TEMPERATURE + warming + rng.normal(0, 0.8, days),
        "test_water": test_water,
        "water_gas_ratio": water / gas,
        "pump_current": amps * change.current * noise(0.02),
        "pump_voltage": volts * change.voltage * noise(0.01),
        "oil_pressure": rng.lognormal(np.log(1500), 0.08) * change.pressure * noise(0.04),
        "oil_gas_ratio": oil / gas,
        "test_liquid": test_water + test_oil,
        "daily_water": water,
        "daily_gas": gas,
        "daily_oil": oil,
        "water_cut": 100 * water / (water + oil * OIL_DENSITY),
        "test_oil": test_oil,
        "gas_oil_ratio": gas / oil,
    }
