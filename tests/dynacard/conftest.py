import numpy as np
import pytest

from liftwatch.edge_runtime.dynacard.spec import FIELDS, CardSpec
from liftwatch.training.dynacard.simulate import catalogue


@pytest.fixture(scope="session")
def card_spec():
    return CardSpec(fields=dict.fromkeys(FIELDS, "array"))


@pytest.fixture(scope="session")
def prepare_card(card_spec):
    return lambda row: card_spec.prepare(card_spec.convert(row), ("curves", "image"))


@pytest.fixture(scope="session")
def simulated_cards():
    return catalogue(10, seed=5)


@pytest.fixture
def card(simulated_cards):
    """A healthy well's row, with its rod string."""
    row = simulated_cards.row(0, named=True)
    return row | {name: np.array(row[name]) for name in FIELDS}
