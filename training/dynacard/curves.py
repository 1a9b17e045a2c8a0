"""`curves`: networks pretrained on simulated cards, frozen, under a linear discriminant.

A field has few wells in each condition. They only have to place their classes, under their own
names, among shapes that the simulator has already taught.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from liftwatch.edge_runtime.dynacard.spec import LEVELS
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.dynacard.encoder import INPUTS, Pretraining, encoders
from liftwatch.training.dynacard.variation import coarsened
from liftwatch.training.dynacard.weights import well_weights
from liftwatch.training.network import Network
from liftwatch.training.parts import Affine, Chain, Concat, Part, Softmax
from liftwatch.training.task import Context, Recipe

QUICK = {"members": 2, "simulated_cards": 12, "pretraining_epochs": 20}
_NEIGHBOUR_LOGIT = 6.0  # a class centre's usual lead over the next class, before calibration


class CurvesOptions(Pretraining, frozen=True):
    shrinkage: Annotated[float, Meta(gt=0, le=1)] = 0.6
    by_well: bool = True  # count each well of a class once, however many cards it sent


def fit(data: Dataset, options: CurvesOptions, context: Context) -> Part:
    tensors = {name: data.tensors[name] for name in INPUTS}
    embed = Concat(*(Network(each, tensors) for each in encoders(options, data.features, context)))
    weights = well_weights(data) if options.by_well else np.ones(len(data))
    # Each card also counts as another controller might have sent it: with fewer points, without
    # its rod string, or without its scale. The discriminant then learns to ignore those changes.
    views = [tensors | {"curves": coarsened(tensors["curves"], offset)} for offset in (0, 0.5)]
    views += [tensors | {"features": _hiding(data.features, count)} for count in range(LEVELS + 1)]
    x = np.concatenate([embed(view) for view in views]).astype(np.float64)
    weights = np.concatenate([weights * share for share in (0.75, 0.75, 1, 0.75, 0.5)])
    head = discriminant(x, np.tile(data.y, len(views)), weights, options.shrinkage)
    return Chain(embed, head, Softmax())


def _hiding(features: Array, levels: int) -> Array:
    return np.where(np.arange(features.shape[1])[::-1] < levels, np.float32("nan"), features)


def discriminant(x: Array, y: Array, weights: Array, shrinkage: float) -> Affine:
    """Shrinkage LDA with equal priors. scikit-learn's takes no weights."""
    members = np.eye(y.max() + 1)[y] * weights[:, None]
    centres = members.T @ x / members.sum(axis=0)[:, None]
    residuals = x - centres[y]
    within = (residuals.T * weights) @ residuals / weights.sum()
    even = (np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    centred = centres - centres.mean(axis=0)
    weight = np.linalg.solve((1 - shrinkage) * within + shrinkage * even, centred.T)
    bias = -np.einsum("kd,dk->k", centres - centred / 2, weight)
    # Near copies make the raw scores absurdly sure, beyond what a temperature can undo.
    ranked = np.sort(centres @ weight + bias, axis=1)
    scale = _NEIGHBOUR_LOGIT / max(np.median(ranked[:, -1] - ranked[:, -2]), _NEIGHBOUR_LOGIT)
    return Affine(weight * scale, bias * scale)


CURVES = Recipe(fit, CurvesOptions, ("curves",), quick=QUICK)
