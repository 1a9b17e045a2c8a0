"""`diagnose` and `evaluate`: a model on a file."""

from pathlib import Path
from typing import Annotated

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
    out: Annotated[Path | None, typer.Option(help="Also write a report, FILE.html.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled rows."""
    from liftwatch.deploy import api, console, inference
    from liftwatch.deploy.reports import outputs, validation
    from liftwatch.edge_runtime.bundle import read_bundle
    from liftwatch.export.run import Run

    outputs.check_output(out, [".html"], files, reading)
    bundle = Run.load(model).bundle if model.is_dir() else read_bundle(model)
    loaded = api.load(model)
    table = api.table_for(loaded, files, reading)
    console.print_notes(table.notes)
    with console.progress() as show:
        progress = outputs.rows_done(show, len(table.frame))
        outcomes = inference.outcomes_of(loaded, table.frame, progress)
    console.print_notes(validation.cautions(outcomes, loaded.manifest))
    console.print_scores(outcomes.scores(), "", simulated=loaded.manifest.simulated)
    if out:
        validation.write_evaluation_report(out, bundle, outcomes, table.frame, table.notes)
        console.err.print(f"Wrote {out}")


@expand("reading", ReadOptions, "Reading files")
def diagnose(
    bundle: Path,
    files: Files,
    out: Annotated[Path | None, typer.Option(help="A .jsonl, .csv or .html file.")] = None,
    ranking: Annotated[
        Path | None, typer.Option(help="Also write the wells by urgency, FILE.csv.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Diagnose a file's rows as a gateway would. Without --out, print JSON lines."""
    from liftwatch.deploy import api, console, inference
    from liftwatch.deploy.reports import outputs
    from liftwatch.edge_runtime.errors import InputError

    outputs.check_output(out, [".jsonl", ".csv", ".html"], files, reading)
    outputs.check_output(ranking, [".csv"], files, reading)
    if out and ranking and out.resolve() == ranking.resolve():
        raise InputError(f"{out} is named for both the diagnoses and the ranking; rename one")
    model = api.load(bundle)
    table = api.table_for(model, files, reading)
    console.print_notes(table.notes)
    with console.progress() as show:
        progress = outputs.rows_done(show, len(table.frame))
        found = inference.diagnoses_of(model, table.frame, progress)
        notes = outputs.write_diagnoses(found, model.manifest, table, out, ranking)
    console.print_notes(notes)
    for path in filter(None, [out, ranking]):
        console.err.print(f"Wrote {path}")
