"""Every task through each interface, on small and large simulated files, beside plain scripts.

    python -m benchmarks.speed [PEERS_FOLDER]

It prints the tables of docs/performance.md. With a folder it goes on to `benchmarks.gateway`.
"""

import importlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import polars as pl
import threadpoolctl

from benchmarks import gateway, speed_peers
from benchmarks.common import print_table
from benchmarks.gateway_rig import feeder, running, serve_command
from liftwatch.deploy import api, trainer
from liftwatch.deploy.inference import diagnoses_of
from liftwatch.deploy.replay import replay
from liftwatch.deploy.reports.outputs import write_diagnoses
from liftwatch.training.parts import Part
from tests.mosquitto import Mosquitto

# A cheap model, the wells of the small and the large file, and the small one's share of its rows.
CASES = {
    "scada": ("forest", 3, 20, 1),
    "records": ("forest", 2, 80, 1),
    "dynacard": ("forest", 8, 80, 1),
    "vibration": ("spectrum", 2, 3, 8),
    "efficiency": ("gp", 30, 300, 1),
}
FOLDS = 2
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT")
INTERFACES = ["`train`", "`export`", "`diagnose`", "`serve`", "`api.train`", "`api.diagnose`"]


def command_seconds(*arguments: Any) -> float:
    """The CPU time of a new Python process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def liftwatch_seconds(*arguments: Any) -> float:
    return command_seconds("-m", "liftwatch.deploy", *arguments)


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    began = time.process_time()
    result = call(*arguments, **options)
    return time.process_time() - began, result


def serve_seconds(bundle: Path, frame: pl.DataFrame, diagnoses: int) -> float:
    """The daemon's CPU time from its start to its last diagnosis, fed by `replay`."""
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(scratch) as broker:
        command = serve_command(broker.url, Path(scratch, "state"), bundle)
        with feeder(broker.url, "liftwatch/+/status") as status, running(command) as daemon:
            status.wait_for(1)
            with feeder(broker.url) as feed:
                replay(frame, broker.url)
                feed.wait_for(diagnoses)
            return daemon.cpu()


def trained(task: Any, file: Path, out: Path) -> tuple[float, Part]:
    """A run holds only the graph, so the peers' model is caught on its way there."""
    with mock.patch.object(trainer, "package", wraps=trainer.package) as package:
        seconds, _ = timed(api.train, task, file, out, model=CASES[task][0], folds=FOLDS)
    return seconds, package.call_args.args[0]


def interfaces(task: str, file: Path) -> tuple[list[Any], Part]:
    frame, run, bundle = pl.read_parquet(file), file.with_suffix(""), file.with_suffix(".lwb")
    settings = "--model", CASES[task][0], "--folds", FOLDS
    train = liftwatch_seconds("train", task, file, "--out", run, *settings)
    export = liftwatch_seconds("export", run, "--out", bundle)
    diagnose = liftwatch_seconds("diagnose", bundle, file, "--out", file.with_suffix(".jsonl"))
    api_train, part = trained(task, file, run)
    api_diagnose, found = timed(api.diagnose, bundle, file)
    serve = serve_seconds(bundle, frame, len(found))
    seconds = train, export, diagnose, serve, api_train, api_diagnose
    return [f"{len(frame):,}", *(f"{each:.2f}" for each in seconds)], part


def ours(model: api.Model, _: Part, file: Path, out: Path) -> None:
    """What the `diagnose` command does once it has started."""
    table = api.table_for(model, file)
    write_diagnoses(diagnoses_of(model, table.frame), model.manifest, table, out)


def beside_peers(bundle: Path, part: Part, small: Path, large: Path) -> list[str]:
    """The loop costs the same for every row, so the small file is enough to time it."""
    model, rates = api.load(bundle), []
    for peer, file in (ours, large), (speed_peers.loop, small), (speed_peers.batch, large):
        seconds, _ = timed(peer, model, part, file, file.with_suffix(".jsonl"))
        rates.append(len(pl.read_parquet(file, columns=["well"])) / seconds)
    return [*(f"{rate:,.0f}" for rate in rates), *(f"{rates[0] / rate:.2f}" for rate in rates[1:])]


def measure(task: str, folder: Path) -> tuple[list[list[Any]], list[Any]]:
    model, few, many, every = CASES[task]
    name, small, large = f"`{task}`, {model}", folder / "small.parquet", folder / "large.parquet"
    api.simulate(task, few, 11).gather_every(every).write_parquet(small)
    api.simulate(task, many, 12).write_parquet(large)
    (first, _), (second, part) = interfaces(task, small), interfaces(task, large)
    api.simulate(task, many, 13).write_parquet(large)  # On unseen wells more needs explaining.
    compared = beside_peers(large.with_suffix(".lwb"), part, small, large)
    return [[name, *first], ["", *second]], [name, *compared]


def start_up() -> list[list[str]]:
    commands = {
        "`liftwatch --help`": ("-m", "liftwatch.deploy", "--help"),
        "Python alone": ("-c", ""),
        "Importing pandas and a scikit-learn forest": ("-c", "import pandas, sklearn.ensemble"),
    }
    return [
        [name, f"{statistics.median(command_seconds(*command) for _ in range(3)):.2f}"]
        for name, command in commands.items()
    ]


def main(peers: Path | None) -> None:
    os.environ.update(dict.fromkeys(_THREADS, "1"))  # Waiting threads would count as CPU time.
    importlib.import_module("liftwatch.deploy.training_job")  # so that no call pays for imports
    threadpoolctl.threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(task, Path(folder)) for task in CASES]
    print_table(["CPU seconds", "Rows", *INTERFACES], [r for rows, _ in results for r in rows])
    peers_of = ["`diagnose`", "Loop", "One batch", "`diagnose` / loop", "`diagnose` / one batch"]
    print_table(["Rows a CPU-second", *peers_of], [row for _, row in results])
    print_table(["Starting", "CPU seconds"], start_up())
    if peers:
        gateway.main(peers, 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else None)
