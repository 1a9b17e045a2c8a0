"""Rod-pumped wells with the paper's 28 inputs, and the system efficiency that follows from them.

The parameters set up the rod string's wave equation. Its polished-rod load, less the unit's
counterbalance, is the crank's work; the drive's and the motor's losses make that a power curve.
Efficiency is the hydraulic power of the liquid lifted, over the mean of that curve.
"""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from liftwatch.edge_runtime.dynacard.units import GRAVITY
from liftwatch.edge_runtime.efficiency.curves import resample
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dynacard.conditions import draw_faults, draw_wells
from liftwatch.training.dynacard.rods import Pumps, Strokes, Wells, simulate_strokes

Columns = dict[str, Array]

# Unit model: its longest stroke in m, and the efficiency of its belts, gearbox and linkage.
UNITS = {
    "CYJ8-3-37HB": (3.0, 0.80),
    "CYJ10-3-53HB": (3.0, 0.85),
    "CYJ12-4.2-73HB": (4.2, 0.83),
    "CYJY14-4.8-73HB": (4.8, 0.88),
    "CYJY16-5.5-89HB": (5.5, 0.86),
}
# Balancing method: the share of the counterweight on the crank. The rest rides on the beam.
BALANCING = {"crank": 1.0, "compound": 0.5, "beam": 0.0}
MOTORS = np.array([7.5, 11, 15, 18.5, 22, 30, 37, 45, 55, 75])  # kW, IEC ratings
POINTS = 120
STATION = 30  # m between survey stations
_START = datetime(2026, 1, 1, tzinfo=UTC)


def simulate(wells: int, seed: int, strokes: int = 6) -> pl.DataFrame:
    """`strokes` rows a well, an hour apart, between which its fluid level and fillage drift."""
    rng = np.random.default_rng(seed)
    index = np.repeat(np.arange(wells), strokes)
    design = draw_wells(wells, rng)
    surveys = [_survey(depth, rng) for depth in design.depth]
    fixed = {name: values[index] for name, values in _parameters(design, rng).items()}
    rods, pumps = draw_faults(design.take(index), ["normal"] * len(index), rng)
    known = fixed | _levels(rods, fixed, rng)
    drag = np.array([np.sin(np.radians(a)).mean() + b.mean() / 8 for a, b in surveys])[index]
    rods = _loaded(rods, known, drag)
    stroke = simulate_strokes(rods, _pumps(pumps, rods, known, index, rng), POINTS)
    shaft = _shaft_power(stroke, rods, known)
    motor = _motors(shaft.reshape(wells, -1), rng)
    known |= {name: values[index] for name, values in motor.items()}
    power = _electric_power(shaft, known)
    hydraulic = stroke.delivered * rods.lift / rods.period / 1000
    lengths = rng.integers(POINTS * 2 // 3, POINTS + 1, wells)[index]
    metered = power * rng.normal(1, 0.01, power.shape)
    columns = {
        "well": [f"W{i + 1:04}" for i in index],
        "timestamp": [_START + timedelta(hours=i % strokes) for i in range(len(index))],
        **known,
        "inclination": _curves([surveys[i][0] for i in index]),
        "dogleg": _curves([surveys[i][1] for i in index]),
        "power": _curves([resample(*pair) for pair in zip(metered, lengths, strict=True)]),
        # The test separator that gives the label is good to about 2%.
        "efficiency": 100 * hydraulic / power.mean(1) * rng.normal(1, 0.02, len(index)),
    }
    frame = pl.DataFrame(columns).with_columns(pl.col(pl.Float64).round(3))
    return frame.cast({"timestamp": pl.Datetime("ms", "UTC")})


def _curves(curves: list[Array]) -> pl.Series:
    return pl.Series([curve.round(3).astype(np.float32) for curve in curves])


def _survey(depth: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Inclination in degrees, and dogleg severity in degrees a station."""
    along = np.linspace(0, 1, int(depth / STATION))
    build = np.clip((along - rng.uniform(0.1, 0.6)) / rng.uniform(0.2, 0.5), 0, 1)
    wander = rng.normal(0, rng.uniform(0.05, 0.4), len(along)).cumsum()
    inclination = np.abs(build * rng.choice([0, 1]) * rng.uniform(5, 35) + wander)
    return inclination, np.abs(np.diff(inclination, prepend=0))


def _parameters(design: Wells, rng: np.random.Generator) -> Columns:
    """What a well's file holds, in the paper's units: m, mm, 1/min, MPa, mPa s, kg/m³ and %."""
    count = len(design.depth)
    water = rng.uniform(10, 95, count)
    longest = np.array([stroke for stroke, _ in UNITS.values()])
    smallest_fit = np.searchsorted(longest, design.stroke)
    unit = np.minimum(smallest_fit + rng.integers(0, 3, count), len(UNITS) - 1)
    return {
        "unit_model": np.array(list(UNITS))[unit],
        "balancing_method": rng.choice(list(BALANCING), count, p=[0.6, 0.25, 0.15]),
        "balance_degree": rng.uniform(80, 115, count),
        "pump_depth": design.depth,
        "stroke_length": design.stroke,
        "stroke_frequency": 60 / design.period,
        "pump_diameter": design.plunger * 1000,
        "pump_clearance_grade": rng.integers(1, 4, count),
        "rod_grades": rng.integers(1, 3, count),
        "rod_diameter": np.sqrt(design.areas.mean(0) * 4 / np.pi) * 1000,
        "centralizers": (design.depth / rng.uniform(3, 30, count)).round(),
        "tubing_diameter": np.where(design.plunger > 0.057, 88.6, rng.choice([62, 76], count)),
        "water_cut": water,
        "fluid_density": 10 * water + (1 - water / 100) * rng.uniform(800, 930, count),
        "fluid_viscosity": np.exp(rng.uniform(np.log(2), np.log(200), count)),
        "gas_oil_ratio": rng.uniform(5, 90, count),
        "gas_density": rng.uniform(0.55, 0.85, count),
        "saturation_pressure": rng.uniform(2, 12, count),
        "tubing_pressure": rng.uniform(0.4, 1.6, count),
        "casing_pressure": rng.uniform(0.1, 1.2, count),
        "submergence": design.depth * rng.uniform(0.1, 0.65, count) ** 2,
    }


def _levels(rods: Wells, fixed: Columns, rng: np.random.Generator) -> Columns:
    submergence = fixed["submergence"] * rng.uniform(0.8, 1.2, len(rods.depth))
    return {"submergence": submergence, "fluid_level": rods.depth - submergence}


def _loaded(rods: Wells, known: Columns, drag: Array) -> Wells:
    """The string under this well's fluid column, viscosity and crookedness."""
    diameter = known["rod_diameter"] / 1000
    tapered = known["rod_grades"] == 2
    wellhead = (known["tubing_pressure"] - known["casing_pressure"]) * 1e6
    guided = 1 - 1.5 * known["centralizers"] / rods.depth
    changes = {
        "top_rod": np.where(tapered, rods.top_rod, diameter),
        "bottom_rod": np.where(tapered, rods.bottom_rod, diameter),
        "lift": known["fluid_density"] * GRAVITY * known["fluid_level"] + wellhead,
        "damping": 0.25 * known["fluid_viscosity"] ** 0.4 * 62 / known["tubing_diameter"],
        "friction": 0.03 + drag * guided,
    }
    return Wells(**vars(rods) | changes)


def _pumps(
    healthy: Pumps, rods: Wells, known: Columns, index: Array, rng: np.random.Generator
) -> Pumps:
    """Gas, inflow and slip. No parameter gives the inflow away: only the power curve shows it."""
    head = known["fluid_density"] * GRAVITY * known["submergence"] / 1e6
    intake = 0.1 + known["casing_pressure"] + head  # MPa, absolute
    released = np.maximum(1 - intake / known["saturation_pressure"], 0)
    oil = 1 - known["water_cut"] / 100
    # Light gas rises into the casing more readily, and so misses the pump.
    gas = known["gas_oil_ratio"] * oil * released * 0.1 / intake * 0.6 * known["gas_density"]
    shortfall = rng.uniform(-0.4, 0.6, index[-1] + 1)[index] + rng.normal(0, 0.05, len(index))
    starved = shortfall.clip(0) * np.exp(-known["submergence"] / 400)
    slip = known["pump_clearance_grade"] ** 1.5 * rods.lift / 1e7 * rods.period / rods.stroke
    changes = {
        "void": np.minimum(1 - (1 - starved) / (1 + gas), 0.85),
        "pressure_ratio": 1 + rods.lift / 1e6 / intake,
        "travelling_leak": np.minimum(0.02 * slip / known["fluid_viscosity"] ** 0.5, 0.5),
    }
    return Pumps(**vars(healthy) | changes)


def _shaft_power(stroke: Strokes, rods: Wells, known: Columns) -> Array:
    """kW at the motor's shaft. It is negative while the counterweights drive the motor."""
    period = rods.period[:, None]
    step = np.roll(stroke.position, -1, 1) - np.roll(stroke.position, 1, 1)
    speed = step * POINTS / 2 / period
    crank = np.pi * rods.stroke[:, None] / period * np.sin(np.arange(POINTS) * 2 * np.pi / POINTS)
    on_crank = np.array([BALANCING[name] for name in known["balancing_method"]])[:, None]
    weight = (stroke.load.mean(1) * known["balance_degree"] / 100)[:, None]
    net = (stroke.load * speed - weight * (on_crank * crank + (1 - on_crank) * speed)) / 1000
    drive = np.array([UNITS[name][1] for name in known["unit_model"]])[:, None]
    return np.asarray(np.where(net > 0, net / drive, net * drive))


def _motors(shaft: Array, rng: np.random.Generator) -> Columns:
    """One for each well, oversized as they are in the field."""
    count = len(shaft)
    needed = np.sqrt((shaft**2).mean(1)) * rng.uniform(1.3, 3.5, count)
    rated = MOTORS[np.minimum(np.searchsorted(MOTORS, needed), len(MOTORS) - 1)]
    return {
        "motor_rated_power": rated,
        "motor_no_load_power": rated * rng.uniform(0.025, 0.05, count),
        "motor_rated_efficiency": rng.uniform(86, 93, count),
    }


def _electric_power(shaft: Array, known: Columns) -> Array:
    """A constant loss, and a copper loss that grows with the square of the load."""
    rated, idle = known["motor_rated_power"][:, None], known["motor_no_load_power"][:, None]
    copper = rated * (100 / known["motor_rated_efficiency"][:, None] - 1) - idle
    return np.asarray(shaft + idle + copper * (shaft / rated) ** 2)
