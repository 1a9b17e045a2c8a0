"""Validating each of a task's models, within the time budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from liftwatch.deploy.selection import Candidate
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array
from liftwatch.export.packaging import Cost
from liftwatch.training import cluster, ranks
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import Part
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, OutOfTimeError, Recipe, Task, options_for
from liftwatch.training.validation import fit_recipe, out_of_fold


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
    if settings.adapt_to:
        recipes = {key: recipe for key, recipe in recipes.items() if recipe.adapts}
        if not recipes:
            able = ", ".join(key for key, recipe in task.models.items() if recipe.adapts)
            raise InputError(f"--adapt-to needs a model that adapts: {able or f'{name} has none'}")
    kinds = [task.options, *(recipe.options for recipe in recipes.values())]
    known = sorted({field for kind in kinds for field in kind.__struct_fields__})
    if unknown := sorted(settings.options.keys() - set(known)):
        raise InputError(f"there is no option {unknown[0]!r}; --set takes {', '.join(known)}")
    for kind in kinds:
        options_for(kind, settings)
    return recipes


@dataclass(frozen=True)
class Contest:
    data: Dataset
    folds: Array
    settings: Settings
    context: Context
    cost_of: Callable[[Part], Cost]

    def run(
        self, recipes: dict[str, Recipe], deadline: float
    ) -> tuple[list[Candidate], dict[str, str]]:
        """Those that finished, and why the others did not. The first always finishes."""
        first, context = next(iter(recipes)), replace(self.context, agreed=ranks.from_first)
        jobs = [
            (
                partial(_validated, name, recipe, self.data, self.folds, self.settings),
                replace(context.child(name), deadline=math.inf if name == first else deadline),
            )
            for name, recipe in recipes.items()
        ]
        if (workers := cluster.workers()) > 1:
            context.show(f"{', '.join(recipes)} on {workers} workers")
        done, skipped = [], {}
        for name, found in zip(recipes, cluster.spread(jobs), strict=True):
            if isinstance(found, str):
                skipped[name] = found
            else:
                answers, part, seconds = found
                done.append(Candidate(name, answers, part, self.cost_of(part), seconds))
        return done, skipped


def _validated(
    name: str, recipe: Recipe, data: Dataset, folds: Array, settings: Settings, context: Context
) -> tuple[Array, Part, float] | str:
    """The out-of-fold answers, the fit on all rows, and the seconds; or why there are none."""
    count, show = int(folds.max()) + 1, context.show
    stage, times = "", []

    def after_fold(done: int) -> None:
        nonlocal stage
        times.append(time.monotonic())
        # The first fold is no guide to the rest: it may have pretrained for all of them.
        pace = (times[-1] - times[1]) / (done - 1) if done > 1 else 0
        if context.agreed(times[-1] + pace * (count + 1 - done) > context.deadline):
            raise OutOfTimeError
        stage = f"{name}: fold {done + 1} of {count}" if done < count else f"{name}: all rows"
        show(stage)

    staged = replace(context, show=lambda text: show(f"{stage}, {text}"))
    options = options_for(recipe.options, settings)
    try:
        after_fold(0)
        answers = out_of_fold(recipe, options, data, folds, staged, after_fold)
        part = fit_recipe(recipe, options, data, staged)
    except OutOfTimeError:
        return "needs a larger --budget"
    except InputError as error:
        if context.deadline == math.inf:  # Nothing can stand in for the first model.
            raise
        return str(error)
    return answers, part, round(time.monotonic() - times[0], 1)
