import numpy as np
import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.training.efficiency.task import TASK
from liftwatch.training.examples import collect
from liftwatch.training.settings import Settings


def _toy(wells=300, seed=0):
    """The target needs all three modalities, and the curve's shape, not its level."""
    rng = np.random.default_rng(seed)
    depth, peak = rng.uniform(-1, 1, (2, wells))
    unit = rng.choice(["Beam", "Crank"], wells)
    along = (np.arange(16) + 0.5) / 16
    power = 10 + np.sin(2 * np.pi * along + peak[:, None]) + rng.normal(0, 0.02, (wells, 16))
    efficiency = 40 + 5 * depth + 5 * peak + 6 * (unit == "Crank") + rng.normal(0, 0.3, wells)
    columns = {"depth": depth, "unit": unit, "power": power.tolist(), "efficiency": efficiency}
    return pl.DataFrame({"well": [f"W{i}" for i in range(wells)], **columns})


@pytest.fixture(scope="session")
def toy():
    return _toy


@pytest.fixture(scope="session")
def examples_of():
    def prepare(frame):
        return collect(frame, TASK.plan(frame, Settings()), (), Settings(), estimates=True)

    return prepare


@pytest.fixture(scope="session")
def toy_model():
    return api.load(api.train("efficiency", _toy(), model="gp", folds=3))
