"""The daemon beside a Node-RED flow and a plain script, on one Mosquitto.

    python -m benchmarks.gateway PEERS_FOLDER [RUNS]

The folder holds plain_peer.py and node-red/ with its packages installed. Neither peer keeps
anything on disk. For `records` all three run the same 100-tree forest. For `scada` (six channels,
a window of 60 rows every 15) the peers run a 360-32-4 perceptron on raw values, and Liftwatch
runs its whole preprocessing and a linear model. One input in five is a fault, and gets evidence.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import polars as pl
from onnx import TensorProto, helper, numpy_helper

from benchmarks.common import print_table
from benchmarks.gateway_rig import Daemon, Feeder, feeder, running, serve_command
from liftwatch.deploy import api
from liftwatch.edge_runtime.gateway.link import Link, wait
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.rows import to_millis
from tests.mosquitto import Mosquitto

WELLS, MINUTE, START = 50, 60_000, 1_800_000_000_000
# Numbers in a row, rows in a window, its stride, and messages in the backlog.
WORKLOADS = {"records": (7, 1, 1, 10_000), "scada": (6, 60, 15, 30_000)}
PACED_SECONDS, IDLE_SECONDS = 15, 10
CLASSES = np.array(["normal", "leak", "wear", "gas"])


def readings(rng: np.random.Generator, labels: Any, width: int) -> Any:
    """Each fault shifts one field."""
    return rng.normal(size=(len(labels), width)) + 2.5 * np.eye(4, width, -1)[labels]


def draw_labels(rng: np.random.Generator, count: int) -> Any:
    return rng.choice(4, count, p=[0.8, 0.07, 0.07, 0.06])


def train(task: str, folder: Path) -> None:
    width, window, *_ = WORKLOADS[task]
    rng, length = np.random.default_rng(0), 20 if task == "records" else 4 * window
    labels = draw_labels(rng, 2000) if task == "records" else draw_labels(rng, 100).repeat(length)
    frame = pl.DataFrame(readings(rng, labels, width), [f"v{n}" for n in range(width)])
    number = np.arange(len(labels))
    frame = frame.with_columns(
        well=pl.Series(number // length).cast(pl.String),
        timestamp=START + number * MINUTE,
        label=CLASSES[labels],
    )
    options: dict[str, Any] = {"model": "forest"}
    if task == "scada":
        options = {"model": "linear", "window": "1h", "stride": "15min"}
    run = api.train(task, frame, folds=2, **options)  # type: ignore[arg-type]
    api.export(run, folder / f"{task}.lwb")
    graph = onnx.load_from_string(run.bundle.graph) if task == "records" else perceptron(rng)
    onnx.save(as_peers_expect(graph), folder / f"{task}.onnx")


def perceptron(rng: np.random.Generator) -> onnx.ModelProto:
    shapes = {"first": (360, 32), "second": (32, 4)}
    weights = [
        numpy_helper.from_array(rng.normal(size=s).astype("f"), n) for n, s in shapes.items()
    ]
    nodes = [
        helper.make_node("MatMul", ["features", "first"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MatMul", ["b", "second"], ["c"]),
        helper.make_node("Softmax", ["c"], ["answer"]),
    ]
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, 360])
    graph = helper.make_graph(nodes, "peer", [features], [], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def as_peers_expect(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    graph.input[0].name = "X"
    graph.node.insert(0, helper.make_node("Identity", ["X"], ["features"]))
    graph.node.append(helper.make_node("ArgMax", ["answer"], ["label"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Identity", ["answer"], ["probabilities"]))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("label", TensorProto.INT64, None))
    graph.output.append(helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, None))
    return model


class Field:
    """Wells that report once a minute, out of step with one another."""

    def __init__(self, task: str, time_key: str) -> None:
        self._width, self._window, self._stride, _ = WORKLOADS[task]
        self._rng, self._time_key = np.random.default_rng(1), time_key
        self._labels = draw_labels(self._rng, WELLS)
        self._counts, self._turn = [0] * WELLS, 0
        self.due = 0  # diagnoses

    def message(self, rows: int = 1, well: int | None = None) -> tuple[str, bytes]:
        if well is None:
            well, self._turn = self._turn % WELLS, self._turn + 1
        body = []
        for values in readings(self._rng, [self._labels[well]] * rows, self._width).round(4):
            count = self._counts[well] = self._counts[well] + 1
            self.due += count >= self._window and count % self._stride == 0
            fields = {f"v{n}": value for n, value in enumerate(values.tolist())}
            body.append({self._time_key: START + count * MINUTE} | fields)
        return f"wells/w{well}/telemetry", json.dumps(body if rows > 1 else body[0]).encode()

    def warm_up(self, wells: range) -> list[tuple[str, bytes]]:
        return [self.message(well=w) for w in wells for _ in range(self._window + w % self._stride)]


def latency_p99(field: Field, feed: Feeder) -> float:
    sent, seen, began = {}, len(feed.heard), time.monotonic()
    for number in range(100 * PACED_SECONDS):
        topic, payload = field.message()
        key = topic.split("/")[1], next(iter(json.loads(payload).values()))
        feed.listen(began + number / 100)
        sent[key] = time.monotonic()
        feed.send_now(topic, payload)
    feed.wait_for(field.due)
    delays = []
    for arrived, topic, payload in feed.heard[seen:]:
        answer = json.loads(payload)
        key = topic.split("/")[1], to_millis(answer.get("ts") or answer["timestamp"])
        delays.append(arrived - sent[key])
    return 1000 * float(np.percentile(delays, 99))


def backlog_rate(daemon: Daemon, field: Field, feed: Feeder, count: int, rows: int) -> float:
    """Rows a CPU-second. The backlog is queued while the daemon is paused."""
    daemon.suspend()
    feed.send([field.message(rows) for _ in range(count)])
    began = daemon.cpu()
    daemon.resume()
    feed.wait_for(field.due)
    feed.listen(time.monotonic() + 0.5)  # Its last commit counts too.
    return count * rows / (daemon.cpu() - began)


def measure(name: str, task: str, peers: Path, models: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(scratch) as broker:
        (config := Path(scratch, "gateway.toml")).write_text('[broker]\nclient_id = "measured"')
        ours = serve_command(broker.url, Path(scratch, "state"), models / f"{task}.lwb")
        command = {
            "Liftwatch": [*ours, "--config", config],
            "Node-RED": ["sh", peers / "node-red/start.sh"],
            "Plain script": [sys.executable, peers / "plain_peer.py"],
        }[name]
        env = {"MQTT_PORT": broker.port, "CLIENT_ID": "measured", "STATE_DIR": scratch}
        field = Field(task, "timestamp" if name == "Liftwatch" else "ts")
        open_session(broker.url)
        with feeder(broker.url) as feed:
            feed.send(field.warm_up(range(1)))
            with running(command, **env, WORKLOAD=task, MODEL=models / f"{task}.onnx") as daemon:
                return dict(figures(daemon, field, feed, WORKLOADS[task][3], name == "Liftwatch"))


def open_session(url: str) -> None:
    """So that the first window is already queued when the daemon starts."""
    link = Link(Broker(url), "measured", persistent=True)
    wait(link, lambda: link.online)
    link.subscribe({"wells/+/telemetry"})
    wait(link, lambda: link.subscribed)
    link.close()


def figures(
    daemon: Daemon, field: Field, feed: Feeder, backlog: int, takes_arrays: bool
) -> Iterator[tuple[str, float]]:
    began = time.monotonic()
    feed.wait_for(1)
    yield "Start to first diagnosis, s", time.monotonic() - began
    yield "CPU to first diagnosis, s", daemon.cpu()
    feed.send(field.warm_up(range(1, WELLS)))
    feed.wait_for(field.due)
    yield "p99 at 100 messages/s, ms", latency_p99(field, feed)
    began = daemon.cpu()
    feed.listen(time.monotonic() + IDLE_SECONDS)
    yield "Idle CPU, %", 100 * (daemon.cpu() - began) / IDLE_SECONDS
    yield "Messages a CPU-second", backlog_rate(daemon, field, feed, backlog, 1)
    yield "Peak memory, MiB", daemon.peak_mib()
    if takes_arrays:
        yield (
            "Rows a CPU-second, 100 a message",
            backlog_rate(daemon, field, feed, backlog // 25, 100),
        )


def line(figure: str, runs: dict[str, list[dict[str, float]]]) -> list[str]:
    """A peer that takes one row a message is shown at that rate."""
    medians = [
        statistics.median(run.get(figure, run["Messages a CPU-second"]) for run in each)
        for each in runs.values()
    ]
    cells = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in medians]
    return [figure, *cells, f"{medians[0] / medians[1]:.2f}"]


def main(peers: Path, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for task in WORKLOADS:
            train(task, Path(folder))
            runs: dict[str, list[dict[str, float]]] = {
                "Liftwatch": [],
                "Node-RED": [],
                "Plain script": [],
            }
            for _ in range(count):  # They take turns, and so share the machine's noise.
                for name, results in runs.items():
                    results.append(measure(name, task, peers, Path(folder)))
            rows = [line(figure, runs) for figure in runs["Liftwatch"][0]]
            print_table([f"`{task}`", *runs, "Liftwatch / Node-RED"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
