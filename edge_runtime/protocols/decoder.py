"""From a topic and a payload to rows. The same calls in the same order give the same rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols import json_text, names, shapes
from liftwatch.edge_runtime.protocols.assembly import Assembler
from liftwatch.edge_runtime.protocols.batch import Batch, BatchKind
from liftwatch.edge_runtime.protocols.mapping import Mapper, Tags, check_same_well
from liftwatch.edge_runtime.protocols.recent import Recent
from liftwatch.edge_runtime.protocols.settings import Input, Limits
from liftwatch.edge_runtime.protocols.sparkplug.listener import Listener
from liftwatch.edge_runtime.rows import Row, to_category, to_millis

# MQTT allows 65,535 bytes. Four names of the longest kind fit in this.
_TOPIC_LENGTH = 1024
_ROUTES = 20_000


class _Route(NamedTuple):
    source: Input
    mapper: Mapper
    names: dict[str, str]
    direct: str | None  # The well, where each JSON object is already its row.


class Decoder:
    def __init__(self, inputs: Sequence[Input] = (), limits: Limits | None = None) -> None:
        self.counters: Counter[str] = Counter()
        self._inputs = list(inputs) or [Input()]
        self._limits = limits or Limits()
        self._assembler = Assembler(self._limits, self.counters)
        self._sparkplug = Listener(self._limits, self.counters)
        self._recent = Recent(self.counters)
        self._shelves = (self._assembler.shelf, self._recent.shelf, *self._sparkplug.shelves)
        self._patterns = [names.topic_regex(source.topic) for source in self._inputs]
        self.set_tags({})

    def subscriptions(self) -> list[str]:
        return list(dict.fromkeys(names.topic_filter(source.topic) for source in self._inputs))

    def set_tags(self, wells: Mapping[str, Tags]) -> None:
        """Replace the wells' own tag maps."""
        self._mappers = [Mapper(source, wells, self.counters) for source in self._inputs]
        self._routes: dict[str, _Route] = {}

    def decode(self, topic: str, payload: bytes, now: int) -> list[Row]:
        """The rows that this message completes. A refused one raises InputError.

        `now`, in epoch milliseconds, dates readings that carry no time of their own.
        """
        route = self._routes.get(topic) or self._route(topic)
        limits = self._limits
        if len(payload) > limits.message_bytes:
            raise InputError(
                f"over {limits.message_bytes:,} bytes: send less or raise limits.message_bytes"
            )
        if route.direct is None:
            return self._convert(route, topic, payload, now)
        document = json_text.parse(payload, limits)
        if type(document) is not list:
            return [self._row(route.direct, document)]
        self._check_rows(len(document))
        return [self._row(route.direct, item) for item in document]

    def tick(self, seconds: float) -> list[Row]:
        """Close the rows that have waited long enough. `seconds` is any monotonic clock."""
        return [_with_case(row) for row in self._assembler.tick(seconds)]

    def waiting(self) -> bool:
        """Whether a row is half assembled. While none is, `tick` does nothing."""
        return self._assembler.waiting()

    def requests(self) -> list[tuple[str, bytes]]:
        """Rebirth requests that have come due since the last call."""
        due, self._sparkplug.requests = self._sparkplug.requests, {}
        return list(due.items())

    def awaiting_birth(self) -> list[str]:
        return self._sparkplug.awaiting_birth()

    def changes(self) -> dict[str, bytes | None]:
        """State changed since the last call, by key. None deletes a key."""
        return {key: data for shelf in self._shelves for key, data in shelf.changes().items()}

    def restore(self, saved: Mapping[str, bytes]) -> None:
        for shelf in self._shelves:
            shelf.restore(saved)

    def _route(self, topic: str) -> _Route:
        if len(topic) > _TOPIC_LENGTH:
            raise InputError(f"a topic of over {_TOPIC_LENGTH} characters: shorten it")
        for source, pattern, mapper in zip(
            self._inputs, self._patterns, self._mappers, strict=True
        ):
            if match := pattern.fullmatch(topic):
                if len(self._routes) >= _ROUTES:
                    self._routes.clear()
                found = {key: names.from_level(text) for key, text in match.groupdict().items()}
                route = _Route(source, mapper, found, _direct_well(source, mapper, found))
                return self._routes.setdefault(topic, route)
        raise InputError("no [[input]] has a `topic` that matches: add one")

    def _row(self, well: str, values: Any) -> Row:
        if type(values) is not dict:
            raise InputError('not a row: send an object like {"load": 14250}, or an array of them')
        time = values.pop("timestamp", None)
        if "well" in values and (named := values.pop("well")) != well and named is not None:
            check_same_well(well, named)
        if len(values) > self._limits.fields:
            raise self._too_many_fields()
        return _with_case(Row(well, None if time is None else to_millis(time), values))

    def _batches(self, route: _Route, topic: str, payload: bytes, now: int) -> list[Batch]:
        source = route.source
        if source.format == "sparkplug":
            return self._sparkplug.feed(topic, payload, now, source.rebirth)
        if source.format == "tag":
            tag = route.names.get("field") or route.names["rest"]
            return [shapes.one_tag(tag, json_text.parse_bare(payload, self._limits))]
        return list(shapes.SHAPES[source.format](json_text.parse(payload, self._limits)))

    def _convert(self, route: _Route, topic: str, payload: bytes, now: int) -> list[Row]:
        source = route.source
        parts = self._map(route, self._batches(route, topic, payload, now))
        if _is_whole(source):
            return [_with_case(row) for _, row in parts]
        # A message with no time in it is always news, and so is a birth: it undoes a death.
        dated = any(row.timestamp is not None for _, row in parts)
        born = source.format == "sparkplug" and "BIRTH/" in topic
        if dated and not born and self._recent.is_repeat(topic, payload):
            return []
        return [_with_case(row) for row in self._assembler.feed(parts, source, now)]

    def _map(self, route: _Route, batches: list[Batch]) -> list[tuple[BatchKind, Row]]:
        parts = [
            (batch.kind, Row(well, batch.timestamp, values))
            for batch in batches
            for well, values in route.mapper.split(batch, route.names).items()
        ]
        whole = _is_whole(route.source)
        self._check_rows(len(parts if whole else {(r.well, r.timestamp) for _, r in parts}))
        if any(len(row.values) > self._limits.fields for kind, row in parts if kind != "gone"):
            raise self._too_many_fields()
        return parts

    def _check_rows(self, count: int) -> None:
        if count > self._limits.rows:
            raise InputError(f"over {self._limits.rows:,} rows: send fewer or raise limits.rows")

    def _too_many_fields(self) -> InputError:
        return InputError(f"over {self._limits.fields:,} fields: send fewer or raise limits.fields")


def _is_whole(source: Input) -> bool:
    return source.format == "rows" and source.timing.gather == source.timing.hold == 0


def _direct_well(source: Input, mapper: Mapper, found: Mapping[str, str]) -> str | None:
    if "well" in found and _is_whole(source) and mapper.changes_nothing(found["well"]):
        return names.well_name(found["well"])
    return None


def _with_case(row: Row) -> Row:
    if "case" in row.values:
        row.case = (to_category(row.values.pop("case")) or "")[: names.NAME_LENGTH]
    return row
