"""The scada task's models."""

from liftwatch.training.models.boosting import BOOSTING
from liftwatch.training.models.forest import FOREST
from liftwatch.training.models.linear import LINEAR
from liftwatch.training.scada.mcrnet import MCRNET
from liftwatch.training.scada.plan import ScadaOptions, plan
from liftwatch.training.scada.simulator import simulate
from liftwatch.training.task import Task

TASK = Task(
    plan,
    simulate,
    {"forest": FOREST, "linear": LINEAR, "boosting": BOOSTING, "mcrnet": MCRNET},
    ScadaOptions,
)
