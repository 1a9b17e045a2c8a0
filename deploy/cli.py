"""The `liftwatch` command: finds the subcommands, and turns failures into one message."""

import importlib
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from liftwatch.deploy import commands
from liftwatch.edge_runtime.errors import InputError

_CENTRAL = {
    *("amqtt", "cloudpickle", "fastexcel", "imblearn", "jinja2", "joblib"),
    *("onnx", "polars", "scipy", "sklearn", "torch", "webencodings"),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("liftwatch"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Pump diagnosis for oil and gas wells. Start with `liftwatch demo`."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build_app()()
    except InputError as error:
        sys.exit(f"liftwatch: {error}")
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library != "onnxruntime" and library not in _CENTRAL:
            raise
        extras = "cpu,train" if library in _CENTRAL else "cpu"
        sys.exit(f"liftwatch: this command needs {library}: pip install '.[{extras}]'")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"liftwatch: {place}{error.strerror or error}")
