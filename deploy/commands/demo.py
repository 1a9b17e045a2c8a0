"""`demo`: the whole path, with nothing to set up."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    stay: Annotated[bool, typer.Option("--stay", help="Keep the dashboard up afterwards.")] = False,
) -> None:
    """Simulate wells, train, export, and watch a real gateway diagnose new wells over MQTT."""
    from liftwatch.deploy.demo import show

    show.run(stay=stay)
