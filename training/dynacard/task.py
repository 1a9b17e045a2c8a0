"""The `dynacard` task: a rod pump's working condition, from one stroke's position and load."""

import polars as pl

from liftwatch.edge_runtime.dynacard.spec import FIELDS, CardSpec
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.dynacard.curve_net import CURVE_NET
from liftwatch.training.dynacard.curves import CURVES
from liftwatch.training.dynacard.simulate import simulate
from liftwatch.training.dynacard.teacher_wrn import TEACHER_WRN
from liftwatch.training.models.boosting import BOOSTING
from liftwatch.training.models.forest import FOREST
from liftwatch.training.models.linear import LINEAR
from liftwatch.training.settings import Settings
from liftwatch.training.task import Task, input_fields


def plan(frame: pl.DataFrame, settings: Settings) -> CardSpec:
    kinds = input_fields(frame, settings)
    for name in FIELDS:
        if kinds.get(name) != "array":
            raise InputError(
                f"a card needs a {name!r} input that lists its points, but the inputs are "
                f"{', '.join(kinds) or 'none'}; rename or map the column that holds them"
            )
    return CardSpec(fields=dict.fromkeys(FIELDS, "array"), simulated=settings.simulated)


TASK = Task(
    plan,
    simulate,
    {
        "linear": LINEAR,
        "forest": FOREST,
        "curves": CURVES,
        "boosting": BOOSTING,
        "curve-net": CURVE_NET,
        "teacher-wrn": TEACHER_WRN,
    },
    wells=39,
)
