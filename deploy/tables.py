"""Writing a table of rows in the format that a file's name asks for."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from liftwatch.edge_runtime.errors import InputError


def writer_for(path: Path) -> Callable[[pl.DataFrame], object]:
    """Refuses an unknown format now, before the rows are made."""
    writers: dict[str, Callable[[pl.DataFrame], object]] = {
        ".parquet": lambda frame: frame.write_parquet(path),
        ".jsonl": lambda frame: frame.write_ndjson(path),
        ".csv": lambda frame: _lists_as_text(frame).write_csv(path, datetime_format="%FT%T%.fZ"),
    }
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: end the name in one of {', '.join(writers)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return writers[path.suffix.lower()]


def _lists_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    lists = [name for name, kind in frame.schema.items() if kind.is_nested()]
    return frame.with_columns(
        pl.format("[{}]", pl.col(name).cast(pl.List(pl.String)).list.join(",")).alias(name)
        for name in lists
    )
