"""What surrounds a training: its settings, its files, and the run's folder and report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from liftwatch.deploy.candidates import recipes_for
from liftwatch.deploy.reports.usual import write_usual_report
from liftwatch.deploy.reports.validation import write_training_report
from liftwatch.deploy.trainer import Trainer
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.spec import Spec
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.export.run import Run
from liftwatch.training import ranks
from liftwatch.training.continuation import joined
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.order import time_order
from liftwatch.training.reading.table import read
from liftwatch.training.settings import Settings
from liftwatch.training.task import load_task


def run_job(
    task: TaskName,
    source: Any,
    folder: Path | None,
    earlier: Run | None,
    reading: ReadOptions | None,
    given: dict[str, Any],
    show: Callable[[str], None],
    note: Callable[[list[str]], None],
) -> Run:
    folder = folder if ranks.join() else None
    settings = _settings(task, earlier, given)
    known = earlier.bundle.manifest if earlier else None
    classes = [settings.healthy, *(known.classes if known else [])]
    fields = known.spec().fields if known else None
    column = settings.target if load_task(task).estimates else None
    table = read(source, task, reading, fields=fields, classes=classes, target=column)
    note(table.notes)  # They explain most failures, so they come first.
    frame = table.frame
    if earlier:
        frame = _continued(earlier, frame, column or "label")

    def target(spec: Spec) -> pl.DataFrame:
        unlabelled = msgspec.structs.replace(reading or ReadOptions(), labels=None, lead=None)
        return read(Path(str(settings.adapt_to)), task, unlabelled, fields=spec.fields).frame

    run = Trainer(task, frame, settings, folder, show, target if settings.adapt_to else None).run()
    note(run.summary.notes)
    run.summary.notes[:0] = table.notes
    if folder:
        run.save(folder)
        if run.summary.baseline:
            write_training_report(folder / "report.html", run, frame)
        else:
            write_usual_report(folder / "report.html", run)
    return run


def _continued(earlier: Run, new: pl.DataFrame, truth: str) -> pl.DataFrame:
    manifest = earlier.bundle.manifest
    faults = set(new.get_column("label", default=[])) - {None, manifest.healthy}
    if faults and not manifest.validation.get("labelled", True):
        raise InputError(
            "--from names a run without labels, and a few labelled faults would replace all that "
            "it knows; keep it, and train a second model on the labelled rows to serve beside it"
        )
    rows = joined(earlier.rows.collect(), new, truth)
    order = time_order(rows, manifest.task, [])
    return rows if order is None else rows[order]


def _settings(task: TaskName, earlier: Run | None, given: dict[str, Any]) -> Settings:
    if earlier and earlier.bundle.manifest.task != task:
        raise InputError(f"--from names a run of {earlier.bundle.manifest.task}, not of {task}")
    try:
        settings = msgspec.convert((earlier.summary.settings if earlier else {}) | given, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"settings: {error}") from None
    recipes_for(task, load_task(task), settings)
    return settings
