"""What the plain models share: masked copies, then resampling or class weights."""

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset, class_weights
from liftwatch.training.parts import robust_statistics
from liftwatch.training.resampling import Method, resample
from liftwatch.training.task import Context, Options


class BalancedOptions(Options, frozen=True):
    resample: Method = "none"
    balance: float = 1.0  # the power of the class weights: 1 balances, 0 turns them off


def balanced(data: Dataset, options: BalancedOptions, context: Context) -> tuple[Array, ...]:
    """Features in their own units, classes, and a weight for each example."""
    data = data.only().with_masked_copies(context.rng())
    x, y = data.features, data.y
    if options.resample != "none":
        x, y = _resampled(x, y, options.resample, context.seed)
    return x, y, class_weights(y, options.balance)


def _resampled(x: Array, y: Array, method: Method, seed: int) -> tuple[Array, Array]:
    """Gaps travel as extra columns, so that a new example lacks what its parents lacked."""
    centre, spread = robust_statistics(x)
    scaled = np.hstack([np.nan_to_num(np.arcsinh((x - centre) / spread)), np.isnan(x)])
    scaled, y = resample(scaled, y, method, seed)
    values, gaps = np.hsplit(scaled, 2)
    return np.where(gaps > 0.5, np.nan, np.sinh(values) * spread + centre).astype(np.float32), y
