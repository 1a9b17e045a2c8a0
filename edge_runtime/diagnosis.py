"""The published answer."""

from typing import Any, Literal

import msgspec

Status = Literal["ok", "unsure", "bad_data", "stopped"]


class Evidence(msgspec.Struct):
    """An input that drove the answer. The weights of one diagnosis sum to at most 1."""

    name: str
    weight: float


class Diagnosis(msgspec.Struct, omit_defaults=True):
    """As JSON it is the payload on MQTT and a line of `diagnose`'s output."""

    id: str
    well: str
    timestamp: str | None
    model: str
    version: int
    status: Status
    label: str | None = None
    probabilities: dict[str, float] | None = None
    estimate: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    missing: list[str] = []
    evidence: list[Evidence] = []
    details: dict[str, Any] = {}
    case: str = ""
    simulated: bool = False

    def answer(self) -> list[float]:
        """The probabilities, or [low, estimate, high]; empty if there is neither."""
        if self.interval and self.estimate is not None:
            return [self.interval[0], self.estimate, self.interval[1]]
        return list((self.probabilities or {}).values())
