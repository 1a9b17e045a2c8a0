"""A table's inputs as an engineer looks at them: signals, cards, curves."""

from collections.abc import Collection

import numpy as np
import polars as pl

from liftwatch.deploy.reports import charts
from liftwatch.deploy.reports.charts import Chart, Range
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec

MOST_SIGNALS = 8


def _values(cells: pl.Series) -> Array:
    return charts.readable(cells.cast(pl.Float64).to_numpy())


def signals(
    rows: pl.DataFrame, spec: Spec, x: Array, xs: Range, first: Collection[str] = (), *, dated: bool
) -> list[Chart]:
    """A strip for each input that has readings; those in `first` lead."""
    names = [name for name, kind in spec.fields.items() if kind == "number" and name in rows]
    names = sorted((n for n in names if rows[n].count()), key=lambda name: name not in first)
    # A stopped pump's zeros would flatten the changes that matter, so a stop shows as a gap.
    on = rows["running"].fill_null(True).to_numpy() if "running" in rows else True
    return [
        charts.series(name, x, {"": np.where(on, _values(rows[name]), np.nan)}, dated=dated, xs=xs)
        for name in names[:MOST_SIGNALS]
    ]


def curves(frame: pl.DataFrame, row: int, spec: Spec, title: str = "") -> list[Chart]:
    """One row's card, or its waveform or curves."""
    names = [name for name, kind in spec.fields.items() if kind == "array" and name in frame]
    arrays = {name: _values(cell) for name in names if (cell := frame[name][row]) is not None}
    if arrays.keys() >= {"position", "load"}:
        return [charts.card(title or "load against position", arrays["position"], arrays["load"])]
    return [
        charts.series(f"{title} {name}".strip(), np.arange(len(values)), {"": values})
        for name, values in arrays.items()
    ]


def window(frame: pl.DataFrame, row: int, spec: Spec, length: int) -> list[Chart]:
    """The window that ends at `row`, shaded, after two more for comparison."""
    last = frame.row(row, named=True)
    times = frame["timestamp"].dt.epoch("ms")
    end = times[row]
    own = (frame["well"] == last["well"]) & times.is_between(end - 3 * length, end)
    if "case" in frame:
        own &= frame["case"].eq_missing(last["case"])
    x = times.filter(own).to_numpy()
    drawn = signals(frame.filter(own), spec, x, (end - 3 * length, end), dated=True)
    for chart in drawn:
        chart.bands = [(667, 333, "window")]
    return drawn
