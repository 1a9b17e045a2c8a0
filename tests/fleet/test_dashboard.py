import contextlib
import http.client
import json
import shutil
import subprocess
import sys
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from liftwatch.deploy.dashboard.board import Board
from liftwatch.deploy.dashboard.server import start_dashboard
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import to_iso
from tests.mosquitto import Mosquitto, wait_for

T0 = 1_700_000_000_000
HTML = "<img src=x onerror=\"document.title='run'\">&#"


def diagnosis(well, hour=0, leak=0.1, **fields):
    return {
        "id": f"{well}{hour}{leak}",
        "well": well,
        "timestamp": to_iso(T0 + hour * 3_600_000),
        "model": "pcp",
        "version": 3,
        "status": "ok",
        "label": "leak" if leak > 0.5 else "normal",
        "probabilities": {"normal": 1 - leak, "leak": leak},
    } | fields


def alarm(well, state, label="leak"):
    time = to_iso(T0)
    return {
        "well": well,
        "model": "pcp",
        "state": state,
        "label": label,
        "since": time,
        "timestamp": time,
    }


def board_of(*messages):
    board = Board()
    for message in messages:
        board.feed(message if isinstance(message, bytes) else json.dumps(message).encode(), T0)
    return board


def states(board):
    return [(line.well, line.state) for line in board.overview("", "", 100)["wells"]]


def test_wells_are_ordered_by_urgency():
    blank = {"label": None, "probabilities": None}
    board = board_of(
        diagnosis("a"),
        alarm("a", "cleared"),
        diagnosis("b", status="stopped", **blank),
        diagnosis("c", status="unsure"),
        diagnosis("d", status="bad_data", **blank),
        diagnosis("e"),
        {"well": "e", "silent": True},
        diagnosis("f", leak=0.6),
        diagnosis("g", leak=0.9),
        alarm("h", "warning"),
        alarm("i", "raised"),
        diagnosis("i", status="stopped", **blank),
    )
    order = [
        "alarm",
        "warning",
        "fault",
        "fault",
        "unwatched",
        "unwatched",
        "unsure",
        "stopped",
        "normal",
    ]
    assert states(board) == list(zip("ihgfdecba", order, strict=True))


def test_the_healthy_class_is_the_one_that_the_gateway_names():
    model = {"version": 1, "task": "scada", "provider": "cpu", "healthy": "leak"}
    board = board_of(diagnosis("a", leak=0.9))
    assert states(board) == [("a", "fault")]
    board.feed(json.dumps({"online": True, "gateway": "g", "models": {"pcp": model}}).encode(), T0)
    assert states(board) == [("a", "normal")]


def test_repeats_backfill_and_a_wrong_clock_do_not_hide_the_present():
    now = diagnosis("a", 0, 0.9)
    board = board_of(
        diagnosis("a", 600_000), now, now, *(diagnosis("a", -h) for h in range(1, 300))
    )
    assert states(board) == [("a", "fault")]
    times = [point.time for point in board.detail("a")["models"][0]["points"]]
    assert times == [T0 - hour * 3_600_000 for hour in reversed(range(200))]


def test_other_messages_are_counted_and_ignored():
    junk = [b"\xff", b"[" * 9999, {"load": 1}, {"id": 1}, diagnosis("a", reason="x" * 40_000)]
    board = board_of(*junk, diagnosis("b", timestamp="soon"))
    assert board.ignored == 6 and not board.wells


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextlib.contextmanager
def showing(broker, messages, **options):
    with start_dashboard(broker.url, **{"port": 0} | options) as dashboard:
        wait_for(lambda: dashboard.link.subscribed)
        client = broker.client()
        for message in [*messages, {"online": True, "gateway": "last"}]:
            client.publish("wells/x/diagnosis/y", message)
        wait_for(lambda: "last" in dashboard.board.gateways)
        yield dashboard, client


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert not faults


def test_a_thousand_wells_can_be_paged_searched_and_followed_live(tmp_path, page):
    wells = [diagnosis(f"W{n:03}") for n in range(1000)]
    with Mosquitto(tmp_path) as broker, showing(broker, wells) as (dashboard, client):
        page.goto(dashboard.url)
        expect(page.locator("#fleet")).to_have_text("1,000 wells, 1 gateway")
        expect(page.locator("#wells li")).to_have_count(100)
        page.click("#more")
        expect(page.locator("#wells li")).to_have_count(300)
        client.publish("wells/W777/alarm/pcp", alarm("W777", "raised"))
        client.publish("liftwatch/pad4/status", {"online": False, "gateway": "pad4"})
        expect(page.locator("#wells .name").first).to_have_text("W777")
        expect(page.locator("#troubles")).to_have_text("Gateway pad4 is offline")
        page.fill("#search", "w99")
        expect(page.locator("#wells li")).to_have_count(10)
        page.fill("#search", "")
        page.click("nav .alarm")
        expect(page.locator("#wells li")).to_have_count(1)
    expect(page.locator("#troubles")).to_contain_text("out of date")


def test_a_well_shows_its_charts_and_its_text_stays_text(tmp_path, page):
    loop = {"position": [0, 1, 1, 0], "load": [1, 2, 4, 3]}
    marked = {"label": HTML, "probabilities": {HTML: 0.9}, "reason": HTML, "missing": [HTML]}
    marked |= {"evidence": [{"name": HTML, "weight": 0.7}], "details": {"card": loop, HTML: HTML}}
    estimate = {"model": HTML, "label": None, "probabilities": None, "estimate": 0.4}
    messages = [
        alarm("first", "raised"),
        diagnosis(HTML, 0),
        diagnosis(HTML, 1, status="stopped", label=None, probabilities=None),
        diagnosis(HTML, 2, **marked),
        diagnosis(HTML, 2, interval=[0.3, 0.5], simulated=True, **estimate),
        {"well": HTML, "silent": False, "dead": [HTML]},
        {"online": False, "gateway": HTML},
    ]
    with Mosquitto(tmp_path) as broker, showing(broker, messages) as (dashboard, _):
        page.goto(dashboard.url)
        expect(page.locator(".facts")).to_have_text("Alarm since 2023-11-14 22:13 UTC")
        page.locator("#wells a").nth(1).click()
        expect(page.locator("h2")).to_have_text(HTML)
        captions = ["Probability", "Surface card", "Evidence", "Estimate and its 90% interval"]
        expect(page.locator("figcaption")).to_have_text(captions)
        expect(page.locator(".evidence")).to_have_text(f"{HTML}70%")
        expect(page.locator(".simulated")).to_have_count(1)
        assert page.locator("path.healthy").get_attribute("d") == "M42.0,22.0h0M850.0,148.0h0"
        assert (page.locator("img").count(), page.title()) == (0, "Liftwatch")


def test_it_is_read_only_private_and_keeps_its_timelines(tmp_path):
    def status(method, path, **headers):
        with contextlib.closing(http.client.HTTPConnection(*dashboard.server_address)) as web:
            web.request(method, path, headers=headers)
            return web.getresponse().status

    state = tmp_path / "dashboard.json"
    with Mosquitto(tmp_path) as broker:
        with showing(broker, [diagnosis("a")], state=state) as (dashboard, client):
            assert dashboard.server_address[0] == "127.0.0.1"
            assert status("GET", "/api/wells?limit=x") == 200
            assert status("GET", "/api/wells", Host="other.example") == 403
            assert status("GET", "/server.py") == 404
            assert status("POST", "/api/wells") == 501
            taken = start_dashboard(broker.url, port=dashboard.server_port)
            with pytest.raises(InputError, match="another --port"):
                taken.__enter__()
        client.publish("wells/a/diagnosis/pcp", diagnosis("a", 1)).wait_for_publish()
        with start_dashboard(broker.url, port=0, state=state) as dashboard:
            wait_for(lambda: len(dashboard.board.wells["a"].models["pcp"].points) == 2)


def test_the_command_reads_its_config_and_saves_on_sigterm(tmp_path):
    def counts():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return json.load(reply)["counts"]

    config, state = tmp_path / "central.toml", tmp_path / "state.json"
    command = [sys.executable, "-m", "liftwatch.deploy", "dashboard", "--port", "0"]
    command += ["--config", config, "--state", state]
    with Mosquitto(tmp_path) as broker:
        config.write_text(f'broker = "{broker.url}"\n')
        broker.client().publish("wells/a/alarm/pcp", alarm("a", "raised"), retain=True)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().split()[-1] + "api/wells"
                wait_for(lambda: counts()["alarm"])
            finally:
                process.terminate()
    assert process.returncode == 0 and list(json.loads(state.read_text())["wells"]) == ["a"]
