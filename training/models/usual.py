"""With no labels: learn what is usual, and answer how far an input is from it.

An input is abnormal if any of these views finds it so:

- an isolation forest finds rare combinations, but levels off outside the training range;
- the distance from the centre keeps growing, so that a large change is never missed;
- one input alone may have left its baseline;
- features that usually move together may part. That tells a fault from a change of setpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.autoencoder import Autoencoder
from liftwatch.training.anomaly.isolation import fit_isolation
from liftwatch.training.dataset import Dataset
from liftwatch.training.parts import (
    Affine,
    Chain,
    Concat,
    Log,
    Part,
    Pick,
    Scale,
    Softmax,
    standardiser,
)
from liftwatch.training.relations import Watched, columns_of, pair_gaps
from liftwatch.training.task import Context, Options, Recipe

_ROWS, _POINTS, _TREES = 8192, 2048, 100
_SKEW = 1.3  # Anomaly scores lean upwards: their lower half is the narrower.
_FEWEST = 30  # rows in each half of the wells, for one half to judge the other


@dataclass(frozen=True)
class View:
    """A kind of score, the features it sees, and the deviations at which abnormal begins."""

    make: Callable[[Array], Part | None]
    sees: Watched
    edge: float


def usual(*views: View) -> Recipe:
    """The default views suit features that mean much the same on every well."""
    views = views or (
        View(isolation, lambda name: "baseline" not in name, 4),
        View(distance, lambda name: True, 2),
        View(excursion, lambda name: name.endswith("relative to its baseline"), 3.5),
        View(parting, lambda name: name.endswith("relative to its baseline"), 4),
    )
    return Recipe(partial(fit, views), labelled=False)


def fit(views: tuple[View, ...], data: Dataset, _options: Options, context: Context) -> Part:
    rows = np.sort(context.rng().permutation(len(data))[:_ROWS])
    x, halves = data.features[rows], np.unique(data.groups[rows], return_inverse=True)[1] % 2 > 0
    logits = []
    for view in views:
        columns = columns_of(data, view.sees)
        if score := view.make(columns(x)):
            scores = _held_out(view, score, columns(x), halves)
            logits.append(Chain(columns, score, _logit(scores, view.edge)))
    # Each view is a class beside a healthy one of logit 0; then the views' classes are summed.
    abnormal = np.array([name != data.healthy for name in data.classes], float)
    summing = np.vstack([1 - abnormal, *[abnormal] * len(logits)])
    with_healthy = Affine(np.eye(len(logits) + 1)[1:])
    return Chain(Pick(), Concat(*logits), with_healthy, Softmax(), Affine(summing))


def _held_out(view: View, whole: Part, x: Array, halves: Array) -> Array:
    """Scores as new wells would get them: to a model, the wells that it has seen look usual."""
    scores: Array = whole(x)
    if min(halves.sum(), (~halves).sum()) >= _FEWEST:
        for half in (halves, ~halves):
            scores[half] = (view.make(x[~half]) or whole)(x[half])
    return scores


def _logit(scores: Array, edge: float) -> Part:
    """The deviation comes from the lower half, because unlabelled history holds faults too."""
    low, median = np.quantile(scores.astype(np.float64), [0.16, 0.5])
    deviation = np.maximum(_SKEW * (median - low), 1e-3)
    return Scale(1 / deviation, -median / deviation - edge)


def isolation(x: Array) -> Part:
    space = standardiser(x)
    return Chain(space, fit_isolation(space(x[:: -(-len(x) // _POINTS)]), (_TREES,), seed=0))


def distance(x: Array) -> Part:
    return Chain(standardiser(x), _length(x.shape[1]))


def excursion(x: Array) -> Part:
    """The distance without compression, so that one input far out is not lost among many."""
    impute, scale, _ = standardiser(x).parts
    return Chain(impute, scale, _length(x.shape[1]), Log())


def _length(width: int) -> Part:
    """An autoencoder that answers the centre for everything measures the distance from it."""
    length = Autoencoder([(np.zeros((width, width)), np.zeros(width))])
    return Chain(length, Scale(np.array(width**-0.5), np.array(0.0)))


def parting(x: Array) -> Part | None:
    gaps = pair_gaps(x, together=0.7)
    return gaps and Chain(gaps, distance(gaps(x)))
