"""`replay`: a file's rows as live telemetry."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from liftwatch.deploy.commands.fleet import broker_of, connects
from liftwatch.deploy.options import expand
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.training.reading.options import ReadOptions


def register(app: typer.Typer) -> None:
    app.command()(replay)


@connects
@expand("reading", ReadOptions, "Reading files")
def replay(
    files: Annotated[list[Path], typer.Argument(help="Files, or folders of them.")],
    speed: Annotated[
        float, Option(min=0, help="Times real time; 0 is as fast as the broker takes it.")
    ] = 0,
    task: Annotated[
        TaskName | None, Option(help="Read the files for this task, as cards and WAVs need.")
    ] = None,
    topic: Annotated[str, Option(help="Where a well's rows go.")] = "wells/{well}/telemetry",
    batch: Annotated[int, Option(min=1, max=10_000, help="The most rows in a message.")] = 2000,
    *,
    reading: ReadOptions,
    connection: dict[str, Any],
) -> None:
    """Publish a file's rows to a broker, as telemetry."""
    from liftwatch.deploy import console
    from liftwatch.deploy import replay as sender
    from liftwatch.training.reading.table import read

    table = read(files, task or "records", reading)
    console.print_notes(table.notes)
    frame = table.frame if task else sender.in_time_order(table.frame)
    count = sender.replay(frame, broker_of(connection), speed, topic=topic, batch=batch)
    console.err.print(f"Sent {count:,} rows of {frame['well'].n_unique():,} wells.")
