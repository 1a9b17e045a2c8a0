"""Several files' rows as one table, in which each column has one name and one kind."""

from collections.abc import Mapping

import polars as pl

from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.reading import headers
from liftwatch.training.reading.cells import as_text
from liftwatch.training.reading.rowformat import Part, inputs
from liftwatch.training.reading.sheet import Log, listed


def joined(parts: list[Part], fields: Mapping[str, Kind], notes: list[str]) -> pl.DataFrame:
    """Empties `parts`, so that their memory goes as the caller replaces columns."""
    known = list(fields)
    frames = []
    for part in parts:
        names = headers.respell(inputs(part.frame), known)
        names = {old: new for old, new in names.items() if new not in part.frame.columns}
        frames.append(part.frame.rename(names))
        known += [name for name in inputs(frames[-1]) if name not in known]
    logs = [part.log for part in parts]
    _check_lists(frames, logs)
    for name in known:
        _same_kind(name, frames, logs)
    notes += _merged(logs)
    parts.clear()
    frame = pl.concat(frames, how="diagonal_relaxed")
    if blank := [cells.name for cells in frame if cells.dtype == pl.Null]:
        notes.append(f"Columns with no reading are left out: {listed(blank, 20)}.")
    return frame.drop(blank)


def _merged(logs: list[Log]) -> list[str]:
    """A note that holds for many files is said once."""
    files: dict[str, list[str]] = {}
    for log in logs:
        for note in log.notes():
            files.setdefault(note, []).append(log.name)
    return [
        f"{names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {note}"
        for note, names in files.items()
    ]


def _check_lists(frames: list[pl.DataFrame], logs: list[Log]) -> None:
    lists = {name for frame in frames for name, dtype in frame.schema.items() if dtype == pl.List}
    for frame, log in zip(frames, logs, strict=True):
        for name in lists.intersection(frame.columns):
            if frame[name].dtype not in (pl.List, pl.Null):
                raise log.error(f"{name!r} holds lists in other files; read this file on its own")


def _same_kind(name: str, frames: list[pl.DataFrame], logs: list[Log]) -> None:
    """Where one file has text and another numbers, change the frames to agree.

    Pump models 57, 70 and 70B are all text. A gauge that is `Offline` in one file is a number.
    """
    columns = {i: frame[name] for i, frame in enumerate(frames) if name in frame}
    texts = {i: cells for i, cells in columns.items() if cells.dtype == pl.Categorical}
    numbers = {i: cells for i, cells in columns.items() if cells.dtype.is_float()}
    if not (texts and numbers):
        return
    words = pl.concat(texts.values()).drop_nulls().unique().cast(pl.String).sort()
    readings = pl.concat(numbers.values()).drop_nulls().n_unique()
    if readings >= len(words) and not words.str.contains(r"\d").any():
        for i in texts:
            logs[i].note(f"{name!r} holds only text here, read as missing ({listed(words, 3)}).")
            frames[i] = frames[i].drop(name)
        return
    for i, cells in numbers.items():
        logs[i].note(f"{name!r} is read as a category, as other files have {listed(words, 3)}.")
        frames[i] = frames[i].with_columns(as_text(cells))
