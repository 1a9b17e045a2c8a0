"""From a table to a run: validate the models, choose, calibrate, and pack the graph."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from liftwatch.deploy import selection
from liftwatch.deploy.selection import Candidate
from liftwatch.edge_runtime.bundle import Manifest, Thresholds
from liftwatch.edge_runtime.durations import parse_duration
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec
from liftwatch.edge_runtime.tasks import TaskName
from liftwatch.export.packaging import gateway_cost, package
from liftwatch.export.run import CHECKPOINTS, Run, Summary
from liftwatch.training.baseline import BASELINE
from liftwatch.training.calibration import Held, calibrate, judge
from liftwatch.training.examples import collect, unlabelled
from liftwatch.training.parts import Blend, Chain
from liftwatch.training.provenance import data_notes, describe_data
from liftwatch.training.reference import out_of_fold_distances, summarise
from liftwatch.training.settings import Settings
from liftwatch.training.task import (
    SIMULATED,
    Context,
    Options,
    OutOfTimeError,
    Recipe,
    Task,
    load_task,
    options_for,
)
from liftwatch.training.validation import assign_folds, fit_recipe, out_of_fold

Show = Callable[[str], None]


def recipes_for(name: str, task: Task, settings: Settings) -> dict[str, Recipe]:
    """The models to try. It refuses wrong names and options before any long work."""
    recipes = {key: recipe for key, recipe in task.models.items() if recipe.auto}
    if settings.model != "auto":
        if settings.model not in task.models:
            choices = ", ".join(["auto", *task.models])
            raise InputError(f"{name} has no model {settings.model!r}; choose one of {choices}")
        recipes = {settings.model: task.models[settings.model]}
    elif settings.size == "paper":
        raise InputError(f"--size paper needs --model: one of {', '.join(task.models)}")
    kinds = [task.options, *(recipe.options for recipe in recipes.values())]
    known = sorted({field for kind in kinds for field in kind.__struct_fields__})
    if unknown := sorted(settings.options.keys() - set(known)):
        raise InputError(f"there is no option {unknown[0]!r}; --set takes {', '.join(known)}")
    for kind in kinds:
        options_for(kind, settings)
    return recipes


class Trainer:
    """`show` gets a passing line of progress; `target` reads the rows of --adapt-to."""

    def __init__(
        self,
        name: TaskName,
        frame: pl.DataFrame,
        settings: Settings,
        folder: Path | None,
        show: Show,
        target: Callable[[Spec], pl.DataFrame] | None = None,
    ) -> None:
        self._began, self._settings, self._show = time.monotonic(), settings, show
        self._deadline = self._began + parse_duration(settings.budget) / 1000
        task = load_task(name)
        self._recipes = recipes_for(name, task, settings)
        wanted = {tensor for recipe in self._recipes.values() for tensor in recipe.tensors}
        show("preparing the examples")
        spec = task.plan(frame, settings)
        self._examples = collect(frame, spec, wanted, settings, estimates=task.estimates)
        data = self._data = self._examples.data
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
        adapt_to = unlabelled(target(spec), spec, wanted) if target else None
        self._context = Context(settings.seed, settings.size, adapt_to, self._checkpoint(folder))

    def run(self) -> Run:
        data, folds = self._data, self._folds
        self._show("the baseline")
        distances = out_of_fold_distances(data, folds, self._settings.seed)
        plain = out_of_fold(BASELINE, Options(), data, folds, self._context.child("baseline"))
        held = Held(plain, distances, data.y, data.groups, data.samples)
        candidates, skipped = self._candidates()
        members = selection.choose(candidates, held, np.ones(len(data), bool))
        nested = replace(held, answers=selection.nested_answers(candidates, held, folds))
        outcomes = judge(self._examples, nested, folds)
        self._show("calibrating and checking the graph")
        calibration = calibrate(replace(held, answers=selection.blended(members)))
        manifest = msgspec.structs.replace(
            self._manifest,
            model="+".join(member.name for member in members),
            thresholds=Thresholds(margin=calibration.margin),
            validation={"group": self._settings.group, "folds": int(folds.max()) + 1}
            | outcomes.scores(),
        )
        part = members[0].part if len(members) == 1 else Blend([m.part for m in members])
        reference = msgspec.structs.replace(self._reference, limits=calibration.limits)
        bundle = package(Chain(part, calibration.part), self._examples, manifest, reference)
        summary = Summary(
            settings=msgspec.to_builtins(self._settings),
            notes=data_notes(self._examples, self._settings.group),
            baseline=judge(self._examples, held, folds).scores(),
            candidates=self._table(candidates, members, held) + skipped,
            cost=gateway_cost(bundle)._asdict(),
            seconds=round(time.monotonic() - self._began, 1),
        )
        return Run(summary, bundle, outcomes)

    def _checkpoint(self, folder: Path | None) -> Path | None:
        """Named by the data and the settings, so that only the same command resumes."""
        if folder is None:
            return None
        key = hashlib.sha256(msgspec.json.encode([self._settings, self._manifest])).hexdigest()
        (folder / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        return folder / CHECKPOINTS / key[:16]

    def _candidates(self) -> tuple[list[Candidate], list[dict[str, Any]]]:
        """The first model always runs to its end, so that there is one to keep."""
        done: list[Candidate] = []
        skipped = []
        for name, recipe in self._recipes.items():
            try:
                done.append(self._validated(name, recipe, self._deadline if done else np.inf))
            except OutOfTimeError:
                skipped.append({"model": name, "note": "needs a larger --budget", "kept": False})
        return done, skipped

    def _validated(self, name: str, recipe: Recipe, deadline: float) -> Candidate:
        began, count = time.monotonic(), int(self._folds.max()) + 1
        stage = ""

        def after_fold(done: int) -> None:
            nonlocal stage
            if began + (time.monotonic() - began) * (count + 1) / max(done, 1) > deadline:
                raise OutOfTimeError
            stage = f"{name}: fold {done + 1} of {count}" if done < count else f"{name}: all rows"
            self._show(stage)

        context = replace(
            self._context.child(name), deadline=deadline, show=lambda t: self._show(f"{stage}, {t}")
        )
        after_fold(0)
        options = options_for(recipe.options, self._settings)
        answers = out_of_fold(recipe, options, self._data, self._folds, context, after_fold)
        part = fit_recipe(recipe, options, self._data, context)
        cost = gateway_cost(package(part, self._examples, self._manifest, self._reference))
        return Candidate(name, answers, part, cost, round(time.monotonic() - began, 1))

    @staticmethod
    def _table(
        candidates: list[Candidate], members: list[Candidate], held: Held
    ) -> list[dict[str, Any]]:
        def line(group: list[Candidate], answers: Array) -> dict[str, Any]:
            cost, names = selection.total_cost(group), [member.name for member in group]
            return {
                "model": "+".join(names),
                "score": abs(selection.score(held, answers)),
                "seconds": round(sum(member.seconds for member in group), 1),
                **cost._asdict(),
                "note": "" if cost.fits_gateway() else "over the gateway's budget",
                "kept": names == [member.name for member in members],
            }

        groups = [[candidate] for candidate in candidates] + [members] * (len(members) > 1)
        return [line(group, selection.blended(group)) for group in groups]
