import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.protocols import names, units
from tests.protocols.helpers import Site, quick

awkward = st.text(st.sampled_from("/+#%$2F. \u00a0\ufffeé井"), min_size=1, max_size=12)


@quick
@given(awkward | st.text(min_size=1))
def test_any_name_is_exactly_one_topic_level(name):
    level = names.topic_level(name)
    assert level.isprintable() and not set(level) & set("/+#$")
    assert names.from_level(level) == name


@quick
@given(awkward)
def test_a_name_survives_the_trip_through_a_topic(name):
    assert Site().send(f"wells/{names.topic_level(name)}/telemetry", {})[0][0] == name


@pytest.mark.parametrize("level", ["", "a%00b", "a%0Ab", "w" * 129, "w" * 2000])
def test_unusable_well_names_are_refused(level):
    with pytest.raises(InputError):
        Site().send(f"wells/{level}/telemetry", {"a": 1})


def test_patterns_become_subscriptions():
    site = Site(format="tag", topic="field/+/well-{well}/#")
    assert site.decoder.subscriptions() == ["field/+/+/#"]
    ((well, _, values),) = site.read("field/7/well-17/motor/amps", b"3")
    assert (well, values) == ("17", {"motor/amps": 3})


@pytest.mark.parametrize(
    ("text", "given_value", "expected"),
    [
        ("psia -> psi", 14.6959, 0),
        ("bar -> psi", 1, 14.5038),
        ("K -> degF", 273.15, 32),
        ("kgf -> lbf", 1, 2.20462),
        ("m3/d -> bbl/d", 1, 6.28981),
        ("gal/min -> bbl/d", 1, 34.2857),
        ("ft-lbf -> in-lbf", 1, 12),
        ("kW -> hp", 1, 1.34102),
    ],
)
def test_conversions_match_the_tables(text, given_value, expected):
    scale, offset = units.conversion(text)
    assert given_value * scale + offset == pytest.approx(expected, abs=1e-4)
