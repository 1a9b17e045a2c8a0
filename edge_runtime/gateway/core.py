"""Rows and time in; diagnoses, alarms and notices out. No I/O and no clock."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.gateway.alarms import Alarm
from liftwatch.edge_runtime.gateway.duty import PLAIN, Duty, Lineup
from liftwatch.edge_runtime.gateway.roster import Roster
from liftwatch.edge_runtime.gateway.settings import Settings
from liftwatch.edge_runtime.gateway.status import LinkNotice, Notice
from liftwatch.edge_runtime.gateway.watch import EVERYTHING, Watch
from liftwatch.edge_runtime.protocols import names
from liftwatch.edge_runtime.rows import Row, to_number, to_running
from liftwatch.edge_runtime.sampler import Sample

Batch = dict[str, list[Row]]  # by well, in order of arrival
_SILENT_STEPS = 3
_encode = msgspec.json.Encoder().encode


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    content: Diagnosis | Alarm | Notice | LinkNotice


class Site(msgspec.Struct):
    """The state that belongs to no one well."""

    lost: bool = False
    amnesia: bool = False  # whether the broker may retain alarms that a lost state file raised


@functools.lru_cache(maxsize=20_000)
def topic_of(template: str, gateway: str, well: str = "", model: str = "") -> str:
    levels = {"gateway": gateway, "well": well, "model": model}
    return names.fill(template, {key: names.topic_level(name) for key, name in levels.items()})


class Core:
    def __init__(self, settings: Settings, lineup: Lineup, counters: Counter[str]) -> None:
        self._settings, self._table, self._counters = settings, lineup.wells, counters
        lateness, output = parse_duration(settings.lateness), settings.output
        self._heartbeat = parse_duration(output.heartbeat) if output.changes_only else None
        self.duties = [Duty(name, lineup, settings, lateness) for name in lineup.models]
        window_bytes = sum(r.bytes_a_well for duty in self.duties for r in duty.runners())
        self.roster, self.site = Roster(settings.limits, window_bytes), Site()
        self.wells = self.roster.wells

    def feed(self, batch: Batch, now: int) -> list[Message]:
        """`now`, in epoch milliseconds, paces heartbeats for rows that have no time."""
        out: list[Message] = []
        batch = {name: rows for name, rows in batch.items() if self._take(name, batch, out)}
        if self.roster.displaced:
            out += self.forget_displaced()
        if self.site.lost and batch:
            out += self.set_lost(False)
        for duty in self.duties:
            for sample, diagnosis in duty.run(batch):
                try:
                    self._judge(duty, sample, diagnosis, now, out)
                except Exception as error:
                    duty.live.fail(sample.well, error)
        return out

    def set_silent(self, wells: Iterable[str]) -> list[Message]:
        out = []
        for name in wells:
            self.wells[name].silent = True
            self.roster.changed.add(name)
            out += self._notify(name)
        return out

    def set_stalled(self, duty: Duty, name: str) -> list[Message]:
        duty.watches[name].stalled = True
        self.roster.changed.add(name)
        return self._notify(name)

    def set_unread(self, name: str) -> list[Message]:
        self.wells[name].unread = True
        self.roster.changed.add(name)
        return self._notify(name)

    def settle(self, abandoned: Iterable[Watch]) -> list[Message]:
        """Once loaded: withdraw the alarms that no model follows, and correct the notices."""
        gone = list(abandoned)
        for duty in self.duties:
            for name in [name for name in duty.watches if not duty.terms(name).serves]:
                gone.append(duty.watches.pop(name))
                self.roster.changed.add(name)
        out = self._withdraw(gone)
        for name in self.wells:
            if notices := self._notify(name):
                self.roster.changed.add(name)
                out += notices
        return out

    def forget_displaced(self) -> list[Message]:
        out = []
        while self.roster.displaced:
            name, well = self.roster.displaced.pop()
            out += self._withdraw(d.watches[name] for d in self.duties if name in d.watches)
            if well.notice:  # An empty payload deletes a retained message.
                out.append(self._message(well.notice)._replace(payload=b""))
            for duty in self.duties:
                duty.forget(name)
            self._counters["wells_dropped"] += 1
        return out

    def set_lost(self, lost: bool) -> list[Message]:
        self.site.lost = lost
        return [self._message(LinkNotice(self._settings.name, lost))]

    def serving(self, name: str) -> list[Duty]:
        return [duty for duty in self.duties if duty.terms(name).serves]

    def patience(self, name: str) -> float:
        """Seconds after which a well is silent. One that reports seldom gets a few of its steps."""
        if self.duties and not self.serving(name):
            return math.inf  # It is another gateway's to report.
        given = parse_duration(self._table.get(name, PLAIN).silence or self._settings.silence)
        steps = [abs(b - a) for a, b in itertools.pairwise(self.wells[name].times)]
        step = min(steps) if len(steps) > 1 else 0
        return max(given, _SILENT_STEPS * step) / 1000 if given else math.inf

    def retained(self) -> list[Message]:
        """Every alarm and notice as it stands, for a broker that has forgotten them."""
        alarms = [w.tracker.published for duty in self.duties for w in duty.watches.values()]
        notices = [well.notice for well in self.wells.values()]
        lost = [LinkNotice(self._settings.name, True)] if self.site.lost else []
        return [self._message(each) for each in (*alarms, *notices, *lost) if each]

    def problems(self) -> dict[str, str]:
        found = {
            f"{role} {duty.name}": runner.failure
            for duty in self.duties
            for role, runner in zip(("model", "shadow"), duty.runners(), strict=False)
            if runner.failure
        }
        if not self.roster.has_room():
            found["wells"] = (
                f"it is full at {len(self.wells):,} wells: look for stray names, or raise "
                "limits.wells and limits.window_bytes"
            )
        return found

    def with_running(self, name: str, rows: Iterable[Row]) -> Iterator[Row]:
        """Apply the settings' rule for whether the pump is on."""
        rule = self._table.get(name, PLAIN).running or self._settings.running
        for row in rows:
            if rule and row.values.get("running") is None:
                reading = to_number(row.values.get(rule.field))
                if not math.isnan(reading):
                    row.values["running"] = reading > rule.above
            yield row

    def _take(self, name: str, batch: Batch, out: list[Message]) -> bool:
        rows = batch[name]
        if (well := self.roster.take(name, rows, batch)) is None:
            self._counters["rows_dropped"] += len(rows)
            return False
        if self._settings.running or name in self._table:
            rows[:] = self.with_running(name, rows)
        if well.silent or (self.site.amnesia and not well.notice):
            well.silent = False
            out += self._notify(name)
        if well.notice and well.notice.held:
            for row in rows:
                if to_running(row.values.get("workover")):
                    for duty in self.serving(name):
                        duty.watches[name].tracker.release(row.timestamp)
            out += self._notify(name)
        return True

    def _judge(
        self, duty: Duty, sample: Sample, diagnosis: Diagnosis, now: int, out: list[Message]
    ) -> None:
        name, time = sample.well, sample.timestamp
        watch = duty.watches[name]
        news = watch.tracker.order.is_news(diagnosis, time)
        if self._heartbeat is None or (
            (news or time is None)
            and watch.worth_sending(diagnosis, now if time is None else time, self._heartbeat)
        ):
            topic = topic_of(self._settings.topics.diagnosis, self._settings.name, name, duty.name)
            out.append(Message(topic, _encode(diagnosis), False, diagnosis))
        self._counters["diagnoses"] += 1
        if not news:
            return
        if watch.stalled:  # From here on it must prove itself, like any model that gave `bad_data`.
            watch.resume()
        if self.wells[name].unread:
            self.wells[name].unread = False
            out += self._notify(name)
        policy = duty.terms(name).policy
        alarm = watch.tracker.update(diagnosis, time, policy)
        # A baseline learned since the state was lost may have the fault in it, and proves nothing.
        if not alarm and self.site.amnesia and not duty.live.needs_history:
            alarm = watch.tracker.all_clear(diagnosis, policy)
        if alarm:
            out.append(self._message(alarm))
        if diagnosis.status != "stopped":
            usable = sample.prepared if diagnosis.status != "bad_data" else None
            dead = usable.dead if usable else sorted({*watch.dead, EVERYTHING})
            if watch.note_dead(dead, policy.confirmations):
                out += self._notify(name)

    def _notify(self, name: str) -> list[Message]:
        well = self.wells[name]
        watches = {duty.name: duty.watches[name] for duty in self.duties if name in duty.watches}
        fields = sorted({field for each in watches.values() for field in each.dead} - {EVERYTHING})
        unusable = [model for model, w in watches.items() if w.stalled or EVERYTHING in w.dead]
        if well.unread:
            unusable = [duty.name for duty in self.serving(name)]
        held = [model for model, watch in watches.items() if watch.tracker.held]
        notice = Notice(name, well.silent, fields, unusable, held)
        if notice == (well.notice or (None if self.site.amnesia else Notice(name))):
            return []
        well.notice = notice
        return [self._message(notice)]

    def _withdraw(self, watches: Iterable[Watch]) -> list[Message]:
        return [self._message(alarm) for watch in watches for alarm in watch.tracker.withdrawn()]

    def _message(self, content: Alarm | Notice | LinkNotice) -> Message:
        topics, gateway = self._settings.topics, self._settings.name
        if isinstance(content, Alarm):
            topic = topic_of(topics.alarm, gateway, content.well, content.model)
        elif isinstance(content, Notice):
            topic = topic_of(topics.notice, gateway, content.well)
        else:
            topic = topic_of(topics.link, gateway)
        return Message(topic, _encode(content), True, content)
