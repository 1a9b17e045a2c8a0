"""`umtla` and `committee`: what they learn, and that their graphs agree with them."""

import numpy as np
import onnx
import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.training.examples import collect
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.reading.table import read
from liftwatch.training.records.committee import directions
from liftwatch.training.records.ratios import fit_ratios
from liftwatch.training.records.task import TASK
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import assign_folds, out_of_fold

MODELS = {
    "committee": ("committee", {"members": 2}, False),
    "umtla": ("umtla", {"sources": 2}, False),
    "adapted": ("umtla", {"sources": 2}, True),
    "forest vote": ("umtla", {"sources": 2, "learner": "forest", "scorers": 0}, False),
    "linear vote": ("umtla", {"sources": 2, "learner": "linear", "scorers": 0}, True),
}


def dataset(frame):
    return collect(frame, TASK.plan(frame, Settings()), (), Settings(), estimates=False).data


@pytest.fixture(scope="module")
def simulated():
    return dataset(api.simulate("records", 16))


@pytest.fixture
def real(real_data):
    return dataset(read(real_data / "records-espset.parquet", "records").frame)


def fitted(model, train, test):
    name, options, adapted = MODELS[model]
    recipe = TASK.models[name]
    return recipe.fit(train, recipe.options(**options), Context(target=test if adapted else None))


def at_splits(graph, rows):
    """Rows with one input at a threshold of the learners, or a float32 step to either side."""
    splits = set()
    for node in onnx.load_from_string(graph).graph.node:
        found = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        splits |= set(
            zip(found.get("nodes_featureids", []), found.get("nodes_values", []), strict=True)
        )
    moved = []
    for number, (column, value) in enumerate(sorted(s for s in splits if s[0] < rows.shape[1])):
        for toward in (-np.inf, value, np.inf):
            moved.append(rows[number % len(rows)].copy())
            moved[-1][column] = np.nextafter(np.float32(value), np.float32(toward))
    return np.array(moved, np.float32).reshape(-1, rows.shape[1])


def check_parity(part, data, model):
    rows = data.features
    graph = to_onnx(part, data.tensors)
    gapped = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.nan, rows)
    edges = at_splits(graph, rows)
    assert len(edges) > 100 or model == "linear vote"
    x = np.vstack([rows, gapped, edges, rows[:1].repeat(5, 0), 0 * rows[:1], -1e12 * rows[:9]])
    answers, session = part({"features": x}), Graph(graph)
    together = session.run({"features": x})
    assert np.abs(together - answers).max() < 1e-5
    alone = [session.run({"features": row[None]})[0] for row in x[::97]]
    assert np.abs(together[::97] - alone).max() < 1e-6


@pytest.mark.parametrize("model", MODELS)
def test_a_model_diagnoses_new_wells_and_its_graph_agrees(model, simulated):
    train, test = simulated.take(simulated.groups < 12), simulated.take(simulated.groups >= 12)
    part = fitted(model, train, test.tensors)
    assert macro_f1(test.y, part(test.tensors).argmax(1)) > 0.55
    check_parity(part, simulated, model)


@pytest.mark.parametrize("model", ["committee", "umtla", "adapted"])
def test_parity_on_real_rows(model, real):
    part = fitted(model, real.take(real.groups > 1), real.take(real.groups <= 1).tensors)
    check_parity(part, real, model)


def test_the_committee_reaches_the_best_peer_on_real_pumps(real):
    recipe = TASK.models["committee"]
    answers = out_of_fold(recipe, recipe.options(), real, assign_folds(real, 0, 0), Context())
    assert macro_f1(real.y, answers.argmax(1)) >= 0.77


def test_adaptation_finds_a_fault_that_training_never_had():
    known, new = (
        api.simulate("records", 10, seed).filter(pl.col("label").is_in(["normal", fault]))
        for seed, fault in enumerate(["tubing_leak", "overload_stop"])
    )
    train, test = dataset(known), dataset(new)

    def g_mean(model):
        right = fitted(model, train, test.tensors)(test.tensors).argmax(1) == test.y
        return np.sqrt(right[test.is_healthy].mean() * right[~test.is_healthy].mean())

    assert g_mean("adapted") > max(0.6, g_mean("umtla"))


def test_directions_and_ratios_follow_the_physics(simulated):
    names, classes = [f.name for f in simulated.spec.features()], simulated.classes
    for fault, sign in {"overload_stop": 1, "underload_stop": -1}.items():
        signs = directions(simulated.features, simulated, classes.index(fault), 0)
        assert signs[names.index("pump_current")] == sign
    pairs = fit_ratios(simulated.features[simulated.is_healthy], 8).pairs
    assert ["daily_liquid", "test_liquid"] in np.array(names)[pairs].tolist()


@pytest.mark.parametrize("model", ["umtla", "committee"])
def test_an_awkward_table_gives_a_sound_model_and_says_what_it_did(model, tmp_path):
    frame = api.simulate("records", 3).sort("label").with_row_index("order")
    first_well = pl.col("well") == frame["well"].min()
    frame = frame.filter((pl.col("label") != "tubing_leak") | first_well).with_columns(
        label=pl.when(order=0).then(pl.lit("shaft_break")).otherwise("label"),
        frequency=60.0,
        vibration=pl.when(first_well).then(pl.col("pump_voltage") % 1),
    )
    run = api.train("records", frame, model=model, options=TASK.models[model].quick)
    bundle, notes = api.export(run, tmp_path / "esp.lwb"), " ".join(run.summary.notes)
    assert not {"order", "frequency"} & set(bundle.spec.fields)
    assert all(word in notes for word in ("order", "frequency", "shaft_break", "tubing_leak"))
    scores = bundle.manifest.validation["classes"]
    assert scores["tubing_leak"]["recall"] == 0  # No other well can vouch for it.
    assert api.evaluate(bundle, frame).scores()["classes"]["tubing_leak"]["recall"] > 0.7


@pytest.mark.parametrize("model", ["umtla", "committee"])
@pytest.mark.parametrize("labels", ["nnff", "nfnf", "nfgf"])
def test_four_rows_train(model, labels):
    frame = pl.DataFrame({"well": list("aabb"), "label": list(labels), "amps": [1.0, 5, 2, 6]})
    run = api.train("records", frame, model=model, healthy="n", options=TASK.models[model].quick)
    totals = [sum(found.probabilities.values()) for found in api.diagnose(run, frame)]
    assert totals == pytest.approx([1] * 4, abs=1e-4)


@pytest.mark.full
def test_the_paper_size_exports_within_the_gateways_limit(simulated):
    recipe = TASK.models["umtla"]
    part = recipe.fit(simulated, recipe.options(), Context(size="paper"))
    check_parity(part, simulated, "umtla")
    assert len(to_onnx(part, simulated.tensors)) < 10e6
