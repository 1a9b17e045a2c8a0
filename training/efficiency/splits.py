"""Splits inside one fit. Rows of a well are near copies, so wells stay whole."""

import numpy as np

from liftwatch.edge_runtime.rows import Array

_FEWEST_WELLS = 4  # with fewer, a split by well would leave too little on one side


def hold_out(groups: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows to fit on, and those of `share` of the wells. Neither is ever empty."""
    units, count = _units(groups)
    held = np.isin(units, rng.permutation(count)[: max(1, round(share * count))])
    return np.flatnonzero(held if held.all() else ~held), np.flatnonzero(held)


def bootstrap(groups: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows of wells drawn with replacement, and those of the wells never drawn."""
    units, count = _units(groups)
    draws = np.bincount(rng.integers(0, count, count), minlength=count)[units]
    if draws.all():
        return hold_out(groups, 0.3, rng)
    return np.repeat(np.arange(len(units)), draws), np.flatnonzero(draws == 0)


def folds(groups: Array, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Pairs as from `hold_out`, whose held rows together are all the rows."""
    units, wells = _units(groups)
    fold = rng.permutation(wells)[units] % count
    masks = [fold == each for each in np.unique(fold)]
    return [(np.flatnonzero(m if m.all() else ~m), np.flatnonzero(m)) for m in masks]


def thinned(groups: Array, each: int, most: int, rng: np.random.Generator) -> Array:
    """Random rows: at most `each` of a well, unless wells are few, and `most` in all."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    each = max(each, most // (ranks == 0).sum())
    return rng.permutation(order[ranks < each])[:most]


def well_weights(groups: Array) -> Array:
    """Mean 1. A well with a hundred times the rows counts ten times as much."""
    _, wells, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = sizes[wells] ** -0.5
    return np.asarray(weights / weights.mean())


def _units(groups: Array) -> tuple[Array, int]:
    names, units = np.unique(groups, return_inverse=True)
    if len(names) < _FEWEST_WELLS:
        return np.arange(len(groups)), len(groups)
    return units, len(names)
