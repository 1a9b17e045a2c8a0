"""Training with no examples of faults: every row is taken as probably healthy."""

from typing import Any

import numpy as np
import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.calibration import Calibration
from liftwatch.training.models.usual import usual
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.parts import Chain
from liftwatch.training.settings import Settings
from liftwatch.training.task import Recipe, Task

NOTE = (
    "no row is labelled as a fault, so the model learns what is usual and answers normal or "
    "abnormal, and every alarm counts as false. If a column names the conditions, pass "
    "--column label=HEADER"
)
# With no truth there is nothing to calibrate on, and novelty is the answer itself.
CALIBRATION = Calibration(Chain(), np.full(2, np.inf), margin=0.3)


def is_needed(task: Task, frame: pl.DataFrame, settings: Settings) -> bool:
    labels: list[str] = frame["label"].drop_nulls().unique().to_list() if "label" in frame else []
    healthy_only = all(label.casefold() == settings.healthy.casefold() for label in labels)
    return not task.estimates and healthy_only


def prepared(
    task: Task, frame: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, dict[str, Recipe]]:
    if settings.model != "auto":
        raise InputError(
            f"--model {settings.model} needs rows labelled as faults, and there are none; name "
            "their column with --column label=HEADER, or leave --model out to learn what is usual"
        )
    return frame.with_columns(label=pl.lit(settings.healthy)), {"usual": task.unlabelled or usual()}


def scores(outcomes: Outcomes) -> dict[str, Any]:
    abnormal = outcomes.answered & (outcomes.labels != outcomes.healthy)
    return {"labelled": False, "samples": len(abnormal), "abnormal_share": float(abnormal.mean())}
