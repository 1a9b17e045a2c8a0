"""The computed pump card against loads measured above the pump in Sandia's test well 4.

python -m benchmarks.dynacard_downhole DATA_FOLDER [PICTURE.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import print_table
from liftwatch.edge_runtime.dynacard.spec import FIELDS, CardSpec

SPEC = CardSpec(fields=dict.fromkeys(FIELDS, "array"))
RATE = 50  # Hz, of the downhole tools
# From DESCR4.TXT, down to the tool above the pump.
WELL = {
    "rod_lengths": [1006, 1702, 302],
    "rod_length_unit": "ft",
    "rod_diameters": [0.875, 0.75, 1.25],
    "rod_diameter_unit": "in",
    "position_unit": "in",
    "load_unit": "lbf",
}
# Runs C08 and D05 pump off within their minute, as Load_1 shows. Each has two surface cards:
# B is a stroke from before that, and A one from after.
CARDS = {
    "C11": "full",
    "D05B": "full",
    "D05A": "part filled",
    "D08": "full",
    "D11": "part filled",
    "C05": "full",
    "C08B": "full",
    "C08A": "part filled",
}


def surface_card(folder, name):
    """A Nabla file: a header, then every load, then every position."""
    lines = (folder / f"SX4{name}.DAT").read_text(encoding="latin-1").splitlines()
    load, position = np.array(lines[10 : 10 + 2 * int(lines[9])], float).reshape(2, -1)
    return {"position": position, "load": load, "period": float(lines[8])}


def measured_strokes(folder, name, period):
    """[strokes, 2, samples] of position and Load_1. A stroke's drift in position is taken out."""
    table = np.loadtxt(folder / f"2X4{name[:3]}.CSV", delimiter=",", skiprows=1, usecols=(3, 6))
    size = round(period * RATE)
    first = _first_bottom(table[:, 0], size)
    strokes = []
    for start in range(first, len(table) - size, size):
        position, load = table[start : start + size + 1].T
        position = position - np.linspace(0, position[-1] - position[0], size + 1)
        strokes.append([position - position.min(), load])
    return np.array(strokes)


def _first_bottom(position, size):
    return int((position[:size] - np.linspace(0, position[size] - position[0], size)).argmin())


def compare(data, name):
    folder = Path(data) / "sandia-well-4"
    row = surface_card(folder, name)
    details = SPEC.prepare(SPEC.convert(WELL | row), ()).extras
    strokes = measured_strokes(folder, name, row["period"])
    computed = np.ptp(details["pump_card"]["load"])
    return {
        "speed": 60 / row["period"],
        "details": details,
        "from_surface": SPEC.prepare(SPEC.convert(row), ()).extras["fillage"],
        "strokes": strokes,
        "computed": computed,
        "measured": np.median(np.ptp(strokes[:, 1], axis=1)),
    }


def draw(results, path):
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots(2, 4, sharex=True, sharey=True)
    for axis, (name, found) in zip(axes.flat, results.items(), strict=True):
        measured = axis.plot(*found["strokes"].transpose(1, 2, 0), color="0.7", lw=0.5)
        pump = found["details"]["pump_card"]
        computed = axis.plot(*(pump[key] + pump[key][:1] for key in FIELDS), color="#b3261e")
        axis.set_title(f"{name}: {found['speed']:.1f} a minute, {CARDS[name]}", fontsize=9)
    labels = ["measured above the pump, each stroke of the run", "computed from the surface card"]
    figure.legend([measured[0], computed[0]], labels, loc="outside upper center", ncols=2)
    figure.supxlabel("Plunger position, in", fontsize=10)
    figure.supylabel("Load, lbf", fontsize=10)
    figure.savefig(path, dpi=90)


def main(data, picture=None):
    results = {name: compare(data, name) for name in CARDS}
    print_table(
        [
            *("Card", "Strokes a minute", "Pump", "Fillage", "From the surface card alone"),
            *("Load range, lbf", "Measured, median stroke", "Error", "Against the run's extremes"),
        ],
        (
            [
                *(name, f"{r['speed']:.1f}", CARDS[name], r["details"]["fillage"]),
                *(r["from_surface"], round(r["computed"]), round(r["measured"])),
                f"{r['computed'] / r['measured'] - 1:+.0%}",
                f"{r['computed'] / np.ptp(r['strokes'][:, 1]) - 1:+.0%}",
            ]
            for name, r in results.items()
        ),
    )
    if picture:
        draw(results, picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
