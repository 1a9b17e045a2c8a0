"""The scada task's models."""

from dataclasses import replace

from liftwatch.training.models.boosting import BOOSTING
from liftwatch.training.models.forest import FOREST
from liftwatch.training.models.linear import LINEAR, LinearOptions
from liftwatch.training.models.usual import View, distance, excursion, isolation, parting, usual
from liftwatch.training.relations import Watched, with_gaps
from liftwatch.training.scada.drifts import DRIFTS
from liftwatch.training.scada.mcrnet import MCRNET
from liftwatch.training.scada.plan import ScadaOptions, plan
from liftwatch.training.scada.simulator import simulate
from liftwatch.training.task import Task


class ScadaLinearOptions(LinearOptions, frozen=True):
    c: float = 0.1  # A few rare cases stand against a hundred features.


def _named(*kinds: str) -> Watched:
    return lambda name: name.endswith(kinds)


_LEVELS = _named(" shift", " late_shift")
_SHIFTS = (" mean relative to its baseline", " late_shift")
_USUAL = usual(
    View(isolation, _named(" mean", " deviation"), 2),
    View(distance, _named(" deviation from its baseline"), 8),
    View(excursion, _named(*_SHIFTS), 4.5),
    View(parting, _named(*_SHIFTS), 4),
)

TASK = Task(
    plan,
    simulate,
    {
        "forest": with_gaps(FOREST, _LEVELS),
        "linear": replace(LINEAR, options=ScadaLinearOptions),
        "drifts": DRIFTS,
        "boosting": with_gaps(BOOSTING, _LEVELS),
        "mcrnet": MCRNET,
    },
    ScadaOptions,
    unlabelled=_USUAL,
)
