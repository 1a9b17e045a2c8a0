"""Which inputs drove an answer: put each back to its usual value, and see what changes."""

import numpy as np

from liftwatch.edge_runtime.diagnosis import Evidence
from liftwatch.edge_runtime.graph import Graph
from liftwatch.edge_runtime.reference import Reference
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Spec, Tensors

# Each suspect costs one more pass through the graph, so only the most unusual sources are tried.
SUSPECTS = 3


class Explainer:
    def __init__(self, spec: Spec, graph: Graph, reference: Reference) -> None:
        self._graph, self._reference = graph, reference
        regions = spec.regions()
        self._names, self._regions = list(regions), list(regions.values())
        self._reaches_graph = any(name in graph.inputs for r in self._regions for name in r)
        self._usual = reference.scale(reference.usual["features"])
        self._shares = np.zeros((len(self._usual), len(regions)))
        for column, region in enumerate(self._regions):
            self._shares[region["features"][0], column] = 1 / len(region["features"][0])

    def explain(self, tensors: Tensors, outputs: Array, column: Array) -> list[list[Evidence]]:
        """`tensors` gave `outputs`; each row's `column` is the output to explain."""
        gaps = np.abs(self._reference.scale(tensors["features"]) - self._usual)
        unusual = np.where(gaps == gaps, gaps, 0) @ self._shares
        suspects = np.argsort(-unusual, axis=1, kind="stable")[:, :SUSPECTS]
        rows = np.arange(len(suspects))[:, None]
        effects = np.zeros(suspects.shape)
        if self._reaches_graph:
            after = self._graph.run(self._calmed(tensors, suspects), together=suspects.shape[1])
            after = after.reshape(*suspects.shape, -1)[rows[:, 0], :, column]
            effects = np.abs(outputs[rows, column[:, None]] - after)
        # Where inputs back each other up, no single one moves the answer: unusualness decides.
        weights = (effects + 0.01) * unusual[rows, suspects]
        weights /= np.maximum(weights.sum(1, keepdims=True), 1e-12)
        return [self._listed(*pair) for pair in zip(suspects, weights, strict=True)]

    def _calmed(self, tensors: Tensors, suspects: Array) -> Tensors:
        calmed = {name: tensors[name].repeat(suspects.shape[1], 0) for name in self._graph.inputs}
        for row, source in enumerate(suspects.ravel().tolist()):
            for name, index in self._regions[source].items():
                if name in calmed:
                    calmed[name][row][index] = self._reference.usual[name][index]
        return calmed

    def _listed(self, suspects: Array, weights: Array) -> list[Evidence]:
        ranked = sorted(zip(weights.tolist(), suspects.tolist(), strict=True), reverse=True)
        return [Evidence(self._names[s], int(100 * w) / 100) for w, s in ranked if w >= 0.05]
