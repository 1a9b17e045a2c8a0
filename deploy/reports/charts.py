"""Charts as plain data, which the template draws as SVG. Coordinates run from 0 to 1000."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from liftwatch.edge_runtime.rows import LARGEST, SENTINELS, Array, to_iso

Range = tuple[float, float]
_BUCKETS = 400  # about one for every two pixels of a wide chart
_GAP_STEPS = 5  # as long as a gateway waits before it closes a window without the data


@dataclass
class Line:
    path: str
    name: str = ""
    colour: int = 0
    dots: bool = False


@dataclass
class Chart:
    title: str
    lines: list[Line]
    x: tuple[str, str]
    y: tuple[str, str]
    bands: list[tuple[float, float, str]] = field(default_factory=list)  # start, width, class
    diagonal: bool = False


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def moment(millis: float) -> str:
    return to_iso(int(millis))[:16].replace("T", " ")


def readable(values: Array) -> Array:
    """One -9999 would flatten the rest of a line."""
    values = np.asarray(values, np.float64)
    return np.where((np.abs(values) < LARGEST) & ~np.isin(values, list(SENTINELS)), values, np.nan)


def extent(*arrays: Array) -> Range:
    known = np.concatenate([array[~np.isnan(array)] for array in arrays])
    return (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)


def place(values: Array, limits: Range) -> Array:
    low, high = limits
    return (values - low) / (high - low) * 1000 if high > low else values * 0 + 500


def _path(x: Array, y: Array, xs: Range, ys: Range, *, dots: bool = False) -> str:
    """NaN lifts the pen. Each stroke starts with a step of no length, so a lone point shows."""
    parts, down = [], False
    for a, b in zip(place(x, xs).tolist(), (1000 - place(y, ys)).tolist(), strict=True):
        if a == a and b == b:
            parts.append(f"L{a:.0f} {b:.0f}" if down else f"M{a:.0f} {b:.0f}h0")
        down = a == a and b == b and not dots
    return "".join(parts)


def _thinned(x: Array, y: Array, xs: Range) -> tuple[Array, Array]:
    """Each bucket's lowest and highest value, so that a spike survives; NaN across a gap."""
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) < 2:
        return x, y
    steps = np.diff(x)
    widest = max(_GAP_STEPS * float(np.median(steps)), 2 * (xs[1] - xs[0]) / _BUCKETS)
    if len(x) > 2 * _BUCKETS:
        starts = np.unique((place(x, xs) * _BUCKETS // 1000), return_index=True)[1]
        extremes = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
        x, y = x[starts].repeat(2), np.column_stack(extremes).ravel()
    gaps = np.flatnonzero(np.diff(x) > widest * 1.5) + 1
    return np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan)


def series(
    title: str,
    x: Array,
    lines: Mapping[str, Array],
    *,
    dated: bool = False,
    xs: Range | None = None,
    ys: Range | None = None,
) -> Chart:
    """Lines over a rising `x`. Their colours follow their order."""
    x = x.astype(np.float64)
    xs, ys = xs or extent(x), ys or extent(*lines.values())
    drawn = [
        Line(_path(*_thinned(x, y, xs), xs, ys), name, colour)
        for colour, (name, y) in enumerate(lines.items())
    ]
    label = moment if dated else number
    return Chart(title, drawn, (label(xs[0]), label(xs[1])), (number(ys[0]), number(ys[1])))


def card(title: str, position: Array, load: Array) -> Chart:
    """As it was sent, but for the zeros that pad it."""
    count = min(len(position), len(load))
    x, y = readable(position[:count]), readable(load[:count])
    sent = np.flatnonzero((x != 0) | (y != 0))[:: count // 1000 + 1]
    x, y = (np.append(values[sent], values[sent][:1]) for values in (x, y))
    xs, ys = extent(x), extent(y)
    across, up = ((number(low), number(high)) for low, high in (xs, ys))
    return Chart(title, [Line(_path(x, y, xs, ys))], across, up)


def agreement(title: str, x: Array, y: Array, limits: Range | None = None) -> Chart:
    """Points that should lie on the diagonal."""
    limits = limits or extent(x, y)
    every = len(x) // 2000 + 1
    labels = number(limits[0]), number(limits[1])
    line = Line(_path(x[::every], y[::every], limits, limits, dots=True), dots=True)
    return Chart(title, [line], labels, labels, diagonal=True)
