"""The parts of gateway.toml that say what devices send. docs/inputs.md explains each key."""

import functools
from typing import Annotated, Literal, NamedTuple

import msgspec

from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols import names, units

Count = Annotated[int, msgspec.Meta(gt=0)]
Format = Literal[
    "rows", "tag", "kepware", "telegraf", "neuron", "thingsboard", "thin-edge", "sparkplug"
]

_DEFAULT_TOPICS = {"rows": "wells/{well}/telemetry", "sparkplug": "spBv1.0/#"}
# Sparkplug and Kepware send a tag only when it changes, and say so when they lose it.
_DEFAULT_HOLD = {"rows": "0", "sparkplug": "forever", "kepware": "forever"}


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Four seconds of vibration at 51.2 kHz, written with all 17 digits, fit in both.
    message_bytes: Count = 5 * 2**20
    array_length: Count = 262_144
    # The deepest vendor shape, with a card inside, has five levels.
    depth: Count = 16
    # A week of one-minute rows, sent as one backfill.
    rows: Count = 12_000
    # A pump controller has a few hundred registers.
    fields: Count = 1_024
    wells: Count = 5_000


class Tag(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where one tag belongs. Its value becomes `convert(value * scale + offset)`."""

    field: str = ""
    well: str = ""
    scale: float = 1.0
    offset: float = 0.0
    convert: str = ""

    def __post_init__(self) -> None:
        self.line()

    def line(self) -> tuple[float, float]:
        scale, offset = units.conversion(self.convert) if self.convert else (1.0, 0.0)
        return self.scale * scale, self.offset * scale + offset


class Timing(NamedTuple):
    """In milliseconds. A `hold` of None lasts until a bad reading or a death."""

    gather: int
    hold: int | None
    repeat: int


class Input(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """One `[[input]]` table. A key left out takes its format's default."""

    format: Format = "rows"
    topic: str = ""
    tag: str = ""
    well: str = ""
    wells: dict[str, str] = {}
    tags: dict[str, str | Tag] = {}
    gather: str = ""
    hold: str = ""
    hold_arrays: list[str] = []
    repeat: str = "0"
    rebirth: bool = False

    def __post_init__(self) -> None:
        self.topic = self.topic or _DEFAULT_TOPICS.get(self.format, "")
        if not self.topic:
            raise ValueError(f'a {self.format} input needs a topic, such as "site/{{well}}/data"')
        captured = names.topic_regex(self.topic).groupindex
        if self.format == "tag" and not {"field", "rest"} & captured.keys():
            raise ValueError('the topic must name the tag, as in "site/{well}/{field}"')
        if self.rebirth and self.format != "sparkplug":
            raise ValueError('`rebirth` belongs to format = "sparkplug"')
        if self.format == "kepware" and not (self.tag or self.well or "well" in captured):
            self.tag = "{channel}.{well}.{field}"
        names.tag_regex(self.tag)
        try:
            timing = self.timing
        except InputError as error:
            raise ValueError(str(error)) from None
        if timing.repeat and timing.hold == 0:
            raise ValueError('`repeat` repeats held values, so it needs a `hold` such as "1h"')

    @functools.cached_property
    def timing(self) -> Timing:
        # Two seconds: longer than a controller's scan, shorter than a rod pump's fastest stroke.
        gather = self.gather or ("0" if self.format == "rows" else "2s")
        hold = self.hold or _DEFAULT_HOLD.get(self.format, "1h")
        held = None if hold == "forever" else parse_duration(hold)
        return Timing(parse_duration(gather), held, parse_duration(self.repeat))


class NodeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[sparkplug]` table: the edge node that SCADA discovers."""

    node: Annotated[str, msgspec.Meta(min_length=1, max_length=names.NAME_LENGTH)]
    group: Annotated[str, msgspec.Meta(min_length=1, max_length=names.NAME_LENGTH)] = "Liftwatch"
