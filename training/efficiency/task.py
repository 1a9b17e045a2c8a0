"""The efficiency task and its models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency import compact, ensembles, process, student
from liftwatch.training.efficiency.learner import fit_network
from liftwatch.training.efficiency.plan import plan
from liftwatch.training.efficiency.simulator import simulate
from liftwatch.training.efficiency.sizes import FusionOptions
from liftwatch.training.efficiency.widening import widened
from liftwatch.training.parts import Part
from liftwatch.training.task import Context, Options, Recipe, Task

Fit = Callable[[Dataset, Any, Context], Part]


def _fit_widened(fit: Fit, data: Dataset, options: Options, context: Context) -> Part:
    return widened(fit(data, options, context), data, context.rng())


def _recipe(fit: Fit, options: type[Options], *, auto: bool = True, **quick: Any) -> Recipe:
    return Recipe(partial(_fit_widened, fit), options, auto=auto, quick=quick)


def _ensemble(fit: Fit, options: type[Options], **quick: Any) -> Recipe:
    """Not tried by --model auto: it trains 5 to 17 networks for each fold."""
    return _recipe(fit, options, auto=False, epochs=1, **quick)


TASK = Task(
    plan=plan,
    simulate=simulate,
    models={
        "gp": _recipe(process.fit, process.ProcessOptions, steps=5),
        "compact": _recipe(compact.fit, compact.CompactOptions, rounds=5),
        # The three score alike, so --model auto spends its time on one.
        "pcfe": _recipe(partial(fit_network, "pcfe"), FusionOptions, auto=False, epochs=1),
        "awfe": _recipe(partial(fit_network, "awfe"), FusionOptions, auto=False, epochs=1),
        "tspe": _recipe(partial(fit_network, "tspe"), FusionOptions, epochs=1),
        "epci": _ensemble(partial(ensembles.fit_strategy, "epci"), FusionOptions),
        "edea": _ensemble(partial(ensembles.fit_strategy, "edea"), FusionOptions),
        "meie": _ensemble(ensembles.fit_meie, ensembles.MeieOptions, bootstraps=1),
        "student": _ensemble(student.fit, student.StudentOptions, bootstraps=1, lessons=200),
    },
    estimates=True,
    wells=120,
)
