"""Gradient-boosted trees."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.models.balanced import BalancedOptions, balanced
from liftwatch.training.parts import Chain, Part, Pick
from liftwatch.training.task import Context, Recipe
from liftwatch.training.trees import Trees

_BINS = 63


class BoostingOptions(BalancedOptions, frozen=True):
    rounds: int = 80
    leaves: int = 12
    rate: float = 0.1


def coarsened(column: Array, bins: int = 255) -> Array:
    """Each value moved to the nearest of `bins` quantiles, which boosting then takes as its bins.

    Left to bin weighted rows by itself, scikit-learn 1.9 spends nine tenths of a fit on that.
    """
    known = np.sort(column[column == column])
    if not len(known):
        return np.zeros_like(column)  # Binning fails on a column that is blank throughout.
    levels = np.unique(known[np.linspace(0, len(known) - 1, bins).astype(int)])
    nearest = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, column)]
    return np.where(column == column, nearest, np.nan)


def fit(data: Dataset, options: BoostingOptions, context: Context) -> Part:
    x, y, weights = balanced(data, options, context)
    x = np.column_stack([coarsened(column, _BINS) for column in x.T])
    model = HistGradientBoostingClassifier(
        max_iter=options.rounds,
        max_leaf_nodes=options.leaves,
        learning_rate=options.rate,
        min_samples_leaf=min(20, max(1, len(y) // 50)),
        l2_regularization=1.0,
        max_features=0.3,
        max_bins=_BINS,
        early_stopping=False,  # It would split rows at random, not by well.
        random_state=context.seed,
    )
    return Chain(Pick(), Trees(model.fit(x, y, sample_weight=weights)))


BOOSTING = Recipe(fit, BoostingOptions, quick={"rounds": 5})
