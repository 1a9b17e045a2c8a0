"""Features that usually move together, and how far they have parted.

A change of setpoint moves all of a pump's channels in step, and a fault does not.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import (
    Blend,
    Chain,
    Columns,
    Concat,
    Extend,
    Part,
    Pick,
    Scale,
    robust_statistics,
)
from liftwatch.training.task import Context, Recipe

Watched = Callable[[str], bool]  # takes a feature's name
_MOST_PAIRS = 64


def columns_of(data: Dataset, sees: Watched) -> Columns:
    return Columns(np.flatnonzero([sees(feature.name) for feature in data.spec.features()]))


def pair_gaps(x: Array, together: float = 0.8) -> Part | None:
    """Pair by pair, so that a well which lacks a sensor loses only that sensor's pairs.

    Pairs are found from row-to-row changes: among a few wells, levels correlate by chance.
    `together` is the least correlation of a pair.
    """
    if len(x) < 30:
        return None
    changes = np.diff(x, axis=0)
    _, spread = robust_statistics(changes)
    known = ~np.isnan(changes)
    z = np.nan_to_num((changes / spread).clip(-3, 3))
    products, squares = z.T @ z, (z * z).T @ known + 1e-9
    strength = np.triu(np.abs(products) / np.sqrt(squares * squares.T), 1)
    best = np.argsort(-strength, axis=None, kind="stable")[:_MOST_PAIRS]
    a, b = np.unravel_index(best[strength.flat[best] >= together], strength.shape)
    if not len(a):
        return None
    slope = products[a, b] / squares[b, a] * spread[a] / spread[b]
    return Blend([Columns(a), Chain(Columns(b), Scale(slope, np.zeros(len(b))))], [1, -1])


def with_gaps(recipe: Recipe, sees: Watched) -> Recipe:
    """The recipe with those gaps as further features: trees cannot take a difference themselves."""
    return replace(recipe, fit=partial(_fit, recipe, sees))


def _fit(recipe: Recipe, sees: Watched, data: Dataset, options: Any, context: Context) -> Part:
    columns = columns_of(data, sees)
    if not (gaps := pair_gaps(columns(data.features[data.is_healthy]))):
        return recipe.fit(data, options, context)
    widen = Extend("features", Concat(Pick(), Chain(Pick(), columns, gaps)))
    masked = data.with_masked_copies(context.rng())  # First, so that the gaps are masked too.
    wide = replace(masked, tensors=widen(masked.tensors), spec=Spec(fields={}))
    return Chain(widen, recipe.fit(wide, options, context))
