"""WAV files, whose folders give what a table's columns would."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.rowformat import Part
from liftwatch.training.reading.sheet import Log
from liftwatch.training.reading.spelling import fold
from liftwatch.training.reading.wav import read_wav


def read_recording(
    path: Path, root: Path, options: ReadOptions, classes: Collection[str] | None
) -> Part:
    """WELL/LABEL/x.wav under `root`. A lone folder is a label, if `classes` allow it."""
    folders = list(path.relative_to(root).parts[:-1])
    named = classes is None or (folders and fold(folders[-1]) in map(fold, classes))
    label = folders.pop() if len(folders) > 1 or (folders and named) else None
    well = options.well_name or "/".join(folders) or path.stem
    log = Log(str(path))
    if not folders and not options.well_name:
        log.note("Each recording counts as a well; folders WELL/LABEL/ or --well-name join them.")
    names = {"well": well, "case": path.stem} | ({"label": label} if label else {})
    frame = read_wav(path, options.channel)
    texts = {field: pl.lit(text, pl.Categorical) for field, text in names.items()}
    return Part(frame.with_columns(pl.col("sample_rate").cast(pl.Float32), **texts), log, [])
