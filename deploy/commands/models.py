"""`simulate`, `train`, `export` and `inspect`: from data to a bundle."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from liftwatch.deploy.options import expand
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.settings import Settings


def register(app: typer.Typer) -> None:
    for command in (simulate, train, export, inspect):
        app.command()(command)


def simulate(
    task: TaskName,
    out: Annotated[Path, typer.Option(help="A .parquet, .csv or .jsonl file.")],
    wells: Annotated[int | None, typer.Option(min=1, max=10_000, help="How many wells.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other wells.")] = 0,
) -> None:
    """Write simulated, labelled rows for a task."""
    from liftwatch.deploy.tables import writer_for
    from liftwatch.training import task as tasks
    from liftwatch.training.reading.table import read

    write = writer_for(out)
    if out.exists() and not read(out, task).frame["well"].str.starts_with(tasks.SIMULATED).all():
        raise InputError(f"{out} holds real wells; name another file")
    frame = tasks.simulate(task, wells, seed)
    write(frame)
    print(f"Wrote {len(frame):,} simulated rows of {frame['well'].n_unique()} wells to {out}")


@expand("settings", Settings, "Training", config=True)
@expand("reading", ReadOptions, "Reading files")
def train(
    task: TaskName,
    files: Annotated[list[Path], typer.Argument(help="Files, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The run's folder. Repeat a command to resume it.")],
    start_from: Annotated[
        Path | None, typer.Option("--from", help="Fine-tune: add the files to this run's rows.")
    ] = None,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Validate on unseen wells, then fit a model on all the rows."""
    from liftwatch.deploy import api, console, summaries
    from liftwatch.training import ranks

    given: dict[str, Any] = settings | {"start_from": start_from, "reading": reading}
    if not ranks.join():  # Under torchrun, only the first process writes and prints.
        api.train(task, files, **given)
        return
    with console.progress() as show:
        show("reading")
        run = api.train(task, files, out, show=show, note=console.print_notes, **given)
    summaries.print_run(run)
    print(f"Report: {out / 'report.html'}. Next: liftwatch export {out} --out NAME.lwb")


def export(
    run: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    out: Annotated[Path, typer.Option(help="NAME.lwb; NAME becomes the model's name in topics.")],
    version: Annotated[int, typer.Option(min=1, max=2**31, help="Shown in each diagnosis.")] = 1,
) -> None:
    """Check a run's ONNX graph against the trained model, and write it as a bundle."""
    from liftwatch.deploy import api

    model = api.export(run, out, version)
    size = out.stat().st_size / 1e6
    print(f"Wrote {out} ({size:.2f} MB). Parity: answers differ by at most {model.parity:.1e}")


def inspect(
    bundle: Path,
    json: Annotated[bool, typer.Option("--json", help="Print the whole manifest.")] = False,
) -> None:
    """Show what a bundle holds, and replay its probes."""
    from liftwatch.deploy import summaries
    from liftwatch.edge_runtime.model import Model

    model = Model.load(bundle)
    if json:
        print(msgspec.json.format(msgspec.json.encode(model.manifest)).decode())
    else:
        summaries.print_model(model)
