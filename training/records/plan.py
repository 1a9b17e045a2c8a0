"""From a table to the `records` preprocessing: which columns are inputs, and of what kind."""

import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.records.spec import RecordsSpec
from liftwatch.edge_runtime.rows import LARGEST, SENTINELS
from liftwatch.training.records.screening import FEWEST_ROWS, MOST_LEVELS, objection
from liftwatch.training.settings import Settings
from liftwatch.training.task import input_fields

_LIVELY = 0.9  # the least share of a typical well's rows in which such a field changes


def plan(frame: pl.DataFrame, settings: Settings) -> RecordsSpec:
    kinds = input_fields(frame, settings)
    left_out = {name: "it holds arrays" for name, kind in kinds.items() if kind == "array"}
    kinds = {name: kind for name, kind in kinds.items() if name not in left_out}
    frame = frame.with_columns(_usable(frame[name]) for name in kinds)
    if "label" not in frame:
        frame = frame.with_columns(label=pl.lit(None, pl.String))
    if not settings.inputs:  # What the user names is an input.
        left_out |= {
            name: why for name in kinds if (why := objection(frame, name, settings.healthy))
        }
    fields = {name: kind for name, kind in kinds.items() if name not in left_out}
    if not fields:
        reasons = "".join(f"; {name!r} is left out: {why}" for name, why in left_out.items())
        raise InputError(
            f"no column can be an input{reasons}. Add columns of readings, or name the inputs "
            "with --inputs"
        )
    return RecordsSpec(
        fields=fields,
        levels={name: _levels(frame[name]) for name in fields if fields[name] == "category"},
        fewest=_fewest(frame[list(fields)]),
        lively=[name for name in fields if fields[name] == "number" and _lively(frame, name)],
        left_out=left_out,
    )


def _usable(column: pl.Series) -> pl.Series:
    """Null wherever the gateway would see no value."""
    if column.dtype == pl.String:
        return column.str.strip_chars().replace("", None)
    column = column.cast(pl.Float64)
    return column.set((column.is_in(SENTINELS) | ~(column.abs() < LARGEST)).fill_null(False), None)


def _levels(column: pl.Series) -> list[str]:
    counts = column.drop_nulls().alias("x").value_counts()
    return sorted(counts.sort("count", "x", descending=True)["x"].head(MOST_LEVELS))


def _fewest(inputs: pl.DataFrame) -> int:
    """Half the inputs, or fewer where the training wells commonly have fewer."""
    usable = inputs.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    common = np.quantile(usable[usable > 0], 0.05) if usable.any() else 1
    return int(min((inputs.width + 1) // 2, common))


def _lively(frame: pl.DataFrame, name: str) -> bool:
    """By the median well, so that a dead gauge in the history does not hide the field's nature."""
    rows = frame.select("well", x=name).drop_nulls()
    wells = rows.group_by("well").agg(changes=(pl.col("x").diff() != 0).mean(), rows=pl.len())
    changes = wells.filter(pl.col("rows") >= FEWEST_ROWS)["changes"].to_numpy()
    return len(changes) > 0 and bool(np.median(changes) >= _LIVELY)
