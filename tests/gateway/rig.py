"""Two small models, telemetry for them, and `liftwatch serve` in a process of its own."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import msgspec
import polars as pl

from liftwatch.deploy import api
from liftwatch.edge_runtime.model import Model
from liftwatch.training.rows import rows_of
from tests.mosquitto import wait_for

RESULTS = ("wells/+/diagnosis/+", "wells/+/alarm/+", "wells/+/notice", "liftwatch/#")
TASKS = {"pcp": "scada", "esp": "records"}


@functools.cache
def table(name):
    """`pcp` wells report every ten minutes, and `esp` wells daily."""
    frame = api.simulate(TASKS[name], 6, 0)
    return frame.filter(pl.col("timestamp").dt.minute() % 10 == 0)


@functools.cache
def _trained(name, window):
    options = {"window": window} if name == "pcp" else {}
    return api.train(TASKS[name], table(name), model="linear", folds=2, **options).bundle


def bundle(name, version=1, window="8h"):
    trained = _trained(name, window)
    manifest = msgspec.structs.replace(trained.manifest, name=name, version=version)
    return msgspec.structs.replace(trained, manifest=manifest)


@functools.cache
def model(name, version=1, window="8h"):
    return Model(bundle(name, version, window))


def rows(name, count, wells=6):
    """The first `count` rows of each well, in time order."""
    frame = table(name).drop("case", strict=False)
    chosen = frame["well"].unique(maintain_order=True)[:wells].to_list()
    frame = frame.filter(pl.col("well").is_in(chosen)).group_by("well").head(count)
    return list(rows_of(frame.sort("timestamp", "well")))


def message(row):
    return f"wells/{row.well}/telemetry", {"timestamp": row.timestamp} | row.values


def expected(served, fed):
    """The model's own answers by id, with no gateway in between."""
    sampler = served.sampler()
    found = served.diagnose([sample for row in fed for sample in sampler.feed(row)])
    return {each.id: json.loads(msgspec.json.encode(each)) for each in found}


def distinct(diagnoses):
    """By id. Two that share an id must be the same."""
    by_id = {}
    for each in diagnoses:
        assert by_id.setdefault(each["id"], each) == each
    return by_id


class Ear:
    """Hears a broker's results in a persistent session, and parses each once."""

    def __init__(self, broker):
        self.client, self._read = broker.client(*RESULTS, name="ear"), 0
        self._heard = {"diagnosis": [], "alarm": [], "notice": [], "status": []}

    def __getitem__(self, kind):
        for topic, payload in (fresh := self.client.messages[self._read :]):
            self._heard[topic.split("/")[2]].append(json.loads(payload))
        self._read += len(fresh)
        return self._heard[kind]

    def status(self, name="pad"):
        return next((s for s in reversed(self["status"]) if s["gateway"] == name), {})

    def count(self, counter):
        return self.status().get("counters", {}).get(counter, 0)

    def send(self, messages):
        receipts = [self.client.publish(*each) for each in messages]
        wait_for(lambda: all(r.rc or r.is_published() for r in receipts), what="the broker")

    def wait_for_all(self, wanted):
        """Wait for every wanted diagnosis, and check that there is no other."""
        wait_for(lambda: wanted.keys() <= {d["id"] for d in self["diagnosis"]}, 120, "diagnoses")
        for key, heard in distinct(self["diagnosis"]).items():
            assert heard == wanted.get(key), f"{heard!r:.900} is not {wanted.get(key)}"


class Gateway:
    """`with Gateway(...).start(ear) as gateway:` waits until it is online, and ends by a kill."""

    def __init__(self, folder, url, *models, config="", name="pad", **popen):
        self.folder, self.name, self._popen = folder / name, name, popen
        self.folder.mkdir(exist_ok=True)
        self.state, self._log = self.folder / "state", self.folder / "log"
        (self.folder / "gateway.toml").write_text(config)
        for each in models:
            (self.folder / f"{each}.lwb").write_bytes(bundle(each).to_bytes())
        self.command = [
            *(sys.executable, "-m", "liftwatch.deploy", "serve"),
            *(self.folder / f"{each}.lwb" for each in models),
            *("--broker", url, "--state", self.state, "--name", name),
            *("--config", self.folder / "gateway.toml"),
        ]

    def start(self, ear=None):
        seen = len(ear["status"]) if ear else 0
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log, **self._popen)
        if ear:
            self.wait(lambda: len(ear["status"]) > seen and ear.status(self.name).get("online"))
        return self

    def wait(self, condition, seconds=120):
        found = wait_for(lambda: self.process.poll() is not None or condition(), seconds)
        assert self.process.poll() is None, self.log()
        return found

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def run(self, *more):
        return subprocess.run([*self.command, *more], capture_output=True, text=True, timeout=120)

    def log(self):
        return self._log.read_text()

    def mebibytes(self, field="VmRSS"):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log(), self.log()
