"""With no labels: learn what is usual, and answer how far an input is from it.

Two anomaly scores are mixed. An isolation forest finds rare combinations but levels off outside
the training range; the distance from the centre keeps growing, so a large change is never missed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.autoencoder import Autoencoder
from liftwatch.training.anomaly.isolation import fit_isolation
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import Affine, Chain, Concat, Part, Pick, Softmax, standardiser
from liftwatch.training.task import Context, Options, Recipe

Watched = Callable[[str], bool]  # takes a feature's name
_POINTS, _TREES = 2048, 100
_DEVIATIONS = 3  # above the median score, where `abnormal` begins
_LEAST_ABNORMAL = 0.03  # of the training data, however heavy the scores' tail


def usual(
    isolation_share: float = 0.25,
    isolated: Watched = lambda name: "baseline" not in name,
    distant: Watched = lambda name: True,
) -> Recipe:
    """`isolated` and `distant` choose the features that each score sees."""
    return Recipe(partial(fit, isolation_share, isolated, distant), labelled=False)


def fit(
    share: float,
    isolated: Watched,
    distant: Watched,
    data: Dataset,
    _options: Options,
    context: Context,
) -> Part:
    space = standardiser(data.features)
    z = space(data.features[context.rng().permutation(len(data))[: 4 * _POINTS]])
    names = [feature.name for feature in data.spec.features()]
    first, second = (np.eye(len(names))[:, [*map(pick, names)]] for pick in (isolated, distant))
    forest = fit_isolation(Affine(first)(z[:_POINTS]), (_TREES,), context.seed)
    width = second.shape[1]
    from_centre = Autoencoder([(np.zeros((width, width)), np.zeros(width))])
    scores = Concat(Chain(Affine(first), forest), Chain(Affine(second), from_centre))
    found = scores(z).astype(np.float64)
    weights = np.array([share, 1 - share]) / np.maximum(found.std(0), 1e-3)
    abnormal = np.array([name != data.healthy for name in data.classes], float)
    edge, deviation = _edge(found @ weights)
    logits = Affine(np.outer(weights, abnormal) / deviation, -edge * abnormal / deviation)
    return Chain(Pick(), space, scores, logits, Softmax())


def _edge(scores: Array) -> tuple[float, float]:
    """Robustly, because unlabelled history holds faults too."""
    median = np.median(scores)
    deviation = max(1.4826 * float(np.median(np.abs(scores - median))), 0.1)
    edge = min(median + _DEVIATIONS * deviation, np.quantile(scores, 1 - _LEAST_ABNORMAL))
    return float(max(edge, median + deviation)), deviation
