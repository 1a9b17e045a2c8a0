"""The daemon's memory, disk, restart and airtime, with many wells.

    python -m benchmarks.gateway_scale BUNDLE...

The bundles are trained on `liftwatch simulate`'s tables, and the first is a `scada` model.
"""

import functools
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.common import print_table
from benchmarks.gateway_rig import Feeder, feeder, running, serve_command
from liftwatch.deploy import api
from liftwatch.edge_runtime.gateway.core import Core
from liftwatch.edge_runtime.gateway.duty import Assignment, Lineup
from liftwatch.edge_runtime.gateway.settings import Output, Settings
from liftwatch.edge_runtime.gateway.status import Status
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.rows import rows_of
from tests.mosquitto import Mosquitto

START, MINUTE, DAY = 1_800_000_000_000, 60_000, 1440
# A message and its acknowledgement: MQTT's headers, and TLS, TCP and IP on each.
OVERHEAD_BYTES = 11 + 2 * (22 + 52)
PING_BYTES = 4 + 2 * 22 + 3 * 52


@functools.cache
def simulated(task: Any) -> list[Row]:
    frame = api.simulate(task, 3, 1)
    return list(itertools.islice(rows_of(frame), 10 * DAY if task == "scada" else 200))


def minutes(task: str, first: int, count: int) -> bytes:
    rows = simulated(task)
    numbers = range(first, first + count)
    body = [rows[n % len(rows)].values | {"timestamp": START + n * MINUTE} for n in numbers]
    return msgspec.json.encode(body)


class Site:
    """Sends the same rows from every well, and waits until the status has counted them."""

    def __init__(self, feed: Feeder, wells: int) -> None:
        self._feed, self._wells, self._sent = feed, wells, 0

    def send(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            self._feed.send((f"wells/W{n}/telemetry", payload) for n in range(self._wells))
            self._sent += self._wells
        self.wait()

    def wait(self) -> None:
        while True:
            self._feed.wait_for(len(self._feed.heard) + 1)
            status = json.loads(self._feed.heard[-1][2])
            if status["online"] and status["counters"]["messages"] >= self._sent:
                assert not status["problems"] and not status["counters"]["rejected"], status
                return

    def day(self, number: int) -> None:
        self.send(
            [minutes("scada", first, 240) for first in range(number * DAY, (number + 1) * DAY, 240)]
        )


def stage(case: Any, wells: int, bundles: list[Path]) -> Iterator[list[str]]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(scratch, max_inflight_messages=20) as broker,
        feeder(broker.url, "liftwatch/+/status") as feed,
    ):
        state = Path(scratch, "state")
        yield from case(serve_command(broker.url, state, *bundles), Site(feed, wells), state)


def every_model(command: list[Any], site: Site, _: Path) -> Iterator[list[str]]:
    tasks = {Model.load(each).manifest.task for each in command if str(each).endswith(".lwb")}
    with running(command) as daemon:
        site.wait()
        for day in range(3):
            site.day(day)
        site.send([minutes(task, 3 * DAY + n, 1) for task in tasks - {"scada"} for n in range(5)])
        yield [
            f"{len(tasks)} tasks' models on 100 wells: peak memory",
            f"{daemon.peak_mib():.0f} MiB",
        ]


def thousand_wells(command: list[Any], site: Site, _: Path) -> Iterator[list[str]]:
    with running(command) as daemon:
        site.wait()
        for day in range(3):
            site.day(day)
        rate = 1000 * 3 * DAY / daemon.cpu()
        yield ["1,000 wells, 240 rows a message: rows a CPU-second", f"{rate:,.0f}"]
        yield ["1,000 wells, three days: peak memory", f"{daemon.peak_mib():.0f} MiB"]
    began = time.monotonic()
    with running(command) as daemon:
        site.wait()
        took = f"{time.monotonic() - began:.1f} s ({daemon.cpu():.1f} s of CPU)"
        yield ["1,000 wells: online again after a kill", took]


def month(command: list[Any], site: Site, state: Path) -> Iterator[list[str]]:
    with running(command) as daemon:
        site.wait()
        for day in range(30):
            site.day(day)
            if day % 10 == 9:
                disk = sum(file.stat().st_size for file in state.iterdir()) / 2**20
                sizes = f"{daemon.peak_mib():.0f} MiB, {disk:.0f} MiB"
                yield [f"100 wells after {day + 1} days: peak memory, disk", sizes]


def airtime(model: Model) -> Iterator[list[str]]:
    """Calculated from the sizes of what one well's simulated day makes the core publish."""
    rows = simulated(model.manifest.task)
    length = 30 if model.manifest.task == "scada" else 1
    sizes = []
    for output in Output(), Output(changes_only=True):
        core = Core(Settings(output=output), Lineup({"m": Assignment(model)}), Counter())
        held = 1 if model.manifest.task == "scada" else 60  # A condition lasts an hour or more.
        fed = [
            Row("W17", START + n * MINUTE, rows[n // held % len(rows)].values)
            for n in range(length * DAY)
        ]
        sent = core.feed({"W17": fed}, 0)
        size = sum(len(m.topic) + len(m.payload) + OVERHEAD_BYTES for m in sent)
        sizes.append(f"{size * 30 / length / 1e6:.2f}")
    yield [f"A `{model.manifest.task}` well, a row a minute", *sizes]
    if model.manifest.task == "scada":
        status = Status(True, "pad4", "0.1.0", {"m": core.duties[0].status()})
        each = len(msgspec.json.encode(status)) + 100 + OVERHEAD_BYTES  # with topic and counters
        yield ["The status of one model", *(f"{each * 30 * n / 1e6:.2f}" for n in (DAY, 24))]
        yield ["Keep-alives, one a minute", *[f"{PING_BYTES * 30 * DAY / 1e6:.2f}"] * 2]


def main(bundles: list[Path]) -> None:
    cases = [
        (every_model, 100, bundles),
        (thousand_wells, 1000, bundles[:1]),
        (month, 100, bundles[:1]),
    ]
    print_table(["Case", "Result"], (row for case in cases for row in stage(*case)))
    rows = (row for path in bundles for row in airtime(Model.load(path)))
    print_table(["MB a month", "Every diagnosis", "`changes_only`"], rows)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
