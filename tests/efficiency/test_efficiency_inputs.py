"""What a gateway answers when a row is not like the training rows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.deploy import api
from liftwatch.edge_runtime.efficiency.curves import resample
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Row
from liftwatch.training.efficiency.plan import MOST_CATEGORIES, plan
from liftwatch.training.settings import Settings


def power(samples, peak=0.4):
    return (10 + np.sin(2 * np.pi * (np.arange(samples) + 0.5) / samples + peak)).tolist()


USUAL = {"depth": 0.6, "unit": "Crank", "power": power(16)}
TRUTH = 40 + 5 * 0.6 + 5 * 0.4 + 6


def answer(model, **changes):
    [found] = model.diagnose(model.sampler().feed(Row("new", None, USUAL | changes)))
    return found


def width(found):
    return found.interval[1] - found.interval[0]


def test_a_usual_row_is_ok_and_close(toy_model):
    found = answer(toy_model)
    assert (found.status, found.missing) == ("ok", [])
    assert found.interval[0] < TRUTH < found.interval[1]
    assert width(found) < 2


def test_an_unseen_category_is_unsure_and_named(toy_model):
    found = answer(toy_model, unit="Rotaflex")
    assert found.status == "unsure"
    assert "'Rotaflex'" in found.reason
    assert found.interval[0] < TRUTH - 3 < found.interval[1]
    assert width(found) > 5


def test_case_and_spaces_do_not_make_a_new_category(toy_model):
    assert answer(toy_model, unit=" CRANK ").estimate == answer(toy_model).estimate


@pytest.mark.parametrize("gone", [None, "Bad Input", -9999, float("nan"), [1, 2]])
def test_a_missing_number_is_named_and_widens_the_interval(toy_model, gone):
    found = answer(toy_model, depth=gone)
    assert (found.status, found.missing) == ("ok", ["depth"])
    assert found.interval[0] < TRUTH < found.interval[1]
    assert width(found) > 5 * width(answer(toy_model, depth=0))


def test_a_number_in_the_wrong_unit_is_unsure(toy_model):
    found = answer(toy_model, depth=600)
    assert found.status == "unsure"
    assert "depth is 600" in found.reason


@pytest.mark.parametrize("samples", [13, 32, 100, 1100])
def test_a_curve_of_another_length_gives_the_same_estimate(toy_model, samples):
    found = answer(toy_model, power=power(samples))
    assert found.status == "ok"
    assert found.estimate == pytest.approx(answer(toy_model).estimate, abs=0.3)


@pytest.mark.parametrize(
    ("curve", "reason"),
    [
        (power(6), "power has 6 samples"),
        (power(2), "power has fewer than 4 samples"),
        ([0.0] * 16, "power is stuck at 0"),
        ([None] * 8 + power(8), "power has only 8 readings"),
        ([1000 * watts for watts in power(16)], "the mean of power"),
    ],
)
def test_a_poor_curve_is_unsure(toy_model, curve, reason):
    found = answer(toy_model, power=curve)
    assert found.status == "unsure"
    assert reason in found.reason
    assert 30 < found.estimate < 70


@pytest.mark.parametrize("hole", [None, -9999.0, 1e30])
def test_a_hole_in_a_curve_is_bridged(toy_model, hole):
    curve = power(64)
    curve[20] = hole
    found = answer(toy_model, power=curve)
    assert (found.status, found.estimate) == ("ok", pytest.approx(TRUTH, abs=0.5))


def test_most_inputs_missing_is_unsure_and_none_is_bad_data(toy_model):
    assert "2 of the model's 3" in answer(toy_model, depth=None, unit=None).reason
    found = answer(toy_model, depth=None, unit=None, power=[])
    assert (found.status, found.estimate) == ("bad_data", None)


_NUMBERS = st.floats() | st.integers() | st.none()
_ANYTHING = _NUMBERS | st.text(max_size=5) | st.lists(_NUMBERS, max_size=40)


@given(st.dictionaries(st.sampled_from(list(USUAL)), _ANYTHING))
def test_any_values_give_an_ordered_interval_or_bad_data(toy_model, changes):
    found = answer(toy_model, **changes)
    if found.status == "bad_data":
        assert found.reason
        assert found.estimate is None
    else:
        assert found.interval[0] < found.estimate < found.interval[1]


@given(st.lists(st.floats(-1e3, 1e3), min_size=12, max_size=200), st.integers(4, 12))
def test_shortening_a_curve_keeps_its_mean(samples, points):
    assert resample(np.array(samples), points).mean() == pytest.approx(np.mean(samples), abs=1e-6)


@pytest.mark.parametrize("gone", [[], ["depth"], ["unit"], ["power"], ["depth", "power"]])
def test_intervals_cover_new_wells_whatever_is_missing(toy_model, toy, gone):
    blanks = {"depth": pl.lit(None, pl.Float64), "unit": pl.lit(""), "power": pl.lit([0.0] * 16)}
    wells = toy(500, seed=1).with_columns(**{name: blanks[name] for name in gone})
    assert 0.84 <= api.evaluate(toy_model, wells).scores()["coverage"] <= 0.99


def test_a_flat_curve_is_usual_where_many_wells_have_one(toy):
    frame = toy(20).with_columns(tilt=pl.Series([[0.0] * 8, [0.0, 1, 2, 3, 4]] * 10))
    spec = plan(frame, Settings())
    ready = spec.prepare(spec.convert(USUAL | {"tilt": [0] * 30}), ())
    assert (ready.missing, ready.doubt) == ([], None)


def test_free_text_does_not_make_every_row_unsure(toy):
    spec = plan(toy().with_columns(note=pl.col("well")), Settings())
    assert sum(feature.source == "note" for feature in spec.features()) == MOST_CATEGORIES
    assert spec.prepare(spec.convert(USUAL | {"note": "new text"}), ()).doubt is None


def test_a_table_without_inputs_is_refused(toy):
    with pytest.raises(InputError, match="no input column"):
        plan(toy().select("well", "efficiency"), Settings())


def test_a_curve_padded_with_zeros_is_unsure(toy_model):
    assert "power ends in zeros" in answer(toy_model, power=[*power(200), 0, 0]).reason


def test_zeros_at_the_end_are_usual_where_training_had_them(toy):
    frame = toy(30).with_columns(pl.col("power").list.concat([0.0, 0.0]))
    spec = plan(frame, Settings())
    assert spec.prepare(spec.convert(frame.row(0, named=True)), ()).doubt is None


def test_row_numbers_and_copies_of_the_target_are_not_inputs(toy):
    frame = toy(40).with_columns(line=pl.row_index(), share=(pl.col("efficiency") / 100).round(4))
    spec = plan(frame, Settings())
    assert list(spec.fields) == ["depth", "power", "unit"]
    assert (
        "copy of 'efficiency'" in spec.left_out["share"] and "row number" in spec.left_out["line"]
    )
    assert "share" in plan(frame, Settings(inputs=["share"])).fields
