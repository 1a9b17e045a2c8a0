"""`starter` and `cifar`: what only rod pump cards have."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from liftwatch.deploy.options import expand
from liftwatch.training.reading.options import ReadOptions

if TYPE_CHECKING:
    from liftwatch.export.run import Run

Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seed of all random choices.")]


def register(app: typer.Typer) -> None:
    app.command()(starter)
    app.command()(cifar)


def starter(
    out: Annotated[Path, typer.Option(help="NAME.lwb; NAME becomes the model's name in topics.")],
    seed: Seed = 0,
) -> None:
    """Make a card model from the simulator alone, for a field with no labelled cards."""
    from liftwatch.deploy import api, console, summaries
    from liftwatch.edge_runtime.bundle import check_name

    check_name(out.stem)
    with console.progress() as show:
        run = starter_run(seed, show)
    summaries.print_model(api.export(run, out))
    print(f"Wrote {out}. Next: liftwatch diagnose {out} CARDS")


def starter_run(seed: int, show: Callable[[str], None] = lambda text: None) -> "Run":
    from liftwatch.deploy import api
    from liftwatch.training.dynacard.simulate import catalogue

    show("simulating")
    cards, options = catalogue(100, seed), {"simulator_seed": seed}
    return api.train(
        "dynacard", cards, show=show, model="curves", seed=seed, simulated=True, options=options
    )


@expand("reading", ReadOptions, "Reading files")
def cifar(
    files: Annotated[list[Path], typer.Argument(help="Labelled cards, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the batches.")],
    seed: Seed = 0,
    *,
    reading: ReadOptions,
) -> None:
    """Draw labelled cards as a set in CIFAR-10's binary format, split by well."""
    from liftwatch.deploy import console
    from liftwatch.training.dynacard.cifar import write_cifar
    from liftwatch.training.reading.table import read

    table = read(files, "dynacard", reading)
    console.print_notes(table.notes)
    counts = write_cifar(table.frame, out, seed)
    print(f"Wrote {out}", *(f"{count:,} {what}" for what, count in counts.items()), sep="\n  ")
