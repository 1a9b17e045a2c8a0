"""A sensor stays a number wherever its dead spells lie, and nothing else becomes an input."""

import polars as pl
import pytest

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading import delimited
from liftwatch.training.reading.table import read


def rows(cells):
    return "well,amps,psi\n" + "".join(f"{well},1.5,{psi}\n" for well, psi in cells)


@pytest.mark.parametrize("word", ["No Data", "Offline"])
def test_a_dead_gauge_on_every_other_row(read_text, word):
    cells = [pair for i in range(1500) for pair in [("A", word), ("B", i + 0.5)]]
    psi = read_text(rows(cells), "records").frame["psi"]
    assert psi.drop_nulls().to_list() == [i + 0.5 for i in range(1500)]


def test_a_dead_gauge_all_through_the_first_block(read_text, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    table = read_text(rows([("A", "Offline")] * 200 + [("B", 2.5), ("B", 3.5)]), "records")
    assert table.frame["psi"].to_list() == [None] * 200 + [2.5, 3.5]
    assert "200 cells of text in 'psi' read as missing" in table.notes[0]


@pytest.mark.parametrize(
    ("word", "expected", "said"),
    [("Offline", [57, 70, None], "read as missing"), ("70B", ["57", "70", "70B"], "a category")],
)
def test_text_in_one_file_of_a_folder(tmp_path, word, expected, said):
    (tmp_path / "a.csv").write_text(rows([("A", 57), ("A", 70)]))
    (tmp_path / "b.csv").write_text(rows([("B", word)]))
    table = read(tmp_path, "records")
    assert table.frame["psi"].to_list() == expected
    assert said in table.notes[0]


def test_a_long_export_whose_first_well_reads_zero(read_text):
    cells = [("A", 0)] * 1200 + [("B", psi) for psi in ("Offline", "Stale", 2.5, 3.5)]
    lines = (f"{well}.psi,{1798880400 + i},{psi}\n" for i, (well, psi) in enumerate(cells))
    frame = read_text("tag,time,value\n" + "".join(lines)).frame
    assert frame["psi"].tail(4).to_list() == [None, None, 2.5, 3.5]


def test_numbers_with_units_are_not_silently_a_category(read_text):
    table = read_text(rows([("A", "12.5 psi"), ("A", "13 psi")]), "records")
    assert "'psi' is read as a category ('12.5 psi'" in table.notes[0]


def test_steam_quality_is_a_measurement(read_text):
    frame = read_text("well,Steam,Steam Quality\nA,100,0.75\nA,110,0.5\n", "records").frame
    assert frame.rows() == [("A", 100, 0.75), ("A", 110, 0.5)]


def test_a_tags_unit_is_no_input_but_a_wells_depth_is(read_text):
    text = "Well,Depth,Tag,Time,Value,Unit\nW,900,Amps,2026-01-01,3,A\nW,900,Psi,2026-01-01,4,psi\n"
    assert read_text(text).frame.columns == ["well", "timestamp", "Amps", "Depth", "Psi"]


@pytest.mark.parametrize(
    "text",
    [
        "Well,Time,Amps,Workover\nW1,2026-01-01,3,yes\n",
        "Tag,Time,Value\nW1.Amps,2026-01-01,3\nW1.Workover,2026-01-01,1\n",
        "Time,W1.Amps,W2.Amps,W1.Workover\n2026-01-01,3,4,1\n",
    ],
)
def test_a_workover_is_a_flag_in_every_shape(read_text, text):
    frame = read_text(text).frame
    assert frame.columns == ["well", "timestamp", "workover", "Amps"]
    assert frame["workover"][0] is True


@pytest.mark.parametrize("headers", ["Date,Local Time", "Reading Date,Reading Time"])
def test_a_time_of_day_joins_its_date(read_text, headers):
    frame = read_text(f"well,{headers},amps\nW,1/13/2026,00:30,1\nW,1/13/2026,01:45,2\n").frame
    assert frame["timestamp"].dt.strftime("%d %H:%M").to_list() == ["13 00:30", "13 01:45"]


def test_well_numbers_that_excel_rounded_are_refused(read_text):
    with pytest.raises(InputError, match=r"row 3: well '4.25012E\+13' .* as text"):
        read_text("API,amps\n4250120130,1\n4.25012E+13,2\n", "records")
    frame = read(pl.DataFrame({"API": [42501201300000.0], "amps": [1]}), "records").frame
    assert frame["well"][0] == "42501201300000"


def test_a_waveform_with_one_sample_a_row_is_refused(read_text):
    with pytest.raises(InputError, match="one sample; put a recording in one cell"):
        read_text("sample_rate,waveform\n1000,0.1\n1000,0.2\n", "vibration")
