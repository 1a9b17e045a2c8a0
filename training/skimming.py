"""A `scada` table has hundreds of rows to a window. Those that close nothing go in as arrays."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from liftwatch.edge_runtime.rows import FLAGS, LARGEST, SENTINELS, Array, Row
from liftwatch.edge_runtime.scada.sampler import WindowSampler

_SLICE_VALUES = 2**20  # copied out of the table at a time
Numbered = Iterator[tuple[int, Row]]


def skimmed(frame: pl.DataFrame, sampler: Any) -> Numbered | None:
    """The rows that must still be fed, each before the next is asked for; None means all."""
    while hasattr(sampler, "inner"):
        sampler = sampler.inner
    if not isinstance(sampler, WindowSampler) or "timestamp" not in frame:
        return None
    kinds = dict.fromkeys(sampler.grid.channels, pl.Float32) | dict.fromkeys(FLAGS, pl.Boolean)
    typed = all(frame[name].dtype == kind for name, kind in kinds.items() if name in frame)
    if not typed or frame["timestamp"].has_nulls():
        return None
    size = max(1, _SLICE_VALUES // len(kinds))
    return (
        (start + number, row)
        for start in range(0, len(frame), size)
        for number, row in _rows(frame.slice(start, size), sampler)
    )


def _rows(frame: pl.DataFrame, sampler: WindowSampler) -> Numbered:
    names = [*sampler.grid.channels, "running"]
    table = np.column_stack([_readings(frame, name) for name in names])
    workovers = _readings(frame, "workover") == 1
    numbers = np.flatnonzero((table == table).any(1) | workovers)  # The others say nothing.
    case = pl.col("case").fill_null("") if "case" in frame else pl.lit("")
    keys = frame.select("well", case=case, time=pl.col("timestamp").dt.epoch("ms"))[numbers]
    table, workovers, times = table[numbers], workovers[numbers], keys["time"].to_numpy()
    starts = np.flatnonzero(_breaks(keys, sampler.grid.span) | workovers).tolist()
    for at, stop in pairwise([*starts, len(keys)]):
        well, name, _ = keys.row(at)
        while at < stop:
            values = {n: v for n, v in zip(names, table[at].tolist(), strict=True) if v == v}
            values["workover"] = bool(workovers[at])
            yield int(numbers[at]), Row(well, int(times[at]), values, name)
            if (at := at + 1) < stop:
                at += sampler.skim(well, name, times[at:stop], table[at:stop])


def _readings(frame: pl.DataFrame, name: str) -> Array:
    if name not in frame:
        return np.full(len(frame), np.nan, np.float32)
    x = frame[name].cast(pl.Float32).to_numpy()
    return np.where((np.abs(x) < LARGEST) & ~np.isin(x, list(SENTINELS)), x, np.nan)


def _breaks(keys: pl.DataFrame, span: int) -> Array:
    """Where another case begins, or time goes back, or on by more than `span`."""
    same = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in ("well", "case"))
    follows = same & pl.col("time").diff().is_between(0, span)
    return keys.select(~follows.fill_null(False)).to_series().to_numpy()
