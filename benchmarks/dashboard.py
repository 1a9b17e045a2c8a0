"""The dashboard with many wells: `python -m benchmarks.dashboard`. It needs Chromium, not data."""

import shutil
import statistics
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from playwright.sync_api import Browser, sync_playwright

from benchmarks.common import cpu_ms, print_table
from liftwatch.deploy.dashboard.board import Board
from liftwatch.deploy.dashboard.server import start_dashboard
from liftwatch.deploy.demo.broker import embedded_broker
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.rows import to_iso

_START, _HOUR, _POINTS = 1_700_000_000_000, 3_600_000, 200


def _fill(board: Board, wells: int) -> float:
    """Gives each well a full timeline. Returns the CPU microseconds for one diagnosis."""
    shares = {"normal": 0.2, "tubing_leak": 0.7, "pump_fault": 0.1}
    spent = 0.0
    for hour in range(_POINTS):
        at = to_iso(_START + hour * _HOUR)
        found = (
            Diagnosis(at, f"W{n}", at, "pcp", 1, "ok", "tubing_leak", shares) for n in range(wells)
        )
        payloads = list(map(msgspec.json.encode, found))
        began = time.process_time()
        for payload in payloads:
            board.feed(payload, _START + _POINTS * _HOUR)
        spent += time.process_time() - began
    return 1e6 * spent / wells / _POINTS


def _load_ms(browser: Browser, url: str) -> float:
    """CPU time of the page's main thread until the list and the first well are drawn."""
    with browser.new_page() as page:
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(url)
        page.wait_for_selector("article")
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
    return 1000 * float(metrics["TaskDuration"])


def _rows(browser: Browser, broker: str) -> Iterator[list[Any]]:
    for wells in (10, 1000):
        with start_dashboard(broker, port=0) as dashboard:
            feed = _fill(dashboard.board, wells)
            refresh = cpu_ms(lambda: dashboard.answer("/api/wells", {}))
            load = statistics.median(_load_ms(browser, dashboard.url) for _ in range(5))
        yield [f"{wells:,}", feed, refresh, load]


if __name__ == "__main__":
    with embedded_broker() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        headings = ["wells", "CPU µs a diagnosis", "CPU ms a refresh", "browser CPU ms to draw"]
        print_table(headings, _rows(browser, url))
