import functools
import json
import re
from pathlib import Path

import polars as pl
import pytest

from liftwatch.deploy import api
from liftwatch.deploy.fleet.archive import Archive, Entry
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.releases.envelope import digest
from liftwatch.training.rows import rows_of
from tests.fleet.daemons import bundle, good_row, serving, status
from tests.gateway import rig
from tests.mosquitto import Mosquitto, wait_for


@pytest.fixture
def site(tmp_path, cli):
    """A broker, a client that hears results, `rollout` on that broker, and a daemon to start."""
    Path("gateway.toml").write_text(cli("keygen") + 'groups = ["north"]\n')
    with Mosquitto(tmp_path) as broker:
        client = broker.client("liftwatch/#", "wells/+/diagnosis/+")
        rollout = functools.partial(cli, "rollout", "--broker", broker.url)
        daemon = functools.partial(
            serving, client, "--config", "gateway.toml", "--broker", broker.url
        )
        yield broker, client, rollout, daemon


def answer(client, row):
    before = len(client.heard("wells/#"))
    client.publish("wells/W1/telemetry", row)
    return wait_for(lambda: client.heard("wells/#")[before:])[0]


def test_a_key_is_private_and_never_overwritten(cli):
    cli("keygen")
    key = Path("liftwatch.key")
    pem = key.read_bytes()
    with pytest.raises(InputError, match="exists"):
        cli("keygen")
    assert (key.stat().st_mode & 0o777, key.read_bytes()) == (0o600, pem)


def test_roll_out_try_in_shadow_and_roll_back(tmp_path, cli, site):
    broker, client, rollout, daemon = site
    first, second, third = (bundle(tmp_path, version) for version in (1, 2, 3))
    row = good_row()
    with daemon(first):
        assert re.search(r"pad4 +installed", rollout(second, "--to", "all"))
        assert answer(client, row)["version"] == 2
        rollout(third, "--to", "group:north", "--shadow")
        assert answer(client, row | {"timestamp": 1})["version"] == 2
        wait_for(lambda: status(client)["models"]["esp"]["shadow"]["compared"])
        shown = cli("fleet", "--broker", broker.url)
        assert re.search(r"pad4 +online +1 +\d +esp v2 cpu.*v3 agrees 100% of 1", shown)
        rollout("--end-shadow", "esp", "--to", "group:north")
        assert status(client)["models"]["esp"]["shadow"] is None
    wait_for(lambda: not status(client)["online"])
    assert re.search(r"pad4 +offline", rollout(third, "--to", "all"))
    with daemon(first):
        wait_for(lambda: status(client)["models"]["esp"]["version"] == 3)
        for version, target in ((2, "all"), (1, "gateway:pad4")):
            rollout("--rollback", "esp", "--to", target)
            assert answer(client, row | {"timestamp": 1 + version})["version"] == version
        with pytest.raises(InputError, match="no release"):
            rollout("--rollback", "esp", "--to", "gateway:pad4")
    late = broker.client("liftwatch-releases/pieces/#", "end")
    late.publish("end", b"1")
    wait_for(lambda: ("end", b"1") in late.messages)
    assert len({topic.split("/")[5] for topic, _ in late.messages if topic != "end"}) == 1


def test_a_new_gateway_is_set_up_and_seeded_from_the_centre(tmp_path, site):
    _, client, rollout, daemon = site
    frame, model = rig.table("pcp"), bundle(tmp_path, name="pcp")
    well = frame.filter(pl.col("well") == pl.col("well").first()).drop("case", strict=False)
    well = well.with_columns(well=pl.lit("W1")).head(100)
    well.head(80).write_csv("history.csv")
    field = next(iter(api.load(model).spec.fields))
    Path("wells.csv").write_text(f"well,gateway,tag.{field},silence\nW1,pad4,AI3,1h\n")
    live = [
        {"timestamp": r.timestamp, **r.values}
        for r in rows_of(well.tail(20).rename({field: "AI3"}))
    ]
    with daemon():
        rollout(model, "--to", "all")
        rollout("--wells", "wells.csv", "--to", "all")
        rollout("--history", "history.csv", "--to", "gateway:pad4")
        found = answer(client, live)
    expected = api.diagnose(model, well)[len(api.diagnose(model, well.head(80))) :]
    assert found["id"] == expected[0].id


def test_a_refusal_and_an_untrusted_key_fail_the_command(tmp_path, cli, site):
    broker, client, rollout, daemon = site
    cli("keygen", "--out", "other.key")
    with daemon(bundle(tmp_path)):
        with pytest.raises(InputError, match="1 of 1 gateways"):
            rollout(bundle(tmp_path, 2), "--to", "all", "--key", "other.key", "--wait", "0")
        with pytest.raises(InputError, match="1 of 1 gateways"):
            rollout("--end-shadow", "absent", "--to", "all")
        client.publish("liftwatch/x/status", {"online": True, "gateway": "\x1b[2J[red]x"}, True)
        shown = cli("fleet", "--broker", broker.url)
        statuses = cli("fleet", "--broker", broker.url, "--json").splitlines()
    assert "matches no key" in shown and "no model named absent" in shown
    assert "[red]x" in shown and "\x1b" not in shown
    assert json.loads(statuses[1])["models"]["esp"]["version"] == 1


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("--to all", "give one of"),
        ("a.lwb --rollback a --to all", "give one of"),
        ("a.lwb --to north", "group:NAME"),
        ("a.lwb --to all --key none", "liftwatch keygen"),
        ("a.lwb --to all --key gateway.toml", "not a private key"),
        ("gateway.toml --to all", "not a bundle"),
        ("--history a.csv --to all", "gateway:NAME"),
        ("--end-shadow ../a --to all", "cannot name a model"),
    ],
)
def test_mistakes_are_caught_before_anything_is_sent(site, arguments, cure):
    with pytest.raises(InputError, match=cure):
        site[2](*arguments.split())
    assert not Archive(Path("liftwatch.key")).entries


def test_a_rollback_returns_each_target_to_its_own_past(cli):
    cli("keygen")
    archive = Archive(Path("liftwatch.key"))

    def release(target, content, rollback=False):
        archive.record(Entry("model", "m", target, 1, digest(content), rollback), content)

    for target, content in [("all", b"1"), ("group:a", b"2"), ("all", b"3"), ("all", b"3")]:
        release(target, content)
    assert archive.previous("m", ["all"]) == b"1"
    assert archive.previous("m", ["all", "group:a"]) == b"2"
    release("all", b"1", rollback=True)
    assert Archive(Path("liftwatch.key")).previous("m", ["all", "group:a"]) == b""
