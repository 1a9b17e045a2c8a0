"""Labels from a separate list: of events with a start and an end, or of failures with a date."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array, to_iso
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.sheet import counted, listed
from liftwatch.training.reading.spelling import fold, unify

_DAY = 86_400_000
_FOREVER = 2**62
_ANY_FAILURE = "failure"
# Causes are free text. With fewer failures than this, one cannot be both learned and tested.
_FEWEST_OF_A_CAUSE = 3
_UNLABELLED, _HEALTHY = -1, 0


class _Span(NamedTuple):
    """Rows from `start` to `end` show the fault; those from `end` to `clear` are left out."""

    start: int
    end: int
    clear: int
    fault: str
    yields: bool = False  # to rows that are labelled or left out already


def label_rows(
    frame: pl.DataFrame,
    events: pl.DataFrame,
    options: ReadOptions,
    classes: Collection[str],
    notes: list[str],
) -> pl.DataFrame:
    """`frame` with the list's labels. The first of `classes` is the healthy one."""
    name = str(options.labels)
    if "timestamp" not in frame.columns:
        raise InputError(f"{name}: the data has no times to match; give --column timestamp=HEADER")
    if "label" in frame.columns:
        notes.append(f"The data's own labels are replaced by those of {name}.")
    events = _with_faults(_matched(_dated(events, name, notes), frame, name, notes), classes, notes)
    names = list(dict.fromkeys([next(iter(classes)), *events["label"]]))
    times = frame["timestamp"].cast(pl.Int64).fill_null(-1).to_numpy()
    running = frame.get_column("running", default=None)
    codes = np.where(times < 0, _UNLABELLED, _HEALTHY).astype(np.int32)
    wells = dict(frame.select("well").with_row_index().group_by("well").agg("index").iter_rows())
    empty = []
    for (well,), own in events.partition_by("well", as_dict=True).items():
        rows = np.array(wells[well])
        on = None if running is None else running.gather(rows).cast(pl.Float32).to_numpy()
        spans = [_span(event, times[rows], on, options) for event in own.iter_rows(named=True)]
        codes[rows], missed = _paint(times[rows], codes[rows], spans, names)
        empty += [
            f"{well} {to_iso(span.end if span.end < _FOREVER else span.start)}" for span in missed
        ]
    if empty:
        notes.append(f"{name}: no rows fall within {listed(empty)}.")
    notes.append(
        f"{name}: {counted(len(events) - len(empty), 'event')} give {int((codes > 0).sum()):,} "
        f"fault rows; {counted(int((codes < 0).sum()), 'row')} of downtime and restart are "
        f"unlabelled; the rest are {names[0]!r}."
    )
    labels = pl.Series("label", [*names, None], pl.Categorical)
    return frame.with_columns(labels.gather(codes % len(labels)))


def _dated(events: pl.DataFrame, name: str, notes: list[str]) -> pl.DataFrame:
    """Times as milliseconds. A start with no end column is a failure's date."""
    if "start" in events.columns and "end" not in events.columns and "date" not in events.columns:
        events = events.rename({"start": "date"})
    if "date" in events.columns and "end" in events.columns and "start" not in events.columns:
        events = events.rename({"date": "start"})
    when = "start" if "end" in events.columns else "date"
    if when not in events.columns:
        raise InputError(
            f"{name}: it needs a failure date, or a start and an end; "
            "name the column with --column date=HEADER or --column start=HEADER"
        )
    if undated := events[when].null_count():
        notes.append(f"{name}: {counted(undated, 'row')} with no {when} left out.")
    events = events.drop_nulls(when).with_columns(pl.col(pl.Datetime).cast(pl.Int64))
    if when == "start" and len(wrong := events.filter(pl.col("end") < pl.col("start"))):
        event = f"{wrong['well'][0]!r} from {to_iso(wrong['start'][0])}"
        raise InputError(f"{name}: the event of {event} ends before it starts; correct its dates")
    return events.sort(when)


def _well_key(well: str) -> str:
    """`W-017`, `w 17` and `W17` are one well; `1-12` and `11-2` are two."""
    return " ".join(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", fold(well)))


def _matched(
    events: pl.DataFrame, frame: pl.DataFrame, name: str, notes: list[str]
) -> pl.DataFrame:
    wells = set(frame["well"].unique())
    alike: dict[str, list[str]] = {}
    for well in wells:
        alike.setdefault(_well_key(well), []).append(well)
    near = {key: names[0] for key, names in alike.items() if len(names) == 1}
    found = {well: well if well in wells else near.get(_well_key(well)) for well in events["well"]}
    strangers = sorted(well for well, match in found.items() if match is None)
    if len(strangers) == len(found):
        raise InputError(
            f"{name}: none of its wells ({listed(strangers)}) is in the data "
            f"({listed(sorted(wells))}); use the same names in both"
        )
    if strangers:
        notes.append(f"{name}: wells that match none in the data: {listed(strangers, 50)}.")
    if loose := {well: match for well, match in found.items() if match and match != well}:
        notes.append(f"{name}: wells {listed(loose)} are taken for {listed(loose.values())}.")
    names = pl.Series("well", [found[well] for well in events["well"]], pl.String)
    return events.with_columns(names).drop_nulls("well")


def _with_faults(events: pl.DataFrame, classes: Collection[str], notes: list[str]) -> pl.DataFrame:
    if "label" not in events.columns:
        return events.with_columns(label=pl.lit(_ANY_FAILURE))
    faults = unify(events["label"], classes, notes).cast(pl.String).fill_null(_ANY_FAILURE)
    if "end" not in events.columns:
        rare = [
            cause
            for cause, count in sorted(faults.value_counts().rows())
            if cause not in (*classes, _ANY_FAILURE)
            and (count < _FEWEST_OF_A_CAUSE or len(classes) > 1)
        ]
        if rare:
            notes.append(f"Causes that are rare or new count as {_ANY_FAILURE!r}: {listed(rare)}.")
            faults = faults.replace(rare, _ANY_FAILURE)
    return events.with_columns(faults)


def _span(event: dict[str, Any], times: Array, on: Array | None, options: ReadOptions) -> _Span:
    settling = parse_duration(options.restart)
    if "end" in event:
        end = _FOREVER if event["end"] is None else event["end"] + 1
        if event["end"] == event["start"]:  # A date with no time of day stands for that day.
            end = event["end"] + _DAY
        return _Span(event["start"], end, end + settling, event["label"])
    failed = event["date"]
    back = event.get("restart") or _restart(failed, times, on)
    back = max(back or failed + parse_duration(options.downtime), failed)
    start = failed - parse_duration(options.lead)
    return _Span(start, failed, back + settling, event["label"], yields=True)


def _restart(failed: int, times: Array, on: Array | None) -> int | None:
    """When the pump next ran, if it stood still within two days of the failure's date."""
    if on is None:
        return None
    stops = times[(on == 0) & (times >= failed) & (times < failed + 2 * _DAY)]
    if not len(stops):
        return None
    runs = times[(on == 1) & (times > stops.max())]
    return int(runs.min()) if len(runs) else _FOREVER


def _paint(
    times: Array, codes: Array, spans: list[_Span], names: list[str]
) -> tuple[Array, list[_Span]]:
    """One failure's downtime is not the next one's run-up, but an event is what the list says."""
    for span in spans:
        codes[(times >= span.end) & (times < span.clear)] = _UNLABELLED
    missed = []
    for span in spans:
        inside = (times >= span.start) & (times < span.end)
        if span.yields:
            inside &= codes == _HEALTHY
        codes[inside] = names.index(span.fault)
        if not inside.any():
            missed.append(span)
    return codes, missed
