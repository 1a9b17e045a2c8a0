"""The report of `diagnose`: the wells by urgency, then each one's inputs above its answers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.deploy.reports import charts, drawings
from liftwatch.deploy.reports.charts import Chart, Range
from liftwatch.deploy.reports.page import Cell, Grid, Section, score, write_page
from liftwatch.deploy.reports.ranking import Standing
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec

_DRAWN = 50  # wells; each adds about 60 kB to the page
_CURVES = 4
_MEANINGS = {
    "alarm": "in alarm",
    "warning": "with an early warning",
    "fault": "with a fault not yet confirmed",
    "unsure": "where the model is unsure",
    "unknown": "with no usable recent data",
    "stopped": "stopped",
    "ok": "ok",
}


def write_wells_report(
    path: Path,
    manifest: Manifest,
    ranking: list[Standing],
    answers: Array,
    frame: pl.DataFrame,
    notes: Sequence[str],
) -> None:
    spec = manifest.spec()
    parts = [
        _well(rank, standing, answers, frame, manifest, spec)
        for rank, standing in enumerate(ranking[:_DRAWN], 1)
    ]
    text = f"The {_DRAWN} most urgent are drawn." if len(ranking) > _DRAWN else ""
    sections = [_table(ranking, manifest), Section("Wells", text, parts=parts)]
    title = f"Diagnoses by {manifest.name}, version {manifest.version}"
    write_page(path, title, manifest, sections, notes)


def _table(ranking: list[Standing], manifest: Manifest) -> Section:
    counts = Counter(standing.urgency for standing in ranking)
    figures = [(f"{counts[name]:,}", text) for name, text in _MEANINGS.items() if counts[name]]
    rows = [
        [
            rank,
            Cell(s.well, "whole", link=f"well-{rank}" if rank <= _DRAWN else ""),
            Cell(s.urgency, s.urgency),
            s.finding,
            score(s.risk, ".0%" if manifest.classes else ".4g"),
            *(_time(text) for text in (s.since, s.latest.timestamp if s.latest else None)),
            ". ".join(filter(None, [s.reason, "; ".join(s.evidence)])),
        ]
        for rank, s in enumerate(ranking, 1)
    ]
    measure = "Risk" if manifest.classes else str(manifest.target)
    headings = ["", "Well", "State", "Finding", measure, "Since", "Latest", "Why"]
    text = (
        "Each well as it stands at the end of its data, under the gateway's default alarm rules. "
        "Risk is the probability of any fault, over the last three answers."
        if manifest.classes
        else "Lowest estimate first, averaged over each well's last three."
    )
    return Section("Ranking", text, figures, Grid(headings, rows))


def _time(iso: str | None) -> Cell:
    return Cell((iso or "")[:16].replace("T", " "), "whole")


def _well(
    rank: int,
    standing: Standing,
    answers: Array,
    frame: pl.DataFrame,
    manifest: Manifest,
    spec: Spec,
) -> Section:
    state = ", ".join(filter(None, [standing.urgency, standing.finding]))
    section = Section(f"{rank}. {standing.well}: {state}", anchor=f"well-{rank}")
    samples, latest = standing.samples, standing.latest
    if samples is None or latest is None:
        section.text = f"{standing.reason}.".capitalize()
        return section
    facts = [latest.case and f"Latest case: {latest.case}."]
    facts.append(", ".join(latest.missing) and f"No reading of {', '.join(latest.missing)}.")
    section.text = " ".join(filter(None, facts))
    dated = not samples["timestamp"].null_count()
    x = samples["timestamp"].to_numpy() if dated else np.arange(1, len(samples) + 1)
    if manifest.task == "scada":
        rows = _rows_of(frame, latest.well, latest.case)
        times = rows["timestamp"].dt.epoch("ms").to_numpy()
    else:
        rows, times = frame[samples["row"]], x
    xs, own = charts.extent(times, x), answers[samples["sample"].to_numpy()]
    if "array" in spec.fields.values():
        section.charts = _curves(samples, own, frame, manifest, spec)
    if len(times) > 1:
        if not section.charts:
            section.strips = drawings.signals(rows, spec, times, xs, standing.evidence, dated=dated)
        section.strips.append(_timeline(samples, x, xs, own, manifest, dated))
    return section


def _rows_of(frame: pl.DataFrame, well: str, case: str) -> pl.DataFrame:
    rows = frame.filter(well=well)
    return rows.filter(pl.col("case").fill_null("") == case) if "case" in rows else rows


def _timeline(
    samples: pl.DataFrame, x: Array, xs: Range, answers: Array, manifest: Manifest, dated: bool
) -> Chart:
    if not manifest.classes:
        lines = {"estimate": answers[:, 1], "low": answers[:, 0], "high": answers[:, 2]}
        return charts.series(str(manifest.target), x, lines, dated=dated, xs=xs)
    odds = dict(zip(manifest.classes, answers.T, strict=True))
    title = "probability (shaded: red in alarm, yellow in early warning)"
    chart = charts.series(title, x, odds, dated=dated, xs=xs, ys=(0, 1))
    chart.lines = [line for line in chart.lines if (odds[line.name] > 0.1).any()]
    places, states = charts.place(x.astype(float), xs), samples["state"].to_numpy()
    starts = np.flatnonzero(np.append(True, states[1:] != states[:-1]))
    ends = np.append(places[starts[1:]], 1000)
    chart.bands = [
        (float(places[at]), max(float(end - places[at]), 2), states[at])
        for at, end in zip(starts, ends, strict=True)
        if states[at] != "cleared"
    ]
    return chart


def _curves(
    samples: pl.DataFrame, answers: Array, frame: pl.DataFrame, manifest: Manifest, spec: Spec
) -> list[Chart]:
    """The latest cards or curves, after the well's first for comparison."""
    each = len(drawings.curves(frame, samples["row"][-1], spec)) or 1
    drawn = []
    for at in sorted({0, *range(len(samples))[-max(1, _CURVES // each - 1) :]}):
        row, time, status = samples.select("row", "timestamp", "status").row(at)
        answer, said = answers[at], status
        if manifest.classes and status in ("ok", "unsure"):
            said = f"{manifest.classes[answer.argmax()]} {answer.max():.0%}"
        elif status in ("ok", "unsure"):
            said = f"{manifest.target} {answer[1]:.3g}"
        when = f"data row {row + 1:,}" if time is None else charts.moment(time)
        drawn += drawings.curves(frame, row, spec, f"{when} · {said}{'?' * (status == 'unsure')}")
    return drawn
