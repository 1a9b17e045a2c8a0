"""`feedback`: corrected diagnoses as training rows."""

from pathlib import Path
from typing import Annotated

import typer

from liftwatch.deploy.options import expand
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import ReadOptions


def register(app: typer.Typer) -> None:
    app.command()(feedback)


@expand("reading", ReadOptions, "Reading files")
def feedback(
    bundle: Path,
    files: Annotated[list[Path], typer.Argument(help="The rows that were diagnosed.")],
    corrections: Annotated[Path, typer.Option(help="A table of `id` and the right `label`.")],
    out: Annotated[Path, typer.Option(help="A new .parquet or .jsonl file.")],
    *,
    reading: ReadOptions,
) -> None:
    """Turn corrected diagnoses into rows for `train --from`."""
    from liftwatch.deploy import api, console
    from liftwatch.deploy.feedback import corrected_rows
    from liftwatch.deploy.tables import writer_for
    from liftwatch.training.reading.table import read

    if out.exists() or out.suffix.lower() == ".csv":
        raise InputError(f"{out}: name a .parquet or .jsonl file that does not exist yet")
    write, model = writer_for(out), api.load(bundle)
    table = api.table_for(model, files, reading)
    classes = model.manifest.classes or ["normal"]
    listed = read(corrections, "records", fields={"id": "category"}, classes=classes)
    rows, notes = corrected_rows(model, table.frame, listed.frame)
    write(rows)
    console.print_notes(table.notes + notes)
    print(f"Next: liftwatch train {model.manifest.task} {out} --from RUN --out NEW_RUN")
