"""Files, folders and dataframes in; one table in row format out."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import FLAGS
from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.reading import headers
from liftwatch.training.reading.events import label_rows
from liftwatch.training.reading.joining import joined
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.order import time_order
from liftwatch.training.reading.recordings import read_recording
from liftwatch.training.reading.rowformat import Part, inputs, to_rows
from liftwatch.training.reading.sheet import listed
from liftwatch.training.reading.sources import files_in, open_sheets
from liftwatch.training.reading.spelling import unify
from liftwatch.training.reading.times import OpenDates

_FIRST = ["well", "case", "timestamp", *FLAGS, "label"]
_TEXT = pl.Categorical


@dataclass(frozen=True)
class Table:
    """`notes` say what was left out, renamed or retyped."""

    frame: pl.DataFrame
    notes: list[str]


def read(
    source: Any,
    task: str,
    options: ReadOptions | None = None,
    *,
    fields: Mapping[str, Kind] | None = None,
    classes: Collection[str] = ("normal",),
    target: str | None = None,
) -> Table:
    """Read a path, a dataframe, or a list of them.

    For a model that exists, `fields` and `classes` are its own: columns and labels take their
    spelling, and columns their kind. The healthy class comes first. `target` names a column to
    estimate. Inputs come in alphabetical order, whatever the file's was.
    """
    options, fields = options or ReadOptions(), fields or {}
    notes: list[str] = []
    known: Mapping[str, Kind] = {**fields, target: "number"} if target else fields
    parts = _parts(_sources(source, options.labels, notes), task, options, known, classes)
    _check_mapping(parts, options)
    name = parts[0].log.name + (f" and {len(parts) - 1} more" if len(parts) > 1 else "")
    frame = joined(parts, known, notes)
    _check_inputs(frame, name, fields, notes)
    frame = frame.with_columns(
        unify(cells, classes if cells.name == "label" else (), notes)
        for cells in frame.select(pl.col(_TEXT))
    )
    if options.labels:
        own = msgspec.structs.replace(options, sheet=None, well_name=None)
        lists = _parts(_sources(options.labels, None, notes), "events", own, {}, classes)
        events = joined(lists, {}, notes)
        frame = label_rows(frame, events, options, classes, notes)
    order = [name for name in _FIRST if name in frame.columns]
    frame = frame.select(frame[n] for n in order + sorted(inputs(frame), key=_alphabetical))
    columns = frame.get_columns()
    rows = time_order(frame, task, notes)
    del frame
    return Table(_finished(columns, rows), notes)


def _alphabetical(name: str) -> tuple[str, str]:
    return headers.key(name), name


def _sources(source: Any, labels: str | None, notes: list[str]) -> list[tuple[Any, Path]]:
    """Each file or frame, with the folder that it was found under."""
    sources: list[tuple[Any, Path]] = []
    for one in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(one, str | os.PathLike):
            sources.append((one, Path()))
            continue
        root = Path(one) if Path(one).is_dir() else Path(one).parent
        files = files_in(Path(one), notes)
        # The list of labels may lie in the folder that it labels.
        sources += [(f, root) for f in files if not labels or f.resolve() != Path(labels).resolve()]
    if not sources:
        raise InputError("no data was given; name a file or a folder")
    return sources


def _parts(
    sources: list[tuple[Any, Path]],
    task: str,
    options: ReadOptions,
    fields: Mapping[str, Kind],
    classes: Collection[str],
) -> list[Part]:
    def read_one(source: Any, root: Path, options: ReadOptions) -> list[Part]:
        if isinstance(source, Path) and source.suffix.lower() == ".wav":
            if task != "vibration":
                raise InputError(f"{source}: only the vibration task reads WAV files")
            return [read_recording(source, root, options, classes if fields else None)]
        with open_sheets(source, options) as sheets:
            return [to_rows(sheet, task, options, fields) for sheet in sheets]

    parts: dict[int, list[Part]] = {}
    waiting: dict[int, str] = {}
    for i, source in enumerate(sources):
        try:
            parts[i] = read_one(*source, options)
        except OpenDates as error:
            waiting[i] = str(error)
    # The export of the 3rd cannot tell day from month, but that of the 13th can.
    orders = {part.date_order for each in parts.values() for part in each} - {None}
    for i, message in waiting.items():
        if len(orders) != 1:
            raise InputError(message)
        parts[i] = read_one(
            *sources[i], msgspec.structs.replace(options, date_order=next(iter(orders)))
        )
    return [part for i in sorted(parts) for part in parts[i]]


def _check_mapping(parts: list[Part], options: ReadOptions) -> None:
    """A header that no file has is a slip. Those of a list of events are checked with the list."""
    present = {headers.key(name) for part in parts for name in part.header}
    for field, header in headers.mapped(options.column).items():
        found = headers.key(header) in present or any(
            field in part.frame.columns and field not in ("well", "timestamp") for part in parts
        )
        if not found and not (options.labels and field in headers.ALIASES["events"]):
            columns = listed(filter(None, parts[0].header), 20)
            raise parts[0].log.error(f"--column names {header!r}, but the columns are {columns}")


def _check_inputs(
    frame: pl.DataFrame, name: str, fields: Mapping[str, Kind], notes: list[str]
) -> None:
    found = inputs(frame)
    absent = [field for field in fields if field not in found]
    if fields and len(absent) == len(fields):
        raise InputError(
            f"{name}: it has none of the model's inputs, {listed(fields, 20)}; "
            f"match its columns ({listed(found, 20)}) to them with --column FIELD=HEADER"
        )
    if not found or frame.is_empty():
        raise InputError(f"{name}: it holds no readings; check the export and its separator")
    if absent:
        notes.append(
            f"The model's inputs {listed(absent, 20)} are not in the data. "
            "If a column holds one under another name, give --column FIELD=HEADER."
        )


def _finished(columns: list[pl.Series], rows: pl.Series | None) -> pl.DataFrame:
    """A column at a time, so that sorting needs no second copy of the table."""
    for i, cells in enumerate(columns):
        cells = cells if rows is None else cells.rechunk().gather(rows)
        columns[i] = cells.cast(pl.String) if cells.dtype == _TEXT else cells
    return pl.DataFrame(columns)
