"""A fitted scikit-learn tree model as a part."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwatch.edge_runtime.rows import Array


@dataclass
class Trees:
    """A tree, a forest or histogram boosting, classifier or regressor. NaN is allowed.

    Trees amplify rounding. Give them features as they are, or the output of float64 parts.
    """

    estimator: Any

    def __call__(self, x: Array) -> Array:
        predict = getattr(self.estimator, "predict_proba", self.estimator.predict)
        return np.asarray(predict(x), np.float32).reshape(len(x), -1)
