"""One Sparkplug payload's metrics, as batches of named values."""

from collections.abc import Iterator
from typing import Any

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.batch import Batch, BatchKind
from liftwatch.edge_runtime.protocols.settings import Limits
from liftwatch.edge_runtime.protocols.shapes import check_tag
from liftwatch.edge_runtime.protocols.sparkplug import codec, schema
from liftwatch.edge_runtime.rows import Values, to_millis

# A day of one-minute history for 60 tags, flushed as one message.
METRICS = 100_000
_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Properties/")


class Device(msgspec.Struct, omit_defaults=True):
    """What a birth declared, for a device or for the node itself."""

    aliases: dict[int, str] = {}
    types: dict[str, int] = {}
    tags: set[str] = set()


class Reader:
    """Reads one payload's metrics. It writes to `device` only for a birth, whose device is new."""

    def __init__(self, device: Device, limits: Limits, born: bool) -> None:
        self.device = device
        self.born = born
        self.tags: set[str] = set()
        self.unknown = 0
        self._limits = limits
        self._room = METRICS

    def batches(self, payload: Any, names: dict[str, str]) -> list[Batch]:
        batches: list[Batch] = []
        for metric, values in self._walk(payload.metrics, "", 1):
            kind: BatchKind = "history" if metric.is_historical else "live"
            # A birth states what is true now, though each metric is dated by its last change.
            own = 0 if self.born and kind == "live" and payload.timestamp else metric.timestamp
            time = to_millis(own or payload.timestamp) if own or payload.timestamp else None
            last = batches[-1] if batches else None
            joins = last and (last.timestamp, last.kind) == (time, kind)
            if last and joins and last.values.keys().isdisjoint(values):
                last.values |= values
            else:
                batches.append(Batch(names, time, values, kind))
            self.tags.update(values)
        return batches

    def _walk(self, metrics: Any, prefix: str, depth: int) -> Iterator[tuple[Any, Values]]:
        self._spend(len(metrics))
        if depth > self._limits.depth:
            raise InputError("templates nested too deeply: flatten them or raise limits.depth")
        for data in metrics:
            metric = codec.parse(schema.Metric, data)
            tag = self._tag(metric, prefix)
            if tag is None or tag.startswith(_HOUSEKEEPING):
                continue
            if metric.WhichOneof("value") != "template_value":
                yield metric, self._values(metric, tag)
            elif not metric.template_value.is_definition:
                for member, values in self._walk(
                    metric.template_value.metrics, f"{tag}/", depth + 1
                ):
                    member.timestamp = member.timestamp or metric.timestamp
                    member.is_historical |= metric.is_historical
                    yield member, values if codec.is_good(metric) else dict.fromkeys(values)

    def _tag(self, metric: Any, prefix: str) -> str | None:
        name = metric.name
        if not name or type(name) is not str:
            tag = self.device.aliases.get(metric.alias) if metric.HasField("alias") else None
            self.unknown += tag is None
            return tag
        tag = check_tag(prefix + name)
        if self.born:
            self.device.types[tag] = metric.datatype
            if metric.HasField("alias"):
                self.device.aliases[metric.alias] = tag
        return tag

    def _values(self, metric: Any, tag: str) -> Values:
        slot = metric.WhichOneof("value")
        datatype = metric.datatype or self.device.types.get(tag, codec.Type.UNKNOWN)
        if not codec.is_good(metric):
            return dict.fromkeys([tag, *self._members(tag, datatype)])
        if slot == "dataset_value":
            self._spend(len(metric.dataset_value.columns))
            table = codec.columns(metric.dataset_value, self._limits)
            return {check_tag(f"{tag}/{column}"): values for column, values in table.items()}
        if not datatype and slot in ("int_value", "long_value", "bytes_value"):
            self.unknown += 1  # Only the birth says whether 65535 means -1.
            return {}
        if slot == "bytes_value":
            return {tag: codec.array(metric.bytes_value, datatype, self._limits)}
        return {tag: codec.scalar(metric, datatype)}

    def _members(self, tag: str, datatype: int) -> list[str]:
        if datatype not in (codec.Type.DATASET, codec.Type.TEMPLATE):
            return []
        self._spend(len(self.device.tags))
        return sorted(member for member in self.device.tags if member.startswith(f"{tag}/"))

    def _spend(self, metrics: int) -> None:
        self._room -= metrics
        if self._room < 0:
            raise InputError(f"over {METRICS:,} metrics in one message: send fewer")
