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
    """A new row that repeats an old one corrects its label; it never erases one."""
    rows = pl.concat(
        [old.with_columns(**{NEW: False}), new.with_columns(**{NEW: True})], how="diagonal_relaxed"
    )
    if truth not in rows:
        return rows
    keys = [name for name in rows.columns if name not in (truth, NEW)]
    rows = rows.group_by(keys, maintain_order=True).agg(
        pl.col(truth).drop_nulls().last(), (pl.col(NEW) & pl.col(truth).is_not_null()).any()
    )
    order = [name for name in ("well", "case", "timestamp") if name in rows]
    return rows.sort(order, maintain_order=True) if "timestamp" in rows else rows


def emphasising(recipe: Recipe, samples: Array) -> Recipe:
    """The recipe with those samples repeated, inside each training fold."""
    return replace(recipe, fit=partial(_fit, recipe, samples))


def _fit(recipe: Recipe, samples: Array, data: Dataset, options: Any, context: Context) -> Part:
    new = np.isin(data.samples, samples)
    repeats = int(np.clip(_SHARE * len(data) / max(1, new.sum()), 1, _MOST_REPEATS))
    return recipe.fit(
        data.take(np.repeat(np.arange(len(data)), np.where(new, repeats, 1))), options, context
    )
