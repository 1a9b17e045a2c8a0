"""One sheet into row format: its fields named, its cells typed, a row for each well and time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from liftwatch.edge_runtime.rows import FLAGS, RESERVED
from liftwatch.edge_runtime.spec import Kind
from liftwatch.training.reading import cards, headers, tags
from liftwatch.training.reading.cells import BAD_TIME, Converter, as_running, translate
from liftwatch.training.reading.options import DateOrder, ReadOptions
from liftwatch.training.reading.quality import with_qualities_applied
from liftwatch.training.reading.sheet import ROW, Log, Sheet, counted, listed
from liftwatch.training.reading.zones import to_utc

_REQUIRED = {
    "scada": ["timestamp"],
    "dynacard": ["position", "load"],
    "vibration": ["waveform"],
    "events": ["well"],
}
# `None` is not among them: it may well mean no fault.
_NO_LABEL = frozenset({"nan", "na", "n/a", "#n/a", "<na>", "null", "-", "?"})
# Excel saves the API number 42501201300000 to CSV as 4.25012E+13.
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_TIMES = {"events": ["start", "end", "date", "restart"]}
# More unreadable times than this are a spelling that we do not know, not a damaged row or two.
_STRAY_SHARE, _STRAY_ROWS = 0.05, 3


@dataclass
class Part:
    frame: pl.DataFrame
    log: Log
    header: list[str]
    date_order: DateOrder | None = None  # where this sheet showed one


def to_rows(sheet: Sheet, task: str, options: ReadOptions, fields: Mapping[str, Kind]) -> Part:
    log, chosen = sheet.log, headers.mapped(options.column)
    names = headers.assign(sheet.header, task, chosen, fields, log)
    time_fields = _TIMES.get(task, ["timestamp"])
    converter = Converter(sheet, names, _kinds(task, fields), time_fields, options)
    frame = converter.convert()
    long = "__tag" in frame.columns and "__value" in frame.columns
    for name in _REQUIRED.get(task, []) + ["timestamp"] * long:
        if name not in frame.columns:
            raise log.error(
                f"no column holds the {name}; name it with --column {name}=HEADER "
                f"(the columns are {listed(filter(None, sheet.header), 20)})"
            )
    for name in [name for name in time_fields if name in frame.columns]:
        frame = _with_times(frame, name, needed=long or task == "scada", log=log)
    if task in ("scada", "records"):
        frame = with_qualities_applied(frame, inputs(frame), log)
    if long:
        frame = tags.wells_from_tags(frame, options.tag_pattern, log)
    elif "well" not in frame.columns and task in ("scada", "records"):
        free = [name for name in inputs(frame) if name not in fields]
        frame = tags.wells_from_headers(frame, free, options.tag_pattern, log)
    frame = _with_wells(frame, options.well_name, sheet)
    if task == "dynacard":
        frame = cards.gather_cards(frame, log)
    if task == "vibration" and frame["waveform"].list.len().max() == 1:
        raise log.error("each row holds one sample; put a recording in one cell, or in a WAV file")
    for name in [name for name in time_fields if name in frame.columns]:
        frame = to_utc(frame, name, options.timezone, log)
    frame = _with_flags(_widened(frame, chosen, log) if long else frame, log)
    frame = _without_blank_labels(frame, log)
    if task == "events" and "start" in frame and "end" in names and "end" not in frame:
        # Events that are all still open. With no `end`, their starts would be failure dates.
        frame = frame.with_columns(end=pl.lit(None, frame["start"].dtype))
    frame = frame.drop(name for name in frame.columns if name.startswith("__"))
    return Part(frame, log, sheet.header, converter.times.order)


def inputs(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in RESERVED and not name.startswith("__")]


def _kinds(task: str, fields: Mapping[str, Kind]) -> dict[str, Kind]:
    """A card's curves are left open, as the file may hold one point a row."""
    if task == "dynacard":
        rest: dict[str, Kind] = {name: kind for name, kind in fields.items() if kind != "array"}
        return rest | {"__point": "number", "rod_lengths": "array", "rod_diameters": "array"}
    return {**fields, "waveform": "array"} if task == "vibration" else dict(fields)


def _with_times(frame: pl.DataFrame, name: str, needed: bool, log: Log) -> pl.DataFrame:
    words = frame.get_column(f"{BAD_TIME}_{name}", default=None)
    if words is not None:
        at = words.is_not_null().arg_true()
        if len(at) > max(_STRAY_ROWS, _STRAY_SHARE * len(frame)) or not frame[name].count():
            raise log.error(
                f"{words[at[0]]!r} is not a time ({counted(len(at), 'row')} like it); write times "
                "like 2026-03-04 14:30, or check --date-order and --column",
                frame[ROW][at[0]],
            )
        if not needed:
            log.tally("cell", f"in {name} with no readable time", frame[ROW][at], words[at])
    return (
        log.leave_out(frame, frame[name].is_null(), "no readable time", words) if needed else frame
    )


def _with_wells(frame: pl.DataFrame, given: str | None, sheet: Sheet) -> pl.DataFrame:
    log = sheet.log
    if "well" not in frame.columns:
        if not given:
            log.note(
                "No column names the well, so each file or sheet is a well; "
                "--column well=HEADER, --well-name or --tag-pattern says otherwise."
            )
        return frame.with_columns(well=pl.lit(given or sheet.well, pl.Categorical))
    if rounded := sorted(filter(_ROUNDED.fullmatch, frame["well"].drop_nulls().unique())):
        raise log.error(
            f"well {rounded[0]!r} is a long number that a spreadsheet has rounded, so that wells "
            "merge; format the column as text and export again, or give --column well=HEADER",
            frame[ROW].filter(frame["well"] == rounded[0])[0],
        )
    nameless = frame["well"].is_null()
    if 2 * nameless.sum() > len(frame):
        problem = "most rows name no well; fill the well's name down its column"
        raise log.error(problem, frame[ROW].filter(nameless)[0])
    return log.leave_out(frame, nameless, "no well")


def _widened(frame: pl.DataFrame, chosen: Mapping[str, str], log: Log) -> pl.DataFrame:
    """`--column` renames a long file's tags as it does a wide file's columns."""
    renamed = {headers.key(header): field for field, header in chosen.items()}
    names = translate(frame["__tag"], lambda tag: renamed.get(headers.key(tag), tag))
    return tags.widen(frame.with_columns(names), log)


def _without_blank_labels(frame: pl.DataFrame, log: Log) -> pl.DataFrame:
    if "label" not in frame.columns:
        return frame
    words = frame["label"]
    blank = translate(words, lambda word: word.lower() in _NO_LABEL, pl.Boolean)
    log.tally("label", "read as blank", frame[ROW].filter(blank), words.filter(blank))
    return frame.with_columns(label=pl.when(~blank).then("label")) if blank.any() else frame


def _with_flags(frame: pl.DataFrame, log: Log) -> pl.DataFrame:
    for flag in (name for name in FLAGS if name in frame.columns):
        words = frame[flag]
        states = as_running(words)
        odd = states.is_null() & words.is_not_null()
        log.tally(
            "cell", f"in {flag} neither on nor off", frame[ROW].filter(odd), words.filter(odd)
        )
        frame = frame.with_columns(states.alias(flag))
    return frame
