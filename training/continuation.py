"""Fine-tuning: an earlier run's rows joined by a few new ones, which count for more."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import Part
from liftwatch.training.task import Context, Recipe

NEW = "__new"  # the column that marks the new rows
_SHARE = 0.2  # of the examples that the new ones are repeated to make up
_MOST_REPEATS = 10


def joined(old: pl.DataFrame, new: pl.DataFrame, truth: str) -> pl.DataFrame:
    """A new row that repeats an old one corrects its label; it never erases one.

    Rows are the same if their well and time are, or with no times, their inputs.
    """
    shared = [name for name in old.columns if name in new and name != truth]
    timed = "timestamp" in shared and not new["timestamp"].has_nulls()
    keys = [name for name in ("well", "case", "timestamp") if name in shared] if timed else shared
    labelled = pl.col(truth).is_not_null() if truth in new else pl.lit(False)
    kept = old.join(new.filter(labelled), keys, "anti", nulls_equal=True, maintain_order="left")
    context = new.filter(~labelled).join(old, keys, "anti", nulls_equal=True, maintain_order="left")
    parts = ((kept, False), (context, False), (new.filter(labelled), True))
    return pl.concat(
        (rows.with_columns(**{NEW: flag}) for rows, flag in parts), how="diagonal_relaxed"
    )


def emphasising(recipe: Recipe, samples: Array) -> Recipe:
    """The recipe with those samples repeated, inside each training fold."""
    return replace(recipe, fit=partial(_fit, recipe, samples))


def _fit(recipe: Recipe, samples: Array, data: Dataset, options: Any, context: Context) -> Part:
    new = np.isin(data.samples, samples)
    repeats = int(np.clip(_SHARE * len(data) / max(1, new.sum()), 1, _MOST_REPEATS))
    return recipe.fit(
        data.take(np.repeat(np.arange(len(data)), np.where(new, repeats, 1))), options, context
    )
