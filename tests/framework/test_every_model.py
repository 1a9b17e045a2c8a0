"""A line in a task's registry buys a model these tests."""

import functools

import msgspec
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from liftwatch.edge_runtime.bundle import Manifest, read_bundle
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.model import Model
from liftwatch.edge_runtime.tasks import TASKS
from liftwatch.export.packaging import package
from liftwatch.training.examples import collect
from liftwatch.training.reference import summarise
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context, load_task, options_for, simulate
from liftwatch.training.validation import fit_recipe

MODELS = [(task, model) for task in TASKS for model in load_task(task).models]


@functools.cache
def examples_of(name):
    task = load_task(name)
    wells = {"vibration": 2, "efficiency": 60}.get(name, 6)
    frame = simulate(name, wells)
    frame = frame.gather_every({"scada": 20, "vibration": 8}.get(name, 1))
    wanted = {tensor for recipe in task.models.values() for tensor in recipe.tensors}
    settings = Settings()
    return collect(frame, task.plan(frame, settings), wanted, settings, estimates=task.estimates)


def fitted(task, model, size="edge", rows=300, **options):
    recipe, data = load_task(task).models[model], examples_of(task).data
    chosen = options_for(recipe.options, Settings(options=recipe.quick | options))
    some = data.take(np.sort(np.random.default_rng(0).permutation(len(data))[:rows]))
    return fit_recipe(recipe, chosen, some, Context(size=size))


def bundled(task, part, probes=16):
    examples = examples_of(task)
    data = examples.data
    manifest = Manifest(
        task=task,
        model="test",
        classes=data.classes,
        healthy=data.healthy,
        target_range=1.0 if data.classes else float(np.ptp(data.y)),
        preprocessing=msgspec.to_builtins(data.spec),
    )
    few = type(examples)(data, examples.samples, examples.values[:probes])
    return package(part, few, manifest, summarise(data, 0))


def perturbed(bundle):
    """The same bundle with its weights, or its trees' leaves, a little off."""
    graph = onnx.load_from_string(bundle.graph)
    rng = np.random.default_rng(0)
    for tensor in graph.graph.initializer:
        if (weights := numpy_helper.to_array(tensor)).dtype.kind == "f" and weights.ndim > 1:
            changed = weights * rng.uniform(0.8, 1.3, weights.shape[-1:]).astype(weights.dtype)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    for attribute in (a for node in graph.graph.node for a in node.attribute):
        if attribute.name == "target_weights":
            attribute.floats[:] = [1.05 * weight for weight in attribute.floats]
    return msgspec.structs.replace(bundle, graph=graph.SerializeToString())


@pytest.mark.parametrize(("task", "model"), MODELS)
def test_the_graph_gives_the_trained_models_answers(task, model):
    part = fitted(task, model)
    bundle = read_bundle(bundled(task, part).to_bytes())
    loaded = Model(bundle)  # This is the parity check.
    prepared = [loaded.spec.prepare(p.values, loaded.graph.inputs) for p in bundle.probes]
    answers = loaded.answers(prepared)
    assert np.array_equal(answers, np.concatenate([loaded.answers([one]) for one in prepared]))
    if bundle.manifest.classes:
        np.testing.assert_allclose(answers.sum(1), 1, atol=1e-4)
    else:
        assert (np.diff(answers) >= 0).all()
    with pytest.raises(InputError, match="differ from the trained model's"):
        Model(perturbed(bundle))


@pytest.mark.parametrize("switch", ["attention", "residual", "multiscale"])
def test_each_ablation_of_mcrnet_removes_weights_and_still_exports(switch):
    bundle = bundled("scada", fitted("scada", "mcrnet", rows=40, **{switch: False}))
    assert Model(bundle).parity < 1e-4
    assert len(bundle.graph) < len(bundled("scada", fitted("scada", "mcrnet", rows=40)).graph)


def test_mcrnet_at_the_papers_size():
    bundle = bundled("scada", fitted("scada", "mcrnet", "paper", rows=8), probes=2)
    assert len(bundle.graph) > 80e6
    assert Model(bundle).parity < 1e-4
    with pytest.raises(InputError, match="differ from the trained model's"):
        Model(perturbed(bundle))


def test_a_seed_repeats_a_fit():
    tensors = examples_of("scada").data.tensors
    first, second = (fitted("scada", "mcrnet", rows=60)(tensors) for _ in range(2))
    assert np.array_equal(first, second)
