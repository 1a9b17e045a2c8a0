"""Simulated cards as a controller would send them."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from liftwatch.training.dynacard.conditions import CONDITIONS, calmed, draw_faults, draw_wells
from liftwatch.training.dynacard.rods import Array, Wells, simulate_strokes

_FAULTS = [name for name in CONDITIONS if name != "normal"]
_HEALTHY_CARDS, _SPELLS, _SPELL_CARDS = 9, 3, 7
_START = datetime(2026, 1, 1, tzinfo=UTC)
_BATCH = 2000  # cards solved together: more would fall out of the processor's cache


def simulate(wells: int, seed: int) -> pl.DataFrame:
    """An hourly card from each well: healthy at first, then three faults in turn."""
    rng = np.random.default_rng(seed)
    faults = np.resize(rng.permutation(_FAULTS), (wells, _SPELLS)).repeat(_SPELL_CARDS, axis=1)
    labels = np.hstack([np.full((wells, _HEALTHY_CARDS), "normal"), faults])
    well, hour = np.indices(labels.shape).reshape(2, -1)
    rows = cards(draw_wells(wells, rng).take(well), labels.ravel().tolist(), rng)
    times = pl.lit(_START) + pl.lit(timedelta(hours=1)) * pl.Series(hour)
    return rows.select(
        pl.Series("well", [f"R{number + 1:03}" for number in well]),
        times.dt.cast_time_unit("ms").alias("timestamp"),
        pl.all(),
    )


def catalogue(each: int, seed: int) -> pl.DataFrame:
    """`each` cards of every condition, every card from a well of its own."""
    rng = np.random.default_rng([seed, each])
    labels = list(CONDITIONS) * each
    rows = cards(draw_wells(len(labels), rng), labels, rng)
    return rows.with_columns(well=pl.format("R{}", pl.row_index()))


def cards(wells: Wells, labels: Sequence[str], rng: np.random.Generator) -> pl.DataFrame:
    batches = np.array_split(np.arange(len(labels)), -(-len(labels) // _BATCH))
    return pl.concat(_batch(wells.take(i), [labels[j] for j in i], rng) for i in batches)


def _batch(wells: Wells, labels: list[str], rng: np.random.Generator) -> pl.DataFrame:
    wells, pumps = draw_faults(wells, labels, rng)
    wells = calmed(wells, np.array(labels) == "normal")  # or they would belong under `inertia`
    strokes = simulate_strokes(wells, pumps)
    # The unit's bridle can only pull: rods that will not fall leave it slack.
    load = (strokes.load + rng.normal(0, 25, strokes.load.shape)).clip(50)
    lengths = np.stack([wells.taper, 1 - wells.taper], axis=1) * wells.depth[:, None]
    return pl.DataFrame(
        {
            "label": labels,
            "position": _lists(strokes.position.round(4)),
            "load": _lists(load.round() / 1000),
            "period": wells.period.round(3).astype(np.float32),
            "rod_lengths": _lists(lengths.round(1)),
            "rod_diameters": _lists(np.stack([wells.top_rod, wells.bottom_rod], axis=1) * 1000),
        }
    ).with_columns(
        position_unit=pl.lit("m"),
        load_unit=pl.lit("kN"),
        rod_length_unit=pl.lit("m"),
        rod_diameter_unit=pl.lit("mm"),
    )


def _lists(rows: Array) -> pl.Series:
    return pl.Series(rows.astype(np.float32)).cast(pl.List(pl.Float32))
