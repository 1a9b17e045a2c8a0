"""Agreement, both ways, with Eclipse Tahu's JavaScript codec."""

import base64
import json
import random
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from liftwatch.edge_runtime.protocols.settings import NodeSettings
from liftwatch.edge_runtime.protocols.sparkplug.node import TAGS, Node
from tests.protocols.helpers import T0, Site, data

HERE = Path(__file__).parent
DBIRTH = "spBv1.0/Field/DBIRTH/Pad4/W17"
INTEGERS = {f"Int{b}": (-(2 ** (b - 1)), 2 ** (b - 1) - 1) for b in (8, 16, 32)}
INTEGERS |= {f"UInt{b}": (0, 2**b - 1) for b in (8, 16, 32)}
INTEGERS |= {"Int64": (-(2**53), 2**53), "UInt64": (0, 2**53), "DateTime": (0, 2 * T0)}

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node_modules").is_dir()),
    reason="needs `npm ci --prefix tests/protocols`",
)


def peer(verb, items):
    command = ["node", HERE / "peer.js", verb]
    return json.loads(subprocess.check_output(command, input=json.dumps(items).encode()))


def encode(*payloads):
    return [base64.b64decode(text) for text in peer("encode", payloads)]


def decode(messages):
    payloads = peer("decode", [base64.b64encode(body).decode() for _, body in messages])
    return [
        (topic, p.get("seq"), {m["name"]: m["value"] for m in p["metrics"]})
        for (topic, _), p in zip(messages, payloads, strict=True)
    ]


def test_every_scalar_type_that_tahu_writes_is_read():
    draw = random.Random(7)
    tables = [
        {name: draw.choice([*ends, draw.randint(*ends)]) for name, ends in INTEGERS.items()}
        | {"Float": struct.unpack("f", struct.pack("f", draw.gauss(0, 1e4)))[0]}
        | {"Double": draw.gauss(0, 1e9), "Boolean": draw.random() < 0.5}
        | dict.fromkeys(["String", "Text", "UUID"], "".join(draw.choices("aé井😀", k=5)))
        for _ in range(200)
    ]
    payloads = [
        {
            "timestamp": T0,
            "seq": 1,
            "metrics": [{"name": t, "type": t, "value": v} for t, v in table.items()],
        }
        for table in tables
    ]
    for table, body in zip(tables, encode(*payloads), strict=True):
        assert Site(format="sparkplug").read(DBIRTH, body) == [("W17", T0, table)]


def test_datasets_templates_aliases_quality_and_history_from_tahu():
    card = {"numOfColumns": 2, "columns": ["position", "load"], "types": ["Float", "Int16"]}
    amps = {"name": "amps", "type": "Double", "value": 31.5}
    bad = {"Quality": {"type": "Int32", "value": 0}}
    declared = [
        {"name": "Card", "type": "DataSet", "value": card | {"rows": [[0.5, -7], [1.5, 9]]}},
        {"name": "Motor", "type": "Template", "value": {"templateRef": "M", "metrics": [amps]}},
        {"name": "M", "type": "Template", "value": {"isDefinition": True, "metrics": [amps]}},
        {"name": "Temp", "alias": 4, "type": "Int16", "value": -40},
        {"name": "Dead", "type": "Double", "value": 1, "properties": bad},
        {"name": "Null", "type": "Double", "value": None},
    ]
    past = {"alias": 4, "type": "Int16", "value": -2, "timestamp": T0 - 5, "isHistorical": True}
    first, second = encode(
        {"timestamp": T0, "seq": 1, "metrics": declared},
        {"timestamp": T0 + 9, "seq": 2, "metrics": [past]},
    )
    site = Site(format="sparkplug", tags={"Card/position": "position", "Card/load": "load"})
    expected = {"position": [0.5, 1.5], "load": [-7, 9], "Motor/amps": 31.5, "Temp": -40}
    assert site.read(DBIRTH, first) == [("W17", T0, expected)]
    assert site.read(DBIRTH.replace("BIRTH", "DATA"), second) == [("W17", T0 - 5, {"Temp": -2})]


def test_tahu_reads_our_rebirth_request():
    site = Site(format="sparkplug", rebirth=True)
    site.send("spBv1.0/Field/NDATA/Pad4", data(5, T0, {1: 1}))
    request = ("spBv1.0/Field/NCMD/Pad4", None, {"Node Control/Rebirth": True})
    assert decode(site.decoder.requests()) == [request]


def result(**fields):
    base = {"well": "Smith #1", "model": "pcp", "version": 3, "status": "ok", "label": "leak"}
    return json.dumps(base | {"timestamp": T0, "probabilities": {"leak": 0.96}} | fields).encode()


def test_tahu_reads_the_whole_life_of_our_node():
    def metrics(value):
        return [{"name": "Node Control/Rebirth", "type": "Boolean", "value": value}]

    rebirth, other = encode({"metrics": metrics(True)}, {"metrics": metrics(False)})
    now, node = T0 + 9000, Node(NodeSettings("pad/4"))
    sent = [node.will(), *node.births(now), *node.diagnosis(result(), now)]
    sent += node.diagnosis(result(timestamp=T0 + 1000), now)
    assert node.diagnosis(result(label="backfill"), now) == []
    assert node.command(other, now) == node.command(b"\xff", now) == []
    sent += node.alarm("Smith #1", "pcp", "alarm", "leak", now)
    node = Node(NodeSettings("pad/4"), node.snapshot())
    assert (
        node.diagnosis(result(model="eff", label=None, estimate=0.4, interval=[0.3, 0.5]), now)
        == []
    )
    sent += [node.will(), *node.births(now), *node.command(rebirth, now)]

    topics, seqs, tags = zip(*decode(sent), strict=True)
    verbs = "NDEATH NBIRTH DBIRTH DDATA DDATA NDEATH NBIRTH DBIRTH NBIRTH DBIRTH"
    assert [topic.split("/")[2] for topic in topics] == verbs.split()
    assert topics[2] == "spBv1.0/Liftwatch/DBIRTH/pad%2F4/Smith %231"
    assert seqs == (None, 0, 1, 2, 3, None, 0, 1, 0, 1)
    assert [t["bdSeq"] for t in tags if "bdSeq" in t] == [0, 0, 1, 1, 1]
    assert tags[1]["Node Control/Rebirth"] is False
    assert set(tags[2]) == {f"pcp/{tag}" for tag in TAGS}
    assert [tags[2][f"pcp/{t}"] for t in ("Label", "Probability", "Estimate")] == [
        "leak",
        0.96,
        None,
    ]
    assert tags[3] == {"pcp/Diagnosed At": T0 + 1000}
    assert tags[4] == {"pcp/Alarm Level": 2, "pcp/Alarm Label": "leak"}
    assert (tags[9]["pcp/Alarm Level"], tags[9]["eff/Estimate High"]) == (2, 0.5)
