"""Liftwatch as users install it, run from another folder."""

import json
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import msgspec
import pytest

from liftwatch.deploy import api
from tests.mosquitto import Mosquitto, wait_for

pytestmark = pytest.mark.full
ROOT = Path(__file__).parents[2]


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, *requirements, borrow=False):
    """`borrow` lends it this environment's libraries, which saves installing torch again."""
    call(sys.executable, "-m", "venv", folder)
    pins = ROOT / "constraints.txt"
    call(folder / "bin/pip", "install", "-c", pins, *["--no-deps"] * borrow, *requirements)
    if borrow:
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/liftwatch"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy: a stale build folder would put deleted modules in it."""
    source = tmp_path_factory.mktemp("source")
    for name in ("deploy", "export", "training", "edge_runtime"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    call(sys.executable, "-m", "build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(origin, wheel, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    requirement = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    command = environment(tmp_path / "env", requirement, borrow=True)
    output = call(command, "demo", cwd=tmp_path)
    assert "diagnoses arrived over MQTT" in output
    assert "tubing_leak" in output


@pytest.fixture(scope="module")
def gateway(wheel, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("gateway") / "env", f"{wheel}[cpu]")


def test_a_central_command_on_a_gateway_names_its_extra(gateway, tmp_path):
    command = [gateway, "train", "scada", "x.csv", "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert ".[cpu,train]" in done.stderr


def test_a_bare_gateway_gives_what_diagnose_gives_on_real_wells(
    gateway, real_data, liftwatch_command, tmp_path
):
    data, bundle = real_data / "scada-3w.parquet", tmp_path / "wells.lwb"
    settings = {"window": "1h", "stride": "15min", "group": "case", "folds": 2}
    api.export(api.train("scada", data, model="mcrnet", options={"epochs": 3}, **settings), bundle)
    assert "Probes pass" in call(gateway, "inspect", bundle)
    expected = {d.id: json.loads(msgspec.json.encode(d)) for d in api.diagnose(bundle, data)}
    with Mosquitto(tmp_path, max_queued_messages=100_000) as broker:
        client = broker.client("#")
        command = [gateway, "serve", bundle, "--broker", broker.url, "--state", tmp_path / "state"]
        with subprocess.Popen(command, cwd=tmp_path) as daemon:
            try:
                wait_for(lambda: client.heard("liftwatch/+/status"), 60)
                liftwatch_command("replay", data, "--broker", broker.url)
                topic = "wells/+/diagnosis/wells"
                wait_for(lambda: time.sleep(1) or len(client.heard(topic)) >= len(expected), 300)
            finally:
                daemon.terminate()
        assert {found["id"]: found for found in client.heard(topic)} == expected
