"""The worst mistakes, drawn: often the label is what is wrong."""

from typing import Any

import numpy as np
import polars as pl

from liftwatch.deploy.reports import charts, drawings
from liftwatch.deploy.reports.page import Grid, Section
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.scada.spec import ScadaSpec
from liftwatch.edge_runtime.spec import Spec
from liftwatch.training.outcomes import Outcomes

_SHOWN = 6


def worst_mistakes(outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest) -> Section:
    spec, parts = manifest.spec(), []
    healthy = outcomes.frame.filter(truth=outcomes.healthy) if outcomes.classes else outcomes.frame
    for sample in _worst(outcomes).iter_rows(named=True):
        part, row = Section(_title(sample), sample["reason"] or ""), sample["row"]
        if isinstance(spec, ScadaSpec):
            part.strips = drawings.window(frame, row, spec, spec.window * spec.period)
        else:
            part.charts = drawings.curves(frame, row, spec)
            for name in (sample["truth"], sample["answer"]) if outcomes.classes else ():
                for clearest in _clearest(outcomes, name):
                    part.charts += drawings.curves(frame, clearest, spec, f"the clearest {name}")
        if not part.strips and not part.charts:
            part.grid = _beside_the_usual(frame, row, healthy["row"], spec)
        parts.append(part)
    order = "Faults called healthy come first, the most confident on top. " * bool(outcomes.classes)
    text = f"{order}Check the labels too." if parts else "There are none."
    return Section("Worst mistakes", text, parts=parts)


def _worst(outcomes: Outcomes) -> pl.DataFrame:
    """Neighbouring samples repeat one mistake, so each well shows each kind once."""
    if outcomes.classes:
        samples = outcomes.frame.with_columns(answer=outcomes.labels, size=outcomes.answers.max(1))
        wrong = samples.filter(outcomes.answered, pl.col("answer") != pl.col("truth"))
        wrong = wrong.sort(pl.col("answer") == outcomes.healthy, "size", descending=True)
        return wrong.unique(["well", "truth", "answer"], keep="first", maintain_order=True)[:_SHOWN]
    samples = outcomes.frame.with_columns(answer=outcomes.answers[:, 1]).filter(outcomes.answered)
    wrong = samples.sort((pl.col("answer") - pl.col("truth")).abs(), descending=True)
    return wrong.unique("well", keep="first", maintain_order=True)[:_SHOWN]


def _clearest(outcomes: Outcomes, name: str) -> list[int]:
    """The row of a class that the model was surest of, if it got any right."""
    right = np.flatnonzero((outcomes.frame["truth"] == name).to_numpy() & (outcomes.labels == name))
    surest = right[np.argsort(outcomes.answers[right].max(1))[-1:]]
    return outcomes.frame["row"].gather(surest).to_list()


def _title(sample: dict[str, Any]) -> str:
    time = sample["timestamp"]
    place = f"{sample['well']}, " + (
        f"data row {sample['row'] + 1:,}" if time is None else charts.moment(time)
    )
    if "size" in sample:
        said = f"{sample['truth']} called {sample['answer']} ({sample['size']:.0%}"
        return f"{place}: {said}, {sample['status']})"
    return f"{place}: {sample['truth']:.4g} estimated as {sample['answer']:.4g}"


def _beside_the_usual(frame: pl.DataFrame, row: int, usual: pl.Series, spec: Spec) -> Grid:
    """The row's numbers that lie furthest from the middle of the `usual` rows."""
    lines = []
    for name in [name for name, kind in spec.fields.items() if kind == "number" and name in frame]:
        values = charts.readable(frame[name].to_numpy())
        others = values[usual.to_numpy()]
        if len(others := others[~np.isnan(others)]) and not np.isnan(values[row]):
            low, middle, high = np.quantile(others, [0.05, 0.5, 0.95]).tolist()
            distance = abs(values[row] - middle) / (high - low or 1)
            lines.append((distance, [name, float(values[row]), low, middle, high]))
    rows = [line for _, line in sorted(lines, reverse=True)[: drawings.MOST_SIGNALS]]
    return Grid(["Input", "This row", "Usual: 5%", "median", "95%"], rows)
