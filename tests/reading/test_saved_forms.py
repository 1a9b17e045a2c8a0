"""A table gives the same rows however it was saved, or a message that names the cure."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading import delimited
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.table import read

CLEAN = """well,timestamp,pressure,amps,label
007,2026-03-04 10:00:00,1234.5,12,normal
007,2026-03-14 11:00:00,1236.25,13,normal
Poço 2,2026-03-15 14:00:00,-4.5,14,leak
"""
EXPECTED = pl.DataFrame(
    {
        "well": ["007", "007", "Poço 2"],
        "timestamp": [
            datetime(2026, 3, d, h, tzinfo=UTC) for d, h in [(4, 10), (14, 11), (15, 14)]
        ],
        "label": ["normal", "normal", "leak"],
        "amps": [12.0, 13.0, 14.0],
        "pressure": [1234.5, 1236.25, -4.5],
    },
    schema_overrides={
        "timestamp": pl.Datetime("ms", "UTC"),
        "amps": pl.Float32,
        "pressure": pl.Float32,
    },
)
HEADER, *ROWS = CLEAN.splitlines()
CELLS = [line.split(",") for line in CLEAN.splitlines()]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(*rows):
    return "\n".join(rows) + "\n"


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace(";123", ";1.23"),
    "thousands spaces": EUROPEAN.replace(";123", ";1\u202f23"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "accountant's minus": CLEAN.replace("-4.5", "(4.5)"),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "excel's unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("ç", "c\u0327"),
    "quoted and spaced": lines(*(", ".join(f'"{c}"' for c in row) for row in CELLS)),
    "title": lines("Weekly export", "Made by:,Ann", "", CLEAN),
    "period and footer": lines("From,2026-03-01,to,2026-03-31", CLEAN, "Printed by Ann"),
    "group names": lines(",,Gauges,Drive,", CLEAN),
    "units": lines(HEADER, ",,psi,A,", *ROWS),
    "empty rows": lines(HEADER, ROWS[0], "", ",,,,", "  ", *ROWS[1:], ""),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,2466.25,39,\n",
    "two exports joined": lines(HEADER, ROWS[0], HEADER, *ROWS[1:]),
    "newest first": lines(HEADER, *reversed(ROWS)),
    "columns reversed": lines(*(",".join(reversed(row)) for row in CELLS)),
    "usual headers": lines("WELL_ID,Date Time,pressure,amps,Fault", *ROWS),
    "label case": CLEAN.replace("normal", "NORMAL.", 1).replace(",normal", ", Normal "),
    "pandas index": lines("," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "date and time apart": CLEAN.replace("timestamp", "Date,Time").replace(" 1", ",1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows(read_text, form):
    assert_frame_equal(read_text(FORMS[form]).frame, EXPECTED)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("title", "2 rows above the header left out"),
        ("units", "Row 2 is left out as units"),
        ("totals", "1 row left out: a total or a footer (first in row 5)"),
        ("two exports joined", "the header again (first in row 3)"),
        ("label case", "'NORMAL.' is read as 'normal'"),
        ("pandas index", "it has no name"),
        ("usual headers", "'WELL_ID' is read as well"),
    ],
)
def test_nothing_is_dropped_or_changed_silently(read_text, form, said):
    assert said in " ".join(read_text(FORMS[form]).notes)


@pytest.mark.parametrize("size", [7, 64])
@pytest.mark.parametrize("form", ["windows", "excel's unicode text", "decimal comma", "title"])
def test_block_size_changes_nothing(read_text, monkeypatch, form, size):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 5 if form == "title" else 2)
    assert_frame_equal(read_text(FORMS[form]).frame, EXPECTED)


def test_a_legacy_encoding_is_named_not_guessed(read_text):
    with pytest.raises(InputError, match=r"data.csv, row 4: .*--encoding"):
        read_text(CLEAN.encode("cp1252"))
    assert_frame_equal(read_text(CLEAN.encode("cp1252"), encoding="cp1252").frame, EXPECTED)


def test_parquet_json_and_dataframes(tmp_path, read_text):
    EXPECTED.write_parquet(tmp_path / "a [1].parquet")
    indexed = EXPECTED.to_pandas().set_index("timestamp")
    for source in [tmp_path / "a [1].parquet", EXPECTED, EXPECTED.lazy(), indexed]:
        assert_frame_equal(read(source, "scada").frame, EXPECTED)
    assert_frame_equal(read_text(EXPECTED.write_ndjson(), name="a.jsonl").frame, EXPECTED)
    assert_frame_equal(read_text(EXPECTED.write_json(), name="a.json").frame, EXPECTED)


def test_mixed_cells_in_pandas_and_json(read_text):
    frame = pd.DataFrame({"well": [17.0, 17.0, 18.0], "amps": [1.5, "Bad Input", None]})
    text = '{"well":17,"amps":1.5}\n{"well":17,"amps":"Bad Input"}\n{"well":18,"amps":NaN}'
    for table in read(frame, "records"), read_text(text, "records", "a.jsonl"):
        assert table.frame.rows() == [("17", 1.5), ("17", None), ("18", None)]
        assert "'Bad Input'" in table.notes[0]


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at + 1, 1, row)
    return path


def test_a_workbook_with_notes_and_a_title(tmp_path):
    naive = EXPECTED.with_columns(pl.col("timestamp").dt.replace_time_zone(None))
    rows = [["March"], naive.columns, *naive.rows()]
    path = workbook(tmp_path / "a.xlsx", {"Notes": [["Ask Ann"]], "Data": rows})
    assert_frame_equal(read(path, "scada").frame, EXPECTED)


def test_a_sheet_for_each_well_keeps_tiny_numbers(tmp_path):
    sheets = {"W1": [["a", "b"], [1.234567e-11, 1]], "W2": [["b", "a"], [2, "Bad"]]}
    frame = read(workbook(tmp_path / "a.xlsx", sheets), "records").frame
    assert frame.rows() == [
        ("W1", pytest.approx(1.234567e-11, rel=1e-6, abs=0), 1),
        ("W2", None, 2),
    ]


def test_sheets_that_differ_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"A": [["a", "b"], [1, 2]], "B": [["c", "d"], [3, 4]]})
    with pytest.raises(InputError, match="--sheet"):
        read(path, "records")
    assert read(path, "records", ReadOptions(sheet="b")).frame.rows() == [("a", 3, 4)]


def test_a_folder_with_a_file_for_each_well(tmp_path):
    (tmp_path / "W1.csv").write_text("Date,Amps,psi\n2026-01-01,1,5\n")
    (tmp_path / "other.TSV").write_text("Well: W2\nDate\tAMPS\n2026-01-01\t2\n")
    (tmp_path / "~$W1.csv").write_text("lock")
    (tmp_path / "readme.txt").write_text("hello")
    table = read(tmp_path, "scada")
    assert table.frame.drop("timestamp").rows() == [("W1", 1, 5), ("W2", 2, None)]
    assert "'readme.txt'" in table.notes[0]


def test_columns_take_a_models_names_and_kinds(read_text):
    fields = {"motor_amps": "number", "size": "category", "condition": "number"}
    text = "Asset No,MOTOR AMPS,Size,Condition\nW1,3,057,1\n"
    table = read_text(text, "records", fields=fields, column=["well=asset no"])
    assert table.frame.to_dicts() == [
        {"well": "W1", "condition": 1, "motor_amps": 3, "size": "057"}
    ]


def test_a_target_is_found_in_any_spelling():
    frame = pl.DataFrame({"well": ["A"], "amps": [1], "PUMP EFFICIENCY": ["61,5"]})
    assert read(frame, "efficiency", target="pump_efficiency").frame["pump_efficiency"][0] == 61.5


def test_a_second_well_name_is_no_input(read_text):
    table = read_text("API,Well Name,amps\n4250120130,W1,3\n", "records")
    assert table.frame.to_dicts() == [{"well": "W1", "amps": 3}]
    assert "--column 'well=API'" in " ".join(table.notes)


def test_inch_marks_and_line_breaks_lose_no_row(read_text):
    text = 'well,tubing,amps\nA,2 7/8",1\nB,3 1/2",2\nC,"lined\nsteel",3\n'
    frame = read_text(text, "records").frame
    assert frame["tubing"].to_list() == ['2 7/8"', '3 1/2"', "lined steel"]


def test_a_category_called_average_is_no_summary_row(read_text):
    text = "well,wear,amps\nA,low,1\nA,average,2\nB,high,3\nAverage,,2\n"
    assert read_text(text, "records").frame["wear"].to_list() == ["low", "average", "high"]


def test_a_number_that_could_be_either(read_text):
    text = "well;load\nA;1,234\nA;2,500\n"
    with pytest.raises(InputError, match=r"row 2: '1,234' .* 1234 or 1.234; give --decimal"):
        read_text(text, "records")
    assert read_text(text, "records", decimal="comma").frame["load"][1] == 2.5
    assert read_text(text, "records", decimal="point").frame["load"][1] == 2500
    assert read_text(text + "A;0,5\n", "records").frame["load"][1] == 2.5


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it is empty"),
        (HEADER, {}, "no rows of data"),
        ("1,2,3\n4,5,6\n", {}, "no row names the columns"),
        (lines(*ROWS), {}, "no row names the columns|where the header should be"),
        (CLEAN + "well,timestamp,amps,pressure,label\n", {}, "row 5: a table with other columns"),
        (CLEAN.replace("-4.5", "-4,5"), {}, "row 4: it has more cells"),
        (CLEAN.replace("Poço", '"Poço'), {}, "row 4: a quote"),
        (CLEAN.replace("amps", "pressure"), {}, "more than one column is headed 'pressure'"),
        ("well,amps\nA,1\n", {}, "--column timestamp=HEADER"),
        ("well,time\nA,2026-01-01\n", {}, "no readings"),
        (CLEAN.replace("007", ""), {}, "fill the well's name down"),
        (CLEAN, {"column": ["well=Lease"]}, "--column names 'Lease'"),
        (CLEAN, {"column": ["well"]}, "FIELD=HEADER"),
        (CLEAN, {"encoding": "klingon"}, "--encoding 'klingon' is unknown"),
        (CLEAN, {"timezone": "Texas"}, "--timezone 'Texas' is unknown"),
        (CLEAN, {"fields": {"torque": "number"}}, "none of the model's inputs, 'torque'"),
        (CLEAN, {"name": "a.xlsx"}, "cannot be read as .xlsx"),
        (CLEAN, {"name": "a.parquet"}, "cannot be read as .parquet"),
        ('{"a":1}\n{"a":\n', {"name": "a.jsonl"}, "row 2: it is not JSON"),
    ],
)
def test_bad_input_names_the_cause(read_text, content, options, message):
    with pytest.raises(InputError, match=message):
        read_text(content, **options)


PIECES = [*',;\t"\n\n[]{}:*^$ -', "well", "time", "tag", "value", "load", "position", "card"]
PIECES += ["1", "2.5", "1,234", "2026-01-01", "3/4/2026", "Bad", "A.b", "Total", "label"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5), max_size=5),
    st.sampled_from(["scada", "records", "dynacard", "vibration", "efficiency"]),
)
def test_any_text_gives_rows_or_a_message(tmp_path_factory, rows, task):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(",".join, rows)))
    try:
        frame = read(path, task).frame
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert len(frame) and frame["well"].null_count() == 0
