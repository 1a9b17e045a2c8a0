"""Local clocks, which skip an hour in spring and repeat one in autumn."""

import zoneinfo

import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.sheet import ROW, Log
from liftwatch.training.reading.times import LOCAL


def to_utc(frame: pl.DataFrame, name: str, zone: str | None, log: Log) -> pl.DataFrame:
    """Rows must still be in file order: only that tells the two halves of a repeated hour apart."""
    naive = frame[name]
    local = frame[LOCAL + name] & naive.is_not_null()
    utc = naive.dt.replace_time_zone("UTC")
    if zone is None and local.any():
        log.note("Times with no zone are read as UTC; give --timezone if they are local.")
    if zone is None or not local.any():
        return frame.with_columns(utc)
    if zone not in zoneinfo.available_timezones():
        raise InputError(f"--timezone {zone!r} is unknown; give a name like America/Chicago")
    early, late = (
        naive.dt.replace_time_zone(zone, ambiguous=side, non_existent="null")
        .dt.convert_time_zone("UTC")
        .zip_with(local, utc)
        for side in ("earliest", "latest")
    )
    if len(skipped := (early.is_null() & naive.is_not_null()).arg_true()):
        raise log.error(
            f"{naive[skipped[0]]} does not exist in {zone}, where clocks went forward; if this "
            "clock keeps standard time, give a fixed zone such as --timezone Etc/GMT+6",
            frame[ROW][skipped[0]],
        )
    if len(twice := (early != late).arg_true()):
        second = twice.filter(_second_pass(frame, name, twice))
        early.scatter(second, late.gather(second))
        log.tally("time", "in the repeated autumn hour placed by row order", frame[ROW][twice])
    return frame.with_columns(early)


def _second_pass(frame: pl.DataFrame, name: str, twice: pl.Series) -> pl.Series:
    """Which of the rows in a repeated hour come after the clock went back."""
    time = pl.col(name).cast(pl.Int64)
    backwards = frame.select(time.diff().sign().sum() < 0).item()  # newest row first
    keys = [pl.col(k) for k in ("well", "case", "__tag") if k in frame.columns]
    keys.append(pl.col(name).dt.date())
    repeat = ~time.is_first_distinct()
    went_back = (time.diff().fill_null(0) < 0).cum_max()
    hour = frame[twice.reverse() if backwards else twice]
    second = hour.select((repeat | went_back).over(keys)).to_series()
    return second.reverse() if backwards else second
