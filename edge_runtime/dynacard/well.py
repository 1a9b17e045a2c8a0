"""What an engineer reads off a card: loads, fillage and, given the rod string, the pump card."""

import math
from typing import Any

import numpy as np

from liftwatch.edge_runtime.dynacard.card import Array, Card
from liftwatch.edge_runtime.dynacard.downhole import DAMPING, RodString, fillage, pump_card
from liftwatch.edge_runtime.dynacard.units import METRES, NEWTONS
from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.rows import Values, to_array, to_number

# What `carried` reads, and so what a model's answer can depend on.
LEVEL_SETTINGS = (
    "load_unit",
    "rod_lengths",
    "rod_length_unit",
    "rod_diameters",
    "rod_diameter_unit",
)
# In SI, a little beyond anything built, so that a wrong unit falls outside.
_PLAUSIBLE = {
    "period": (2, 300, "s"),
    "damping": (0, 10, "1/s"),
    "the stroke": (0.2, 12, "m"),
    "the peak load": (1e3, 4e5, "N"),
    "the rod string's length": (30, 6000, "m"),
    "a rod's diameter": (0.01, 0.06, "m"),
}
_MOST_SECTIONS = 32
_SKETCH = np.arange(48)  # points of the surface card: enough for a dashboard, in 600 bytes


def details(card: Card, values: Values) -> dict[str, Any]:
    """In the card's own units. A faulty setting costs the pump card, never the diagnosis."""
    found: dict[str, Any] = {
        "peak_load": float(f"{card.load.max():.6g}"),
        "minimum_load": float(f"{card.load.min():.6g}"),
    }
    try:
        pump = None if values.get("rod_lengths") is None else _pump_card(card, values)
    except BadData as error:
        pump, found["no_pump_card"] = None, str(error)
    found["fillage"] = round(fillage(pump or card), 2)
    found["fillage_from"] = "pump_card" if pump else "surface_card"
    found["card"] = _published(card, _SKETCH * len(card.load) // len(_SKETCH))
    if pump:
        found["pump_card"] = _published(pump, np.s_[:])
    return found


def carried(card: Card, values: Values) -> float:
    """The middle load over the rods' own weight, or NaN. Below 1, rods are no longer there."""
    if values.get("rod_lengths") is None:
        return np.nan
    try:
        newtons = _unit(values, "load_unit", NEWTONS)
        peak = _check("the peak load", card.load.max() * newtons)
        return float(peak + card.load.min() * newtons) / 2 / _rod_string(values).weight
    except BadData:
        return np.nan


def _pump_card(card: Card, values: Values) -> Card:
    rods = _rod_string(values)
    metres, newtons = _unit(values, "position_unit", METRES), _unit(values, "load_unit", NEWTONS)
    period = _check("period", _number(values.get("period")))
    damping = DAMPING if values.get("damping") is None else _number(values["damping"])
    _check("the stroke", np.ptp(card.position) * metres)
    _check("the peak load", card.load.max() * newtons)
    steps = np.abs(card.position[1:] - card.position[:-1])
    # A unit slows at each end of its stroke: even a long-stroke one has steps far from their mean.
    if steps.std() < 0.15 * steps.mean():
        raise BadData("the points are evenly spaced in position; the pump card needs even timing")
    surface = Card(card.position * metres, card.load * newtons)
    pump = pump_card(surface, rods, period, _check("damping", damping))
    return Card(pump.position / metres, pump.load / newtons)


def _rod_string(values: Values) -> RodString:
    lengths = _sections(values, "rod_lengths") * _unit(values, "rod_length_unit", METRES)
    diameters = _sections(values, "rod_diameters") * _unit(values, "rod_diameter_unit", METRES)
    if len(lengths) != len(diameters):
        raise BadData("rod_lengths and rod_diameters must each list every section")
    _check("the rod string's length", lengths.sum())
    for diameter in diameters:
        _check("a rod's diameter", diameter)
    return RodString(lengths, diameters)


def _sections(values: Values, name: str) -> Array:
    given = values.get(name)
    try:
        sizes = to_array([given] if isinstance(given, int | float) else given)
    except BadData:
        sizes = None
    if sizes is None or not 0 < len(sizes) <= _MOST_SECTIONS or not sizes.min() >= 0:
        raise BadData(f"{name} must list 1 to {_MOST_SECTIONS} positive numbers, from the top down")
    return sizes.astype(np.float64)


def _number(value: Any) -> float:
    """In float32, so that a message gives the same pump card as a file."""
    return float(np.float32(to_number(value)))


def _unit(values: Values, name: str, known: dict[str, float]) -> float:
    factor = known.get(str(values.get(name)).strip().lower())
    if factor is None:
        raise BadData(f"set {name} to one of {', '.join(known)}")
    return factor


def _check(what: str, value: float) -> float:
    low, high, unit = _PLAUSIBLE[what]
    if np.isnan(value):
        raise BadData(f"{what} is not given as a number")
    if not low <= value <= high:
        raise BadData(f"{what} is {value:.3g} {unit}, not {low:g} to {high:g}; check its unit")
    return value


def _published(card: Card, points: Any) -> dict[str, list[float]]:
    return {"position": _rounded(card.position[points]), "load": _rounded(card.load[points])}


def _rounded(values: Array) -> list[float]:
    """To four digits of the largest, which keeps the message short."""
    digits = 3 - math.floor(math.log10(np.abs(values).max() or 1))
    rounded: list[float] = values.round(digits).tolist()
    return rounded
