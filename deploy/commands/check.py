"""`check`: what a file holds and what training would make of it, before any training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from liftwatch.deploy.options import expand
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.settings import Settings

if TYPE_CHECKING:
    from liftwatch.deploy.reports.page import Grid

_ROWS_SHOWN = 25


def register(app: typer.Typer) -> None:
    app.command()(check)


@expand("given", Settings, "Training", config=True)
@expand("reading", ReadOptions, "Reading files")
def check(
    task: TaskName,
    files: Annotated[list[Path], typer.Argument(help="Files, or folders of them.")],
    everything: Annotated[bool, typer.Option("--all", help="Print long tables in full.")] = False,
    *,
    given: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Show what was read: wells, classes, gaps, frozen sensors, and what training leaves out."""
    from liftwatch.deploy import console
    from liftwatch.deploy.reports import outputs, survey
    from liftwatch.training.reading.rowformat import inputs
    from liftwatch.training.reading.sheet import counted
    from liftwatch.training.reading.table import read
    from liftwatch.training.task import load_task

    def show(title: str, grid: "Grid") -> None:
        rows = grid.rows if everything else grid.rows[:_ROWS_SHOWN]
        console.out.print(f"\n{title}{'' if rows else ': none'}")
        if rows:
            console.print_table(grid.headings, rows)
        if hidden := len(grid.rows) - len(rows):
            console.out.print(f"and {hidden:,} more; --all shows them")

    planner, settings = load_task(task), msgspec.convert(given, Settings)
    target = settings.target if planner.estimates else None
    table = read(files, task, reading, classes=[settings.healthy], target=target)
    frame = table.frame
    wells, frozen = survey.wells(frame)
    console.out.print(f"Read {counted(len(frame), 'row')} of {counted(len(wells.rows), 'well')}")
    for note in table.notes:
        console.out.print(f"- {note}")
    show("Columns", survey.columns(frame))
    show("Wells", wells)
    if "label" in frame:
        show("Classes", survey.classes(frame))
    if task in ("scada", "records"):
        show("Sensors that held one value (a coarse gauge may rightly do so)", frozen)
    spec, truth = planner.plan(frame, settings), target or "label"
    console.out.print(f"\n{spec.describe()}")
    for name in inputs(frame):
        if name not in spec.fields and name != truth:
            why = spec.left_out.get(name, "the model does not learn from it")
            console.out.print(f"- {name!r} is not an input: {why}")
    with console.progress() as progress:
        usage = survey.usage(frame, spec, truth, outputs.rows_done(progress, len(frame)))
    show("Training" if truth in frame else f"Training, with no {truth} column", usage)
