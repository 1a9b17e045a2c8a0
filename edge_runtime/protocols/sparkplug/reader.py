"""One Sparkplug payload's metrics, as batches of named values."""

from collections.abc import Iterator
from typing import Any

import msgspec

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols.batch import Batch, Reading, batches_of, packed
from liftwatch.edge_runtime.protocols.json_text import check_length
from liftwatch.edge_runtime.protocols.settings import Limits
from liftwatch.edge_runtime.protocols.shapes import check_tag
from liftwatch.edge_runtime.protocols.sparkplug import codec, schema
from liftwatch.edge_runtime.rows import Values

# A day of one-minute history for 60 tags, flushed as one message.
METRICS = 100_000
_LONGEST_ARRAYS = 3  # in one message: an accelerometer's axes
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
        self._samples = 0

    def batches(self, payload: Any, names: dict[str, str]) -> list[Batch]:
        batches = batches_of(names, self._readings(payload))
        self.tags.update(*(batch.values for batch in batches))
        return batches

    def _readings(self, payload: Any) -> Iterator[Reading]:
        sent = payload.timestamp or None
        for metric, values in self._walk(payload.metrics, "", 1):
            if metric.is_historical:
                yield metric.timestamp or sent, "history", values
            else:
                # A birth states what is true now, though each metric is dated by its last change.
                yield (self.born and sent) or metric.timestamp or sent, "live", values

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
            dataset = metric.dataset_value
            self._spend(len(dataset.columns))
            self._spend_samples(len(dataset.rows), max(len(dataset.columns), 1))
            table = codec.columns(dataset)
            return {check_tag(f"{tag}/{column}"): values for column, values in table.items()}
        if not datatype and slot in ("int_value", "long_value", "bytes_value"):
            self.unknown += 1  # Only the birth says whether 65535 means -1.
            return {}
        if slot == "bytes_value":
            if (samples := codec.array(metric.bytes_value, datatype)) is None:
                return {tag: None}
            self._spend_samples(len(samples), 1)
            return {tag: packed(samples)}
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

    def _spend_samples(self, length: int, arrays: int) -> None:
        """Bits and compressed zeros take far more room in memory than on the wire."""
        check_length(length, self._limits)
        self._samples += length * arrays
        if self._samples > _LONGEST_ARRAYS * self._limits.array_length:
            raise InputError("too many samples in one message: raise limits.array_length")
