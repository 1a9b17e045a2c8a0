"""Historians' long and wide exports, cards by row and by point, and waveforms."""

import base64
import json

import numpy as np
import pytest
from scipy.io import wavfile

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.table import read

T1, T2 = "2026-01-01 00:00", "2026-01-01 00:20"
WIDE = [("W17", 1, 10), ("W17", None, 11), ("W18", 3, None)]


def values(table):
    return table.frame.drop("timestamp").rows()


def long_export(tag):
    return f"""Tag Name,Time,Value,Quality
{tag("W17", "Load")},{T2},11,Good
{tag("W17", "Load")},{T1},10,Good
{tag("W17", "Load")},{T1},99,Good
{tag("W17", "Amps")},{T1},1,Good
{tag("W17", "Amps")},{T2},2,Bad
{tag("W18", "Amps")},{T1},3,Good
{tag("W18", "Load")},{T1},I/O Timeout,Good
"""


@pytest.mark.parametrize(
    ("tag", "pattern"),
    [("Pad4.{}.{}", None), ("{}/{}.PV", None), ("TX_{}_{}", "TX_{well}_{field}")],
)
def test_a_long_export(read_text, tag, pattern):
    table = read_text(long_export(tag.format), tag_pattern=pattern)
    assert table.frame.columns == ["well", "timestamp", "Amps", "Load"]
    assert values(table) == WIDE
    for said in [
        "1 value read as missing for a poor 'quality'",
        "'I/O Timeout'",
        "a second value for the same tag",
    ]:
        assert said in " ".join(table.notes)


def test_a_long_export_with_wells_states_and_opc_codes(read_text):
    text = f"""well,tag,time,value,quality,label
A,amps,{T1},5,192,leak
A,Run Status,{T1},Stopped,192,leak
A,amps,{T2},0,0,
A,Run Status,{T2},1,216,
"""
    assert values(read_text(text)) == [("A", False, "leak", 5), ("A", True, None, None)]


def test_wells_side_by_side(read_text):
    text = f",W17.Amps,W17.Load,W18.Amps\n{T1},1,10,3\n{T2},No Data,11,\n"
    assert values(read_text(text)) == WIDE


def test_a_wide_exports_quality_columns(read_text):
    text = f"well,time,Amps (A),Amps Quality,label\nA,{T1},0,0,N/A\nA,{T2},5%,192,leak\n"
    assert values(read_text(text)) == [("A", None, None), ("A", "leak", 5)]


def test_columns_that_can_be_no_input_are_named(read_text):
    line = {"well": "A", "a": 1, "*": 2, "__row": 3, "tags": ["x"], "site": {"pad": 4}}
    table = read_text(json.dumps(line), "records", "a.jsonl")
    assert table.frame.columns == ["well", "a"]
    assert sum("is left out" in note for note in table.notes) == 4


def test_status_words_blank_columns_and_sentinels(read_text):
    rows = [f"A,{1_700_000_000 + i},{'Pump Offline' if i else 7},,-9999\n" for i in range(9)]
    table = read_text("well,time,amps,spare,psi\n" + "".join(rows))
    assert values(table) == [("A", 7, -9999)] + [("A", None, -9999)] * 8
    assert "8 cells of text in 'amps' read as missing" in " ".join(table.notes)
    assert "no values are left out: 'spare'" in " ".join(table.notes)


CARDS = [("A", [0, 1.5, 3, 1], [100, 9000, 800, 200]), ("A", [0, 2, 4, 2], [5, 6.5, 7, 8])]
STAMPS = [f"{T1}:00.1234567", f"{T2}:00.0000000"]


@pytest.mark.parametrize(
    ("between", "inside", "mark", "wrap"),
    [
        ("|", ",", ".", "{}"),
        (";", ",", ".", "{}"),
        (",", ", ", ".", '"[{}]"'),
        (";", " ", ",", "{}"),
    ],
)
def test_cards_by_row(read_text, between, inside, mark, wrap):
    def cell(numbers):
        return wrap.format(inside.join(str(n).replace(".", mark) for n in numbers))

    rows = [["Well Name", "Date", "Surface Positions", "Surface Loads"]]
    rows += [[w, time, cell(x), cell(y)] for time, (w, x, y) in zip(STAMPS, CARDS, strict=True)]
    frame = read_text("\n".join(map(between.join, rows)), "dynacard").frame
    assert frame.select("well", "position", "load").rows() == CARDS
    assert frame["timestamp"][0].microsecond == 123_000


@pytest.mark.parametrize(("header", "ids"), [("Card ID", [7, 8]), ("Date", STAMPS)])
def test_cards_by_point_in_any_order(read_text, header, ids):
    rows = [
        f"A,{card},{point},{x[point]},{y[point]}\n"
        for point in [2, 0, 3, 1]
        for card, (_, x, y) in zip(ids, CARDS, strict=True)
    ]
    text = f"well,{header},Point,Position (in),Load (lb)\n" + "".join(rows)
    assert read_text(text, "dynacard").frame.select("well", "position", "load").rows() == CARDS


def test_points_that_nothing_groups(read_text):
    text = "time,position,load\n" + "".join(f"{T1}:0{i},{i},5\n" for i in range(8))
    with pytest.raises(InputError, match="--column card=HEADER"):
        read_text(text, "dynacard")


def test_a_word_in_a_list_stays_a_hole(read_text):
    table = read_text('position,load\n"0,1,2,1","5,6,7,x"\n"0,1,2,1","5,6,7,8"\n', "dynacard")
    assert np.isnan(table.frame["load"][0][3])
    assert "1 list in 'load' with a gap or text" in " ".join(table.notes)


def test_waveforms_in_each_of_the_gateways_forms(read_text):
    samples = np.arange(8)
    forms = [
        samples.tolist(),
        base64.b64encode(samples.astype("<f4")).decode(),
        {"dtype": "int16", "data": base64.b64encode(samples.astype("<i2")).decode()},
    ]
    for chosen in [forms, *([form] for form in forms)]:
        text = "\n".join(json.dumps({"waveform": form, "sample_rate": 8}) for form in chosen)
        frame = read_text(text, "vibration", "a.jsonl").frame
        assert frame["waveform"].to_list() == [samples.tolist()] * len(chosen)


def test_folders_of_recordings_give_wells_and_labels(tmp_path):
    for name in ["P1/normal/a.wav", "P2/worn/b.WAV"]:
        (tmp_path / name).parent.mkdir(parents=True)
        wavfile.write(tmp_path / name, 8000, np.array([0.5, -0.5], np.float32))
    assert read(tmp_path, "vibration").frame.rows() == [
        ("P1", "a", "normal", 8000, [0.5, -0.5]),
        ("P2", "b", "worn", 8000, [0.5, -0.5]),
    ]
