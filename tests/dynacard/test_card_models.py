import numpy as np
import polars as pl
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks.dynacard import RECORDINGS, labels_kept
from benchmarks.dynacard_downhole import CARDS, WELL, surface_card
from liftwatch.deploy import api
from liftwatch.edge_runtime.dynacard.spec import FIELDS
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.dynacard.cifar import write_cifar
from liftwatch.training.dynacard.curves import discriminant
from liftwatch.training.dynacard.simulate import catalogue
from liftwatch.training.dynacard.variation import vary

SMALL = {"members": 1, "simulated_cards": 80, "pretraining_epochs": 35}
OWN_NAMES = {"normal": "正常", "insufficient_liquid": "pound", "tagging_down": "gas_lock"}


@pytest.fixture(scope="module")
def few_wells(simulated_cards):
    """Three wells of each of three conditions, under names that the simulator does not share."""
    known = simulated_cards.filter(pl.col("label").is_in(list(OWN_NAMES)))
    return known.with_columns(pl.col("label").replace(OWN_NAMES))


def trained(frame, **settings):
    return api.load(
        api.train("dynacard", frame, model="curves", folds=2, options=SMALL, **settings)
    )


@pytest.fixture(scope="module")
def model(simulated_cards):
    return trained(simulated_cards)


def test_three_wells_a_class_are_enough_whatever_the_names(few_wells):
    scores = api.evaluate(trained(few_wells[:9], healthy="正常"), few_wells[9:]).scores()
    assert scores["macro_f1"] > 0.9


@pytest.mark.parametrize("recording", RECORDINGS)
def test_the_label_does_not_depend_on_the_recording(model, simulated_cards, recording):
    least = 0.97 if "points" in recording else 1
    assert labels_kept(model, simulated_cards, RECORDINGS[recording]) >= least


def test_the_curves_do_not_show_where_a_coarse_cards_points_fell(prepare_card):
    def curves(points, offset):
        turn = (np.arange(points) + offset) / points
        position = 1 - np.abs(1 - 2 * turn)
        return prepare_card({"position": position, "load": 2.0 + (turn < 0.5)}).tensors["curves"]

    # The load steps at each end, so the last point before a turn cuts the corner.
    assert np.abs(curves(100, 0.2) - curves(1000, 0.2)).max() < 0.25


@pytest.mark.parametrize("dropped", [[], ["rod_lengths"]])
def test_a_parted_rod_is_never_normal(model, dropped):
    parted = catalogue(8, seed=9).filter(pl.col("label") == "parted_rod").drop(dropped)
    labels = [found.label for found in api.diagnose(model, parted)]
    assert "normal" not in labels and labels.count("parted_rod") >= 6


def test_a_model_of_simulated_cards_raises_no_alarm_on_a_full_pump(simulated_cards):
    model = trained(simulated_cards, simulated=True)

    def sure(label, *changes):
        cards = simulated_cards.filter(label=label).with_columns(*changes)
        return [d.label for d in api.diagnose(model, cards) if d.status == "ok"]

    assert "inertia" not in sure("inertia")
    assert sure("parted_rod").count("parted_rod") >= 7
    # The same shapes, under rods light enough for the load to show that they are all there.
    light = pl.col("rod_lengths") / 2, pl.col("load") * 3 - pl.col("load").list.min() * 2
    assert "parted_rod" not in sure("parted_rod", *light)


def test_a_model_of_rescaled_cards_ignores_the_load_level(few_wells):
    load = pl.col("load")
    rescaled = few_wells.select("well", "label", "position", load - load.list.min())
    model = trained(rescaled, healthy="正常")
    np.testing.assert_allclose(
        api.evaluate(model, few_wells).answers, api.evaluate(model, rescaled).answers, atol=1e-3
    )


def test_a_diagnosis_carries_the_pump_card_and_its_evidence(model, simulated_cards):
    found = api.diagnose(model, simulated_cards.filter(pl.col("label") == "tagging_up"))
    assert all(len(each.details["pump_card"]["load"]) == 100 for each in found)
    named = [{evidence.name for evidence in each.evidence} for each in found]
    assert (
        sum(bool(names & {"load, end of upstroke", "load, start of downstroke"}) for names in named)
        >= 7
    )


def test_a_table_without_cards_names_the_missing_column():
    with pytest.raises(api.InputError, match="load"):
        api.train("dynacard", pl.DataFrame({"well": ["a"], "label": ["x"], "position": [[1.0]]}))


def test_the_discriminant_ranks_classes_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    x = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + rng.normal(size=(3, 5))[y]
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.4).fit(x, y).predict(x)
    assert (discriminant(x, y, np.ones(300), 0.4)(x).argmax(1) == theirs).all()


def test_variation_keeps_a_card_recognisable(prepare_card, card):
    curves = prepare_card(card).tensors["curves"].repeat(200, 0)
    batch = {"curves": curves.copy()}
    vary(batch, np.random.default_rng(0))
    assert batch["curves"].dtype == np.float32
    assert 0.01 < np.abs(batch["curves"] - curves).mean() < 0.08
    assert (batch["curves"].min((1, 2)) == 0).all() and (batch["curves"].max((1, 2)) == 1).all()


def test_a_cifar_set_holds_the_gateways_pictures_split_by_well(
    simulated_cards, prepare_card, liftwatch_command, tmp_path
):
    frame = simulated_cards.with_columns(well=pl.format("W{}", pl.row_index() // 7))
    broken = frame[:1].with_columns(load="position")
    pl.concat([frame, broken]).write_parquet(tmp_path / "cards.parquet")
    done = liftwatch_command("cifar", tmp_path / "cards.parquet", "--out", tmp_path / "set")
    assert "1 left out: load repeats the position" in done.stdout

    names = (tmp_path / "set/batches.meta.txt").read_text().split()
    rows = {
        (prepare_card(row).tensors["image"] * 255).round().astype(np.uint8).tobytes(): row
        for row in frame.select("well", "label", *FIELDS).iter_rows(named=True)
    }
    wells = {"data": [], "test": []}
    for path in (tmp_path / "set").glob("*.bin"):
        for record in np.fromfile(path, np.uint8).reshape(-1, 3073):
            row = rows.pop(record[1:].tobytes())
            assert names[record[0]] == row["label"]
            wells[path.name[:4]].append(row["well"])
    assert not rows and len(wells["test"]) == 28
    assert not set(wells["data"]) & set(wells["test"])


def test_a_cifar_set_needs_two_wells(simulated_cards, tmp_path):
    with pytest.raises(api.InputError, match="two wells"):
        write_cifar(simulated_cards.with_columns(well=pl.lit("W1")), tmp_path)


@pytest.mark.full
def test_the_starter_model_and_the_floor_on_real_cards(real_data, liftwatch_command, tmp_path):
    cards = real_data / "dynacard-owid.parquet"
    liftwatch_command("starter", "--out", tmp_path / "cards.lwb")
    starter = api.load(tmp_path / "cards.lwb")
    assert starter.manifest.simulated
    assert api.evaluate(starter, cards).scores()["macro_f1"] >= 0.6
    for name, pump in CARDS.items():
        row = Row("4", None, surface_card(real_data / "sandia-well-4", name))
        for fixed in (WELL, None):
            [found] = starter.diagnose(starter.sampler().feed(row, fixed))
            healthy = found.label == "normal"
            assert (healthy or found.status == "unsure") if pump == "full" else not healthy
    run = api.train("dynacard", cards, model="curves", folds=0)
    assert run.bundle.manifest.validation["macro_f1"] >= 0.7


@pytest.mark.full
def test_thinning_keeps_the_labels_of_unseen_real_wells(real_data):
    frame = pl.read_parquet(real_data / "dynacard-owid.parquet")
    half = frame.filter(frame["well"].rank("dense") % 2 == 0)
    model = api.load(api.train("dynacard", half, model="curves", folds=2))
    assert labels_kept(model, frame, RECORDINGS["100 points"]) >= 0.97


def test_a_tables_other_columns_stay_out_of_the_bundle(simulated_cards):
    run = api.train("dynacard", simulated_cards.with_columns(crew=pl.lit("B")), model="linear")
    assert not any("crew" in probe.values for probe in run.bundle.probes)
