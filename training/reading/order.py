"""Putting a table's rows in the order in which a gateway would have met them."""

import polars as pl

from liftwatch.training.reading.sheet import counted


def time_order(frame: pl.DataFrame, task: str, notes: list[str]) -> pl.Series | None:
    """The row numbers by well and time; None where the rows can stay as they are.

    Windows need each case in one piece. Other tasks need only that each well's time runs forwards,
    for its baseline and its dead gauges.
    """
    if "timestamp" not in frame.columns:
        return None
    time, keys = pl.col("timestamp"), pl.DataFrame([_ranks(frame["well"]), frame["timestamp"]])
    if task != "scada":
        backwards = (time.drop_nulls().diff() < pl.duration(milliseconds=0)).any()
        if not keys.group_by("well").agg(backwards)["timestamp"].any():
            return None
    elif "case" in frame.columns:
        keys = keys.with_columns(_ranks(frame["case"]))
        keys = keys.select("well", time.min().over("well", "case").alias("began"), "case", time)
    rows = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series()
    if task == "scada":
        _note_repeats(frame, keys[rows], rows, notes)
    return None if rows.is_sorted() else rows


def _note_repeats(
    frame: pl.DataFrame, keys: pl.DataFrame, rows: pl.Series, notes: list[str]
) -> None:
    repeats = keys.select(pl.all_horizontal(pl.all() == pl.all().shift())).to_series()
    if count := repeats.sum():
        first = frame[rows.filter(repeats)[0]]
        notes.append(
            f"{counted(int(count), 'row')} with the same well and time as an earlier one (first: "
            f"{first['well'][0]!r} at {first['timestamp'][0]:%Y-%m-%d %H:%M:%S}); where both "
            "have a value, the earlier row's counts."
        )


def _ranks(cells: pl.Series) -> pl.Series:
    """Small numbers in the text's order, which sort in far less memory than the text."""
    if cells.dtype == pl.String:
        return cells.rank("dense")
    distinct = cells.unique().sort()
    ranks = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return cells.to_physical().replace_strict(distinct.to_physical(), ranks)
