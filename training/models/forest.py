"""A class-balanced forest."""

from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from liftwatch.training.dataset import Dataset
from liftwatch.training.models.balanced import BalancedOptions, balanced
from liftwatch.training.parts import Chain, Part, Pick
from liftwatch.training.task import Context, Recipe
from liftwatch.training.trees import Trees

_ROWS = 12_000  # drawn for each tree; its few leaves gain nothing from more


class ForestOptions(BalancedOptions, frozen=True):
    trees: int = 100
    leaves: int = 256  # a tree's most; it bounds the bundle and the gateway's memory
    leaf: int = 3  # a leaf's fewest examples; class weights have no effect on pure leaves
    random_splits: bool = False  # extremely randomised trees


def fit(data: Dataset, options: ForestOptions, context: Context) -> Part:
    x, y, weights = balanced(data, options, context)
    kind = ExtraTreesClassifier if options.random_splits else RandomForestClassifier
    forest = kind(
        options.trees,
        max_leaf_nodes=options.leaves,
        min_samples_leaf=options.leaf,
        max_samples=_ROWS if len(y) > _ROWS and not options.random_splits else None,
        random_state=context.seed,
        n_jobs=-1,
    )
    # One thread for predictions: threads would add the trees up in a varying order.
    return Chain(Pick(), Trees(forest.fit(x, y, sample_weight=weights).set_params(n_jobs=1)))


FOREST = Recipe(fit, ForestOptions, quick={"trees": 10})
