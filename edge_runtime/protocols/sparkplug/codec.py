"""Sparkplug B payloads and the values of their metrics."""

import enum
import math
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.settings import Limits
from liftwatch.edge_runtime.protocols.sparkplug import schema
from liftwatch.edge_runtime.rows import Array

NAMESPACE = "spBv1.0"
REBIRTH = "Node Control/Rebirth"
# Marks the payloads of Liftwatch's own edge nodes, so that results are never read as telemetry.
OWN_UUID = "liftwatch"

_COMPRESSED = "SPBV1.0_COMPRESSED"
_GOOD = 192
_CELL_BYTES = 1024  # A number takes 11.
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


class Type(enum.IntEnum):
    UNKNOWN = 0
    INT64 = 4
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12
    DATETIME = 13
    DATASET = 16
    TEMPLATE = 19
    BOOLEAN_ARRAY = 32


Scalar = tuple[str, Type, Any]

_SLOTS = {
    Type.INT64: "long_value",
    Type.DOUBLE: "double_value",
    Type.BOOLEAN: "boolean_value",
    Type.STRING: "string_value",
    Type.DATETIME: "long_value",
}
# Signed integers travel in unsigned fields. Some senders extend the sign and some do not.
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_ARRAYS = dict(enumerate(["i1", "<i2", "<i4", "<i8", "u1", "<u2", "<u4", "<u8", "<f4", "<f8"], 22))
_ARRAYS[34] = "<i8"


def parse(message: Any, data: bytes) -> Any:
    try:
        return message.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InputError("not a Sparkplug B payload: check this input's `topic`") from None


def read_payload(data: bytes, limits: Limits) -> Any:
    payload = parse(schema.Payload, data)
    if payload.uuid != _COMPRESSED:
        return payload
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        body = inflater.decompress(payload.body, limits.message_bytes + 1)
    except zlib.error:
        raise InputError("a compressed payload that is neither DEFLATE nor GZIP") from None
    if len(body) > limits.message_bytes or not inflater.eof:
        raise InputError("a compressed payload that is cut short, or over limits.message_bytes")
    inner = parse(schema.Payload, body)
    if payload.HasField("seq") and not inner.HasField("seq"):
        inner.seq = payload.seq
    return inner


def is_good(metric: Any) -> bool:
    if metric.is_null:
        return False
    if not metric.HasField("properties"):
        return True
    properties = metric.properties
    for key, value in zip(properties.keys, properties.values, strict=False):
        if key == "Quality":
            return scalar(parse(schema.Property, value), Type.UNKNOWN) in (None, _GOOD)
    return True


def scalar(holder: Any, datatype: int) -> Any:
    """The value of a metric, a DataSet's cell or a property."""
    slot = holder.WhichOneof("value")
    value = getattr(holder, slot) if slot else None
    if type(value) is int and (bits := _SIGNED_BITS.get(datatype)):
        half = 1 << (bits - 1)
        return (value + half) % (2 * half) - half
    if type(value) is float and not math.isfinite(value):
        return None
    return None if type(value) is bytes else value  # protobuf gives bytes for bad UTF-8


def array(data: bytes, datatype: int) -> Array | None:
    """Packed little-endian numbers. Files, plain bytes and lists of text give None."""
    if datatype == Type.BOOLEAN_ARRAY:
        count = int.from_bytes(data[:4], "little")
        if len(data) != 4 + (count + 7) // 8:
            return None
        return np.unpackbits(np.frombuffer(data, np.uint8, offset=4), count=count)
    if datatype not in _ARRAYS or len(data) % np.dtype(_ARRAYS[datatype]).itemsize:
        return None
    return np.frombuffer(data, _ARRAYS[datatype])


def columns(dataset: Any) -> dict[str, list[Any]]:
    """A DataSet, as older controllers send cards: one array for each column."""
    if len(dataset.types) != len(dataset.columns):
        raise InputError("a DataSet whose columns and types differ in number")
    types = list(dataset.types)
    rows = [_cells(row, types) for row in dataset.rows]
    return {name: [row[i] for row in rows] for i, name in enumerate(dataset.columns)}


def _cells(row: bytes, types: list[int]) -> list[Any]:
    cells = parse(schema.Row, row).elements if len(row) <= _CELL_BYTES * len(types) else ()
    if len(cells) != len(types):
        raise InputError("a DataSet whose cells and columns differ in number, or with huge cells")
    return list(map(scalar, cells, types))


def write_payload(metrics: Iterable[Scalar], now: int | None, seq: int | None) -> bytes:
    payload = schema.Payload(timestamp=now, seq=seq, uuid=OWN_UUID)
    for name, datatype, value in metrics:
        metric = schema.Metric(name=name, timestamp=now, datatype=datatype)
        if value is None:
            metric.is_null = True
        else:
            setattr(metric, _SLOTS[datatype], value % 2**64 if datatype == Type.INT64 else value)
        payload.metrics.append(metric.SerializeToString())
    return bytes(payload.SerializeToString())
