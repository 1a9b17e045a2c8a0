"""What a gateway says of itself and of its wells, apart from diagnoses and alarms."""

import msgspec

from liftwatch.edge_runtime.releases.receiver import Outcome


class ShadowStatus(msgspec.Struct):
    version: int
    compared: int
    agreement: float | None  # the share of `compared` in which it agreed with the live model


class ModelStatus(msgspec.Struct):
    version: int
    task: str
    provider: str
    healthy: str | None = None
    failures: int = 0
    # The inputs furthest from the training data lately, in robust standard deviations.
    drift: dict[str, float] = {}
    shadow: ShadowStatus | None = None


class Status(msgspec.Struct):
    """The retained payload. The last will fills in only `online`, `gateway` and `groups`."""

    online: bool
    gateway: str
    version: str = ""
    models: dict[str, ModelStatus] = {}
    wells: int = 0
    backlog: int = 0  # results that the broker has not yet taken
    counters: dict[str, int] = {}
    problems: dict[str, str] = {}
    awaiting_birth: list[str] = []
    groups: list[str] = []
    releases: dict[str, Outcome] = {}


class Notice(msgspec.Struct):
    """Why a well cannot be watched in full. With nothing set, it can be again."""

    well: str
    silent: bool = False
    dead: list[str] = []  # fields that it used to send
    unusable: list[str] = []  # models that give only `bad_data`, or nothing
    held: list[str] = []  # models whose alarm only a workover can clear


class LinkNotice(msgspec.Struct):
    gateway: str
    lost: bool  # whether all telemetry has stopped
