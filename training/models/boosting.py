"""Gradient-boosted trees."""

from sklearn.ensemble import HistGradientBoostingClassifier

from liftwatch.training.dataset import Dataset
from liftwatch.training.models.balanced import BalancedOptions, balanced
from liftwatch.training.parts import Chain, Part, Pick
from liftwatch.training.task import Context, Recipe
from liftwatch.training.trees import Trees


class BoostingOptions(BalancedOptions, frozen=True):
    rounds: int = 80
    leaves: int = 12
    rate: float = 0.1


def fit(data: Dataset, options: BoostingOptions, context: Context) -> Part:
    x, y, weights = balanced(data, options, context)
    x[:, (x != x).all(0)] = 0  # Binning fails on a column that is blank throughout.
    model = HistGradientBoostingClassifier(
        max_iter=options.rounds,
        max_leaf_nodes=options.leaves,
        learning_rate=options.rate,
        min_samples_leaf=min(20, max(1, len(y) // 50)),
        l2_regularization=1.0,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,  # It would split rows at random, not by well.
        random_state=context.seed,
    )
    return Chain(Pick(), Trees(model.fit(x, y, sample_weight=weights)))


BOOSTING = Recipe(fit, BoostingOptions, quick={"rounds": 5})
