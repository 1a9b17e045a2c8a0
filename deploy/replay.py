"""A table's rows, sent to a broker as a site would send them."""

import itertools
import time
from collections.abc import Iterable, Iterator

import msgspec
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.link import Link, connected, idle, publish_all
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.protocols import names
from liftwatch.edge_runtime.rows import Row, to_iso
from liftwatch.training.rows import rows_of

TOPIC = "wells/{well}/telemetry"
# Mosquitto silently drops what a gateway is more than 1,000 messages behind on, so at full speed
# messages are few and large. These are well inside a gateway's limits.
BATCH, _BATCH_BYTES = 2000, 2**20
_READ_AS_SECONDS = 10**11  # Smaller epoch milliseconds, from before 1973, go as ISO 8601.


def replay(
    frame: pl.DataFrame,
    broker: Broker | str,
    speed: float = 0.0,
    *,
    topic: str = TOPIC,
    batch: int = BATCH,
) -> int:
    """Publish every row, `speed` times as fast as it was recorded, and return their number.

    Speed 0 is as fast as the broker takes them, with up to `batch` rows in a message.
    """
    if "{well}" not in topic or set(topic.replace("{well}", "")) & set("+#{}"):
        raise InputError(f"--topic {topic}: it must hold {{well}}, and no wildcard")
    if speed and ("timestamp" not in frame or frame["timestamp"].has_nulls()):
        raise InputError(
            "--speed needs a timestamp on every row; leave it out to send them at once"
        )
    with connected(Broker(broker) if isinstance(broker, str) else broker) as link:
        if speed:
            _pace(link, rows_of(frame.sort("timestamp", maintain_order=True)), speed, topic, batch)
        else:
            by_well = frame.sort("well", maintain_order=True)
            publish_all(link, _messages(rows_of(by_well), topic, batch))
    return len(frame)


def in_time_order(frame: pl.DataFrame) -> pl.DataFrame:
    keys = [name for name in ("well", "case", "timestamp") if name in frame]
    return frame.sort(keys, maintain_order=True) if "timestamp" in keys else frame


def _pace(link: Link, rows: Iterable[Row], speed: float, topic: str, batch: int) -> None:
    began, first = time.monotonic(), None
    for timestamp, group in itertools.groupby(rows, lambda row: row.timestamp or 0):
        first = timestamp if first is None else first
        idle(link, began + (timestamp - first) / 1000 / speed)
        publish_all(link, _messages(group, topic, batch))


def _messages(rows: Iterable[Row], topic: str, batch: int) -> Iterator[tuple[str, bytes]]:
    for well, group in itertools.groupby(rows, lambda row: row.well):
        address = names.fill(topic, {"well": names.topic_level(well)})
        parts: list[bytes] = []
        size = 0
        for part in map(_encode, group):
            if parts and (len(parts) == batch or size + len(part) > _BATCH_BYTES):
                yield address, _payload(parts)
                parts, size = [], 0
            parts.append(part)
            size += len(part)
        yield address, _payload(parts)


def _payload(parts: list[bytes]) -> bytes:
    return parts[0] if len(parts) == 1 else b"[" + b",".join(parts) + b"]"


def _encode(row: Row) -> bytes:
    if (time := row.timestamp) is not None:
        row.values["timestamp"] = time if time >= _READ_AS_SECONDS else to_iso(time)
    if row.case:
        row.values["case"] = row.case
    return msgspec.json.encode(row.values)
