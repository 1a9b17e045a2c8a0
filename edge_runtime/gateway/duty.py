"""A live model, the wells that it serves, and the candidate that shadows it."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec

from liftwatch.edge_runtime.gateway.alarms import Policy, policy_of
from liftwatch.edge_runtime.gateway.runner import Result, Runner
from liftwatch.edge_runtime.gateway.settings import AlarmSettings, Settings, WellSettings
from liftwatch.edge_runtime.gateway.status import ModelStatus, ShadowStatus
from liftwatch.edge_runtime.gateway.watch import Verdict, Watch
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.rows import Row, Values

PLAIN = WellSettings()
_USUAL_STEPS = 3
_WRONG_DATE = 365 * 86_400_000  # No well reports more seldom.


@dataclass(frozen=True)
class Assignment:
    model: Model
    wells: Sequence[str] = ("*",)
    alarm: AlarmSettings | None = None
    shadow: Model | None = None


@dataclass(frozen=True)
class Lineup:
    """What a gateway runs: its settings' models and wells, as releases have changed them."""

    models: Mapping[str, Assignment] = field(default_factory=dict)
    wells: Mapping[str, WellSettings] = field(default_factory=dict)
    complete: bool = True  # If not, a model that is absent may only have failed to load.


class Trial(msgspec.Struct):
    compared: int = 0
    agreed: int = 0
    latest: dict[str, Verdict] = {}  # the live model's, by well


class _Terms(NamedTuple):
    serves: bool
    fixed: Values
    policy: Policy


class Duty:
    def __init__(self, name: str, lineup: Lineup, settings: Settings, lateness: int) -> None:
        self.name, self._assignment = name, lineup.models[name]
        self._wells, self._alarm = lineup.wells, settings.alarm
        self.live = Runner(self._assignment.model, lateness)
        candidate = self._assignment.shadow
        self.shadow = Runner(candidate, lateness) if candidate else None
        self.trial = Trial()
        self.watches: dict[str, Watch] = defaultdict(Watch)
        self._terms: dict[str, _Terms] = {}

    def runners(self) -> list[Runner]:
        return [self.live, self.shadow] if self.shadow else [self.live]

    def terms(self, well: str) -> _Terms:
        if well not in self._terms:
            own, given = self._wells.get(well, PLAIN), self._assignment
            if own.models is None:
                serves = any(well == each or fnmatchcase(well, each) for each in given.wells)
            else:
                serves = self.name in own.models
            policy = policy_of(given.model.manifest, self._alarm, given.alarm, own.alarm)
            self._terms[well] = _Terms(serves, own.fixed, policy)
        return self._terms[well]

    def run(self, batch: Mapping[str, Sequence[Row]]) -> Iterator[Result]:
        """The live model's results. The shadow's only count towards its agreement."""
        served = [(rows, t.fixed) for well, rows in batch.items() if (t := self.terms(well)).serves]
        if self.shadow is None:
            yield from self.live.run(served)
            return
        answers: dict[tuple[str, int | None], deque[Verdict]] = defaultdict(deque)
        for sample, diagnosis in self.live.run(served):
            self.trial.latest[sample.well] = verdict = Verdict.of(diagnosis)
            answers[sample.well, sample.timestamp].append(verdict)
            yield sample, diagnosis
        for sample, diagnosis in self.shadow.run(served):
            # A candidate with another stride meets the live model's latest answer.
            same_time = answers.get((sample.well, sample.timestamp))
            live = same_time.popleft() if same_time else self.trial.latest.get(sample.well)
            if live and (live.label or live.interval):
                self.trial.compared += 1
                self.trial.agreed += live.covers(diagnosis)

    def patience(self, well: str) -> float:
        """Seconds in which a well that sends rows should get a diagnosis, if it has had some."""
        order, window = self.watches[well].tracker.order, self.live.window
        if not self.terms(well).serves or len(order.ids) < (1 if window else _USUAL_STEPS):
            return math.inf
        steps = [abs(b - a) for a, b in itertools.pairwise(order.times)]
        return max([2 * window, *(_USUAL_STEPS * s for s in steps if s < _WRONG_DATE)]) / 1000

    def forget(self, well: str) -> None:
        for runner in self.runners():
            runner.sampler.forget(well)
        for by_well in (self.watches, self._terms, self.trial.latest):
            by_well.pop(well, None)

    def status(self) -> ModelStatus:
        model, trial = self.live.model, self.trial
        status = ModelStatus(model.manifest.version, model.manifest.task, model.graph.provider)
        status.healthy = model.manifest.healthy
        status.failures, status.drift = self.live.failures, self.live.worst_drift()
        if self.shadow:
            agreement = round(trial.agreed / trial.compared, 4) if trial.compared else None
            version = self.shadow.model.manifest.version
            status.shadow = ShadowStatus(version, trial.compared, agreement)
        return status
