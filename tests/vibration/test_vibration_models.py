"""The simulator, the plan, both models, and their graphs."""

import numpy as np
import onnx
import onnxruntime as ort
import polars as pl
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from liftwatch.edge_runtime.errors import InputError
from liftwatch.export.graph import to_onnx
from liftwatch.training.examples import collect
from liftwatch.training.network import Network
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import fit_recipe
from liftwatch.training.vibration import simulator
from liftwatch.training.vibration.augment import replayed
from liftwatch.training.vibration.cba import DIMENSIONS, Cba, Glfc
from liftwatch.training.vibration.spectrum import discriminant
from liftwatch.training.vibration.task import TASK


@pytest.fixture(scope="module")
def pumps():
    return TASK.simulate(TASK.wells, 0)


@pytest.fixture(scope="module")
def data(pumps):
    frame = pumps.filter((pl.col("label") != "normal") | (pl.int_range(pl.len()) % 5 == 0))
    spec = TASK.plan(frame, Settings())
    return collect(frame, spec, ["waveform"], Settings(), estimates=False).data


def fitted(name, data, size="edge", **options):
    recipe = TASK.models[name]
    return fit_recipe(recipe, recipe.options(**options), data, Context(size=size))


def assert_graph_agrees(part, waveforms, recurrent_layers):
    graph = to_onnx(part, {"waveform": waveforms})
    nodes = [node.op_type for node in onnx.load_from_string(graph).graph.node]
    assert nodes.count("GRU") == recurrent_layers
    session = ort.InferenceSession(graph)
    for batch in (1, 2, 3, 37):
        tensors = {"waveform": waveforms[:batch]}
        assert session.run(None, tensors)[0] == pytest.approx(part(tensors), abs=1e-4)


def test_the_simulator_has_the_papers_counts(pumps):
    assert sorted(pumps["label"].value_counts()["count"]) == [129, 200, 217, 242, 270, 281, 4600]
    assert pumps["sample_rate"].unique().to_list() == [5120]
    assert pumps["well"].n_unique() == 7


@pytest.mark.parametrize("rpm", [900, 1700])
def test_the_simulated_ripple_follows_the_shaft(rpm):
    rng = np.random.default_rng(0)
    second = simulator.record(simulator.Pump.draw(rpm, rng), "normal", rng, 5120)
    assert np.abs(np.fft.rfft(second))[:400].argmax() == pytest.approx(9 * rpm / 60, rel=0.03)


def recordings(*shapes):
    rng = np.random.default_rng(0)
    rows = [(rng.normal(size=samples).tolist(), float(rate)) for samples, rate in shapes]
    return pl.DataFrame(
        rows, {"waveform": pl.List(pl.Float32), "sample_rate": pl.Float32}, orient="row"
    )


@pytest.mark.parametrize(
    ("shapes", "options", "expected"),
    [
        ([(51200, 5120)], {}, (5120, 1024)),
        ([(2048, 25600)], {}, (25600, 2048)),
        ([(1000, 5120)], {}, (5120, 1000)),
        ([(2000, 12800), (2000, 25600)], {}, (12800, 1000)),
        ([(2048, 25600)] * 30 + [(300, 1000), (10, 25600)], {}, (25600, 2048)),
        ([(48000, 48000)], {"rate": 12000, "segment": 4096}, (12000, 4096)),
    ],
)
def test_the_plan_suits_nearly_every_recording(shapes, options, expected):
    spec = TASK.plan(recordings(*shapes), Settings(options=options))
    assert (spec.sample_rate, spec.length) == expected


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (recordings((100, 5120)), "at least 256"),
        (recordings((2048, 0)), "no row has both"),
        (recordings((2048, 5120)).drop("sample_rate"), "no `sample_rate` column"),
        (recordings((2048, 5120)).with_columns(pl.col("waveform") * 0), "silent"),
    ],
)
def test_the_plan_says_what_is_wrong(frame, message):
    with pytest.raises(InputError, match=message):
        TASK.plan(frame, Settings())


def test_replay_moves_a_tone_either_way():
    tones = np.tile(np.sin(2 * np.pi * 200 * np.arange(1024) / 1024), (200, 1))
    peaks = np.abs(np.fft.rfft(replayed(tones, 0.1, np.random.default_rng(0)))).argmax(1)
    assert (peaks.min(), peaks.max()) == (180, 220)


def test_the_unshrunk_discriminant_decides_as_scikit_learns(data):
    x = data.features[:, :30].astype(np.float64)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(x, data.y).predict(x)
    assert (discriminant(x, data.y, "none", 0, 0)(x).argmax(1) == theirs).mean() > 0.999


def test_spectrum_diagnoses_unseen_pumps(data):
    unseen = data.take(data.groups >= 5)
    answers = fitted("spectrum", data.take(data.groups < 5))(unseen.tensors)
    assert macro_f1(unseen.y, answers.argmax(1)) > 0.85


@pytest.mark.full
def test_st_cba_diagnoses_unseen_pumps(data):
    held_out = np.isin(data.groups, (2, 3))
    answers = fitted("st-cba", data.take(~held_out))(data.take(held_out).tensors)
    assert macro_f1(data.y[held_out], answers.argmax(1)) > 0.7


def test_glfc_multiplies_its_near_taps_and_its_far_taps():
    block, steps = Glfc(1), torch.arange(20.0)[None, None]
    for convolution in block.dilated:  # Each now returns the value `dilation` steps ahead.
        convolution.weight.data, convolution.bias.data = torch.eye(3)[None, 2:], torch.zeros(1)
    assert block(steps)[0, 0, 10].item() == 11 * 13 + 15 * 17 + 10


@pytest.mark.parametrize(
    ("options", "recurrent_layers"),
    [
        ({}, 2),
        ({"front": "waveform", "resample": "smote-enn"}, 2),
        ({"branches": "glfc", "resample": "none"}, 0),
        ({"branches": "bigru", "space": "features"}, 2),
    ],
)
def test_st_cba_and_its_graph_agree_at_any_batch_size(data, options, recurrent_layers):
    part = fitted("st-cba", data, epochs=1, **options)
    assert_graph_agrees(part, data.tensors["waveform"][::40], recurrent_layers)


@pytest.mark.parametrize("front", ["waveform", "spectrogram"])
@pytest.mark.parametrize(("size", "length"), [("edge", 256), ("edge", 1001), ("paper", 1001)])
def test_the_network_takes_any_segment_length(data, front, size, length):
    waveforms = data.tensors["waveform"][:37, :length].copy()
    network = Cba(length, DIMENSIONS[size], "both", front)
    assert_graph_agrees(Network(network, {"waveform": waveforms}), waveforms, 2)


@pytest.mark.full
def test_the_paper_size_agrees_with_its_graph(data):
    part = fitted("st-cba", data, "paper", epochs=1)
    assert_graph_agrees(part, data.tensors["waveform"][::40], 2)
