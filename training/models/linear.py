"""Logistic regression, as a model and as a head on another model's features."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.models.balanced import BalancedOptions, balanced
from liftwatch.training.parts import Affine, Chain, Part, Pick, Softmax, standardiser
from liftwatch.training.task import Context, Recipe


class LinearOptions(BalancedOptions, frozen=True):
    c: float = 1.0  # the inverse of the penalty


def linear_head(weight: Array, bias: Array) -> Part:
    """From a scikit-learn classifier's `coef_` and `intercept_`, which hold one row for two."""
    if len(weight) == 1:
        weight, bias = np.vstack([0 * weight, weight]), np.array([0, bias[0]])
    return Chain(Affine(weight.T.astype(np.float64), bias.astype(np.float64)), Softmax())


def logistic(x: Array, y: Array, weights: Array | None = None, c: float = 1.0) -> Part:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=c, max_iter=200).fit(x, y, sample_weight=weights)
    return linear_head(model.coef_, model.intercept_)


def fit(data: Dataset, options: LinearOptions, context: Context) -> Part:
    x, y, weights = balanced(data, options, context)
    scale = standardiser(x)
    return Chain(Pick(), scale, logistic(scale(x), y, weights, options.c))


LINEAR = Recipe(fit, LinearOptions)
