"""`serve`: the gateway's daemon."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    bundles: Annotated[list[Path] | None, Argument(help="Bundles that serve every well.")] = None,
    broker: Annotated[str | None, Option(help="Default: mqtt://localhost:1883.")] = None,
    state: Annotated[Path | None, Option(help="Its own folder. Default: liftwatch-state.")] = None,
    config: Annotated[Path | None, Option(help="A gateway.toml; options override it.")] = None,
    name: Annotated[str | None, Option(help="The gateway's name. Default: the host's.")] = None,
    check: Annotated[
        bool, Option("--check", help="Try the settings, show what arrives, and exit.")
    ] = False,
    listen: Annotated[float, Option(min=0, help="Seconds that --check listens for.")] = 10,
) -> None:
    """Diagnose MQTT telemetry, and publish diagnoses and alarms."""
    # numpy would start a thread and a buffer for each core, for matrices too small to share out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from liftwatch.edge_runtime.gateway import daemon
    from liftwatch.edge_runtime.gateway.check import check as checked
    from liftwatch.edge_runtime.gateway.settings import ModelSettings, Settings, read_settings

    settings = read_settings(config) if config else Settings()
    listed = {entry.bundle.resolve() for entry in settings.model}
    settings.model += [
        ModelSettings(path) for path in bundles or [] if path.resolve() not in listed
    ]
    settings.broker.url = broker or settings.broker.url
    settings.state, settings.name = state or settings.state, name or settings.name
    if check:
        for line in checked(settings, listen):
            print(line, flush=True)
        return
    # The journal stamps each line itself.
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=stamp + "%(levelname)s %(message)s")
    daemon.serve(settings)
