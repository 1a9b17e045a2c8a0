"""Summarising training data for the gateway."""

import warnings

import numpy as np
from sklearn.cluster import KMeans

from liftwatch.edge_runtime.reference import Reference
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import robust_statistics

_PROTOTYPES = 8  # for each class
_ENOUGH = 1000  # examples for a median or a clustering


def summarise(data: Dataset, seed: int) -> Reference:
    """Without limits: those come from validation, where the wells are new."""
    rng = np.random.default_rng(seed)
    centre, spread = robust_statistics(data.features)
    labels = data.y if data.classes else np.zeros(len(data), int)
    limits = np.full(max(1, len(data.classes)), np.inf)
    reference = Reference(centre, spread, np.empty(0), np.empty(0), limits, _usual(data, rng))
    clusters = {
        label: _clusters(reference.scale(data.features[_some(labels == label, rng)]), seed)
        for label in np.unique(labels)
    }
    reference.prototypes = np.concatenate(list(clusters.values()))
    reference.owners = np.repeat(list(clusters), [len(each) for each in clusters.values()])
    return reference


def out_of_fold_distances(data: Dataset, folds: Array, seed: int) -> Array:
    """[examples, classes]: how far each example is from each class of the other folds."""
    distances = np.zeros((len(data), max(1, len(data.classes))))
    for fold in range(folds.max() + 1):
        reference = summarise(data.only().take(folds != fold), seed)
        features = data.features[folds == fold]
        for label in range(distances.shape[1]):
            labels = np.full(len(features), label)
            distances[folds == fold, label] = reference.distance(features, labels)
    return distances


def _some(chosen: Array, rng: np.random.Generator) -> Array:
    return rng.permutation(np.flatnonzero(chosen))[:_ENOUGH]


def _clusters(scaled: Array, seed: int) -> Array:
    with warnings.catch_warnings(action="ignore"):  # about blank columns and repeated rows
        filled = np.nan_to_num(np.where(np.isnan(scaled), np.nanmedian(scaled, axis=0), scaled))
        clusters = KMeans(min(_PROTOTYPES, len(filled)), n_init=1, random_state=seed).fit(filled)
    return np.asarray(clusters.cluster_centers_)


def _usual(data: Dataset, rng: np.random.Generator) -> dict[str, Array]:
    healthy = data.is_healthy
    some = _some(healthy if healthy.any() else ~healthy, rng)[:200]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {name: np.nanmedian(tensor[some], axis=0) for name, tensor in data.tensors.items()}
