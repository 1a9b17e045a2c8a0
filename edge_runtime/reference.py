"""What the training data looked like: the yardstick for novelty, drift and evidence."""

import msgspec
import numpy as np

from liftwatch.edge_runtime.rows import Array


class Reference(msgspec.Struct):
    centre: np.ndarray  # [features], the median
    spread: np.ndarray  # [features], a robust deviation, never zero
    prototypes: np.ndarray  # [prototypes, features], cluster centres in scaled units
    owners: np.ndarray  # [prototypes], the class of each; 0 for an estimate
    limits: np.ndarray  # [classes], the distance past which an input is unlike its class
    usual: dict[str, np.ndarray]  # the tensors of a typical healthy input, first axis dropped

    def scale(self, features: Array) -> Array:
        """In robust deviations from the centre, compressed so that no one feature rules."""
        scaled: Array = np.arcsinh((features - self.centre) / self.spread)
        return scaled

    def distance(self, features: Array, classes: Array) -> Array:
        """Root mean square gap to the class's nearest prototype, over the features present."""
        scaled = self.scale(features.astype(np.float64))
        present = scaled == scaled
        scaled[~present] = 0
        squares = (
            (scaled * scaled).sum(1, keepdims=True)
            - 2 * scaled @ self.prototypes.T
            + present @ (self.prototypes * self.prototypes).T
        )
        nearest = np.where(self.owners == classes[:, None], squares, np.inf).min(1)
        distance: Array = np.sqrt(np.maximum(nearest, 0) / np.maximum(present.sum(1), 1))
        return distance
