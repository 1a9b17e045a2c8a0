import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.dynacard.card import clean
from liftwatch.edge_runtime.dynacard.drawing import draw
from liftwatch.edge_runtime.errors import BadData


def changed(card, change):
    return card | {name: change(np.array(card[name])) for name in ("position", "load")}


@given(number=st.integers(0, 139), start=st.integers(0, 199), zeros=st.integers(0, 900))
def test_start_and_padding_change_nothing(prepare_card, simulated_cards, number, start, zeros):
    card = simulated_cards.row(number, named=True)
    moved = changed(card, lambda values: np.pad(np.roll(values, start), (zeros % 3, zeros)))
    expected, found = prepare_card(card), prepare_card(moved)
    assert found.extras == expected.extras
    for name, tensor in expected.tensors.items():
        np.testing.assert_array_equal(found.tensors[name], tensor)


def test_a_repeated_last_point_changes_nothing(prepare_card, card):
    closed = changed(card, lambda values: np.append(values, values[0]))
    assert prepare_card(closed).extras == prepare_card(card).extras


def test_declared_units_change_no_tensor(prepare_card, card):
    field = card | {
        "position": card["position"] / 0.0254,
        "position_unit": "in",
        "load": card["load"] * 224.8089,
        "load_unit": "LBF",
        "rod_lengths": np.array(card["rod_lengths"]) / 0.3048,
        "rod_length_unit": "ft",
    }
    expected, found = prepare_card(card), prepare_card(field)
    assert np.isfinite(expected.tensors["features"]).all()
    for name, tensor in expected.tensors.items():
        np.testing.assert_allclose(found.tensors[name], tensor, atol=1e-4)
    pump_load = np.array(found.extras["pump_card"]["load"]) / 224.8089
    np.testing.assert_allclose(pump_load, expected.extras["pump_card"]["load"], atol=0.02)


@pytest.mark.parametrize("gap", [np.nan, -9999, -1.2e42])
def test_a_few_unreadable_points_are_bridged(prepare_card, card, gap):
    expected = prepare_card(card)
    card["load"][[30, 140]] = gap
    found = prepare_card(card)
    np.testing.assert_allclose(found.tensors["curves"], expected.tensors["curves"], atol=0.04)
    pump_loads = (each.extras["pump_card"]["load"] for each in (found, expected))
    np.testing.assert_allclose(*pump_loads, atol=0.3)


def test_a_rescaled_card_has_no_load_level(prepare_card, card):
    card["load"] = (card["load"] - card["load"].min()) / np.ptp(card["load"])
    assert np.isnan(prepare_card(card | {"rod_lengths": None}).tensors["features"][0, -2:]).all()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x, y: (x, 0 * y + 42), "load is constant"),
        (lambda x, y: (x + 1, 0 * y), "load is constant"),
        (lambda x, y: (x, 42 + y / 1e4), "load is constant"),
        (lambda x, y: (0 * x + 1, y), "position is constant"),
        (lambda x, y: (x[:100], y[:100]), "open"),
        (lambda x, y: (x[:170], y[:170]), "open"),
        (lambda x, y: (np.roll(x[:150], 40), np.roll(y[:150], 40)), "open"),
        (lambda x, y: (x[::20], y[::20]), "too short"),
        (lambda x, y: ([], []), "too short"),
        (lambda x, y: (0 * x, 0 * y), "too short"),
        (lambda x, y: (x, x), "repeats the position"),
        (lambda x, y: (x, (1000 - 80 * x).round()), "repeats the position"),
        (lambda x, y: (x, y[:-3]), "200 points and load has 197"),
        (lambda x, y: (x, np.where(x > 1, np.nan, y)), "a tenth"),
        (lambda x, y: (np.tile(x, 2), np.tile(y, 2)), "2 times"),
        (lambda x, y: (np.tile(x, 200), np.tile(y, 200)), "at most 20000"),
        (lambda x, y: (-x, y), "backwards"),
        (lambda x, y: (x, None), "no load"),
    ],
)
def test_impossible_cards_name_their_fault(prepare_card, card, spoil, reason):
    card["position"], card["load"] = spoil(card["position"], card["load"])
    with pytest.raises(BadData, match=reason):
        prepare_card(card)


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=18, max_size=40))
def test_any_numbers_give_finite_tensors_or_bad_data(prepare_card, points):
    position, load = zip(*points, strict=True)
    try:
        tensors = prepare_card({"position": position, "load": load}).tensors
    except BadData:
        return
    assert np.isfinite(tensors["curves"]).all() and np.isfinite(tensors["image"]).all()


def test_a_rectangle_is_drawn_where_it_belongs():
    side = np.linspace(0, 1, 20)
    position = np.concatenate([0 * side, side, 0 * side + 1, side[::-1]])
    load = np.concatenate([side, 0 * side + 1, side[::-1], 0 * side]) + 1
    up, area, down = draw(clean(position, load))
    assert up[2, 4:28].min() > 0.9 and up[3:, 4:28].max() == 0
    assert down[29, 4:28].min() > 0.9 and down[:29, 4:28].max() == 0
    assert area[3:29, 3:29].min() == 1 and area[:2].max() == area[:, :2].max() == 0


def test_regions_cover_every_step_once(card_spec):
    covered = np.zeros((2, 64))
    for region in card_spec.regions().values():
        if "curves" in region:
            covered[region["curves"]] += 1
    assert (covered == 1).all()
