"""What `check` finds in a table: its columns, wells, classes, gaps and frozen sensors."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from liftwatch.deploy.reports.charts import moment, number, readable
from liftwatch.deploy.reports.page import Grid, span
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec
from liftwatch.training.reading.rowformat import inputs
from liftwatch.training.rows import samples_of

_GAP_STEPS = 5  # as long as a gateway waits before it closes a window without the data
_FROZEN_ROWS = 30  # equal readings in a row; a live gauge's noise rarely gives five


def columns(frame: pl.DataFrame) -> Grid:
    rows = [[name, *_describe(frame[name])] for name in inputs(frame)]
    return Grid(["column", "kind", "filled", "values"], rows)


def _describe(cells: pl.Series) -> list[str]:
    filled, text = cells.count(), ""
    if cells.dtype == pl.String:
        kind, commonest = "category", cells.drop_nulls().alias("x").value_counts(sort=True)["x"]
        text = f"{len(commonest):,} kinds: {', '.join(commonest[:3])}"
    elif cells.dtype == pl.List:
        kind, lengths = "array", cells.list.len()
        text = f"{lengths.min()!s} to {lengths.max()!s} points"
    else:
        kind, values = "number", readable(cells.to_numpy())
        if len(values := values[~np.isnan(values)]):
            low, middle, high = map(number, np.quantile(values, [0, 0.5, 1]))
            text = f"{low} to {high}, median {middle}"
        if sentinels := filled - len(values):
            text, filled = f"{text}; {sentinels:,} sentinels".lstrip("; "), len(values)
    return [kind, f"{filled / len(cells):.1%}", text]


def classes(frame: pl.DataFrame) -> Grid:
    counts = frame.group_by("label").agg(pl.len(), pl.n_unique("well")).sort("label")
    rows = [[label or "(unlabelled)", *rest] for label, *rest in counts.rows()]
    return Grid(["class", "rows", "wells"], rows)


def wells(frame: pl.DataFrame) -> tuple[Grid, Grid]:
    """The wells, and their frozen sensors, longest first."""
    rows, frozen = [], []
    by_well = frame.select("well").with_row_index().group_by("well").agg("index").sort("well")
    for well, index in zip(by_well["well"], by_well["index"], strict=True):
        own = frame[index]
        if "timestamp" in own:
            order = [name for name in ("case", "timestamp") if name in own]
            own = own.sort(order, maintain_order=True)
        lacks = ", ".join(name for name in inputs(own) if not own[name].count())
        rows.append([well, len(own), *(_timing(own) if "timestamp" in own else []), lacks])
        frozen += _frozen(well, own)
    timing = ["from", "to", "step", "gaps"] if "timestamp" in frame else []
    return (
        Grid(["well", "rows", *timing, "lacks"], rows),
        Grid(["well", "sensor", "frozen at", "rows", "from"], sorted(frozen, key=lambda f: -f[3])),
    )


def _timing(own: pl.DataFrame) -> list[str]:
    """The time between two cases is no gap."""
    time = pl.col("timestamp").dt.epoch("ms")
    times = own.select(time).to_series().drop_nulls().to_numpy()
    step = time.diff().over("case") if "case" in own else time.diff()
    steps = own.select(step.filter(step > 0)).to_series().to_numpy()
    limits = [moment(times.min()), moment(times.max())] if len(times) else ["", ""]
    if not len(steps):
        return [*limits, "", ""]
    usual = float(np.median(steps))
    gaps = steps[steps > _GAP_STEPS * usual]
    return [*limits, span(usual), f"{len(gaps):,}, up to {span(gaps.max())}" if len(gaps) else "0"]


def _frozen(well: str, own: pl.DataFrame) -> list[list[Any]]:
    """Each number's longest run of one value, while the pump was not known to be off."""
    if "running" in own:
        own = own.filter(pl.col("running").fill_null(True))
    found = []
    for name in [name for name in inputs(own) if own[name].dtype.is_float()]:
        values = readable(own[name].to_numpy())
        rows = np.flatnonzero(~np.isnan(values))
        start, length = _longest_run(values[rows])
        if length >= _FROZEN_ROWS:
            first = int(rows[start])
            time = own["timestamp"].dt.epoch("ms")[first] if "timestamp" in own else None
            found.append([well, name, number(values[first]), length, moment(time) if time else ""])
    return found


def _longest_run(values: Array) -> tuple[int, int]:
    edges = np.concatenate([[0], np.flatnonzero(np.diff(values)) + 1, [len(values)]])
    longest = np.diff(edges).argmax()
    return int(edges[longest]), int(edges[longest + 1] - edges[longest])


def usage(frame: pl.DataFrame, spec: Spec, truth: str, progress: Callable[[int], None]) -> Grid:
    """What training would do with each sample, by the code that training runs."""
    counts: Counter[str] = Counter()
    unsampled, missing = set(frame["well"].unique()), Counter[str]()
    # With no labels at all, training learns what is usual from every sample.
    labelled = frame[truth].is_not_null() if truth in frame else None
    for row, sample in samples_of(frame, spec.sampler(), progress):
        unsampled.discard(sample.well)
        if sample.prepared is None:
            counts[f"left out: {sample.reason}"] += 1
        elif labelled is not None and not labelled[row]:
            counts[f"left out: no {truth}"] += 1
        else:
            counts["used"] += 1
            missing.update(sample.prepared.missing)
    rows: list[list[object]] = [[counts.pop("used", 0), "used"]]
    rows += [[count, f"of those, with {name} missing or dead"] for name, count in missing.items()]
    rows += [[count, what] for what, count in counts.most_common()]
    if unsampled:
        rows.append([0, f"from wells with too few rows: {', '.join(sorted(unsampled)[:20])}"])
    return Grid(["samples", ""], rows)
