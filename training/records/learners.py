"""The members of the `records` ensembles, and the types of their options."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.models.boosting import coarsened
from liftwatch.training.models.linear import logistic
from liftwatch.training.parts import Chain, Part, standardiser
from liftwatch.training.trees import Trees

Learner = Literal["boosting", "forest", "linear"]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[int, Meta(ge=0)]
Power = Annotated[float, Meta(ge=0, le=1)]


def _linear(x: Array, y: Array, weights: Array, rounds: int, seed: int) -> Part:
    scale = standardiser(x)
    return Chain(scale, logistic(scale(x), y, weights))


def _forest(x: Array, y: Array, weights: Array, rounds: int, seed: int) -> Part:
    forest = ExtraTreesClassifier(
        rounds, max_leaf_nodes=128, min_samples_leaf=2, max_features=0.5, random_state=seed
    )
    return Trees(forest.fit(x, y, sample_weight=weights))


def boosted(
    x: Array, y: Array, weights: Array, rounds: int, seed: int, signs: Array | None = None
) -> Part:
    """With two classes, `signs` may hold each column to raising (1) or lowering (-1) the second."""
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        max_depth=2,  # Deeper trees learn which well a row came from.
        learning_rate=0.25,
        min_samples_leaf=min(5, max(1, len(y) // 20)),
        l2_regularization=1.0,
        max_features=0.5,
        monotonic_cst=signs,
        early_stopping=False,
        random_state=seed,
    )
    coarse = np.column_stack([coarsened(column, 255) for column in x.T])
    return Trees(model.fit(coarse, y, sample_weight=weights))


# Each takes rows that may hold NaN, classes, weights, a number of rounds or trees, and a seed.
LEARNERS: dict[Learner, Callable[[Array, Array, Array, int, int], Part]] = {
    "boosting": boosted,
    "forest": _forest,
    "linear": _linear,
}
