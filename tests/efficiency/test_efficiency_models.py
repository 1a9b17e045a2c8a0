from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.optimize import minimize_scalar

from liftwatch.deploy import api
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.training.efficiency import ensembles, process, sizes, splits
from liftwatch.training.efficiency.fusion import NETWORKS
from liftwatch.training.efficiency.learner import Workshop, convex_weights, fit_network
from liftwatch.training.efficiency.ridge import fit_line
from liftwatch.training.efficiency.student import distil
from liftwatch.training.efficiency.task import TASK
from liftwatch.training.task import Context
from liftwatch.training.validation import fit_recipe

PAPER = ["pcfe", "awfe", "tspe", "epci", "edea", "meie"]


@pytest.fixture(scope="module")
def data(toy, examples_of):
    return examples_of(toy()).data


def fitted(model, data, size="edge", **options):
    recipe = TASK.models[model]
    return fit_recipe(recipe, recipe.options(**recipe.quick | options), data, Context(size=size))


def assert_exports(part, data):
    features = data.features[:4].copy()
    features[0, 0] = np.nan
    expected = part({"features": features})
    found = Graph(to_onnx(part, data.tensors)).run({"features": features})
    np.testing.assert_allclose(found, expected, atol=1e-3, equal_nan=False)
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("model", NETWORKS)
def test_each_modality_moves_a_network_without_its_shortcut(model, data):
    options = sizes.FusionOptions(epochs=25, shortcut=False)
    part = fit_network(model, data, options, Context())
    estimates = part(data.tensors)[:, 1]
    assert np.abs(estimates - data.y).mean() < 0.65 * np.abs(data.y - data.y.mean()).mean()
    for field, region in data.spec.regions().items():
        swapped, columns = data.features.copy(), region["features"][0]
        swapped[:, columns] = swapped[::-1, columns]
        assert np.abs(part({"features": swapped})[:, 1] - estimates).mean() > 0.5, field


@pytest.mark.parametrize("only", ["depth", "unit", "power"])
@pytest.mark.parametrize("model", ["gp", "compact", "edea"])
def test_any_one_modality_is_enough(model, only, toy, examples_of):
    data = examples_of(toy(40).select("well", "efficiency", only)).data
    part = fitted(model, data)
    assert np.corrcoef(part(data.tensors)[:, 1], data.y)[0, 1] > 0.3
    assert_exports(part, data)


@pytest.mark.parametrize("model", ["gp", "compact", "meie"])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_fold_of_one_well_with_one_target_still_fits(model, rows, toy, examples_of):
    frame = toy(5).with_columns(well=pl.Series(list("AAAAB")), efficiency=30.0)
    data = examples_of(frame).data
    answers = fitted(model, data.take(np.arange(rows)))(data.tensors)
    np.testing.assert_allclose(answers[:, 1], 30, atol=0.5)


@pytest.mark.parametrize("model", NETWORKS)
def test_every_ablation_removes_weights(model, data):
    def weights(without):
        network = NETWORKS[model](data.spec, without, sizes.DIMENSIONS["edge"])
        z = torch.tensor(data.features[:2])
        assert network(z, torch.zeros(2, 3), z[:, :1]).shape == (2, len(sizes.HEADS[model]), 3)
        return sum(p.numel() for p in network.parameters())

    assert all(weights({name}) < weights(()) for name in sizes.ablations(model))


@pytest.mark.parametrize(
    ("model", "without", "networks"),
    [
        ("epci", "awfe, tspe", 1),
        ("edea", "pcfe,cnn-1,bigru-2,transformer,cross-attention", 2),
        ("meie", "epci,meta", 3),
        ("meie", "edea", 4),
    ],
)
def test_an_ensemble_does_without_members(model, without, networks, data):
    part = fitted(model, data.take(np.arange(40)), without=without)
    modules = part.parts[0].part.module.modules()
    assert sum(isinstance(module, ensembles.Learner) for module in modules) == networks
    assert_exports(part, data)


@pytest.mark.parametrize(
    ("model", "without", "message"),
    [("pcfe", "birnn-2", "can do without attention-1"), ("epci", "pcfe,awfe", "nothing to blend")],
)
def test_a_wrong_ablation_is_refused(model, without, message, data):
    with pytest.raises(InputError, match=message):
        fitted(model, data, without=without)


@pytest.mark.parametrize("model", ["epci", "meie"])
def test_later_stages_learn_from_wells_that_the_bases_never_saw(model, data, monkeypatch):
    trained_on, bases, answers = {}, Workshop.bases, ensembles.Rows.answers
    checked = []

    def record(self, names, rows, context):
        made = bases(self, names, rows, context)
        trained_on.update({base: set(rows.groups) for base in made.values()})
        return made

    def check(rows, module):
        for base in trained_on.keys() & set(module.modules()):
            checked.append(trained_on[base].isdisjoint(rows.groups))
        return answers(rows, module)

    monkeypatch.setattr(Workshop, "bases", record)
    monkeypatch.setattr(ensembles.Rows, "answers", check)
    fitted(model, data.take(np.arange(60)))
    assert len(checked) >= 4
    assert all(checked)


@pytest.mark.parametrize("share", [-0.5, 0.3, 2.0])
def test_blend_weights_match_a_search(share):
    first, second, noise = np.random.default_rng(0).normal(size=(3, 200))
    y = share * first + (1 - share) * second + noise
    best = minimize_scalar(lambda w: ((w * first + (1 - w) * second - y) ** 2).sum(), bounds=(0, 1))
    assert convex_weights(first, second, y).tolist() == pytest.approx(
        [best.x, 1 - best.x], abs=1e-4
    )


def test_dea_weights_follow_r2_and_are_never_negative():
    assert ensembles.dea_weights([0.9, 0.3, -2.0]).tolist() == pytest.approx([0.75, 0.25, 0])
    assert ensembles.dea_weights([-1.0, -2.0]).tolist() == pytest.approx([0.5, 0.5])


def test_selection_drops_the_most_correlated_then_the_least_accurate():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    estimates = y[:, None] + rng.normal(size=(400, 8)) * [0.5, 0.5, 0.01, 0.5, 0.5, 2, 0.5, 0.5]
    assert ensembles.select(estimates, y) == [0, 1, 3, 4, 6, 7]


def test_splits_keep_wells_whole():
    groups, rng = np.repeat(np.arange(20), 5), np.random.default_rng(0)
    pairs = [splits.hold_out(groups, 0.15, rng), splits.bootstrap(groups, rng)]
    for kept, held in [*pairs, *splits.folds(groups, 3, rng)]:
        assert set(groups[kept]).isdisjoint(groups[held])
        assert set(kept) | set(held) == set(range(100))


def test_wrong_labels_barely_move_the_line():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(300, 2))
    y = z @ [3, -2] + rng.normal(0, 0.1, 300)
    y[:15] += 50
    assert fit_line(z, y, np.arange(300), rng).estimates(z) == pytest.approx(z @ [3, -2], abs=0.5)


def test_the_low_rank_process_matches_the_exact_one():
    rng = np.random.default_rng(0)
    z, groups = rng.normal(size=(70, 3)), np.arange(70) // 5
    y = np.sin(z[:60]).sum(1) + rng.normal(size=14)[groups[:60]] / 4
    kernel = process.Kernel(np.arange(3), 0.3, well_offsets=True).requires_grad_(False)
    covariance = kernel(torch.tensor(z), torch.tensor(groups)).numpy()
    exact = covariance[60:, :60] @ np.linalg.solve(covariance[:60, :60], y)
    found = process.posterior(kernel, z[:60], y, groups[:60], 60)
    module = process.Process(lambda features: (features, None), **found)
    np.testing.assert_allclose(module(torch.tensor(z[60:]))[:, 1], exact, atol=1e-4)


def test_the_student_learns_what_the_teacher_knows_and_a_line_cannot(data):
    def teacher(tensors):
        depth = np.nan_to_num(tensors["features"][:, :1])
        return 40 + 8 * depth**2 + np.array([-1, 0, 2], np.float32)

    curved = replace(data, y=teacher(data.tensors)[:, 1].astype(float))
    student = distil(teacher, curved, 2500, Context())
    assert np.abs(student(data.tensors) - teacher(data.tensors)).mean() < 0.3


@pytest.mark.full
@pytest.mark.parametrize("model", PAPER)
def test_the_papers_size_exports(model, data):
    assert_exports(fitted(model, data.take(np.arange(24)), "paper"), data)


@pytest.mark.full
def test_meie_keeps_six_of_eight_in_one_graph(data):
    part = fitted("meie", data.take(np.arange(60)), bootstraps=4)
    panel = part.parts[0].part.module.rest
    assert (len(panel.teams), len(panel.kept)) == (4, 6)
    assert_exports(part, data)


def test_the_real_set_is_estimated_well_with_honest_intervals(real_data):
    run = api.train("efficiency", real_data / "efficiency-zema.parquet", model="gp")
    scores = run.outcomes.scores()
    assert scores["mae"] < 0.25  # Ridge, the best peer, scores 0.32.
    assert 0.86 <= scores["coverage"] <= 0.94
