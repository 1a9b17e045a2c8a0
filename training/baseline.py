"""The yardstick in every report: a small, untuned forest on the task's features."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import Affine, Chain, Part, Pick
from liftwatch.training.task import Context, Options, Recipe
from liftwatch.training.trees import Trees

_ROWS = 5000  # for each tree, so that the baseline never rules the training time


def fit(data: Dataset, _options: Options, context: Context) -> Part:
    kind = RandomForestClassifier if data.classes else RandomForestRegressor
    rows = min(len(data), _ROWS)
    forest = kind(30, max_features="sqrt", max_samples=rows, random_state=context.seed)
    trees = Chain(Pick(), Trees(forest.fit(data.features, data.y)))
    return trees if data.classes else Chain(trees, Affine(np.ones((1, 3))))


BASELINE = Recipe(fit)
