"""Every model's probes on onnxruntime's CUDA provider, wherever that works."""

import pytest

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import TOLERANCE, Model
from tests.framework.test_every_model import MODELS, bundled, fitted
from tests.gateway import rig


@pytest.fixture(scope="module")
def provider():
    return Model(rig.bundle("esp"), "auto").graph.provider


@pytest.mark.parametrize(("task", "model"), MODELS)
def test_cuda_gives_the_trained_models_answers(provider, task, model):
    if provider != "cuda":
        pytest.skip("onnxruntime's CUDA provider does not work here")
    loaded = Model(bundled(task, fitted(task, model), probes=64), "cuda")
    assert loaded.graph.provider == "cuda" and loaded.parity <= TOLERANCE


def test_asking_for_cuda_never_falls_back_silently(provider):
    if provider == "cuda":
        pytest.skip("CUDA works here")
    with pytest.raises(InputError, match="could not start on a GPU"):
        Model(rig.bundle("esp"), "cuda")
