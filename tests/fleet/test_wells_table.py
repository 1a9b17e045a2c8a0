import json

import msgspec
import pytest

from liftwatch.deploy.fleet.parcels import wells_parcels
from liftwatch.deploy.fleet.wells import read_wells
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import ReadOptions

TABLE = """Well,models,tag.load,convert.load,rod_lengths,period,unit,alarm.confirmations,Silence
007,"rod, eff",AI3,kN -> lbf,"[2000, 3000.5]",7.5,C-320,5,30min
Smith #1,,,,,,,,
"""
EXPECTED = {
    "007": {
        "models": ["rod", "eff"],
        "fixed": {"rod_lengths": [2000, 3000.5], "period": 7.5, "unit": "C-320"},
        "tags": {"AI3": {"field": "load", "convert": "kN -> lbf"}},
        "alarm": {"confirmations": 5},
        "silence": "30min",
    },
    "Smith #1": {},
}


def saved(tmp_path, text):
    (path := tmp_path / "wells.csv").write_text(text, encoding="utf-8")
    return path


def test_columns_become_settings_however_the_file_was_saved(tmp_path):
    european = (
        "\ufeffWell;models;tag.load;convert.load;Rod Lengths;period;unit;alarm.confirmations;"
        "Silence\r\n007;rod, eff;AI3;kN -> lbf;[2000, 3000.5];7,5;C-320;5;30min\r\n;;;;;;;;\r\n"
        "Smith\u00a0#1;;;;;;;;\r\n"
    )
    for text in (TABLE, european):
        wells = read_wells(saved(tmp_path, text), ReadOptions())
        assert msgspec.to_builtins(wells) == {"": EXPECTED}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,period\nW1,7\n", "no column is headed `well`"),
        ("well,period\n", "wells.csv"),
        ("well,period\nW1,7\nW1,8\n", "row 3: well 'W1' is listed twice"),
        ("well,period\nW1,7\n,8\n", "row 3: it names no well"),
        ("well,gateway,period\nW1,,7\n", "row 2: it names no gateway"),
        ("well,alarm.waring\nW1,0.4\n", "row 2: .*waring"),
        ("well,alarm.warning\nW1,40\n", "row 2: .*alarm.warning"),
        ("well,convert.load,period\nW1,kN -> mm,7\n", "row 2: .*a force"),
        ("well,tag.a,tag.b,period\nW1,x,x,7\n", "feeds two fields"),
        ('well,rod_lengths\nW1,"2000,3000"\n', "write a list like"),
    ],
)
def test_mistakes_name_their_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_wells(saved(tmp_path, text), ReadOptions())


def test_each_gateway_gets_only_its_own_wells(tmp_path):
    path = saved(tmp_path, "well,gateway,period\nW1,pad4,7\nW2,pad4,8\nW1,pad5,9\n")

    def sent(target):
        parcels = wells_parcels(path, target, ReadOptions())
        return {parcel.target: list(json.loads(parcel.content)) for parcel in parcels}

    assert sent("all") == {"gateway:pad4": ["W1", "W2"], "gateway:pad5": ["W1"]}
    assert sent("gateway:pad5") == {"gateway:pad5": ["W1"]}
    with pytest.raises(InputError, match="names its gateways"):
        sent("group:north")


def test_models_and_codes_reach_the_gateway_as_meant(tmp_path):
    path = tmp_path / "wells.csv"
    path.write_text("well,models,size,depth\nW,pcp;rod,057,0.5\n")
    well = read_wells(path, ReadOptions())[""]["W"]
    assert (well.models, well.fixed) == (["pcp", "rod"], {"size": "057", "depth": 0.5})
    path.write_text("well,models\nW,pcp/rod\n")
    with pytest.raises(InputError, match="row 2: 'pcp/rod' cannot name a model"):
        read_wells(path, ReadOptions())
