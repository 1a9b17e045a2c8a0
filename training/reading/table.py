"""Files, folders and dataframes in; one table in row format out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from liftwatch.training.reading.options import ReadOptions


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    notes: list[str]


def read(
    source: Any,
    task: str,
    options: ReadOptions | None = None,
    *,
    fields: Mapping[str, str] | None = None,
) -> Table:
    sources = source if isinstance(source, list | tuple) else [source]
    frame = pl.concat([_load(one) for one in sources], how="diagonal_relaxed")
    if "well" not in frame.columns:
        frame = frame.with_columns(well=pl.lit("well"))
    frame = frame.with_columns(_typed(name, dtype) for name, dtype in frame.schema.items())
    if task == "scada":
        keys = [key for key in ("well", "case", "timestamp") if key in frame.columns]
        frame = frame.sort(keys, maintain_order=True)
    return Table(frame, [])


def _load(source: Any) -> pl.DataFrame:
    if not isinstance(source, str | Path):
        return pl.DataFrame(source)
    if Path(source).suffix == ".parquet":
        return pl.read_parquet(source)
    if Path(source).suffix == ".jsonl":
        return pl.read_ndjson(source, infer_schema_length=None)
    return pl.read_csv(source, try_parse_dates=True, infer_schema_length=None)


def _typed(name: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    if name in ("well", "case", "label"):
        return column.cast(pl.String).replace("", None)
    if name == "timestamp":
        if dtype == pl.String:
            column = column.str.to_datetime(time_zone="UTC")
        return column.cast(pl.Datetime("ms", "UTC"))
    if name == "running":
        return column.cast(pl.Boolean)
    if dtype.is_nested():
        return column.cast(pl.List(pl.Float32))
    return column.cast(pl.Float32 if dtype.is_numeric() else pl.String)
