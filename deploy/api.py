"""The Python API: what the commands do, for notebooks and scripts. See docs/python.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from liftwatch.deploy.inference import diagnoses_of, outcomes_of
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.export.run import Run
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.table import Table, read
from liftwatch.training.task import simulate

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

# A path, a polars or pandas frame, or a list of them.
Source = Any


def train(
    task: TaskName,
    source: Source,
    out: Path | str | None = None,
    *,
    start_from: Run | Path | str | None = None,
    reading: ReadOptions | None = None,
    show: Callable[[str], None] = lambda text: None,
    note: Callable[[list[str]], None] = lambda notes: None,
    **settings: Any,
) -> Run:
    """`settings` are the options of `liftwatch train`. With `out` the run is saved, and resumes.

    `start_from` fine-tunes: that run's rows and settings are joined by these.
    `show` gets passing lines of progress, and `note` the notes, as early as they are known.
    """
    from liftwatch.deploy.training_job import run_job  # Only training needs torch.

    earlier = Run.load(Path(start_from)) if isinstance(start_from, str | Path) else start_from
    return run_job(task, source, Path(out) if out else None, earlier, reading, settings, show, note)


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
    manifest = model.manifest
    classes = [manifest.healthy or "normal", *manifest.classes]
    return read(
        source,
        manifest.task,
        reading,
        fields=model.spec.fields,
        classes=classes,
        target=manifest.target,
    )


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
