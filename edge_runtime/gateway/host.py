"""The machine around the daemon: its clock, signals, systemd and Prometheus."""

import contextlib
import ctypes
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.settings import Metrics
from liftwatch.edge_runtime.gateway.status import Status


class StopSignal:
    """Set by SIGTERM or SIGINT. It can be waited on like a socket."""

    def __init__(self) -> None:
        self.is_set = False
        self._reader, self._writer = socket.socketpair()
        self.fileno = self._reader.fileno

    def set(self, *_: object) -> None:
        self.is_set = True
        self._writer.close()

    def catch(self) -> "StopSignal":
        signal.signal(signal.SIGTERM, self.set)
        signal.signal(signal.SIGINT, self.set)
        return self


def wall_millis() -> int:
    return time.time_ns() // 10**6


def release_memory() -> None:
    """glibc holds on to freed memory, and loading a forest takes twice what it keeps."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def notify(state: str) -> None:
    """sd_notify(3), if systemd is listening."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def serve_metrics(settings: Metrics, latest: Callable[[], Status]) -> None:
    """Serve the status as Prometheus metrics, from a thread of its own."""
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.registry import Collector

    class StatusCollector(Collector):
        def collect(self) -> Iterator[Any]:
            return _families(latest())

    registry = CollectorRegistry()
    registry.register(StatusCollector())
    try:
        start_http_server(settings.port, settings.host, registry)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot serve metrics on {settings.host}:{settings.port} ({error}); "
            "change `host` or `port` under [metrics]"
        ) from None


def _families(status: Status) -> Iterator[Any]:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    for name, count in status.counters.items():
        yield CounterMetricFamily(f"liftwatch_{name}", f"The status's `{name}` counter", count)
    yield GaugeMetricFamily("liftwatch_online", "Whether it is subscribed", status.online)
    yield GaugeMetricFamily("liftwatch_wells", "Wells that it knows", status.wells)
    yield GaugeMetricFamily("liftwatch_backlog", "Results not yet delivered", status.backlog)
    yield GaugeMetricFamily("liftwatch_problems", "Problems in the status", len(status.problems))
    versions = GaugeMetricFamily("liftwatch_model_version", "Live version", labels=["model"])
    failures = CounterMetricFamily("liftwatch_model_failures", "Inputs failed", labels=["model"])
    drift = GaugeMetricFamily("liftwatch_drift", "Deviations moved", labels=["model", "input"])
    for name, model in status.models.items():
        versions.add_metric([name], model.version)
        failures.add_metric([name], model.failures)
        for source, shift in model.drift.items():
            drift.add_metric([name, source], shift)
    yield from (versions, failures, drift)
