"""The JSON shapes that field gateways send. Each function turns a document into batches."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.batch import Batch, Reading, batches_of, millis_or_none
from liftwatch.edge_runtime.rows import Values

T = TypeVar("T")

TAG_LENGTH = 256  # OPC paths rarely reach half of this.
_MICROSECONDS_FROM = 1e15  # As milliseconds this is the year 33658; as microseconds, 2001.


class _KepwareValue(msgspec.Struct):
    id: str
    v: Any = None
    q: bool = True
    t: Any = None


class _Kepware(msgspec.Struct):
    values: list[_KepwareValue]
    timestamp: Any = None


class _Telegraf(msgspec.Struct):
    fields: Values
    name: str = ""
    tags: Annotated[dict[str, str | int], msgspec.Meta(max_length=64)] = {}
    timestamp: Any = None


class _Neuron(msgspec.Struct):
    node: str
    values: Values
    group: str = ""
    errors: Values = {}
    timestamp: Any = None


def rows(document: Any) -> Iterator[Batch]:
    for row in _shaped(document if type(document) is list else [document], list[Values], "rows"):
        well = row.pop("well", None)
        names = {} if well is None else {"well": well}
        yield Batch(names, millis_or_none(row.pop("timestamp", None)), row)


def kepware(document: Any) -> Iterator[Batch]:
    message = _shaped(document, _Kepware, "Kepware")
    readings: Iterator[Reading] = (
        (
            message.timestamp if item.t is None else item.t,
            "live",
            {item.id: item.v if item.q else None},
        )
        for item in message.values
    )
    yield from batches_of({}, readings)


def telegraf(document: Any) -> Iterator[Batch]:
    metrics = document.get("metrics", [document]) if type(document) is dict else document
    for metric in _shaped(metrics, list[_Telegraf], "Telegraf"):
        time = metric.timestamp
        # Telegraf's json_timestamp_units may be microseconds or nanoseconds too.
        for _ in range(2):
            if type(time) is int and time >= _MICROSECONDS_FROM:
                time //= 1000
        yield Batch({"name": metric.name} | metric.tags, millis_or_none(time), metric.fields)


def neuron(document: Any) -> Iterator[Batch]:
    message = _shaped(document, _Neuron, "Neuron")
    names = {"node": message.node, "group": message.group}
    yield Batch(
        names, millis_or_none(message.timestamp), message.values | dict.fromkeys(message.errors)
    )


def thingsboard(document: Any) -> Iterator[Batch]:
    for device, entries in _shaped(document, dict[str, list[Values]], "ThingsBoard").items():
        for entry in entries:
            time = millis_or_none(entry.pop("ts", None))
            values = _shaped(entry.get("values", entry), Values, "ThingsBoard")
            yield Batch({"device": device}, time, values)


def thin_edge(document: Any) -> Iterator[Batch]:
    values = _shaped(document, Values, "thin-edge")
    yield Batch({}, millis_or_none(values.pop("time", None)), dict(_flatten(values, "")))


def one_tag(tag: str, document: Any) -> Batch:
    """A bare value, or an object that wraps it with its time and quality."""
    if not _is_group(document):
        return Batch({}, None, {tag: document})
    if "value" not in document and "v" not in document:
        raise InputError('neither a bare value nor {"value": ...}: check this input\'s `format`')
    good = _first(document, "quality", "q") in (None, True, 192, "good", "Good", "GOOD")
    value = _first(document, "value", "v") if good else None
    return Batch({}, millis_or_none(_first(document, "timestamp", "time", "ts", "t")), {tag: value})


SHAPES: dict[str, Callable[[Any], Iterator[Batch]]] = {
    "rows": rows,
    "kepware": kepware,
    "telegraf": telegraf,
    "neuron": neuron,
    "thingsboard": thingsboard,
    "thin-edge": thin_edge,
}


def check_tag(tag: str) -> str:
    if len(tag) > TAG_LENGTH:
        raise InputError(f"the tag {tag!r:.40}... has over {TAG_LENGTH} characters: shorten it")
    return tag


def _shaped(document: Any, shape: type[T], name: str) -> T:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"not {name} JSON ({error!s:.150}): check this input's `format`") from None


def _first(document: Values, *keys: str) -> Any:
    return next((document[key] for key in keys if key in document), None)


def _is_group(value: Any) -> bool:
    """An object, other than packed samples."""
    return type(value) is dict and "dtype" not in value


def _flatten(values: Values, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if _is_group(value):
            yield from _flatten(value, f"{check_tag(prefix + key)}.")
        else:
            yield check_tag(prefix + key), value
