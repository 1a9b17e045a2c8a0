"""The report of `train` and `evaluate`: whether to trust the model, and where not to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from liftwatch.deploy.reports import charts
from liftwatch.deploy.reports.alarms import AlarmScores, alarm_scores
from liftwatch.deploy.reports.mistakes import worst_mistakes
from liftwatch.deploy.reports.page import Cell, Grid, Section, score, span, write_page
from liftwatch.edge_runtime.bundle import Bundle, Manifest
from liftwatch.export.packaging import gateway_cost
from liftwatch.export.run import Run
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.provenance import trained_on
from liftwatch.training.reading.sheet import listed

_MOST_ROWS = 500


def write_training_report(path: Path, run: Run, frame: pl.DataFrame) -> None:
    """`frame` is the table that the run learned from."""
    manifest, summary = run.bundle.manifest, run.summary
    group, folds = manifest.validation["group"], manifest.validation["folds"]
    setting = f"Each {group} is scored by a model that had not seen it, in {folds} folds."
    sections = [
        _score(run.outcomes, setting, summary.baseline),
        *_details(run.outcomes, frame, manifest),
        _cost(summary.cost, summary.candidates),
    ]
    write_page(path, "Training report", manifest, sections, summary.notes)


def write_evaluation_report(
    path: Path, bundle: Bundle, outcomes: Outcomes, frame: pl.DataFrame, notes: Sequence[str] = ()
) -> None:
    setting = " ".join(cautions(outcomes, bundle.manifest)) or "None is named as in training."
    sections = [
        _score(outcomes, setting, {}),
        *_details(outcomes, frame, bundle.manifest),
        _cost(gateway_cost(bundle)._asdict(), []),
    ]
    write_page(path, "Evaluation report", bundle.manifest, sections, notes)


def cautions(outcomes: Outcomes, manifest: Manifest) -> list[str]:
    """Why the scores of `evaluate` may mislead."""
    found = []
    if seen := trained_on(manifest.data, outcomes.frame["well"].unique().sort()):
        found.append(f"The model learned from {listed(seen)}: expect lower scores on new wells.")
    if outcomes.classes and (new := set(outcomes.frame["truth"]) - set(outcomes.classes)):
        found.append(f"The model has no class {listed(sorted(new))}: those samples count as wrong.")
    return found


def _details(outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest) -> list[Section]:
    alarms = alarm_scores(outcomes, frame, manifest)
    sections = [_alarms(alarms)] if alarms else []
    if outcomes.classes:
        sections += [_confusion(outcomes), _classes(outcomes), _calibration(outcomes)]
    else:
        sections.append(_estimates(outcomes))
    return [*sections, _wells(outcomes), worst_mistakes(outcomes, frame, manifest)]


def _constant(outcomes: Outcomes) -> Outcomes:
    """The answers of no model at all: always healthy, or always the median."""
    if outcomes.classes:
        answer = np.array([name == outcomes.healthy for name in outcomes.classes], float)
    else:
        answer = np.quantile(outcomes.frame["truth"].to_numpy(), [0.05, 0.5, 0.95])
    return replace(outcomes, answers=np.tile(answer, (len(outcomes.frame), 1)))


def _score(outcomes: Outcomes, setting: str, forest: dict[str, float]) -> Section:
    scores = outcomes.scores()
    measure, name = ("macro_f1", "macro-F1") if outcomes.classes else ("mae", "mean absolute error")
    always = repr(outcomes.healthy) if outcomes.classes else "the median"
    rivals = [(scores, f"{name} of this model")]
    rivals += [(forest, "a plain forest on the same folds")] if forest else []
    rivals.append((_constant(outcomes).scores(), f"always answering {always}"))
    form = ".3f" if outcomes.classes else ".3g"
    figures = [(score(each[measure], form).text or "none", text) for each, text in rivals]
    if outcomes.classes:
        faults = outcomes.frame["truth"].to_numpy() != outcomes.healthy
        trusted = (outcomes.frame["status"] == "ok").to_numpy()
        passed = (faults & trusted & (outcomes.labels == outcomes.healthy)).sum()
        meaning = f"of {faults.sum():,} faulty samples passed as healthy with status ok"
        figures.append((f"{passed:,}", meaning))
    else:
        figures.append((f"{scores['coverage']:.0%}", "of true values lie in the 90% interval"))
    statuses = outcomes.frame["status"].value_counts(sort=True).rows()
    text = (
        f"{scores['samples']:,} samples of {outcomes.frame['well'].n_unique():,} wells "
        f"({', '.join(f'{count:,} {status}' for status, count in statuses)}). {setting}"
    )
    return Section("Score", text, figures)


def _alarms(alarms: AlarmScores) -> Section:
    events, caught = alarms.events, alarms.caught
    ahead = (caught["end"] - caught["raised"]).to_numpy()
    months, false = alarms.healthy_months, alarms.false_alarms
    figures = [
        (f"{len(caught):,} of {len(events):,}", "events caught by an alarm"),
        (span(float(np.median(ahead))) if len(ahead) else "none", "median warning time"),
        (
            f"{false / months:.3g}" if months else "unknown",
            f"false alarms per well-month: {false:,} in {months:.3g} healthy well-months",
        ),
        (f"{alarms.healthy_in_alarm:.1%}", "of healthy samples had the alarm up"),
    ]
    text = (
        "The answers went through the gateway's default alarm rules. An event is an unbroken run "
        "of one fault's label. Warning time runs from the alarm to the event's end."
    )
    if months and not false:  # The rule of three: a 95% limit for an event that was never seen.
        text += f" With no false alarm seen, the rate may still be {3 / months:.2g} a well-month."
    missed_first = events.sort(pl.col("raised").is_not_null(), maintain_order=True)
    rows = [_event(**event) for event in missed_first.head(_MOST_ROWS).iter_rows(named=True)]
    headings = ["Well", "Fault", "Start", "Length", "Result", "Alarm after", "Warning time"]
    return Section("Alarms", text, figures, Grid(headings, rows))


def _event(
    well: str, fault: str, start: int, end: int, warned: int | None, raised: int | None, named: bool
) -> list[object]:
    head = [well, fault, charts.moment(start), span(end - start)]
    if raised is None:
        return [*head, Cell("early warning only" if warned else "missed", "wrong", 0.5), "", ""]
    result = "caught" if named else "caught as another fault"
    return [*head, result, span(max(raised - start, 0)), span(max(end - raised, 0))]


def _confusion(outcomes: Outcomes) -> Section:
    truth, labels = outcomes.frame["truth"].to_numpy().astype(str), outcomes.labels
    answers = outcomes.classes + [""] * bool((labels == "").any())
    rows = []
    for name in np.unique(truth).tolist():
        counts = [int((labels[truth == name] == answer).sum()) for answer in answers]
        cells = [
            Cell(f"{n:,}", f"number {'right' if answer == name else 'wrong'}", n / sum(counts))
            for answer, n in zip(answers, counts, strict=True)
        ]
        rows.append([name, *cells])
    grid = Grid(["", *(answer or "(bad data)" for answer in answers)], rows)
    text = "A row is the true class, a column the answer. Shading is the share of the row."
    return Section("Confusion matrix", text, grid=grid)


def _classes(outcomes: Outcomes) -> Section:
    truth, labels = outcomes.frame["truth"], outcomes.labels
    rows = []
    for name, each in outcomes.scores()["classes"].items():
        given = int((labels == name).sum())
        precision = each["recall"] * each["samples"] / given if given else None
        wells = outcomes.frame["well"].filter(truth == name).n_unique()
        measures = (score(value) for value in (each["recall"], precision, each["f1"]))
        rows.append([name, each["samples"], wells, *measures])
    grid = Grid(["Class", "Samples", "Wells", "Recall", "Precision", "F1"], rows)
    return Section(
        "By class", "A class seen in only a few wells has an uncertain score.", grid=grid
    )


def _calibration(outcomes: Outcomes) -> Section:
    answered = outcomes.answered
    right = (outcomes.frame["truth"].to_numpy() == outcomes.labels)[answered]
    bins = (
        pl.DataFrame({"said": outcomes.answers[answered].max(1), "right": right})
        .group_by(bin=(pl.col("said") * 10).floor().clip(0, 9))
        .agg(pl.len(), pl.mean("said", "right"))
        .sort("bin")
    )
    said, hit = bins["said"].to_numpy(), bins["right"].to_numpy()
    chart = charts.agreement("share right (up) against probability given", said, hit, (0, 1))
    rows = [[score(p, ".2f"), score(share, ".2f"), n] for _, n, p, share in bins.rows()]
    text = (
        "Answers given with probability 0.8 should be right 8 times in 10. The mean gap is "
        f"{outcomes.scores()['calibration_error']:.3f}."
    )
    grid = Grid(["Probability given", "Share right", "Samples"], rows)
    return Section("Calibration", text, grid=grid, charts=[chart])


def _estimates(outcomes: Outcomes) -> Section:
    scores, truth = outcomes.scores(), outcomes.frame["truth"].to_numpy().astype(float)
    chart = charts.agreement("estimate (up) against true value", truth, outcomes.answers[:, 1])
    names = {"r2": "R²", "width": "mean width of the interval", "pinball": "pinball loss"}
    figures = [(f"{scores[key]:.3g}", name) for key, name in names.items() if key in scores]
    return Section("Estimates and calibration", figures=figures, charts=[chart])


def _wells(outcomes: Outcomes) -> Section:
    truth, answers = pl.col("truth"), outcomes.answers
    if outcomes.classes:
        samples = outcomes.frame.with_columns(label=outcomes.labels)
        label, healthy = pl.col("label"), outcomes.healthy
        measures = {
            "Share wrong": (label != truth).mean(),
            "Faults called healthy": ((truth != healthy) & (label == healthy)).sum(),
            "Healthy called faulty": ((truth == healthy) & ~label.is_in([healthy, ""])).sum(),
        }
    else:
        columns = dict(zip(["low", "estimate", "high"], answers.T, strict=True))
        samples = outcomes.frame.with_columns(**columns).fill_nan(None)
        measures = {
            "Mean absolute error": (pl.col("estimate") - truth).abs().mean(),
            "Bias": (pl.col("estimate") - truth).mean(),
            "Coverage": truth.is_between("low", "high").fill_null(False).mean(),
        }
    measures |= {name: (pl.col("status") == name).sum() for name in ("unsure", "bad_data")}
    wells = samples.group_by(Well="well").agg(Samples=pl.len(), **measures)
    wells = wells.sort(next(iter(measures)), "Well", descending=[True, False])
    rows = [
        [score(x) if isinstance(x, float) else x for x in row]
        for row in wells.head(_MOST_ROWS).rows()
    ]
    text = (
        "Worst first." if len(rows) == len(wells) else f"The worst {len(rows)} of {len(wells):,}."
    )
    return Section("By well", text, grid=Grid(wells.columns, rows))


def _cost(cost: dict[str, float], candidates: list[dict[str, object]]) -> Section:
    figures = [
        (f"{cost['ms']:.2g} ms", "a diagnosis, on one core of the machine that wrote this"),
        (f"{cost['megabytes']:.2g} MB", "bundle"),
    ]
    columns = ["model", "score", "seconds", "ms", "megabytes"]
    rows = [
        [*(line.get(column) for column in columns), "kept" if line["kept"] else line["note"]]
        for line in candidates
    ]
    grid = Grid(["Model tried", "Score", "Training seconds", "Gateway ms", "MB", ""], rows)
    return Section("Gateway cost", figures=figures, grid=grid if len(rows) > 1 else None)
