"""The anomaly scorers, each in a handful of nodes."""

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.export.builder import Builder, convert
from liftwatch.export.converters.trees import from_sklearn, sum_of_trees
from liftwatch.training.anomaly.autoencoder import Autoencoder
from liftwatch.training.anomaly.grid import REACH, STEPS, Snap
from liftwatch.training.anomaly.isolation import Isolation
from liftwatch.training.anomaly.neighbours import Neighbours, tie_breaks
from liftwatch.training.anomaly.one_class import FLOOR, OneClass


def _squared_distances(z: str, points: Array, g: Builder, extra: Array | float = 0.0) -> str:
    z = g.double(z)
    products = g.op("Add", g.op("MatMul", z, -2 * points.T), (points**2).sum(1) + extra)
    return g.op("Add", products, g.op("ReduceSumSquare", z, [1]))


@convert.register
def _snap(part: Snap, x: str, g: Builder) -> str:
    steps = g.op("Mul", g.op("Clip", x, np.float32(-REACH), np.float32(REACH)), np.float32(STEPS))
    return g.op("Div", g.op("Round", steps), np.float32(STEPS))


@convert.register
def _neighbours(part: Neighbours, z: str, g: Builder) -> str:
    squared = _squared_distances(z, part.points, g, tie_breaks(len(part.points)))
    nearest, found = g.ops("TopK", 2, squared, [part.depth], largest=0)
    distances = g.op("Sqrt", nearest)
    columns = [g.op("Gather", distances, part.knn - 1, axis=1)] if len(part.knn) else []
    if len(part.lof):
        columns.append(_outlier_factors(part, distances, found, g))
    return g.single(g.op("Concat", *columns, axis=1))


def _outlier_factors(part: Neighbours, distances: str, found: str, g: Builder) -> str:
    """Tensors here are [rows, neighbours, k]; `share` averages the first k neighbours."""
    share = g.constant((np.arange(part.depth)[:, None] < part.lof) / part.lof)
    reach = g.op("Max", g.op("Unsqueeze", distances, [2]), g.op("Gather", part.radius, found))
    means = [
        g.op("ReduceSum", g.op("Mul", values, share), [1], keepdims=0)
        for values in (reach, g.op("Gather", part.density, found))
    ]
    return g.op("Mul", *means)


@convert.register
def _one_class(part: OneClass, z: str, g: Builder) -> str:
    kernel = g.op("Exp", g.op("Mul", _squared_distances(z, part.support, g), -part.gamma))
    total = g.op("Add", g.op("MatMul", kernel, part.weights), FLOOR)
    return g.single(g.op("Neg", g.op("Log", total)))


@convert.register
def _isolation(part: Isolation, z: str, g: Builder) -> str:
    trees = [from_sklearn(tree, part.lengths(number)) for number, tree in enumerate(part.trees)]
    return g.single(g.op("Exp", g.op("Mul", g.double(sum_of_trees(trees, z, g)), part.rates)))


@convert.register
def _autoencoder(part: Autoencoder, z: str, g: Builder) -> str:
    hidden = z = g.double(z)
    for number, (weight, bias) in enumerate(part.layers):
        hidden = g.op("Add", g.op("MatMul", g.op("Sigmoid", hidden) if number else z, weight), bias)
    return g.single(g.op("Sqrt", g.op("ReduceSumSquare", g.op("Sub", hidden, z), [1])))
