"""What it costs to turn a message into rows: `python -m benchmarks.inputs`. It needs no data."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.common import cpu_ms, print_table
from liftwatch.edge_runtime.protocols.decoder import Decoder
from liftwatch.edge_runtime.protocols.settings import Input
from liftwatch.edge_runtime.protocols.sparkplug import schema
from liftwatch.edge_runtime.rows import Values

_START = 1_798_880_400_000


def _kepware(time: int, values: Values) -> Any:
    return {"values": [{"id": f"P.W.{k}", "v": v, "q": True, "t": time} for k, v in values.items()]}


def _sparkplug(time: int, values: Values) -> bytes:
    metrics = [
        schema.Metric(name=name, datatype=30, bytes_value=np.array(value, "<f4").tobytes())
        if isinstance(value, list)
        else schema.Metric(name=name, datatype=10, double_value=value)
        for name, value in values.items()
    ]
    encoded = [metric.SerializeToString() for metric in metrics]
    return bytes(schema.Payload(timestamp=time, metrics=encoded).SerializeToString())


_Writer = Callable[[int, Values], Any]
_FORMATS: list[tuple[Input, str, _Writer]] = [
    (Input(), "wells/W/telemetry", lambda t, v: {"timestamp": t, **v}),
    (Input("neuron", "t"), "t", lambda t, v: {"timestamp": t, "node": "W", "values": v}),
    (Input("kepware", "t"), "t", _kepware),
    (Input("sparkplug"), "spBv1.0/G/DDATA/N/W", _sparkplug),
]


def _microseconds(source: Input, topic: str, write: _Writer, values: Values, count: int) -> float:
    documents = (write(_START + 60_000 * n, values) for n in range(count))
    payloads = [d if isinstance(d, bytes) else json.dumps(d).encode() for d in documents]

    def run() -> None:
        decoder = Decoder([source])
        for payload in payloads:
            decoder.decode(topic, payload, _START)

    return 1000 * cpu_ms(run, 0.3) / count


def _rows() -> Iterator[list[Any]]:
    draw = np.random.default_rng(0)

    def samples(count: int) -> list[float]:
        return list(draw.normal(100, 30, count).round(3).tolist())

    for name, values, count in [
        ("8 numbers", dict(zip(map(str, itertools.count()), samples(8), strict=False)), 5000),
        ("a 200-point card", {"position": samples(200), "load": samples(200)}, 500),
        ("a 51,200-sample waveform", {"waveform": samples(51_200)}, 5),
    ]:
        text = json.dumps({"timestamp": _START, **values}).encode()
        plain = 1000 * cpu_ms(lambda: [json.loads(text) for _ in range(count)], 0.3) / count  # noqa: B023
        costs = [_microseconds(*each, values, count) for each in _FORMATS]
        yield [name, *(f"{cost:,.1f}" for cost in (plain, *costs))]


if __name__ == "__main__":
    print_table(["µs a message", "json.loads alone", *(f[0].format for f in _FORMATS)], _rows())
