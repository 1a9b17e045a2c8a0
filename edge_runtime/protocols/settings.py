"""The parts of gateway.toml that say what devices send. docs/inputs.md explains each key."""

import math
from typing import Annotated, Literal

import msgspec

from liftwatch.edge_runtime.protocols import names, units

Count = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0)]
Format = Literal[
    "rows", "tag", "kepware", "telegraf", "neuron", "thingsboard", "thin-edge", "sparkplug"
]

_DEFAULT_TOPICS = {"rows": "wells/{well}/telemetry", "sparkplug": "spBv1.0/#"}
# Sparkplug and Kepware send a tag only when it changes, and say so when they lose it.
_DEFAULT_HOLD = {"rows": 0.0, "sparkplug": math.inf, "kepware": math.inf}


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


class Input(msgspec.Struct, forbid_unknown_fields=True):
    """One `[[input]]` table. A key left out takes its format's default."""

    format: Format = "rows"
    topic: str = ""
    tag: str = ""
    well: str = ""
    wells: dict[str, str] = {}
    tags: dict[str, str | Tag] = {}
    gather: Annotated[float, msgspec.Meta(ge=0, le=86_400)] | None = None
    hold: Seconds | None = None
    hold_arrays: list[str] = []
    repeat: Annotated[int, msgspec.Meta(ge=0)] = 0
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

    @property
    def gather_seconds(self) -> float:
        if self.gather is not None:
            return self.gather
        # Longer than one scan of a controller, shorter than a rod pump's fastest stroke.
        return 0.0 if self.format == "rows" else 2.0

    @property
    def hold_seconds(self) -> float:
        return _DEFAULT_HOLD.get(self.format, 3600.0) if self.hold is None else self.hold


class NodeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[sparkplug]` table: the edge node that SCADA discovers."""

    node: Annotated[str, msgspec.Meta(min_length=1, max_length=names.NAME_LENGTH)]
    group: Annotated[str, msgspec.Meta(min_length=1, max_length=names.NAME_LENGTH)] = "Liftwatch"
