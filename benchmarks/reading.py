"""Reading a CSV export beside pandas and polars, and `liftwatch diagnose` as files grow.

The rows are simulated, so the data folder is not used. It needs Linux and 1.3 GB of disk.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import polars as pl

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy import api
from liftwatch.training.reading.table import read

MILLION = 1_000_000


def write_export(path: Path, wells: pl.DataFrame, rows: int) -> Path:
    """Copies of the wells under new names, interleaved and newest first, so all must be sorted."""
    wells = wells.sort("timestamp", descending=True)
    with path.open("wb") as stream:
        for copy, start in enumerate(range(0, rows, len(wells))):
            part = wells.head(rows - start).with_columns(pl.col("well") + f"-{copy}")
            part.write_csv(stream, include_header=not copy, datetime_format="%F %T")
    return path


def readers(clean: Path) -> Iterator[list[object]]:
    """The peers are told each file's form. All three parse times and sort."""
    local = clean.with_name("local.csv")
    frame = pl.read_csv(clean, try_parse_dates=True)
    frame.write_csv(local, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    forms = [
        ("plain", clean, ",", ".", "%Y-%m-%d %H:%M:%S"),
        ("semicolons, decimal commas", local, ";", ",", "%d.%m.%Y %H:%M"),
    ]
    for name, *form in forms:
        seconds = [cpu_ms(lambda r=r, f=form: r(*f)) / 1000 for r in (_ours, _pandas, _polars)]
        yield [name, *seconds]


def _ours(path: Path, *_: str) -> object:
    return read(path, "scada")


def _pandas(path: Path, separator: str, mark: str, dates: str) -> object:
    frame = pd.read_csv(
        path, sep=separator, decimal=mark, parse_dates=["timestamp"], date_format=dates
    )
    return frame.sort_values(["well", "timestamp"])


def _polars(path: Path, separator: str, mark: str, dates: str) -> object:
    frame = pl.read_csv(path, separator=separator, decimal_comma=mark == ",")
    times = pl.col("timestamp").str.to_datetime(dates)
    return frame.with_columns(times).sort("well", "timestamp")


def diagnose(bundle: Path, export: Path) -> tuple[float, float]:
    """CPU seconds and peak MiB of the command, start-up included."""
    command = [sys.executable, "-m", "liftwatch.deploy", "diagnose", bundle, export]
    process = subprocess.Popen([*command, "--out", export.with_suffix(".html")])
    # wait4's own peak would include this process's memory, which the child starts with.
    peak, report = 0, Path(f"/proc/{process.pid}/status")
    while found := re.search(r"VmHWM:\s*(\d+)", report.read_text()):
        peak = int(found[1])
        time.sleep(0.05)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("diagnose failed")
    return usage.ru_utime + usage.ru_stime, peak / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, wells = Path(name), api.simulate("scada", 12)
        bundle = folder / "pcp.lwb"
        api.export(api.train("scada", wells, model="linear", folds=2), bundle)
        costs = [
            diagnose(bundle, write_export(folder / f"{n}.csv", wells, n * MILLION)) for n in (1, 10)
        ]
        print_table(
            ["Rows", "CPU seconds", "Ratio", "Peak MiB"],
            [
                [f"{n} million", seconds, seconds / costs[0][0], round(peak)]
                for n, (seconds, peak) in zip((1, 10), costs, strict=True)
            ],
        )
        headings = ["A million rows, CPU seconds", "Liftwatch", "pandas", "polars"]
        print_table(headings, readers(folder / "1.csv"))


if __name__ == "__main__":
    main()
