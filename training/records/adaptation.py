"""Weighted balanced distribution adaptation (W-BDA), equations 6 to 9, 13 and 14 of the paper.

M0 and each W_C are outer products of one vector, so X·M·Xᵀ is the outer product of a difference of
means. Nothing here is larger than columns by columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

Matrix = NDArray[np.float64]
Labels = NDArray[np.int64]

# Half the rows fit the classifier that tells two domains apart, and half score it.
FEWEST_FOR_DISTANCE = 4
# Of the total variance: keeps the scatter of constant and collinear columns invertible.
RIDGE = 1e-6


class Domain(NamedTuple):
    """Rows and their classes: true ones for the source, pseudo-labels for the target."""

    rows: Matrix
    labels: Labels

    def of(self, label: int) -> Matrix:
        return np.asarray(self.rows[self.labels == label])


def a_distance(source: Matrix, target: Matrix) -> float:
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


def discrepancy(source: Domain, target: Domain, balance: float) -> Matrix:
    """X((1-μ)M0 + μΣW_C)Xᵀ."""
    gap = source.rows.mean(0) - target.rows.mean(0)
    total: Matrix = (1 - balance) * np.outer(gap, gap)
    for label in _shared(source, target):
        gap = _weighted_mean(source, label) - _weighted_mean(target, label)
        total += balance * np.outer(gap, gap)
    return total


def projection(source: Domain, target: Domain, dimensions: int, penalty: float) -> Matrix:
    """Equation 9's smallest eigenvectors: directions with much variance and little discrepancy."""
    scatter = _scatter(np.vstack([source.rows, target.rows]))
    identity = np.eye(len(scatter))
    cost = discrepancy(source, target, balance_factor(source, target)) + penalty * identity
    ridge = RIDGE * max(np.trace(scatter), 1.0) * identity
    return np.asarray(eigh(cost, scatter + ridge, subset_by_index=(0, dimensions - 1))[1])


def _shared(source: Domain, target: Domain) -> list[int]:
    return list(np.intersect1d(source.labels, target.labels))


def _weighted_mean(domain: Domain, label: int) -> Matrix:
    return np.asarray(np.sqrt(np.mean(domain.labels == label)) * domain.of(label).mean(0))


def _scatter(rows: Matrix) -> Matrix:
    centred = rows - rows.mean(0)
    return np.asarray(centred.T @ centred / len(rows))
