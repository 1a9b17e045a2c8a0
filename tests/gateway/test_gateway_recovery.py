"""The gateway's promise, against Mosquitto: nothing acknowledged is lost."""

import random
import resource
import time

import pytest

from tests.gateway import rig
from tests.gateway.rig import Ear, Gateway
from tests.mosquitto import Mosquitto, wait_for


def both(count):
    fed = rig.rows("pcp", count) + rig.rows("esp", 180)
    random.Random(0).shuffle(turns := [row.well for row in fed])
    queues = {well: iter([row for row in fed if row.well == well]) for well in set(turns)}
    fed = [next(queues[well]) for well in turns]
    return fed, rig.expected(rig.model("pcp"), fed) | rig.expected(rig.model("esp"), fed)


def alarms(ear):
    return {tuple(alarm.items()) for alarm in ear["alarm"]}


@pytest.mark.parametrize(
    ("kills", "restarts", "count"), [(4, 1, 300), pytest.param(20, 3, 2000, marks=pytest.mark.full)]
)
def test_kills_and_broker_restarts_lose_and_change_nothing(tmp_path, kills, restarts, count):
    fed, wanted = both(count)
    with Mosquitto(tmp_path / "calm") as calm:
        undisturbed = Ear(calm)
        with Gateway(calm.folder, calm.url, "pcp", "esp").start(undisturbed):
            undisturbed.send(map(rig.message, fed))
            undisturbed.wait_for_all(wanted)
            wait_for(lambda: undisturbed.count("rows") == len(fed))
            wait_for(lambda: not undisturbed.status()["backlog"])
    assert alarms(undisturbed)

    chance = random.Random(kills)
    chance.shuffle(faults := ["kill"] * kills + ["restart"] * restarts)
    share = -(-len(fed) // len(faults))
    with Mosquitto(tmp_path, max_inflight_messages=20) as broker:
        ear = Ear(broker)
        with Gateway(tmp_path, broker.url, "pcp", "esp").start(ear) as gateway:
            for number, fault in enumerate(faults):
                heard = len(ear["diagnosis"])
                ear.send(map(rig.message, fed[number * share :][:share]))
                if chance.random() < 0.8:  # Most faults strike at work, and the rest at start-up.
                    gateway.wait(lambda heard=heard: len(ear["diagnosis"]) > heard)
                time.sleep(chance.uniform(0, 0.05))
                if fault == "kill":
                    gateway.kill()
                    gateway.start()
                else:
                    broker.stop()
                    broker.start()
                    time.sleep(0.2)
                    wait_for(ear.client.paho.is_connected)
            ear.wait_for_all(wanted)
            gateway.wait(lambda: ear.count("rows") >= len(fed) and not ear.status()["backlog"])
            assert ear.count("rows") == len(fed)
            print(f"{len(wanted)} diagnoses, heard {len(ear['diagnosis'])} times in all")
    assert alarms(ear) == alarms(undisturbed)


def test_results_wait_for_the_uplink_through_a_kill(tmp_path, broker, ear):
    fed = rig.rows("esp", 100)
    with Mosquitto(tmp_path / "far") as far:
        remote = Ear(far)
        far.stop()
        config = f'[uplink]\nurl = "{far.url}"'
        with Gateway(tmp_path, broker.url, "esp", config=config).start(ear) as gateway:
            ear.send(map(rig.message, fed))
            gateway.wait(lambda: ear.count("rows") == len(fed))
            assert ear.status()["backlog"] >= len(fed)
            assert far.url in ear.status()["problems"]["uplink"]
            gateway.kill()
            far.start()
            gateway.start()
            remote.wait_for_all(rig.expected(rig.model("esp"), fed))
            gateway.wait(lambda: remote.status().get("backlog") == 0)
    assert not ear["diagnosis"]


def test_a_full_disk_stops_acknowledgements_and_loses_nothing(tmp_path, broker, ear):
    fed = rig.rows("pcp", 300)
    with Gateway(tmp_path, broker.url, "pcp").start(ear) as gateway:
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, unlimited))
        ear.send(map(rig.message, fed))
        gateway.wait(lambda: "disk" in ear.status()["problems"])
        assert ear.count("rows") <= 20
        gateway.kill()  # What it held in memory was never acknowledged, so it comes again.
        gateway.start(ear)
        ear.wait_for_all(rig.expected(rig.model("pcp"), fed))

        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, unlimited))
        more = rig.rows("pcp", 400)
        ear.send(map(rig.message, [row for row in more if row not in fed]))
        gateway.wait(lambda: "disk" in ear.status()["problems"])
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        ear.wait_for_all(rig.expected(rig.model("pcp"), more))
        gateway.wait(lambda: ear.count("rows") == len(more) and not ear.status()["problems"])


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "tables"])
def test_a_corrupt_state_file_is_set_aside_and_reported(tmp_path, broker, ear, start):
    fed = rig.rows("esp", 3)
    with Gateway(tmp_path, broker.url, "esp").start(ear) as gateway:
        gateway.stop()
        whole = (file := gateway.state / "state.db").read_bytes()
        file.write_bytes(damaged := whole[:start] + random.Random(0).randbytes(len(whole) - start))
        ear.send(map(rig.message, fed))
        gateway.start(ear)
        ear.wait_for_all(rig.expected(rig.model("esp"), fed))
        assert "state.db.corrupt" in ear.status()["problems"]["state"]
        assert (gateway.state / "state.db.corrupt").read_bytes() == damaged


def test_it_starts_with_no_broker_keeps_its_state_to_itself_and_stops_cleanly(
    tmp_path, broker, ear
):
    broker.stop()
    with Gateway(tmp_path, broker.url, "esp").start() as gateway:
        gateway.wait(lambda: "Connection refused" in gateway.log())
        second = gateway.run()
        assert second.returncode == 1
        assert "in use by another liftwatch serve" in second.stderr
        broker.start()
        gateway.wait(lambda: ear.status().get("online"))
        ear.send(map(rig.message, rig.rows("esp", 5)))
        gateway.wait(lambda: len(ear["diagnosis"]) == 30)
        gateway.stop()
        wait_for(lambda: not ear.status()["online"])
        assert ear.count("diagnoses") == 30  # Its own goodbye, and not the bare will
        gateway.start(ear)
        gateway.kill()
        wait_for(lambda: not ear.status()["online"])
    assert len(ear["diagnosis"]) == 30


def test_a_broker_that_forgets_is_told_the_alarms_again(tmp_path):
    with Mosquitto(tmp_path, persistence="false") as broker:
        ear, fed = Ear(broker), rig.rows("esp", 180)
        with Gateway(tmp_path, broker.url, "esp").start(ear) as gateway:
            ear.send(map(rig.message, fed))
            gateway.wait(lambda: ear.count("rows") == len(fed) and not ear.status()["backlog"])
            standing = {alarm["well"]: alarm for alarm in ear["alarm"]}
            assert standing
            broker.stop()
            late = broker.start().client("wells/+/alarm/+")
            gateway.wait(lambda: {alarm["well"]: alarm for alarm in late.heard()} == standing)
