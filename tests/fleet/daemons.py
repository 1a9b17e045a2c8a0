"""A small bundle, and `liftwatch serve` in a process of its own."""

import contextlib
import functools
import subprocess
import sys

from liftwatch.deploy import api
from tests.mosquitto import wait_for


@functools.cache
def records():
    """A run, and one row that it can diagnose."""
    frame = api.simulate("records", 6, 0)
    run = api.train("records", frame, model="linear", folds=2)
    return run, frame.select(*api.load(run).spec.fields).drop_nulls().row(0, named=True)


def bundle(folder, version=1):
    (path := folder / f"v{version}" / "esp.lwb").parent.mkdir(exist_ok=True)
    api.export(records()[0], path, version)
    return path


def status(client, gateway="pad4"):
    return (client.heard(f"liftwatch/{gateway}/status") or [{}])[-1]


@contextlib.contextmanager
def serving(client, *arguments, python=sys.executable):
    """Yields the process once `client`, which hears its status, sees it online."""
    wait_for(lambda: not status(client).get("online"))
    command = [python, "-m", "liftwatch.deploy", "serve", "--name", "pad4", *map(str, arguments)]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: process.poll() is not None or status(client).get("online"))
            assert process.poll() is None
            yield process
        finally:
            process.terminate()
