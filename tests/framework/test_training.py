import numpy as np
import polars as pl
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import f1_score

from liftwatch.deploy import api, selection
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.export.packaging import Cost
from liftwatch.training import network, validation
from liftwatch.training.calibration import Held, calibrate
from liftwatch.training.parts import Chain, Pick
from liftwatch.training.resampling import Method, resample
from liftwatch.training.task import Context
from liftwatch.training.trees import Trees


def table(wells=6, rows=40, seed=0):
    rng = np.random.default_rng(seed)
    fault = rng.random(wells * rows) < 0.3
    return pl.DataFrame(
        {
            "well": np.repeat([f"w{n}" for n in range(wells)], rows),
            "amps": rng.normal(40, 1, len(fault)) + 5 * fault,
            "volts": rng.normal(400, 5, len(fault)),
            "psi": rng.normal(90, 3, len(fault)),
            "label": np.where(fault, "overload", "normal"),
        }
    )


@pytest.mark.parametrize("method", Method.__args__)
def test_resampling_keeps_classes_of_one_and_three(method):
    y = np.array([0] * 90 + [1] * 3 + [2])
    x = np.random.default_rng(0).normal(size=(len(y), 4)).astype(np.float32) + 9 * y[:, None]
    counts = np.bincount(resample(x, y, method, 0)[1])
    assert len(counts) == 3
    assert method == "none" or counts.min() >= counts.max() // 3


@pytest.mark.parametrize("kind", [RandomForestClassifier, HistGradientBoostingClassifier])
def test_trees_take_the_same_branch_beside_a_split_and_on_nan(kind):
    rng = np.random.default_rng(0)
    steps = np.float32(1000) + np.arange(12, dtype=np.float32) * np.spacing(np.float32(1000))
    x = rng.choice([*steps, np.nan], (600, 3)).astype(np.float32)
    part = Chain(Pick(), Trees(kind(random_state=0).fit(x, rng.integers(3, size=600))))
    graph = Graph(to_onnx(part, {"features": x}))
    np.testing.assert_allclose(graph.run({"features": x}), part({"features": x}), atol=1e-5)


def test_a_well_is_never_on_both_sides_of_a_fold():
    """Each well has its own level and a label of its own: only a leak could score."""
    rng = np.random.default_rng(0)
    frame = table(wells=30, rows=10).with_columns(
        amps=np.repeat(rng.normal(size=30), 10) + rng.normal(0, 1e-3, 300),
        label=np.repeat(rng.permutation(["normal", "overload"] * 15), 10),
    )
    run = api.train("records", frame, model="forest", inputs=["amps"], options={"trees": 10})
    assert run.bundle.manifest.validation["macro_f1"] < 0.75
    assert api.evaluate(run, frame).scores()["macro_f1"] > 0.9


def test_scores_match_scikit_learns():
    outcomes = api.train(
        "records", table().with_columns(pl.col("amps") % 7), model="linear"
    ).outcomes
    expected = f1_score(outcomes.frame["truth"], outcomes.labels, average="macro")
    assert outcomes.scores()["macro_f1"] == pytest.approx(expected)


def test_choosing_among_guesses_does_not_inflate_the_score():
    rng = np.random.default_rng(0)
    gaps = []
    for _ in range(8):
        y, folds = rng.integers(2, size=100), np.arange(100) % 5
        guesses = [rng.dirichlet([1, 1], 100) for _ in range(20)]
        candidates = [selection.Candidate(str(g), g, None, Cost(0, 0), 0) for g in guesses]
        held = Held(guesses[0], np.zeros((100, 2)), y, folds, np.arange(100))
        nested = selection.score(held, selection.nested_answers(candidates, held, folds))
        gaps.append((max(selection.score(held, g) for g in guesses), nested))
    best, nested = np.mean(gaps, axis=0)
    assert best > 0.57
    assert nested < 0.54


def test_a_model_over_the_gateways_budget_is_not_chosen():
    y = np.arange(10) % 2
    right, unsure = np.eye(2)[y], np.full((10, 2), 0.5)
    slow = selection.Candidate("slow", right, None, Cost(6, 1), 0)
    quick = selection.Candidate("quick", unsure, None, Cost(1, 1), 0)
    held = Held(right, np.zeros((10, 2)), y, y, np.arange(10))
    assert selection.choose([slow, quick], held, y >= 0) == [quick]


def test_intervals_are_widened_to_cover_nine_in_ten():
    rng = np.random.default_rng(0)
    narrow = np.tile(np.float32([-0.1, 0, 0.1]), (2000, 1))
    numbers = np.arange(2000)
    held = Held(narrow, np.ones((2000, 1)), rng.normal(size=2000), numbers // 5, numbers)
    low, estimate, high = calibrate(held).part(narrow)[0]
    assert (low, estimate, high) == pytest.approx((-1.645, 0, 1.645), abs=0.1)


def test_an_interrupted_network_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_CHECKPOINT_EVERY_S", 0)
    x = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)

    def fit(checkpoint, stop_at=None):
        shown = []

        def show(text):
            if text == stop_at:
                raise KeyboardInterrupt
            shown.append(text)

        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(3, 1))
        context = Context(checkpoint=checkpoint, show=show)
        schedule = network.Schedule(5, 16)
        network.train_network(
            module, lambda b: module(b["x"]).square().mean(), {"x": x}, schedule, context
        )
        return module[1].weight, shown[0]

    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "fit", stop_at="epoch 4 of 5")
    weights, first = fit(tmp_path / "fit")
    assert first == "epoch 4 of 5"
    assert torch.equal(weights, fit(None)[0])


def test_an_interrupted_run_skips_its_finished_folds(tmp_path, monkeypatch):
    def interrupt(text):
        if text == "linear: fold 4 of 5":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train("records", table(), tmp_path, model="linear", show=interrupt)
    with pytest.raises(InputError, match="not a finished run"):
        api.load(tmp_path)
    whole = api.train("records", table(), model="linear")
    fits, fit_recipe = [], validation.fit_recipe
    monkeypatch.setattr(validation, "fit_recipe", lambda *a: fits.append(1) or fit_recipe(*a))
    resumed = api.train("records", table(), tmp_path, model="linear")
    assert len(fits) == 2
    assert resumed.bundle.to_bytes() == whole.bundle.to_bytes()


def test_auto_skips_what_the_budget_cannot_hold():
    run = api.train("records", table(), budget="1ms")
    first, *others = run.summary.candidates
    assert first["kept"]
    assert others
    assert all("--budget" in line["note"] for line in others)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f.with_columns(well=pl.lit("one")), {}, "only one well"),
        (
            lambda f: f.with_columns(label=pl.lit("normal")),
            {"model": "forest"},
            "labelled as faults",
        ),
        (lambda f: f, {"healthy": "good"}, "--healthy"),
        (lambda f: f, {"model": "nope"}, "choose one of auto"),
        (lambda f: f, {"options": {"nope": 1}}, "there is no option 'nope'"),
        (lambda f: f, {"inputs": ["nope"]}, "--inputs names 'nope'"),
        (lambda f: f, {"budget": "soon"}, "not a length of time"),
    ],
)
def test_mistakes_get_a_cure(change, settings, message):
    with pytest.raises(InputError, match=message):
        api.train("records", change(table()), **settings)
