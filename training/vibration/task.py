"""The `vibration` task and its models."""

from liftwatch.training.models.boosting import BOOSTING
from liftwatch.training.models.forest import FOREST
from liftwatch.training.models.linear import LINEAR
from liftwatch.training.task import Task
from liftwatch.training.vibration.plan import VibrationOptions, plan
from liftwatch.training.vibration.simulator import PUMPS, simulate
from liftwatch.training.vibration.spectrum import SPECTRUM
from liftwatch.training.vibration.st_cba import ST_CBA

TASK = Task(
    plan=plan,
    simulate=simulate,
    models={
        "spectrum": SPECTRUM,
        "linear": LINEAR,
        "forest": FOREST,
        "boosting": BOOSTING,
        "st-cba": ST_CBA,
    },
    options=VibrationOptions,
    wells=PUMPS,
)
