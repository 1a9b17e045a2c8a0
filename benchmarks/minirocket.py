"""MiniRocket (Dempster, Schmidt and Webb, 2021) with its ridge classifier, as a peer."""

from itertools import combinations

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The 84 kernels: nine taps of -1, of which three are 2.
KERNELS = torch.tensor(
    [[2.0 if tap in raised else -1.0 for tap in range(9)] for raised in combinations(range(9), 3)]
)
FEATURES, DILATIONS = 10_000, 32  # The published defaults.


def minirocket(train, labels, test, seed=0):
    """Labels for `test`. Both arrays are [series, channels, length]."""
    series = torch.tensor(np.concatenate([train, test]), dtype=torch.float32)
    features = _transform(series, len(train), np.random.default_rng(seed))
    ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10))
    model = make_pipeline(StandardScaler(with_mean=False), ridge)
    return model.fit(features[: len(train)], labels).predict(features[len(train) :])


def _transform(series, known, rng):
    """The share of each convolution above each bias. Biases come from the first `known` series."""
    _, channels, length = series.shape
    each = FEATURES // len(KERNELS)
    spaced = np.geomspace(1, (length - 1) / 8, DILATIONS).astype(int)
    dilations, repeats = np.unique(spaced, return_counts=True)
    biases = repeats * each // DILATIONS
    biases[: each - biases.sum()] += 1
    quantiles = iter(np.arange(1, FEATURES + 1) * (1 + 5**0.5) / 2 % 1)
    columns = []
    for step, (dilation, wanted) in enumerate(zip(dilations.tolist(), biases, strict=True)):
        padded = torch.nn.functional.pad(series, (4 * dilation, 4 * dilation)).numpy()
        taps = np.stack([padded[..., tap * dilation :][..., :length] for tap in range(9)])
        for index, kernel in enumerate(KERNELS.numpy()):
            chosen = rng.permutation(channels)[: int(2 ** rng.uniform(0, np.log2(channels + 1)))]
            output = sum(np.tensordot(kernel, taps[:, :, channel], 1) for channel in chosen)
            levels = np.quantile(
                output[rng.integers(known)], [next(quantiles) for _ in range(wanted)]
            )
            if (step + index) % 2:
                output = output[:, 4 * dilation : -4 * dilation]
            columns += [(output > level).mean(1) for level in levels]
    return np.column_stack(columns)
