"""Rebalancing a training fold, safe for classes of any size. Inputs must be free of NaN."""

from typing import Literal

import numpy as np
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler, TomekLinks
from sklearn.neighbors import NearestNeighbors

from liftwatch.edge_runtime.rows import Array

Method = Literal[
    "none", "under", "over", "gaussian", "smote", "smote-tomek", "smote-enn", "borderline-tomek"
]
NEIGHBOURS = 5
_BORDER_SHARE = 0.7  # MCRNet's threshold: this share of a sample's neighbours is of other classes


def resample(x: Array, y: Array, method: Method, seed: int) -> tuple[Array, Array]:
    """`x` is [examples, columns], scaled so that distances make sense."""
    if method == "none" or len(np.unique(y)) < 2:
        return x, y
    if method == "borderline-tomek":
        counts = np.bincount(y)
        common = np.flatnonzero(counts >= max(1, counts.max() // 3)).tolist()
        grown = _borderline(x, y, np.random.default_rng(seed))
        return _cleaned(*grown, TomekLinks(sampling_strategy=common))
    if method.startswith("smote"):
        x, y = _smote(x, y, seed)
        if method == "smote":
            return x, y
        cleaner = TomekLinks if method == "smote-tomek" else EditedNearestNeighbours
        return _cleaned(x, y, cleaner(sampling_strategy="all"))
    if method == "under":
        sampler = RandomUnderSampler(random_state=seed)
    else:
        sampler = RandomOverSampler(random_state=seed, shrinkage=0.5 if method != "over" else None)
    new_x, new_y = sampler.fit_resample(x, y)
    return new_x.astype(x.dtype), new_y


def _smote(x: Array, y: Array, seed: int) -> tuple[Array, Array]:
    """Class by class, because SMOTE refuses a class with no more examples than neighbours."""
    counts = np.bincount(y)
    for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
        goal = {label: counts.max()}
        if counts[label] == 1:
            sampler = RandomOverSampler(sampling_strategy=goal, random_state=seed)
        else:
            near = min(NEIGHBOURS, counts[label] - 1)
            sampler = SMOTE(sampling_strategy=goal, k_neighbors=near, random_state=seed)
        x, y = sampler.fit_resample(x, y)
    return x, y


def _borderline(x: Array, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Raise the rare classes to a third of the largest, from their examples on the border.

    imbalanced-learn's version fixes the threshold at a half, and adds nothing to a class that has
    no border. Here such a class grows from all its examples.
    """
    counts = np.bincount(y)
    goal = counts.max() // 3
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(x))).fit(x)
    xs, ys = [x], [y]
    for label in np.flatnonzero((counts > 0) & (counts < goal)):
        own = x[y == label]
        foreign = (y[search.kneighbors(own)[1][:, 1:]] != label).mean(1)
        border = np.flatnonzero(foreign >= _BORDER_SHARE)
        seeds = rng.choice(border if len(border) else len(own), goal - len(own))
        kin = (
            NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(own))).fit(own).kneighbors(own)[1]
        )
        partners = kin[seeds, rng.integers(min(1, len(own) - 1), kin.shape[1], len(seeds))]
        steps = rng.random((len(seeds), 1), np.float32)
        xs.append(own[seeds] + steps * (own[partners] - own[seeds]))
        ys.append(np.full(len(seeds), label))
    return np.concatenate(xs), np.concatenate(ys)


def _cleaned(x: Array, y: Array, cleaner: TomekLinks) -> tuple[Array, Array]:
    """Drop what the cleaner would, unless that loses a class."""
    if len(x) <= NEIGHBOURS:
        return x, y
    new_x, new_y = cleaner.fit_resample(x, y)
    return (new_x, new_y) if set(new_y) == set(y) else (x, y)
