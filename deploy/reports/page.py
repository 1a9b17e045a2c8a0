"""The parts of a report, and the one template that renders them with all text escaped."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from liftwatch.deploy.reports.charts import Chart, number
from liftwatch.edge_runtime.bundle import Manifest


@dataclass
class Cell:
    text: str
    style: str = ""
    shade: float = 0.0
    link: str = ""


@dataclass
class Grid:
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass
class Section:
    """Shown in the order of these fields. `strips` are full width, `charts` side by side."""

    title: str
    text: str = ""
    figures: list[tuple[str, str]] = field(default_factory=list)  # a value and what it is
    grid: Grid | None = None
    strips: list[Chart] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    items: Sequence[str] = ()
    parts: list["Section"] = field(default_factory=list)
    anchor: str = ""


def span(millis: float) -> str:
    for name, size in [("days", 86_400_000), ("h", 3_600_000), ("min", 60_000)]:
        if millis >= 2 * size:
            return f"{millis / size:,.1f} {name}".replace(".0 ", " ")
    return f"{millis / 1000:.3g} s"


def as_cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    if isinstance(value, int | float):
        return Cell(f"{value:,}" if isinstance(value, int) else number(value), "number")
    return Cell("" if value is None else str(value))


def score(value: float | None, form: str = ".3f") -> Cell:
    return Cell("" if value is None else format(value, form), "number")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only when it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_page(
    path: Path, title: str, manifest: Manifest, sections: list[Section], notes: Sequence[str]
) -> None:
    if notes:
        sections = [*sections, Section("What was left out or changed", items=notes)]
    files = resources.files(__package__)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string((files / "page.html").read_text("utf-8")).render(
        title=title,
        manifest=manifest,
        sections=sections,
        as_cell=as_cell,
        style=(files / "page.css").read_text("utf-8"),
    )
    with replacing(path) as partial:
        partial.write_text(page, "utf-8")
