"""Run the real daemon on the demo's bundles, replay new wells to it, and show what it says."""

import contextlib
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec
import polars as pl

from liftwatch.deploy import api, console
from liftwatch.deploy.dashboard.server import start_dashboard
from liftwatch.deploy.demo.broker import embedded_broker
from liftwatch.deploy.demo.fields import FIELDS, Field
from liftwatch.deploy.replay import replay
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.gateway.link import Link, connected, wait
from liftwatch.edge_runtime.gateway.settings import Broker

_STATUS, _DIAGNOSES = "liftwatch/demo/status", "wells/+/diagnosis/+"
_PATIENCE_S = 120


def run(*, stay: bool) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="liftwatch-demo-")))
        console.out.print("Training a model for each task on simulated wells")
        bundles = [field.train(folder) for field in FIELDS]
        fields = [(f, bundle, f.new_rows()) for f, bundle in zip(FIELDS, bundles, strict=True)]
        (folder / "gateway.toml").write_text("".join(f.served(b, r) for f, b, r in fields))
        url = stack.enter_context(embedded_broker())
        page = stack.enter_context(start_dashboard(url, port=0))
        link = stack.enter_context(connected(Broker(url), [_STATUS, _DIAGNOSES]))
        stack.enter_context(_daemon(url, folder))
        wait(link, lambda: link.inbox, _PATIENCE_S)  # Its status says that it has subscribed.
        console.out.print(f"The gateway is online at {url}. Dashboard: {page.url}")
        total = sum(_replay(*field, link) for field in fields)
        console.out.print(f"\n{total} diagnoses arrived over MQTT, the same as `diagnose` gives.")
        if stay:
            console.out.print(f"The dashboard stays at {page.url} until Ctrl-C.")
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
        else:
            console.out.print("To look around the dashboard, run `liftwatch demo --stay`.")


@contextlib.contextmanager
def _daemon(url: str, folder: Path) -> Iterator[None]:
    command = [sys.executable, "-m", "liftwatch.deploy", "serve", "--name", "demo", "--broker", url]
    command += ["--config", str(folder / "gateway.toml"), "--state", str(folder / "state")]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield
        except Exception:
            console.err.print((folder / "log").read_text())
            raise
        finally:
            process.terminate()


def _replay(field: Field, bundle: Path, rows: pl.DataFrame, link: Link) -> int:
    awaited = {found.id for found in api.diagnose(bundle, rows)}
    count, said = len(awaited), dict[str, str]()
    console.out.print(f"\n{field.name}: {len(rows):,} rows of wells that it never trained on")
    replay(rows, link.url)
    while awaited:
        wait(link, lambda: link.inbox, _PATIENCE_S)
        message = link.inbox.pop(0)
        link.ack([message.mid] if message.qos else [])
        if message.topic != _STATUS:
            found = msgspec.json.decode(message.payload, type=Diagnosis)
            awaited.discard(found.id)
            _print_change(found, said)
    return count


def _print_change(found: Diagnosis, said: dict[str, str]) -> None:
    """A line for a well's first sure answer, and one whenever that changes."""
    verdict = found.label or "estimate"
    if found.status != "ok" or said.get(found.well) == verdict:
        return
    said[found.well] = verdict
    if found.interval:
        answer = "{1:.1f} (90%: {0:.1f} to {2:.1f})".format(*found.answer())
    else:
        answer = f"{verdict} {(found.probabilities or {})[verdict]:.0%}"
    why = f", from {found.evidence[0].name}" if found.evidence else ""
    console.out.print(f"  {found.timestamp or ''}  {found.well}  {answer}{why}")
