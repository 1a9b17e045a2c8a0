"""`compact`: a robust linear model, with boosted trees on what it leaves."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import Tensor, nn

from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency.front import Front
from liftwatch.training.efficiency.ridge import Shortcut, fit_line
from liftwatch.training.efficiency.splits import well_weights
from liftwatch.training.network import Network
from liftwatch.training.parts import Affine, Chain, Concat, Part, Pick
from liftwatch.training.task import Context, Options
from liftwatch.training.trees import Trees

_REACH = 2.06  # half of a normal 90% interval, in mean absolute errors


class CompactOptions(Options, frozen=True):
    rounds: Annotated[int, Meta(ge=0)] = 150  # of boosting; 0 leaves the linear model


class Linear(nn.Module):
    def __init__(self, front: Front, shortcut: Shortcut) -> None:
        super().__init__()
        self.front, self.shortcut = front, shortcut

    def forward(self, features: Tensor) -> Tensor:
        estimate: Tensor = self.shortcut(self.front(features)[0])
        return estimate


def fit(data: Dataset, options: CompactOptions, context: Context) -> Part:
    rng = context.rng()
    front = Front(data.spec, data.features)
    line = fit_line(front.encode(data.features)[0], data.y, data.groups, rng)
    terms: list[Part] = [Network(Linear(front, line), data.tensors)]
    if options.rounds:
        grown = data.with_masked_copies(rng)
        x, left = grown.features.copy(), grown.y - terms[0](grown.tensors)[:, 0]
        x[:, np.isnan(x).all(0)] = 0  # Binning fails on a column that is blank throughout.
        trees = HistGradientBoostingRegressor(
            loss="absolute_error",
            max_iter=options.rounds,
            max_leaf_nodes=12,
            max_features=0.3,
            max_bins=63,
            early_stopping=False,  # It would split rows at random, not by well.
            random_state=context.seed,
        )
        terms.append(Chain(Pick(), Trees(trees.fit(x, left, well_weights(grown.groups)))))
    reach = _REACH * line.error * np.array([-1, 0, 1])
    return Chain(Concat(*terms), Affine(np.ones((len(terms), 3)), reach))
