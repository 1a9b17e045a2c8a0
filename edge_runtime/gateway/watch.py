"""What the gateway remembers of one well under one model: its alarm, sensors and last word."""

import msgspec

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.gateway.alarms import Tracker

EVERYTHING = ""  # stands among the dead fields for `bad_data`


class Verdict(msgspec.Struct, array_like=True):
    status: str
    label: str | None
    interval: tuple[float, float] | None
    time: int = 0

    @classmethod
    def of(cls, diagnosis: Diagnosis, time: int = 0) -> "Verdict":
        return cls(diagnosis.status, diagnosis.label, diagnosis.interval, time)

    def covers(self, other: Diagnosis) -> bool:
        """Whether `other` has the same class, or an estimate within this interval."""
        if self.interval and other.estimate is not None:
            return self.interval[0] <= other.estimate <= self.interval[1]
        return self.label == other.label and self.interval == other.interval


class Watch(msgspec.Struct, array_like=True):
    tracker: Tracker = msgspec.field(default_factory=Tracker)
    dead: list[str] = []
    lately: list[list[str]] = []  # the dead fields of the last few diagnoses
    sent: Verdict | None = None
    stalled: bool = False  # whether rows come, yet no new diagnosis does

    def note_dead(self, dead: list[str], confirmations: int) -> bool:
        """Whether `self.dead` has changed. A field dies, or recovers, over several diagnoses."""
        if not (dead or self.lately):
            return False
        lately = [*self.lately, dead][-confirmations:]
        self.lately = lately if any(lately) else []
        always = set(dead).intersection(*lately) if len(lately) == confirmations else set()
        before, still = self.dead, set(self.dead) & set().union(*lately)
        self.dead = sorted(always | still)
        return self.dead != before

    def resume(self) -> None:
        self.stalled, self.dead = False, sorted({*self.dead, EVERYTHING})
        self.lately = [self.dead]

    def worth_sending(self, diagnosis: Diagnosis, time: int, heartbeat: int) -> bool:
        """On a metered link: whether it differs from the last one sent, or a heartbeat is due."""
        sent = self.sent
        same = sent and sent.status == diagnosis.status and sent.covers(diagnosis)
        if sent and same and abs(time - sent.time) < heartbeat:
            return False
        self.sent = Verdict.of(diagnosis, time)
        return True
