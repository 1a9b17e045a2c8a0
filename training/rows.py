"""A table's rows as the runtime's rows, and the samples that they make."""

from collections.abc import Callable, Iterator

import polars as pl

from liftwatch.edge_runtime.rows import FLAGS, RESERVED, Row
from liftwatch.edge_runtime.sampler import Sample, Sampler
from liftwatch.training.skimming import skimmed

_SLICE_VALUES = 2**18  # values turned into Python objects at a time
_PROGRESS_ROWS = 4096


def rows_of(frame: pl.DataFrame) -> Iterator[Row]:
    """Labels are left out; a blank cell stays, as None."""
    names = [name for name in frame.columns if name not in RESERVED or name in FLAGS]
    keys = (
        pl.col("well"),
        pl.col("timestamp").dt.epoch("ms") if "timestamp" in frame else pl.lit(None).alias("t"),
        pl.col("case").fill_null("") if "case" in frame else pl.lit("").alias("case"),
    )
    row_values = max(1, int(frame.estimated_size()) // 4 // max(1, len(frame)))
    for piece in frame.iter_slices(max(1, _SLICE_VALUES // row_values)):
        values = piece.select(names).to_dicts() if names else [{} for _ in range(len(piece))]
        for (well, timestamp, case), row in zip(piece.select(keys).rows(), values, strict=True):
            yield Row(well, timestamp, row, case)


def samples_of(
    frame: pl.DataFrame, sampler: Sampler, progress: Callable[[int], None] = lambda done: None
) -> Iterator[tuple[int, Sample]]:
    """Each sample with the number of its last row, which holds its label."""
    times = frame["timestamp"].dt.epoch("ms") if "timestamp" in frame else None
    shown = -_PROGRESS_ROWS
    for number, row in skimmed(frame, sampler) or enumerate(rows_of(frame)):
        if number >= shown + _PROGRESS_ROWS:
            progress(shown := number)
        for sample in sampler.feed(row):
            last = number
            if times is not None and sample.timestamp is not None:
                while last and times[last] > sample.timestamp:  # A later row closed the window.
                    last -= 1
            yield last, sample
