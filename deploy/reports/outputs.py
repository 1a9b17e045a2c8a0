"""Diagnoses as JSON Lines, CSV or HTML, and the ranking as CSV."""

import csv
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec

from liftwatch.deploy.reports.page import replacing
from liftwatch.deploy.reports.ranking import History, Standing
from liftwatch.deploy.reports.wells import write_wells_report
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.diagnosis import Diagnosis
from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.sampler import Sample
from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.sheet import listed
from liftwatch.training.reading.table import Table

Found = Iterable[tuple[int, Sample, Diagnosis]]
_COLUMNS = ["id", "well", "case", "timestamp", "model", "version", "status"]


def check_output(
    path: Path | None, formats: list[str], files: Sequence[Path], reading: ReadOptions
) -> None:
    """Call it before any long work."""
    if path is None:
        return
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: end the name in {' or '.join(formats)}")
    sources = [file.resolve() for file in [*files, *map(Path, filter(None, [reading.labels]))]]
    if path.suffix.lower() != ".html" and any(map(path.resolve().is_relative_to, sources)):
        raise InputError(f"{path} is, or would be, among the files to read; write it elsewhere")


def rows_done(show: Callable[[str], None], total: int) -> Callable[[int], None]:
    return lambda done: show(f"{done:,} of {total:,} rows ({done / total:.0%})")


def write_diagnoses(
    found: Found, manifest: Manifest, table: Table, out: Path | None, ranking: Path | None = None
) -> list[str]:
    """With no `out`, JSON lines go to standard output. Returns notes on the wells left over."""
    suffix, history = out.suffix.lower() if out else "", History(manifest)
    ranked, unseen = ranking or suffix == ".html", set(table.frame["well"].unique())

    def diagnoses() -> Iterator[Diagnosis]:
        diagnosis = None
        for row, sample, diagnosis in found:
            unseen.discard(sample.well)
            if ranked:
                history.add(row, sample, diagnosis)
            yield diagnosis
        if diagnosis is None:
            settings = manifest.spec().describe().splitlines()[-1]
            raise InputError(f"no well has rows enough for a diagnosis; export more. {settings}")

    if out is None:
        _write_json(sys.stdout.buffer, diagnoses())
    elif suffix == ".csv":
        _write_csv(out, _diagnosis_rows(diagnoses(), manifest))
    elif suffix == ".html":
        deque(diagnoses(), maxlen=0)
    else:
        with replacing(out) as partial, partial.open("wb") as stream:
            _write_json(stream, diagnoses())
    standings = history.ranking(table.frame["well"]) if ranked else []
    if ranking:
        _write_csv(ranking, _ranking_rows(standings, manifest))
    if out and suffix == ".html":
        write_wells_report(out, manifest, standings, history.answers, table.frame, table.notes)
    return [f"Too few rows for a diagnosis: {listed(sorted(unseen), 20)}."] if unseen else []


def _write_json(stream: IO[bytes], diagnoses: Iterable[Diagnosis]) -> None:
    stream.writelines(msgspec.json.encode(diagnosis) + b"\n" for diagnosis in diagnoses)
    stream.flush()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe stops it (OWASP)."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Text is quoted, or a spreadsheet that splits at semicolons would find a formula inside it."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _diagnosis_rows(diagnoses: Iterable[Diagnosis], manifest: Manifest) -> Iterator[list[Any]]:
    classes = manifest.classes
    answer = ["label", *(f"p_{c}" for c in classes)] if classes else ["estimate", "low", "high"]
    yield [*_COLUMNS, *answer, "reason", "missing", "evidence", "details", "simulated"]
    for d in diagnoses:
        cells: list[Any] = [d.estimate, *(d.interval or (None, None))]
        if classes:
            cells = [d.label, *((d.probabilities or {}).get(name) for name in classes)]
        numbers = {name: x for name, x in d.details.items() if isinstance(x, int | float | str)}
        yield [
            *(getattr(d, column) for column in _COLUMNS),
            *cells,
            d.reason,
            ", ".join(d.missing),
            "; ".join(each.name for each in d.evidence),
            ", ".join(f"{name} {value}" for name, value in numbers.items()),
            str(d.simulated).lower(),
        ]


def _ranking_rows(standings: list[Standing], manifest: Manifest) -> Iterator[list[Any]]:
    measure = "risk" if manifest.classes else "estimate"
    yield ["rank", "well", "state", "finding", measure, "since", "latest", "reason", "evidence"]
    for rank, s in enumerate(standings, 1):
        risk = None if s.risk is None else round(s.risk, 4)
        times = s.since, s.latest and s.latest.timestamp
        yield [rank, s.well, s.urgency, s.finding, risk, *times, s.reason, "; ".join(s.evidence)]
