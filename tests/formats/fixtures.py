"""Files as a release stores them, which every later release must open.

`python -m tests.formats.fixtures FOLDER` writes a new set. Add one when a format changes, and
never rewrite an old one.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from liftwatch.deploy import api
from liftwatch.deploy.replay import replay
from tests.mosquitto import Mosquitto, wait_for

# task: model, wells, one row in so many
MODELS = {
    "scada": ("linear", 6, 120),
    "records": ("linear", 3, 3),
    "dynacard": ("linear", 6, 2),
    "vibration": ("linear", 2, 16),
    "efficiency": ("gp", 8, 3),
}
SEEN = 100  # rows of the scada well that the stored gateway has had


@contextlib.contextmanager
def gateway(bundle, state, scratch):
    """Yields the broker's URL, and a function that returns the diagnoses heard so far."""
    with Mosquitto(scratch) as broker:
        client = broker.client("#")
        command = [sys.executable, "-m", "liftwatch.deploy", "serve", bundle, "--name", "stored"]
        with subprocess.Popen([*command, "--broker", broker.url, "--state", state]) as daemon:
            try:
                wait_for(lambda: client.heard("liftwatch/+/status"), 60)
                yield broker.url, lambda: client.heard("wells/+/diagnosis/+")
            finally:
                daemon.terminate()


def write(folder):
    for task, (model, wells, every) in MODELS.items():
        history = api.simulate(task, wells).gather_every(every)
        kept = folder / "run" if task == "records" else None
        run = api.train(task, history, kept, model=model, folds=2)
        api.export(run, bundle := folder / f"{task}.lwb")
        rows = api.simulate(task, 1, seed=1).gather_every(every)
        rows = rows if task == "scada" else rows.head(2)
        rows.write_parquet(folder / f"{task}.rows")
        (folder / f"{task}.json").write_bytes(msgspec.json.encode(api.diagnose(bundle, rows)))
        if task == "scada":
            _write_state(bundle, rows.head(SEEN), folder / "state")
    (folder / "run/report.html").unlink()


def _write_state(bundle, rows, state):
    count = len(api.diagnose(bundle, rows))
    with tempfile.TemporaryDirectory() as scratch, gateway(bundle, state, Path(scratch)) as site:
        url, heard = site
        replay(rows, url)
        wait_for(lambda: len(heard()) >= count, 60)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
