"""Diagnoses in, alarms out. No I/O and no clock.

Each well and model has two latches, `warning` and `alarm`. A diagnosis votes on each:

    status              warning                  alarm
    ok                  for or against           for or against
    unsure              for, if it is a fault    abstains
    bad_data            abstains                 abstains
    stopped             abstains, and both latches start counting afresh

A latch flips after an unbroken run of votes that is both numerous and long enough. A latch that
is set is judged against a lower threshold.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.gateway.order import Order
from liftwatch.edge_runtime.gateway.settings import AlarmSettings
from liftwatch.edge_runtime.rows import to_iso, to_millis

State = Literal["cleared", "warning", "raised", "withdrawn"]
LOW = "low"  # the class of an alarm on an estimate


class Alarm(msgspec.Struct):
    """The retained payload. `since` is when the run of diagnoses that led to `state` began."""

    well: str
    model: str
    state: State
    label: str | None
    since: str | None
    timestamp: str | None
    simulated: bool = False


class Policy(msgspec.Struct, frozen=True):
    healthy: str | None
    warning: float
    alarm: float
    hysteresis: float = 0.1
    below: float | None = None
    confirmations: int = 3
    raise_after: int = 60_000  # several strokes of a rod pump
    clear_after: int = 300_000


def policy_of(manifest: Manifest, *overrides: AlarmSettings | None) -> Policy:
    """The bundle's thresholds under each of `overrides` in turn."""
    thresholds = manifest.thresholds
    # A window is hours of evidence already, and the next one is hours away.
    confirmations = 2 if manifest.task == "scada" else 3
    policy = Policy(
        manifest.healthy, thresholds.warning, thresholds.alarm, confirmations=confirmations
    )
    for layer in filter(None, overrides):
        given = {
            key: parse_duration(value) if isinstance(value, str) else value
            for key, value in msgspec.to_builtins(layer).items()
        }
        policy = msgspec.structs.replace(policy, **given)
    return policy


class Run(msgspec.Struct, array_like=True):
    count: int = 0
    since: int | None = None

    def extend(self, time: int | None, confirmations: int, duration: int) -> bool:
        """Add a vote, and say whether the run suffices. With no times, only the count matters."""
        start = self.since if self.count else None
        self.count += 1
        if time is None:
            self.since = start
            return self.count >= confirmations
        self.since = time if start is None else min(start, time)
        return self.count >= confirmations and time - self.since >= duration


class Latch(Run):
    on: bool = False

    def vote(self, wanted: bool, time: int | None, policy: Policy) -> None:
        duration = policy.raise_after if wanted else policy.clear_after
        if wanted == self.on:
            self.count = 0
        elif self.extend(time, policy.confirmations, duration):
            self.on, self.count = wanted, 0


class Tracker(msgspec.Struct, array_like=True):
    """The alarm of one well under one model."""

    order: Order = msgspec.field(default_factory=Order)
    warning: Latch = msgspec.field(default_factory=Latch)
    alarm: Latch = msgspec.field(default_factory=Latch)
    rival: Run = msgspec.field(default_factory=Run)  # of another fault than the published one
    rival_label: str | None = None
    published: Alarm | None = None
    held: bool = False  # whether the model's baseline was learned with the fault in it

    def update(self, diagnosis: Diagnosis, time: int | None, policy: Policy) -> Alarm | None:
        """Take a diagnosis that `order` found to be news; return the alarm if it has changed."""
        if diagnosis.status == "stopped":
            self.warning.count = self.alarm.count = self.rival.count = 0
        if diagnosis.status not in ("ok", "unsure"):
            return None
        fault, warn, alarm = self._votes(diagnosis, policy)
        if diagnosis.status == "ok":
            self.warning.vote(warn or alarm, time, policy)
            self.alarm.vote(alarm or self.held, time, policy)
        elif warn and (diagnosis.label is None or diagnosis.label != policy.healthy):
            self.warning.vote(True, time, policy)
        state: State = "raised" if self.alarm.on else "warning" if self.warning.on else "cleared"
        before = self.published.state if self.published else "cleared"
        if state != before:
            latch = self.alarm if "raised" in (state, before) else self.warning
            return self._publish(diagnosis, state, fault, latch.since)
        active = alarm and diagnosis.status == "ok" if state == "raised" else warn
        if state != "cleared" and active and self._displaces(fault, time, policy):
            return self._publish(diagnosis, state, fault, self.rival.since)
        return None

    def all_clear(self, diagnosis: Diagnosis, policy: Policy) -> Alarm | None:
        """After `update`: say once that a well is healthy, though no alarm is known to clear."""
        calm = diagnosis.status == "ok" and not self.warning.count
        if calm and not self.published and len(self.order.ids) >= policy.confirmations:
            return self._publish(diagnosis, "cleared", None, None)
        return None

    def withdrawn(self) -> list[Alarm]:
        """What replaces a standing alarm that this tracker will never be able to clear."""
        if not self.published or self.published.state == "cleared":
            return []
        return [msgspec.structs.replace(self.published, state="withdrawn")]

    def release(self, workover: int | None) -> None:
        """A workover ends the hold, unless it is from before the alarm."""
        if workover is None or workover >= (self.alarm.since or 0):
            self.held = False

    def _votes(self, diagnosis: Diagnosis, policy: Policy) -> tuple[str | None, bool, bool]:
        """The likeliest fault, and whether it is past the warning and the alarm thresholds."""
        if diagnosis.interval and diagnosis.estimate is not None:
            if policy.below is None:
                return None, False, False
            low, high = diagnosis.interval
            margin = policy.hysteresis * (high - low)
            warn = diagnosis.estimate < policy.below + margin * self.warning.on
            return LOW, warn, high < policy.below + margin * self.alarm.on
        faults = dict(diagnosis.probabilities or {})
        health = faults.pop(policy.healthy or "", 0.0)
        fault = max(faults, key=faults.__getitem__)
        # A pump is no healthier for the model being torn between two faults.
        risk = faults[fault] if diagnosis.label == policy.healthy else 1 - health
        return (
            fault,
            risk >= _lowered(policy.warning, policy.hysteresis * self.warning.on),
            risk >= _lowered(policy.alarm, policy.hysteresis * self.alarm.on),
        )

    def _displaces(self, fault: str | None, time: int | None, policy: Policy) -> bool:
        if fault != self.rival_label:
            self.rival_label, self.rival.count = fault, 0
        if self.published and fault == self.published.label:
            return False
        return self.rival.extend(time, policy.confirmations, policy.raise_after)

    def _publish(
        self, last: Diagnosis, state: State, fault: str | None, since: int | None
    ) -> Alarm:
        if state == "cleared" and self.published:
            fault = self.published.label
        began = None if since is None else to_iso(since)
        self.rival.count = 0
        self.published = Alarm(
            last.well, last.model, state, fault, began, last.timestamp, last.simulated
        )
        return self.published


def _lowered(threshold: float, hysteresis: float) -> float:
    # A low threshold must still be able to clear.
    return max(threshold - hysteresis, threshold / 2)


def alarms_of(diagnoses: Iterable[Diagnosis], policy: Policy) -> Iterator[Alarm]:
    """The alarms that a gateway would have published for one model's diagnoses."""
    trackers: dict[str, Tracker] = {}
    for diagnosis in diagnoses:
        tracker = trackers.setdefault(diagnosis.well, Tracker())
        time = None if diagnosis.timestamp is None else to_millis(diagnosis.timestamp)
        news = tracker.order.is_news(diagnosis, time)
        if news and (alarm := tracker.update(diagnosis, time, policy)):
            yield alarm
