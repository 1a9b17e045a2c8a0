"""KNN and LOF scores for any number of k, from one neighbour search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.grid import STEPS, batches, squared_distances

MOST_POINTS = 2048  # A search among these takes a gateway some 30 µs.


@dataclass
class Neighbours:
    """The distance to the k-th neighbour for each of `knn`, then the LOF for each of `lof`."""

    points: Array
    knn: Array
    lof: Array
    radius: Array  # [points, lof]: each point's distance to its own k-th neighbour
    density: Array  # [points, lof]: each point's local reachability density

    def __call__(self, z: Array, owners: tuple[Array, Array] | None = None) -> Array:
        """`owners` numbers the rows and the points. A row skips points with its own number."""
        distances, found = _search(z, self.points, self.depth, owners)
        reach = _mean_reach(distances, found, self.radius, self.lof)
        factors = [self.density[found[:, :k], i].mean(1) for i, k in enumerate(self.lof)]
        columns = [*distances[:, self.knn - 1].T, *map(np.multiply, factors, reach)]
        return np.column_stack(columns).astype(np.float32)

    @property
    def depth(self) -> int:
        return int(max([*self.knn, *self.lof]))

    def only(self, columns: Array) -> "Neighbours":
        knn, lof = np.split(
            np.isin(np.arange(len(self.knn) + len(self.lof)), columns), [len(self.knn)]
        )
        kept = {"radius": self.radius[:, lof], "density": self.density[:, lof]}
        return replace(self, knn=self.knn[knn], lof=self.lof[lof], **kept)


def tie_breaks(count: int) -> Array:
    """Added to squared distances: less than one grid step, different for each point, never 0."""
    return np.arange(1, count + 1) / (STEPS**2 * MOST_POINTS)


def fit_neighbours(points: Array, owners: Array, ks: Sequence[int]) -> Neighbours:
    """Points of one owner are not each other's neighbours. There must be two owners or more."""
    points = points.astype(np.float64)
    others = len(points) - np.unique(owners, return_counts=True)[1].max()
    usable = np.array([k for k in ks if k <= others])
    distances, found = _search(points, points, usable.max(), (owners, owners))
    radius = distances[:, usable - 1]
    density = 1 / np.column_stack(_mean_reach(distances, found, radius, usable))
    return Neighbours(points, usable, usable, radius, density)


def _search(
    z: Array, points: Array, depth: int, owners: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """The distances to the nearest points, and their indices, nearest first."""
    distances, found = np.empty((len(z), depth)), np.empty((len(z), depth), np.int64)
    for rows in batches(len(z)):
        squared = squared_distances(z[rows], points) + tie_breaks(len(points))
        if owners:
            squared[owners[0][rows, None] == owners[1]] = np.inf
        near = np.argpartition(squared, depth - 1)[:, :depth]
        found[rows] = np.take_along_axis(near, np.take_along_axis(squared, near, 1).argsort(), 1)
        distances[rows] = np.sqrt(np.take_along_axis(squared, found[rows], 1))
    return distances, found


def _mean_reach(distances: Array, found: Array, radius: Array, ks: Array) -> list[Array]:
    return [np.maximum(distances[:, :k], radius[found[:, :k], i]).mean(1) for i, k in enumerate(ks)]
