"""Weighted balanced distribution adaptation (W-BDA), equations 6 to 9, 13 and 14 of the paper.

M0 and each W_C are outer products of one vector, so X·M·Xᵀ is the outer product of a difference of
means. Nothing here is larger than columns by columns.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import class_weights
from liftwatch.training.models.linear import logistic
from liftwatch.training.parts import Affine, Chain, Part, standardiser

# The paper gives none of these three.
ITERATIONS = 2
PENALTY = 1e-4  # λ
KEPT = 0.9  # of the dimensions
# Half the rows fit the classifier that tells two domains apart, and half score it.
FEWEST_FOR_DISTANCE = 4
# Of the total variance: keeps the scatter of constant and collinear columns invertible.
RIDGE = 1e-6


class Domain(NamedTuple):
    """Rows and their classes: true ones for the source, pseudo-labels for the target."""

    rows: Array
    labels: Array

    def take(self, index: Array) -> "Domain":
        return Domain(self.rows[index], self.labels[index])

    def of(self, label: int) -> Array:
        return np.asarray(self.rows[self.labels == label])


def adapt(source: Domain, target: Domain) -> Part:
    """A linear map under which the target's rows look like the source's. NaN is allowed."""
    scale = standardiser(source.rows)
    source, target = (Domain(scale(d.rows).astype(np.float64), d.labels) for d in (source, target))
    centred = source.rows - source.rows.mean(0)
    dimensions = max(1, int(KEPT * centred.shape[1]))
    for _ in range(ITERATIONS):
        weight = projection(*_in_proportion(source, target), dimensions, PENALTY)
        # Back onto the original axes: the same information, in the form that trees split best.
        weight = weight @ np.linalg.lstsq(centred @ weight, centred)[0]
        guess = logistic(source.rows @ weight, source.labels, class_weights(source.labels))
        target = Domain(target.rows, guess(target.rows @ weight).argmax(1))
    return Chain(scale, Affine(weight))


def _in_proportion(source: Domain, target: Domain) -> tuple[Domain, Domain]:
    """The classes that both have, with as many rows of each in the target as in the source.

    A source is half faults. Against a target that is mostly healthy, the largest discrepancy
    would be the faults themselves, and the projection would remove them.
    """
    shared = _shared(source, target)
    ours = [np.flatnonzero(source.labels == label) for label in shared]
    theirs = [
        np.resize(np.flatnonzero(target.labels == label), len(rows))
        for label, rows in zip(shared, ours, strict=True)
    ]
    return source.take(np.concatenate(ours)), target.take(np.concatenate(theirs))


def a_distance(source: Array, target: Array) -> float:
    """Equation 13, from 0 (alike) to 2, with a linear discriminant's balanced held-out error."""
    if min(len(source), len(target)) < FEWEST_FOR_DISTANCE:
        return 0.0
    ours, theirs = source[::2], target[::2]
    within = _scatter(ours) + _scatter(theirs)
    shrunk = within + np.eye(len(within)) * (0.1 * np.trace(within) / len(within) + RIDGE)
    direction = np.linalg.solve(shrunk, theirs.mean(0) - ours.mean(0))
    middle = (ours.mean(0) + theirs.mean(0)) @ direction / 2
    wrong = np.mean(source[1::2] @ direction > middle) + np.mean(target[1::2] @ direction <= middle)
    return max(0.0, 2 * (1 - float(wrong)))


def balance_factor(source: Domain, target: Domain) -> float:
    """Equation 14. Domains that nothing tells apart get an even balance."""
    marginal = a_distance(source.rows, target.rows)
    conditional = sum(a_distance(source.of(c), target.of(c)) for c in _shared(source, target))
    return conditional / (marginal + conditional) if marginal + conditional else 0.5


def discrepancy(source: Domain, target: Domain, balance: float) -> Array:
    """X((1-μ)M0 + μΣW_C)Xᵀ."""
    gap = source.rows.mean(0) - target.rows.mean(0)
    total: Array = (1 - balance) * np.outer(gap, gap)
    for label in _shared(source, target):
        gap = _weighted_mean(source, label) - _weighted_mean(target, label)
        total += balance * np.outer(gap, gap)
    return total


def projection(source: Domain, target: Domain, dimensions: int, penalty: float) -> Array:
    """Equation 9's smallest eigenvectors: directions with much variance and little discrepancy."""
    scatter = _scatter(np.vstack([source.rows, target.rows]))
    identity = np.eye(len(scatter))
    cost = discrepancy(source, target, balance_factor(source, target)) + penalty * identity
    ridge = RIDGE * max(np.trace(scatter), 1.0) * identity
    return np.asarray(eigh(cost, scatter + ridge, subset_by_index=(0, dimensions - 1))[1])


def _shared(source: Domain, target: Domain) -> list[int]:
    return list(np.intersect1d(source.labels, target.labels))


def _weighted_mean(domain: Domain, label: int) -> Array:
    return np.asarray(np.sqrt(np.mean(domain.labels == label)) * domain.of(label).mean(0))


def _scatter(rows: Array) -> Array:
    centred = rows - rows.mean(0)
    return np.asarray(centred.T @ centred / len(rows))
