"""Bundles as files, and `liftwatch serve` with any arguments and any interpreter."""

import contextlib
import subprocess
import sys

from tests.gateway import rig
from tests.mosquitto import wait_for


def good_row():
    fields = rig.model("esp").spec.fields
    return rig.table("esp").select(*fields).drop_nulls().row(0, named=True)


def bundle(folder, version=1, name="esp"):
    (path := folder / f"v{version}" / f"{name}.lwb").parent.mkdir(exist_ok=True)
    path.write_bytes(rig.bundle(name, version).to_bytes())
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
