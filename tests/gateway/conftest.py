import pytest

from tests.gateway.rig import Ear
from tests.mosquitto import Mosquitto


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, max_inflight_messages=20) as running:
        yield running


@pytest.fixture
def ear(broker):
    return Ear(broker)
