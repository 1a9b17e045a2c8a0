"""Grouped folds, and fitting a recipe inside one."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from liftwatch.edge_runtime.rows import Array
from liftwatch.training import cluster, ranks
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import Affine, Chain, Impute, Part, Pick
from liftwatch.training.task import Context, Options, Recipe


def assign_folds(data: Dataset, folds: int, seed: int) -> Array:
    """Each example's fold. With 0 folds, or too few groups, each group is a fold."""
    names, groups = np.unique(data.groups, return_inverse=True)
    if folds == 0 or len(names) <= folds:
        return groups
    stratify = data.classes and np.bincount(data.y).max() >= folds
    kind = StratifiedGroupKFold if stratify else GroupKFold
    assigned = np.zeros(len(data), int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about tiny classes
        splits = kind(max(2, folds), shuffle=True, random_state=seed).split(groups, data.y, groups)
        for fold, (_, held_out) in enumerate(splits):
            assigned[held_out] = fold
    return np.unique(assigned, return_inverse=True)[1]


def fit_recipe(recipe: Recipe, options: Options, data: Dataset, context: Context) -> Part:
    """The recipe sees only the classes that occur; the others get probability 0."""
    torch.manual_seed(context.seed)
    data = data.only(*recipe.tensors)
    present = np.unique(data.y)
    if not data.classes or not recipe.labelled or len(present) == len(data.classes):
        return recipe.fit(data, options, context)
    spread = np.eye(len(data.classes))[present]
    if len(present) == 1:
        zeros = np.zeros((data.features.shape[1], len(data.classes)))
        return Chain(Pick(), Impute(zeros[:, 0]), Affine(zeros, spread[0]))
    classes = [data.classes[index] for index in present]
    compact = replace(data, y=np.searchsorted(present, data.y), classes=classes)
    return Chain(recipe.fit(compact, options, context), Affine(spread))


def out_of_fold(
    recipe: Recipe,
    options: Options,
    data: Dataset,
    folds: Array,
    context: Context,
    after_fold: Callable[[int], None] = lambda done: None,
) -> Array:
    """Each example's answer from the fit that did not see its group. A cluster shares the folds."""
    data = data.only(*recipe.tensors)
    jobs = [
        (partial(_answers, recipe, options, data, folds == fold), context.child("fold", fold))
        for fold in range(folds.max() + 1)
    ]
    answers = np.zeros((len(data), len(data.classes) or 3), np.float32)
    for fold, found in enumerate(cluster.spread(jobs)):
        answers[folds == fold] = found
        after_fold(fold + 1)
    return answers


def _answers(
    recipe: Recipe, options: Options, data: Dataset, held_out: Array, context: Context
) -> Array:
    """Kept beside the checkpoint, so that a resumed run skips its finished folds."""
    path = context.checkpoint and context.checkpoint.with_name(f"{context.checkpoint.name}.npy")
    if (saved := ranks.from_first(np.load(path) if path and path.exists() else None)) is not None:
        return np.asarray(saved)
    part = fit_recipe(recipe, options, data.take(~held_out), context)
    answers: Array = part(data.take(held_out).tensors)
    if path:
        np.save(unfinished := path.with_suffix(".partial.npy"), answers)
        unfinished.replace(path)
    return answers
