"""From a device's tags to a well's fields, in the model's units."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from liftwatch.edge_runtime.errors import BadData, InputError
from liftwatch.edge_runtime.protocols import names
from liftwatch.edge_runtime.protocols.batch import Batch, packed
from liftwatch.edge_runtime.protocols.settings import Input, Tag
from liftwatch.edge_runtime.protocols.shapes import check_tag
from liftwatch.edge_runtime.rows import SENTINELS, Values, to_array, to_number

Tags = Mapping[str, str | Tag]
Place = tuple[str, str, float, float]  # well, field, scale, offset

# Remembered places. A site has far fewer tags; only a flood of invented ones empties the cache.
_CACHE = 50_000
_UNNAMED = Tag()


class Mapper:
    """One input's rules, overridden by each well's own tag map."""

    def __init__(self, source: Input, wells: Mapping[str, Tags], counters: Counter[str]) -> None:
        self._source = source
        self._counters = counters
        self._pattern = names.tag_regex(source.tag) if source.tag else None
        self._rules = _as_rules(source.tags)
        self._own = {well: _as_rules(tags) for well, tags in wells.items() if tags}
        claims = Counter(tag for tags in self._own.values() for tag in tags)
        self._owners = {t: w for w, tags in self._own.items() for t in tags if claims[t] == 1}
        self._places: dict[tuple[str, str], Place | None] = {}

    def changes_nothing(self, well: str) -> bool:
        source = self._source
        return not (source.tag or source.well or source.wells or source.tags or well in self._own)

    def split(self, batch: Batch, topic_names: Mapping[str, str]) -> dict[str, Values]:
        """A batch's values, by well and field."""
        if "well" in topic_names and "well" in batch.names and not self._source.well:
            check_same_well(topic_names["well"], batch.names["well"])
        known = {**batch.names, **topic_names}
        context = repr(known)
        wells: dict[str, Values] = {}
        for tag, value in batch.values.items():
            place = self._place(context, known, tag)
            if place is None:
                self._counters["tags_unmapped"] += 1
                continue
            well, field, scale, offset = place
            plain = scale == 1 and offset == 0
            wells.setdefault(well, {})[field] = value if plain else _scaled(value, scale, offset)
        return wells

    def _place(self, context: str, known: Mapping[str, object], tag: str) -> Place | None:
        try:
            return self._places[context, tag]
        except KeyError:
            place = self._resolve(known, check_tag(tag))
        if len(self._places) >= _CACHE:
            self._places.clear()
        if len(context) <= 4 * names.NAME_LENGTH:
            self._places[context, tag] = place
        return place

    def _resolve(self, known: Mapping[str, object], tag: str) -> Place | None:
        match = self._pattern.fullmatch(tag) if self._pattern else None
        known = {**known, **match.groupdict()} if match else known
        field = match.groupdict().get("field", tag) if match else tag
        rule = self._rules.get(tag) or self._rules.get(field)
        named = self._named_well(known)
        # A pad's controller is one source with several wells' tags, listed as "source/tag".
        qualified = f"{named}/{tag}" if named else tag
        well = (
            (rule and rule.well)
            or self._owners.get(qualified)
            or (match and self._owners.get(tag))
            or self._source.wells.get(named, named)
        )
        own = self._own.get(well, {})
        rule = own.get(qualified) or own.get(tag) or own.get(field) or rule
        if self._pattern and not match and not rule:
            return None
        if not well:
            raise InputError(
                f"nothing says which well {tag!r} belongs to: "
                "put {well} in this input's `topic` or `tag`, or set its `well`"
            )
        rule = rule or _UNNAMED
        return names.well_name(well), rule.field or field, *rule.line()

    def _named_well(self, known: Mapping[str, object]) -> str:
        if not self._source.well:
            name = known.get("well", known.get("device") or known.get("node"))
            return "" if name is None else names.well_name(name)
        try:
            return names.fill(self._source.well, known)
        except KeyError:
            return ""


def check_same_well(in_topic: str, in_payload: object) -> None:
    # Believing the payload would bypass the broker's ACL; believing the topic would mix two wells.
    if names.well_name(in_payload) != in_topic:
        raise InputError(
            f"the topic names well {in_topic!r} but the payload names {in_payload!r}: "
            "send each well on its own topic, or take {well} out of this input's `topic`"
        )


def _as_rules(tags: Tags) -> dict[str, Tag]:
    return {tag: Tag(rule) if isinstance(rule, str) else rule for tag, rule in tags.items()}


def _scaled(value: Any, scale: float, offset: float) -> Any:
    """Sentinels are removed first: once scaled, nothing would recognise them."""
    number = to_number(value)
    if not math.isnan(number):
        return number * scale + offset
    if not is_array(value):
        return None
    try:
        samples = np.array(to_array(value), np.float64)
    except BadData:
        return value  # The model that reads it says what is wrong with it.
    samples[np.isin(samples, list(SENTINELS - {-32768}))] = np.nan  # that one is a clipped int16
    return packed(samples * scale + offset)


def is_array(value: Any) -> bool:
    """A list, packed samples, or text too long to be anything but base64."""
    return type(value) in (list, dict) or (type(value) is str and len(value) > names.NAME_LENGTH)
