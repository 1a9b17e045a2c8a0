"""The Python API: what the commands do, for notebooks and scripts. See docs/python.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from liftwatch.deploy.inference import diagnoses_of, outcomes_of
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.export.run import Run
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.table import Table, read
from liftwatch.training.settings import Settings
from liftwatch.training.task import load_task, simulate

__all__ = [
    "Diagnosis",
    "InputError",
    "Model",
    "Outcomes",
    "ReadOptions",
    "Run",
    "diagnose",
    "evaluate",
    "export",
    "load",
    "simulate",
    "train",
]

# A path, several paths, a polars or pandas frame, or a table that was already read.
Source = Any


def train(
    task: TaskName,
    source: Source,
    out: Path | str | None = None,
    *,
    reading: ReadOptions | None = None,
    show: Callable[[str], None] = lambda text: None,
    **settings: Any,
) -> Run:
    """`settings` are the options of `liftwatch train`. With `out` the run is saved, and resumes."""
    from liftwatch.deploy.trainer import Trainer, recipes_for  # Only training needs torch.

    try:
        chosen = msgspec.convert(settings, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"settings: {error}") from None
    recipes_for(task, load_task(task), chosen)
    table = source if isinstance(source, Table) else read(source, task, reading)

    def target(spec: Any) -> pl.DataFrame:
        return read(Path(str(chosen.adapt_to)), task, reading, fields=spec.fields).frame

    folder = Path(out) if out else None
    run = Trainer(
        task, table.frame, chosen, folder, show, target if chosen.adapt_to else None
    ).run()
    run.summary.notes[:0] = table.notes
    if folder:
        run.save(folder)
    return run


def export(run: Run | Path | str, out: Path | str, version: int = 1) -> Model:
    """Write a run's bundle, after checking that the graph gives the trained model's answers."""
    return (run if isinstance(run, Run) else Run.load(Path(run))).export(Path(out), version)


def load(source: Model | Run | Path | str) -> Model:
    """A bundle or a run, ready to diagnose."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Run):
        return Model(source.bundle)
    return Model(Run.load(Path(source)).bundle) if Path(source).is_dir() else Model.load(source)


def table_for(model: Model, source: Source, reading: ReadOptions | None = None) -> Table:
    """Read rows for a model. Columns may be absent, as sensors are, but not all of them."""
    fields = model.spec.fields
    task = model.manifest.task
    table = source if isinstance(source, Table) else read(source, task, reading, fields=fields)
    arrays = [name for name, kind in fields.items() if kind == "array"]
    if not set(arrays or fields) & set(table.frame.columns):
        name = source if isinstance(source, str | Path) else "the table"
        raise InputError(
            f"{name} has none of the model's inputs ({', '.join(arrays or fields)}); "
            "rename or map its columns"
        )
    return table


def diagnose(
    model: Model | Run | Path | str, source: Source, reading: ReadOptions | None = None
) -> list[Diagnosis]:
    """The diagnoses that a gateway would publish for these rows."""
    model = load(model)
    return [found for _, _, found in diagnoses_of(model, table_for(model, source, reading).frame)]


def evaluate(
    model: Model | Run | Path | str, source: Source, reading: ReadOptions | None = None
) -> Outcomes:
    """Answers beside the labels; `.scores()` sums them up."""
    model = load(model)
    return outcomes_of(model, table_for(model, source, reading).frame)
