"""Releases arriving at running daemons."""

import contextlib
import json
import random

import msgspec
import pytest

from liftwatch.edge_runtime.gateway.link import connected, publish_all
from liftwatch.edge_runtime.gateway.settings import Broker
from liftwatch.edge_runtime.releases import envelope, history
from liftwatch.edge_runtime.rows import Row
from tests.gateway import rig
from tests.gateway.rig import Gateway

PRIVATE, PUBLIC = envelope.generate_key()
TRUST = f'[releases]\nkeys = ["{PUBLIC}"]\nmax_bytes = 4_000_000\n'


def signed(content, number, kind="model", name="pcp", key=PRIVATE):
    return envelope.messages(key, kind, name, "all", number, content)


def offer(broker, messages):
    with connected(Broker(broker.url)) as link:
        publish_all(link, messages, retain=True)


def outcome(ear, subject="model/pcp", gateway="pad"):
    return ear.status(gateway).get("releases", {}).get(subject, {})


def version(ear, gateway="pad", name="pcp"):
    return ear.status(gateway).get("models", {}).get(name, {}).get("version")


def padded(bundle, size):
    """Larger on the wire, so that it takes many pieces."""
    manifest = msgspec.structs.replace(
        bundle.manifest, data={"x": random.Random(0).randbytes(size)}
    )
    return msgspec.structs.replace(bundle, manifest=manifest).to_bytes()


def answers(diagnoses):
    """Two versions with the same weights differ only in `id` and `version`."""
    return {json.dumps(each | {"id": "", "version": 0}) for each in diagnoses}


@pytest.mark.parametrize("count", [3, pytest.param(10, marks=pytest.mark.full)])
def test_a_rollout_reaches_the_offline_and_the_killed_and_loses_nothing(
    tmp_path, broker, ear, count
):
    base, names = rig.rows("pcp", 240, wells=1), [f"pad{n}" for n in range(count)]
    fed = [Row(name, row.timestamp, row.values) for row in base for name in names]
    thirds = [fed[n * len(fed) // 3 : (n + 1) * len(fed) // 3] for n in range(3)]
    *pieces, last_piece, signature = signed(padded(rig.bundle("pcp", 2), 600_000), 1)
    with contextlib.ExitStack() as stack:
        fleet = []
        for name in names:
            config = f'{TRUST}[[input]]\ntopic = "wells/{name}/telemetry"\nwell = "{name}"'
            gateway = Gateway(tmp_path, broker.url, "pcp", config=config, name=name)
            fleet.append(stack.enter_context(gateway.start(ear)))
        offline, killed, *rest = fleet
        ear.send(map(rig.message, thirds[0]))
        offline.stop()
        offer(broker, [*pieces, signature])
        killed.wait(lambda: outcome(ear, gateway=killed.name).get("state") == "receiving")
        killed.kill()
        ear.send(map(rig.message, thirds[1]))
        offer(broker, [last_piece])
        rest[0].wait(lambda: all(version(ear, each.name) == 2 for each in rest))
        offline.start()
        killed.start()
        killed.wait(lambda: all(version(ear, name) == 2 for name in names))
        ear.send(map(rig.message, thirds[2]))
        wanted = answers(rig.expected(rig.model("pcp"), fed).values())
        killed.wait(lambda: wanted <= answers(ear["diagnosis"]))
    assert answers(ear["diagnosis"]) == wanted
    assert {d["well"]: d["version"] for d in ear["diagnosis"]} == dict.fromkeys(names, 2)


def forged(messages, **changes):
    *pieces, (topic, payload) = messages
    signature = json.loads(payload)
    signature["release"] = json.dumps(json.loads(signature["release"]) | changes)
    return [*pieces, (topic, json.dumps(signature).encode())]


def test_bad_releases_are_refused_while_the_old_model_runs(tmp_path, broker, ear):
    old, good, new = (rig.bundle("pcp", n) for n in (2, 3, 4))
    content = new.to_bytes()
    wrong = [msgspec.structs.replace(p, answer=p.answer[::-1].copy()) for p in new.probes]
    escaping = msgspec.structs.replace(new.manifest, name="../../escaped")
    (piece, body), signature = signed(content[:1000], 8)
    refusals = [
        ("signature", signed(content, 3, key=envelope.generate_key()[0])),
        ("not a signed offer", [(signature[0], content)]),
        ("replay", signed(old.to_bytes(), 1)),
        ("signature", forged(signed(old.to_bytes(), 1), number=9)),
        ("malformed", [escaping_offer()]),
        ("damaged", signed(content[: len(content) // 2], 4)),
        ("max_bytes", signed(content + bytes(4_000_000), 5)),
        ("cannot name", signed(msgspec.structs.replace(new, manifest=escaping).to_bytes(), 6)),
        ("differ", signed(msgspec.structs.replace(new, probes=wrong).to_bytes(), 7)),
        ("altered", [(piece, b"!" + body[1:]), signature]),
        ("named esp", signed(rig.bundle("esp").to_bytes(), 9)),
    ]
    fed = rig.rows("pcp", 20 * len(refusals), wells=1)
    with Gateway(tmp_path, broker.url, "pcp", config=TRUST).start(ear) as gateway:
        offer(broker, signed(good.to_bytes(), 2))
        gateway.wait(lambda: version(ear) == 3)
        for n, (why, messages) in enumerate(refusals):
            ear.send(map(rig.message, fed[20 * n :][:20]))
            offer(broker, messages)
            gateway.wait(lambda why=why: why in json.dumps(ear.status()["releases"]))
            assert version(ear) == 3
        ear.wait_for_all(rig.expected(rig.model("pcp", 3), fed))
        gateway.kill()
        (gateway.state / "state.db").write_bytes(b"damaged" * 1000)
        (gateway.state / "state.db-wal").unlink()
        offer(broker, signed(old.to_bytes(), 1))
        gateway.start(ear)
        gateway.wait(lambda: "replay" in outcome(ear, "untrusted").get("detail", ""))
        assert version(ear) == 3
    assert not list(tmp_path.parent.rglob("*escaped*"))


def escaping_offer():
    return signed(b"", 3)[-1][0], signed(b"", 3, name="../../escaped")[-1][1]


def test_with_no_key_nothing_is_accepted(tmp_path, broker, ear):
    offer(broker, signed(rig.bundle("esp", 2).to_bytes(), 1, name="esp"))
    with Gateway(tmp_path, broker.url, "esp").start(ear) as gateway:
        ear.send(map(rig.message, rig.rows("esp", 1)))
        gateway.wait(lambda: ear.count("rows") == 6)
        assert (version(ear, name="esp"), ear.status()["releases"]) == (1, {})


def test_a_bare_gateway_is_given_a_model_settings_history_and_a_shadow(tmp_path, broker, ear):
    fed = rig.rows("pcp", 120, wells=2)
    served, past, live = fed[0].well, fed[:200], fed[200:]
    table = json.dumps({fed[1].well: {"models": []}}).encode()
    with Gateway(tmp_path, broker.url, config=TRUST).start(ear) as gateway:
        offer(broker, signed(history.pack(past), 1, "history", "history"))
        gateway.wait(lambda: outcome(ear, "history/history").get("state") == "installed")
        offer(broker, signed(table, 1, "wells", "wells") + signed(rig.bundle("pcp").to_bytes(), 1))
        gateway.wait(lambda: version(ear) == 1 and outcome(ear, "wells/wells"))
        offer(broker, signed(rig.bundle("pcp", 2).to_bytes(), 1, "shadow"))
        gateway.wait(lambda: ear.status()["models"]["pcp"]["shadow"])
        ear.send(map(rig.message, live))
        before = rig.expected(rig.model("pcp"), past)
        wanted = rig.expected(rig.model("pcp"), [row for row in fed if row.well == served])
        wanted = {key: each for key, each in wanted.items() if key not in before}
        assert wanted
        ear.wait_for_all(wanted)
        shadow = {"version": 2, "compared": len(wanted), "agreement": 1.0}
        gateway.wait(lambda: ear.status()["models"]["pcp"]["shadow"] == shadow)


@pytest.mark.full
def test_memory_is_flat_over_fifty_swaps(tmp_path, broker, ear):
    fed, sizes = rig.rows("pcp", 600), []
    with Gateway(tmp_path, broker.url, "pcp", config=TRUST).start(ear) as gateway:
        for n in range(60):
            ear.send(map(rig.message, fed[60 * n :][:60]))
            window = ("8h", "12h")[n // 2 % 2]  # Every other swap rebuilds the windows.
            offer(broker, signed(padded(rig.bundle("pcp", n + 2, window), 1_000_000), n + 1))
            gateway.wait(lambda n=n: version(ear) == n + 2)
            sizes.append(gateway.mebibytes())
    print(f"resident MiB after swaps 10, 35 and 60: {sizes[9]:.1f} {sizes[34]:.1f} {sizes[59]:.1f}")
    # Keeping the old models would cost over 50 MiB.
    assert max(sizes[-10:]) < max(sizes[:10]) + 5
