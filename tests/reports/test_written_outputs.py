"""`check`, `evaluate` and `diagnose`, from the file that goes in to the file that comes out."""

import csv
import json
import re
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from liftwatch.deploy import api
from liftwatch.deploy.reports.validation import write_training_report
from liftwatch.edge_runtime.gateway.alarms import alarms_of, policy_of
from liftwatch.edge_runtime.tasks import TASKS

MARKUP = '<img src=x onerror="document.title=1"></svg>{{7*7}}'
FORMULA = '=HYPERLINK("x")'


def saved(rows, path):
    rows.write_parquet(path)
    return path


def table(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def as_a_spreadsheet_saves_it(rows, path):
    """A title, capitals, columns reversed, semicolons, decimal commas, day-first dates, UTF-16."""
    lists = pl.selectors.list().cast(pl.List(pl.String)).list.join(" ").str.replace_all(r"\.", ",")
    rows = rows.with_columns(lists).select(reversed(rows.columns))
    rows = rows.rename(lambda name: name.upper().replace("_", " "))
    text = rows.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S")
    path.write_text("Monthly export\n\n" + text + ";;;\n", "utf-16", newline="\r\n")
    return path


@pytest.mark.parametrize("task", TASKS)
def test_a_messy_file_gives_the_clean_files_diagnoses(trained, tmp_path, task):
    rows, _, bundle = trained(task)
    rows = rows.head(400 if task == "scada" else 12)
    clean = api.diagnose(bundle, rows)
    assert any(found.status != "bad_data" for found in clean)
    assert api.diagnose(bundle, as_a_spreadsheet_saves_it(rows, tmp_path / "a.csv")) == clean


def test_column_order_does_not_change_a_model(trained):
    rows, run, _ = trained("records")
    again = api.train("records", rows.select(reversed(rows.columns)), model="linear", folds=2)
    assert again.bundle.graph == api.Run.load(run).bundle.graph


@pytest.mark.parametrize("task", TASKS)
def test_every_task_gets_its_pages(trained, cli, tmp_path, task):
    rows, run, bundle = trained(task)
    data = saved(rows, tmp_path / "rows.parquet")
    assert "The model learned from" in cli("evaluate", run, data, "--out", tmp_path / "a.html")
    cli("diagnose", bundle, data, "--out", tmp_path / "b.html")
    scores, wells = ((tmp_path / name).read_text("utf-8") for name in ("a.html", "b.html"))
    for heading in ["Score", "By well", "Worst mistakes", "Gateway cost", "alibration"]:
        assert f"{heading}</h2>" in scores
    assert all(well in wells for well in rows["well"].unique())
    assert re.search(r'<path class="c\d" d="M\d', wells)
    assert "simulated data" in scores and "simulated data" in wells


def test_the_ranking_agrees_with_the_gateways_alarms(trained, cli, tmp_path):
    rows, _, bundle = trained("scada")
    short = rows.head(3).with_columns(well=pl.lit("new"))
    calm = rows.filter(pl.col("label").eq("normal").all().over("well"))
    early = calm.filter(well=calm["well"][0]).with_columns(
        pl.col("timestamp") - timedelta(days=30), well=pl.lit("silent")
    )
    data = saved(pl.concat([rows, short, early]), tmp_path / "rows.parquet")
    said = cli("diagnose", bundle, data, "--ranking", tmp_path / "rank.csv")
    assert "Too few rows for a diagnosis: 'new'" in said
    model, ranking = api.load(bundle), table(tmp_path / "rank.csv")
    last = {a.well: a for a in alarms_of(api.diagnose(model, data), policy_of(model.manifest))}
    raised = {(well, a.label, a.since) for well, a in last.items() if a.state == "raised"}
    assert raised
    assert {(r["well"], r["finding"], r["since"]) for r in ranking[: len(raised)]} == raised
    states = {row["well"]: row["state"] for row in ranking}
    assert states["new"] == "unknown" and states["silent"] != "ok"


def test_csv_and_json_lines_hold_the_same_answers(trained, cli, tmp_path):
    rows, _, bundle = trained("records")
    data = saved(rows.head(30), tmp_path / "rows.parquet")
    for name in ["a.csv", "a.jsonl"]:
        cli("diagnose", bundle, data, "--out", tmp_path / name)
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert len(lines) == 30
    for row, line in zip(table(tmp_path / "a.csv"), lines, strict=True):
        assert (row["id"], row["label"]) == (line["id"], line.get("label", ""))
        for name, probability in line.get("probabilities", {}).items():
            assert float(row[f"p_{name}"]) == probability


def test_a_users_text_stays_text(trained, cli, tmp_path):
    rows = trained("records")[0]
    wells, sensor = rows["well"].unique().sort(), rows.select(pl.selectors.float()).columns[0]
    fault = rows.filter(pl.col("label") != "normal")["label"][0]
    rows = rows.rename({sensor: MARKUP}).with_columns(
        pl.col("well").replace({wells[0]: MARKUP, wells[1]: FORMULA}),
        pl.col("label").replace(fault, "@" + MARKUP),
    )
    data, bundle = saved(rows, tmp_path / "rows.parquet"), tmp_path / "a.lwb"
    run = api.train("records", rows, model="linear", folds=2)
    write_training_report(tmp_path / "run.html", run, rows)
    api.export(run, bundle)
    cli("diagnose", bundle, data, "--out", tmp_path / "a.csv", "--ranking", tmp_path / "b.csv")
    cli("diagnose", bundle, data, "--out", tmp_path / "wells.html")
    for name in ["a.csv", "b.csv"]:
        cells = {cell for row in table(tmp_path / name) for cell in row.values()}
        assert "'" + FORMULA in cells
        assert not any(cell.startswith(("=", "@")) for cell in cells)
    if not Path("/usr/bin/chromium").exists():
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        pages = [(tmp_path / name).as_uri() for name in ["run.html", "wells.html"]]
        for address in pages:
            page.goto(address)
            assert MARKUP in page.inner_text("body")
            assert page.locator("img, script").count() == 0
        assert asked == pages


def test_a_failed_command_loses_nothing(trained, cli, tmp_path):
    rows, _, bundle = trained("scada")
    data, out = tmp_path / "rows.csv", tmp_path / "old.jsonl"
    rows.head(5).write_csv(data)
    out.write_text("yesterday's")
    with pytest.raises(api.InputError, match="among the files to read"):
        cli("diagnose", bundle, data, "--out", data)
    with pytest.raises(api.InputError, match=r"end the name in \.jsonl"):
        cli("diagnose", bundle, data, "--out", tmp_path / "a.pdf")
    with pytest.raises(api.InputError, match=r"rows enough.*window 48h"):
        cli("diagnose", bundle, data, "--out", out)
    assert out.read_text() == "yesterday's"
    assert sorted(tmp_path.iterdir()) == [out, data]


def test_check_finds_the_gap_the_frozen_gauge_and_the_text(cli, tmp_path):
    lines = ["Well Name,Date,amps,psi,remark,label"]
    for hour in [*range(60), *range(72, 200)]:
        time = f"2026-01-{1 + hour // 24:02} {hour % 24:02}:00"
        psi = "Bad" if hour == 3 else 32 if hour >= 150 else 100 + hour % 7
        lines.append(f"W1,{time},{20 + hour % 5},{psi},fine,{'leak' if hour > 170 else 'normal'}")
    (tmp_path / "a.csv").write_text("\n".join(lines))
    said = " ".join(cli("check", "scada", tmp_path / "a.csv", "--window", "12h").split())
    for fact in [
        "Read 188 rows of 1 well",
        "1 cell of text in 'psi' read as missing (first in row 5; such as 'Bad')",
        "1, up to 13 h",
        "leak 29 1",
        "W1 psi 32 50 2026-01-07 06:00",
        "'remark' is not an input",
    ]:
        assert fact in said
