"""Building decoders from settings, and Sparkplug messages from plain values."""

import contextlib
import json

import msgspec
from hypothesis import HealthCheck, settings

from liftwatch.edge_runtime.errors import BadData
from liftwatch.edge_runtime.protocols.decoder import Decoder
from liftwatch.edge_runtime.protocols.settings import Input, Limits
from liftwatch.edge_runtime.protocols.sparkplug import schema
from liftwatch.edge_runtime.rows import to_array

T0 = 1_798_880_400_000
NOW = T0 + 999_000
INT16, INT64, DOUBLE, FLOAT_ARRAY = 2, 4, 10, 30

quick = settings(
    max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


class Site:
    """A decoder for one input. `restart` carries on from what it has saved."""

    def __init__(self, limits=None, **source):
        self.settings = [msgspec.convert(source, Input)], Limits(**limits or {})
        self.decoder = Decoder(*self.settings)
        self.saved = {}

    def send(self, topic, payload, now=NOW):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return plain(self.decoder.decode(topic, body, now))

    def settle(self):
        return plain(self.decoder.tick(0) + self.decoder.tick(1e6))

    def read(self, topic, payload):
        return self.send(topic, payload) + self.settle()

    def restart(self):
        self.saved |= self.decoder.changes()
        self.decoder = Decoder(*self.settings)
        self.decoder.restore({key: data for key, data in self.saved.items() if data is not None})


def plain(rows):
    return [(r.well, r.timestamp, {f: unpacked(v) for f, v in r.values.items()}) for r in rows]


def unpacked(value):
    with contextlib.suppress(BadData):
        return to_array(value).tolist() if isinstance(value, dict) else value


def metric(**fields):
    return schema.Metric(**fields).SerializeToString()


def payload(seq, time, *metrics):
    return schema.Payload(seq=seq, timestamp=time, metrics=metrics).SerializeToString()


def bd_seq(number):
    return metric(name="bdSeq", datatype=INT64, long_value=number)


def birth(seq, time, **values):
    """Doubles, with aliases from 1 in the order given."""
    declared = [
        metric(name=name, alias=alias, datatype=DOUBLE, double_value=value)
        for alias, (name, value) in enumerate(values.items(), 1)
    ]
    return payload(seq, time, *declared)


def data(seq, time, values, **flags):
    return payload(
        seq, time, *(metric(alias=a, double_value=v, **flags) for a, v in values.items())
    )
