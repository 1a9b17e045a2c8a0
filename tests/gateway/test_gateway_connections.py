"""The daemon's dealings with brokers, systemd, Prometheus and the person who sets it up."""

import json
import os
import socket
import subprocess
import threading
import time
import urllib.request

import msgspec
import psutil
import pytest
from typer.testing import CliRunner

from liftwatch.deploy import api
from liftwatch.deploy.cli import build_app
from liftwatch.deploy.replay import replay
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.check import check
from liftwatch.edge_runtime.gateway.link import connected, wait
from liftwatch.edge_runtime.gateway.settings import Broker, ModelSettings, Settings, read_settings
from liftwatch.training.rows import rows_of
from tests.gateway import rig
from tests.gateway.rig import Gateway
from tests.mosquitto import HOST, Mosquitto, free_port, wait_for

PASSWORD = "correct horse"


def certificate(folder, name, *more):
    key, pem = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    files = ["-subj", f"/CN={name}", "-keyout", key, "-out", pem]
    subprocess.run([*command.split(), *files, *more], check=True, capture_output=True)
    return pem, key


@pytest.fixture
def secured(tmp_path):
    """A broker that wants TLS, a client certificate and a password, and settings that suit it."""
    ca, ca_key = certificate(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    by_ca = ["-CA", ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"]
    pem, key = certificate(tmp_path, "broker", *by_ca, "-addext", f"subjectAltName=IP:{HOST}")
    client_pem, client_key = certificate(tmp_path, "client", *by_ca)
    users, secret = tmp_path / "users", tmp_path / "secret"
    subprocess.run(["mosquitto_passwd", "-b", "-c", users, "pad", PASSWORD], check=True)
    secret.write_text(PASSWORD + "\r\n")
    lines = {"cafile": ca, "certfile": pem, "keyfile": key, "require_certificate": "true"}
    with Mosquitto(tmp_path, **lines, allow_anonymous="false", password_file=users) as running:
        yield {
            "url": f"mqtts://{HOST}:{running.port}",
            "username": "pad",
            "password_file": secret,
            "ca_file": ca,
            "cert_file": client_pem,
            "key_file": client_key,
        }


def test_it_serves_over_tls_and_logs_no_password(tmp_path, secured):
    table = {key: str(value) for key, value in secured.items() if key != "password_file"}
    config = "[broker]\n" + "".join(f'{key} = "{value}"\n' for key, value in table.items())
    env = os.environ | {"LIFTWATCH_PASSWORD": PASSWORD}
    frame = rig.table("esp")
    wanted = rig.expected(rig.model("esp"), rows_of(frame))
    with Gateway(tmp_path, secured["url"], "esp", config=config, env=env).start() as gateway:
        gateway.wait(lambda: "is online" in gateway.log())
        with connected(Broker(**secured), ["wells/+/diagnosis/+"]) as link:
            replay(frame, Broker(**secured))
            heard = []
            while len(heard) < len(wanted):
                wait(link, lambda: link.inbox)
                heard += [json.loads(each.payload) for each in link.inbox]
                link.ack(each.mid for each in link.inbox)
                link.inbox.clear()
    assert rig.distinct(heard) == wanted
    assert PASSWORD not in gateway.log()


def test_each_wrong_credential_is_refused_with_its_reason(tmp_path, secured):
    (wrong := tmp_path / "wrong").write_text("guess")
    for change, why in [
        ({"ca_file": certificate(tmp_path, "stranger")[0]}, "certificate verify failed"),
        ({"url": secured["url"].replace(HOST, "localhost")}, "mismatch"),
        ({"cert_file": None, "key_file": None}, "certificate required|reset|closed|EOF|pipe"),
        ({"password_file": wrong}, "check the username, password"),
        ({"password_file": tmp_path / "absent"}, "check `password_file`"),
        ({"ca_file": wrong}, "PEM"),
        ({"url": secured["url"].replace("mqtts", "mqtt")}, "write mqtts://"),
        ({"url": f"mqtts://pad:{PASSWORD}@{HOST}"}, "must not hold credentials"),
    ]:
        with pytest.raises(InputError, match=why) as caught, connected(Broker(**secured | change)):
            pass
        assert PASSWORD not in str(caught.value)


def listening(gateway):
    return [c.laddr for c in psutil.Process(gateway.process.pid).net_connections() if not c.raddr]


def test_systemd_and_prometheus_hear_from_it(tmp_path, broker, ear):
    port, env = free_port(), os.environ | {"NOTIFY_SOCKET": f"@liftwatch-test-{os.getpid()}"}
    gateway = Gateway(tmp_path, broker.url, "esp", config=f"[metrics]\nport = {port}", env=env)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + env["NOTIFY_SOCKET"][1:])
        systemd.settimeout(60)
        with gateway.start(ear):
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            ear.send(map(rig.message, rig.rows("esp", 2)))
            gateway.wait(lambda: ear.count("rows") == 12)
            assert listening(gateway) == [(HOST, port)]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = opener.open(f"http://{HOST}:{port}/metrics").read().decode()
    assert "liftwatch_diagnoses_total 12.0" in page
    assert 'liftwatch_model_version{model="esp"} 1.0' in page


def test_one_bad_bundle_spares_the_rest_and_silence_is_told_once(tmp_path, broker, ear):
    config = (
        'silence = "1s"\n[topics]\nnotice = "wells/{well}/notice"\n[[model]]\nbundle = "no.lwb"'
    )
    with Gateway(tmp_path, broker.url, "esp", config=config).start(ear) as gateway:
        assert "no.lwb" in ear.status()["problems"]["bundle no.lwb"]
        assert not listening(gateway)
        ear.send(sent := [rig.message(rig.rows("esp", 1)[0])])
        gateway.wait(lambda: ear["notice"])
        gateway.stop()
        gateway.start(ear)
        time.sleep(2.5)
        assert [notice["silent"] for notice in ear["notice"]] == [True]
        ear.send(sent)
        gateway.wait(lambda: len(ear["notice"]) > 1)
    assert ear["notice"][1]["silent"] is False


def test_check_shows_what_arrives_and_what_is_missing(tmp_path, broker, ear):
    (path := tmp_path / "pcp.lwb").write_bytes(rig.bundle("pcp").to_bytes())
    settings = Settings(broker=Broker(broker.url), model=[ModelSettings(path)])
    settings.state = tmp_path / "state"
    topic, row = rig.message(rig.rows("pcp", 1)[0])
    ear.client.publish(topic, row | {"rotor_torque": None, "Torque": 1}, retain=True)
    ear.client.publish("wells/W9/telemetry", b"oops", retain=True).wait_for_publish()
    report = "\n".join(check(settings, 0.5))
    assert "probes pass" in report
    assert "sends Torque, " in report
    assert "pcp: missing rotor_torque" in report
    assert "rejected 1: 'wells/W9/telemetry': not JSON" in report
    assert not settings.state.exists()
    settings.broker.url = f"mqtt://{HOST}:{free_port()}"
    with pytest.raises(InputError, match="Connection refused"):
        list(check(settings, 0.5))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('lateness = "soon"', "like 90s"),
        ('[brokr]\nurl = "x"', "unknown field `brokr`"),
        ("[broker", "line 1|end of document"),
        ('[wells.W1.alarm]\nclear_after = "5"', r"wells\[...\].alarm"),
        ("[[model]]\nbundle = 5", r"model\[0\].bundle"),
        ('[topics]\nalarm = "alarms/{well}"', "must contain {well} and {model}"),
        ('[topics]\nstatus = "status/#"', "no wildcard"),
        ('[[input]]\nformat = "tag"\ntopic = "wells/{well}/{field}"', "gateway's own"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, why):
    (path := tmp_path / "gateway.toml").write_text(text)
    with pytest.raises(InputError, match=why) as caught:
        read_settings(path)
    assert str(path) in str(caught.value)


def test_a_file_replayed_newest_first_gives_what_diagnose_gives(tmp_path, broker, ear):
    rig.table("pcp").head(1500).reverse().write_csv(file := tmp_path / "history.csv")
    wanted = {
        d.id: json.loads(msgspec.json.encode(d)) for d in api.diagnose(rig.model("pcp"), file)
    }
    with Gateway(tmp_path, broker.url, "pcp").start(ear):
        arguments = ["replay", str(file), "--broker", broker.url]
        assert CliRunner().invoke(build_app(), arguments, catch_exceptions=False).exit_code == 0
        ear.wait_for_all(wanted)
    assert len(wanted) > 100


def test_replay_keeps_time_at_the_given_speed(broker):
    frame, client = rig.table("pcp").head(4), broker.client("wells/#")
    sender = threading.Thread(target=replay, args=(frame, broker.url, 2000))
    began = time.monotonic()
    sender.start()
    wait_for(lambda: len(client.heard()) == 4)
    assert time.monotonic() - began > 1800 / 2000
    sender.join()
    assert [row["timestamp"] for row in client.heard()] == [r.timestamp for r in rows_of(frame)]
    assert not any("label" in row for row in client.heard())
