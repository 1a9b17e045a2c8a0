"""The `records` task and its models."""

from liftwatch.training.models.boosting import BOOSTING
from liftwatch.training.models.forest import FOREST
from liftwatch.training.models.linear import LINEAR
from liftwatch.training.records.committee import COMMITTEE
from liftwatch.training.records.plan import plan
from liftwatch.training.records.simulator import simulate
from liftwatch.training.records.umtla import UMTLA
from liftwatch.training.task import Task

TASK = Task(
    plan=plan,
    simulate=simulate,
    models={
        "linear": LINEAR,
        "boosting": BOOSTING,
        "forest": FOREST,
        "committee": COMMITTEE,
        "umtla": UMTLA,
    },
)
