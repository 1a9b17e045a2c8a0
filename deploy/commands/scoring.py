"""`diagnose` and `evaluate`: a model on a file."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from liftwatch.deploy.options import expand
from liftwatch.training.reading.options import ReadOptions

Files = Annotated[list[Path], typer.Argument(help="Files, or folders of them.")]


def register(app: typer.Typer) -> None:
    app.command()(evaluate)
    app.command()(diagnose)


@expand("reading", ReadOptions, "Reading files")
def evaluate(
    model: Annotated[Path, typer.Argument(help="A run's folder, or a bundle.")],
    files: Files,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled rows."""
    from liftwatch.deploy import api, console, inference

    loaded = api.load(model)
    table = api.table_for(loaded, files, reading)
    with console.progress() as show:
        outcomes = inference.outcomes_of(loaded, table.frame, lambda n: show(f"{n:,} rows"))
    console.print_notes(table.notes)
    console.print_scores(outcomes.scores(), "", simulated=loaded.manifest.simulated)


@expand("reading", ReadOptions, "Reading files")
def diagnose(
    bundle: Path,
    files: Files,
    out: Annotated[Path | None, typer.Option(help="A .jsonl, .csv or .html file.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Diagnose a file's rows as a gateway would. Without --out, print JSON lines."""
    from liftwatch.deploy import api, inference

    model = api.load(bundle)
    table = api.table_for(model, files, reading)
    with out.open("wb") if out else sys.stdout.buffer as stream:
        for _, _, found in inference.diagnoses_of(model, table.frame):
            stream.write(msgspec.json.encode(found) + b"\n")
