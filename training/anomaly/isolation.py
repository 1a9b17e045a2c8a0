"""Isolation forests of several sizes: the first trees of one forest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest

from liftwatch.edge_runtime.rows import Array

# Path lengths are kept in 64ths, which float32 adds without rounding in any order.
_STEPS = 64


@dataclass
class Isolation:
    """Liu's score for each of `sizes`: near 1 for a row that few splits isolate."""

    trees: list[Any]  # scikit-learn's `tree_` objects
    sizes: Array

    def __call__(self, z: Array) -> Array:
        z = np.ascontiguousarray(z)
        totals = np.zeros((len(z), len(self.sizes)))
        for number, tree in enumerate(self.trees):
            totals += self.lengths(number)[tree.apply(z)]
        return np.exp(totals * self.rates).astype(np.float32)

    def lengths(self, number: int) -> Array:
        """[nodes, sizes]: the path length at each node of a tree, for the forests that have it."""
        tree = self.trees[number]
        lengths = tree.compute_node_depths() - 1 + _usual_length(tree.n_node_samples)
        return np.outer(np.round(lengths * _STEPS) / _STEPS, number < self.sizes)

    @property
    def rates(self) -> Array:
        rates: Array = -np.log(2) / (self.sizes * _usual_length(self.trees[0].n_node_samples[0]))
        return rates

    def only(self, columns: Array) -> "Isolation":
        return Isolation(self.trees[: self.sizes[columns].max()], self.sizes[columns])


def _usual_length(rows: Array) -> Array:
    """Of a failed search in a binary tree of so many rows."""
    many = 2 * (np.log(np.maximum(rows - 1, 1)) + np.euler_gamma - (rows - 1) / rows)
    return np.where(rows > 2, many, rows - 1)


def fit_isolation(points: Array, sizes: Sequence[int], seed: int) -> Isolation:
    forest = IsolationForest(n_estimators=max(sizes), random_state=seed).fit(points)
    return Isolation([member.tree_ for member in forest.estimators_], np.array(sizes))
