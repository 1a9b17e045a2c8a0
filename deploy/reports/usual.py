"""The report of a model trained with no labels: where the history looked abnormal."""

from pathlib import Path

import polars as pl

from liftwatch.deploy.reports.page import Grid, Section, score, write_page
from liftwatch.export.run import Run

_MOST_ROWS = 500


def write_usual_report(path: Path, run: Run) -> None:
    outcomes, manifest, cost = run.outcomes, run.bundle.manifest, run.summary.cost
    samples = outcomes.frame.with_columns(
        odd=outcomes.answered & (outcomes.labels != manifest.healthy)
    )
    wells = (
        samples.group_by("well").agg(pl.len(), pl.mean("odd")).sort("odd", "well", descending=True)
    )
    rows = [[well, count, score(share)] for well, count, share in wells.head(_MOST_ROWS).rows()]
    figures = [
        (f"{manifest.validation['abnormal_share']:.1%}", "of the history looks abnormal"),
        (f"{cost['ms']:.2g} ms", "a diagnosis, on one core of the machine that wrote this"),
    ]
    text = (
        "With no labels there is no score. Each well was judged by a model that had not seen it: "
        "compare the first wells with what you know of them."
    )
    section = Section("By well", text, figures, Grid(["Well", "Samples", "Share abnormal"], rows))
    write_page(path, "Training report", manifest, [section], run.summary.notes)
