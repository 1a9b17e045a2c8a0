"""Sparkplug through the real daemon and Mosquitto."""

import polars as pl

from liftwatch.deploy import api
from liftwatch.edge_runtime.protocols.sparkplug import schema
from tests.fleet.daemons import bundle, good_row, serving, status
from tests.mosquitto import Mosquitto, wait_for
from tests.protocols.helpers import T0, bd_seq, birth, data, payload

SETTINGS = '[[input]]\nformat = "sparkplug"\nrebirth = false\n[sparkplug]\nnode = "pad4"\n'


def test_a_daemon_killed_in_the_middle_of_a_nodes_life_needs_no_new_birth(tmp_path):
    model, state = bundle(tmp_path), dict(good_row())
    first, table = next(iter(state)), []
    (config := tmp_path / "gateway.toml").write_text(SETTINGS)

    def send(verb, body, device="/W17"):
        client.paho.publish(f"spBv1.0/Field/{verb}/Pad4{device}", body, qos=0).wait_for_publish()

    def change(seq, heard=True):
        state[first] *= 1.01
        table.append({"well": "W17", "timestamp": T0 + seq * 60_000, **state})
        send("DDATA", data(seq, T0 + seq * 60_000, {1: state[first]}))
        wait_for(lambda: not heard or len(diagnoses()) == len(table))

    def diagnoses():
        return list(dict.fromkeys(found["id"] for found in client.heard("wells/+/diagnosis/+")))

    with Mosquitto(tmp_path, queue_qos0_messages="true") as broker:
        client = broker.client("#")
        arguments = model, "--config", config, "--broker", broker.url, "--state", tmp_path / "state"
        with serving(client, *arguments) as daemon:
            send("NBIRTH", payload(0, T0, bd_seq(7)), device="")
            send("DBIRTH", birth(1, T0, **state))
            table.append({"well": "W17", "timestamp": T0, **state})
            change(2)
            # The status is written after the commit that holds those three messages.
            wait_for(lambda: status(client)["counters"]["messages"] >= 3)
            daemon.kill()
        wait_for(lambda: not status(client)["online"])
        change(3, heard=False)
        with serving(client, *arguments):
            change(4)
        last = wait_for(lambda: not status(client)["online"] and status(client))

    assert diagnoses() == [found.id for found in api.diagnose(model, pl.DataFrame(table))]
    assert (last["wells"], last["awaiting_birth"]) == (1, [])
    assert "sparkplug_gaps" not in last["counters"]
    assert not [topic for topic, _ in client.messages if "CMD" in topic or "STATE" in topic]
    ours = [
        (topic.split("/")[2], schema.Metric.FromString(schema.Payload.FromString(body).metrics[0]))
        for topic, body in client.messages
        if topic.startswith(("spBv1.0/Liftwatch/NBIRTH", "spBv1.0/Liftwatch/NDEATH"))
    ]
    lives = [("NBIRTH", 0), ("NDEATH", 0), ("NBIRTH", 1), ("NDEATH", 1)]
    assert [(verb, metric.long_value) for verb, metric in ours] == lives
