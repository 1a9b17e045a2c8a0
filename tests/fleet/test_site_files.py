"""The files in deploy/site, as shipped but for their paths and ports."""

import getpass
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

from liftwatch.deploy.dashboard.server import start_dashboard
from liftwatch.deploy.fleet import rollout
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.gateway.link import connected, publish_all
from liftwatch.edge_runtime.gateway.settings import Broker, read_settings
from tests.fleet.daemons import bundle, good_row, serving, status
from tests.mosquitto import HOST, Mosquitto, free_port, wait_for

SITE = Path(__file__).parents[2] / "deploy" / "site"


def installed(name, folder, replacements):
    text = (SITE / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit_and_rates_it_safe(tmp_path):
    unit = installed("liftwatch.service", tmp_path, {"/opt/liftwatch": sys.prefix})
    verify = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verify.returncode == 0 and "liftwatch" not in verify.stderr
    rating = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
    subprocess.run(rating, check=True, capture_output=True)


def test_every_setting_that_gateway_toml_suggests_is_valid(tmp_path):
    text = re.sub(r"(?m)^#(?=\S)", "", (SITE / "gateway.toml").read_text())
    (path := tmp_path / "gateway.toml").write_text(text)
    settings = read_settings(path)
    assert [source.format for source in settings.input] == ["rows", "sparkplug"]
    assert settings.uplink and settings.running and settings.wells and settings.metrics


@pytest.fixture
def shipped_broker(tmp_path):
    """Every user's password is in the file `password`."""
    broker, secure = Mosquitto(tmp_path), free_port()
    folder = broker.folder
    installed("mosquitto.acl", folder, {})
    places = {
        "/etc/mosquitto/certs": folder,
        "/etc/mosquitto": folder,
        "/var/lib/mosquitto": folder,
    }
    listeners = {"listener 1883": f"user {getpass.getuser()}\nlistener {broker.port}"}
    installed("mosquitto.conf", folder, places | listeners | {"8883": f"{secure} {HOST}"})
    (tmp_path / "password").write_text("secret\n")
    users = ("pad4", "W1", "W2", "central", "viewer")
    (folder / "passwords").write_text("".join(f"{user}:secret\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)
    certificate = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker "
        f"-addext subjectAltName=IP:{HOST} -keyout broker.key -out broker.crt"
    )
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)

    def login(user):
        files = {"password_file": tmp_path / "password", "ca_file": folder / "broker.crt"}
        return Broker(f"mqtts://{HOST}:{secure}", user, **files)

    with broker:
        yield broker, login


def test_the_shipped_settings_carry_a_rollout_and_keep_each_user_in_its_place(
    tmp_path, cli, shipped_broker, monkeypatch
):
    broker, login = shipped_broker
    changes = {"/var/lib/liftwatch": tmp_path / "state", ":1883": f":{broker.port}"}
    keys = cli("keygen").splitlines()[1]
    config = installed("gateway.toml", tmp_path, changes | {"keys = []": keys})
    with pytest.raises(InputError, match="refused"), connected(Broker(broker.url)):
        pass

    def send_model(user, version):
        tls = "--broker", login(user).url, "--ca-file", login(user).ca_file
        cli(
            "rollout",
            bundle(tmp_path, version),
            "--to",
            "all",
            *tls,
            "--username",
            user,
            "--password-file",
            "password",
        )

    class Viewer(mqtt.Client):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.username_pw_set("viewer", "secret")

    with monkeypatch.context() as patch:
        patch.setattr(mqtt, "Client", Viewer)
        viewer = broker.client("#")
    with serving(viewer, "--config", config), start_dashboard(login("viewer"), port=0) as page:
        send_model("central", 1)
        monkeypatch.setattr(rollout, "_ECHO_SECONDS", 0.3)
        with pytest.raises(InputError, match="did not keep"):
            send_model("pad4", 2)
        wait_for(lambda: page.link.subscribed)
        row = json.dumps(good_row()).encode()
        for user, well in (("W2", "W3"), ("viewer", "W3"), ("W1", "W1")):
            with connected(login(user)) as link:
                publish_all(link, [(f"wells/{well}/telemetry", row)])
        assert list(wait_for(lambda: page.board.wells)) == ["W1"]
        assert status(viewer)["models"]["esp"]["version"] == 1
    assert not viewer.heard("wells/+/telemetry")


def offline_set(folder, *arguments):
    script = [SITE / "offline-set.sh", arguments[0], folder, *arguments[1:]]
    subprocess.run(script, check=True, env=os.environ | {"PYTHON": sys.executable})
    return [path.name for path in folder.glob("*.whl")]


@pytest.mark.full
def test_the_aarch64_set_resolves(tmp_path):
    wheels = offline_set(tmp_path / "set", "aarch64")
    assert all("aarch64" in name or name.endswith("none-any.whl") for name in wheels)
    assert {"liftwatch", "onnxruntime", "numpy"} <= {name.split("-")[0] for name in wheels}


@pytest.mark.full
def test_the_gpu_extra_installs_offline_and_serves_with_or_without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offline_set(tmp_path / "set", "x86_64", "{}.{}".format(*sys.version_info), "gpu")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    python, model = tmp_path / "venv/bin/python", bundle(tmp_path)
    install = "install --quiet --no-compile --no-index --find-links set liftwatch[gpu]"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install.split()], check=True)
    Path("cuda.toml").write_text('provider = "cuda"\n')
    with Mosquitto(tmp_path) as broker:
        client = broker.client("#")
        with serving(client, model, "--broker", broker.url, python=python):
            client.publish("wells/W1/telemetry", good_row())
            assert wait_for(lambda: client.heard("wells/W1/diagnosis/esp"))[0]["label"]
            provider = status(client)["models"]["esp"]["provider"]
        check = [python, "-m", "liftwatch.deploy", "serve", model, "--broker", broker.url]
        check += ["--config", "cuda.toml", "--check", "--listen", "0"]
        done = subprocess.run(check, capture_output=True, text=True)
    assert ("could not start on a GPU" in done.stdout + done.stderr) == (provider == "cpu")
    shutil.rmtree("venv")
    shutil.rmtree("set")
