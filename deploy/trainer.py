"""From a table to a run: validate the models, choose, calibrate, and pack the graph."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from liftwatch.deploy import selection
from liftwatch.deploy.candidates import Contest, recipes_for
from liftwatch.deploy.selection import Candidate
from liftwatch.deploy.thresholds import fit_alarm, parse_rate
from liftwatch.edge_runtime.baseline import pipeline
from liftwatch.edge_runtime.bundle import Manifest, Thresholds
from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.spec import Spec
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.export.packaging import Cost, gateway_cost, package
from liftwatch.export.run import CHECKPOINTS, Run, Summary
from liftwatch.training import continuation, unlabelled
from liftwatch.training.baseline import BASELINE
from liftwatch.training.calibration import Calibration, Held, calibrate, judge
from liftwatch.training.examples import collect, tensors_of
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.parts import Blend, Chain, Part
from liftwatch.training.provenance import data_notes, describe_data
from liftwatch.training.reference import out_of_fold_distances, summarise
from liftwatch.training.settings import Settings
from liftwatch.training.task import SIMULATED, Context, Options, load_task
from liftwatch.training.validation import assign_folds, out_of_fold


class Trainer:
    """`show` gets a passing line of progress; `target` reads the rows of --adapt-to."""

    def __init__(
        self,
        name: TaskName,
        frame: pl.DataFrame,
        settings: Settings,
        folder: Path | None,
        show: Callable[[str], None],
        target: Callable[[Spec], pl.DataFrame] | None = None,
    ) -> None:
        self._began, self._settings = time.monotonic(), settings
        self._deadline = self._began + parse_duration(settings.budget) / 1000
        self._false_alarms = parse_rate(settings.false_alarms)
        task = load_task(name)
        self._rows = frame.drop(continuation.NEW, strict=False)
        self._labelled = not unlabelled.is_needed(task, frame, settings)
        if self._labelled:
            self._frame, self._recipes = self._rows, recipes_for(name, task, settings)
        else:
            self._frame, self._recipes = unlabelled.prepared(task, self._rows, settings)
        wanted = {tensor for recipe in self._recipes.values() for tensor in recipe.tensors}
        show("preparing the examples")
        spec = task.plan(self._frame, settings)
        spec.own_baseline = settings.own_baseline or not self._labelled
        self._examples = collect(
            self._frame,
            pipeline(spec),
            wanted,
            settings,
            estimates=task.estimates,
            labelled=self._labelled,
        )
        data = self._data = self._examples.data
        if continuation.NEW in frame:
            new = (
                frame[continuation.NEW].gather(self._examples.samples["row"]).arg_true().to_numpy()
            )
            self._recipes = {n: continuation.emphasising(r, new) for n, r in self._recipes.items()}
        self._folds = assign_folds(data, settings.folds, settings.seed)
        self._reference = summarise(data, settings.seed)
        self._manifest = Manifest(
            task=name,
            model=settings.model,
            simulated=settings.simulated or bool(frame["well"].str.starts_with(SIMULATED).any()),
            classes=data.classes,
            healthy=data.healthy,
            target=settings.target if task.estimates else None,
            target_range=(float(np.ptp(data.y)) or 1.0) if task.estimates else 1.0,
            preprocessing=msgspec.to_builtins(spec),
            data=describe_data(self._examples),
        )
        adapt_to = tensors_of(target(spec), data.spec, wanted) if target else None
        checkpoint = self._checkpoint(folder)
        self._context = Context(settings.seed, settings.size, adapt_to, checkpoint, show=show)

    def run(self) -> Run:
        data, folds = self._data, self._folds
        summary = Summary(settings=msgspec.structs.asdict(self._settings))
        contest = Contest(data, folds, self._settings, self._context, self._cost)
        if not self._labelled:
            members, _ = contest.run(self._recipes, self._deadline)
            held = Held(
                members[0].answers, np.zeros((len(data), 2)), data.y, data.groups, data.samples
            )
            outcomes = judge(self._examples, held, folds, lambda _: unlabelled.CALIBRATION)
            summary.notes.append(unlabelled.NOTE)
            return self._packed(members, unlabelled.CALIBRATION, outcomes, summary)
        held = self._baseline()
        summary.baseline = judge(self._examples, held, folds).scores()
        candidates, skipped = contest.run(self._recipes, self._deadline)
        members = selection.choose(candidates, held, np.ones(len(data), bool))
        summary.candidates = selection.table(candidates, members, skipped, held)
        nested = replace(held, answers=selection.nested_answers(candidates, held, folds))
        calibration = calibrate(replace(held, answers=selection.blended(members)))
        return self._packed(members, calibration, judge(self._examples, nested, folds), summary)

    def _baseline(self) -> Held:
        data, folds = self._data, self._folds
        self._context.show("a plain forest, as the yardstick")
        distances = out_of_fold_distances(data, folds, self._settings.seed)
        plain = out_of_fold(BASELINE, Options(), data, folds, self._context.child("baseline"))
        return Held(plain, distances, data.y, data.groups, data.samples)

    def _packed(
        self,
        members: list[Candidate],
        calibration: Calibration,
        outcomes: Outcomes,
        summary: Summary,
    ) -> Run:
        self._context.show("fitting the alarm and checking the graph")
        scores = outcomes.scores() if self._labelled else unlabelled.scores(outcomes)
        manifest = msgspec.structs.replace(
            self._manifest,
            model="+".join(member.name for member in members),
            thresholds=Thresholds(margin=calibration.margin),
            validation={"group": self._settings.group, "folds": int(self._folds.max()) + 1}
            | scores,
        )
        manifest, outcomes, alarm_notes = fit_alarm(
            outcomes, self._frame, manifest, self._false_alarms
        )
        part = members[0].part if len(members) == 1 else Blend([m.part for m in members])
        reference = msgspec.structs.replace(self._reference, limits=calibration.limits)
        bundle = package(Chain(part, calibration.part), self._examples, manifest, reference)
        summary.notes += data_notes(self._examples, self._settings.group) + alarm_notes
        summary.cost = gateway_cost(bundle)._asdict()
        summary.seconds = round(time.monotonic() - self._began, 1)
        return Run(summary, bundle, outcomes, self._rows.lazy())

    def _cost(self, part: Part) -> Cost:
        return gateway_cost(package(part, self._examples, self._manifest, self._reference))

    def _checkpoint(self, folder: Path | None) -> Path | None:
        """Named by the data and the settings, so that only the same command resumes."""
        if folder is None:
            return None
        key = hashlib.sha256(msgspec.json.encode([self._settings, self._manifest])).hexdigest()
        (folder / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        return folder / CHECKPOINTS / key[:16]
