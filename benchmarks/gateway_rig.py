"""What the gateway benchmarks share: a daemon under measurement, and a feeder that listens."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from liftwatch.edge_runtime.gateway.link import Link, connected, publish_all, turn, wait
from liftwatch.edge_runtime.gateway.settings import Broker


class Daemon(psutil.Popen):
    def cpu(self) -> float:
        """Seconds, over all its threads. The scheduler's count is finer than `cpu_times`."""
        tasks = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def peak_mib(self) -> float:
        return (
            int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        )


@contextlib.contextmanager
def running(command: Sequence[Any], **env: Any) -> Iterator[Daemon]:
    variables = os.environ | {name: str(value) for name, value in env.items()}
    daemon = Daemon(list(map(str, command)), env=variables, stdout=2, stderr=subprocess.DEVNULL)
    try:
        yield daemon
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            daemon.kill()
        daemon.wait()


def serve_command(url: str, state: Path, *bundles: Path) -> list[Any]:
    return [
        sys.executable,
        "-m",
        "liftwatch.deploy",
        "serve",
        *bundles,
        "--broker",
        url,
        "--state",
        state,
    ]


class Feeder:
    """`heard` holds each diagnosis's arrival time, topic and payload."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.heard: list[tuple[float, str, bytes]] = []

    def send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        publish_all(self._link, messages)

    def send_now(self, topic: str, payload: bytes) -> None:
        self._link.publish(topic, payload)
        self._link.flush()

    def listen(self, until: float) -> None:
        while (left := until - time.monotonic()) > 0:
            turn([self._link], left)
            self._collect()

    def wait_for(self, count: int) -> None:
        wait(self._link, lambda: self._collect() >= count, 600)

    def _collect(self) -> int:
        now, inbox = time.monotonic(), self._link.inbox
        self.heard += [(now, each.topic, each.payload) for each in inbox]
        self._link.ack(each.mid for each in inbox)
        inbox.clear()
        return len(self.heard)


@contextlib.contextmanager
def feeder(url: str, topic: str = "wells/+/diagnosis/+") -> Iterator[Feeder]:
    with connected(Broker(url), [topic]) as link:
        yield Feeder(link)
