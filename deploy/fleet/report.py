"""The fleet as text. Gateways write these words, so control characters are removed."""

from collections.abc import Iterable, Iterator, Sequence

from liftwatch.deploy import console
from liftwatch.deploy.fleet.rollout import Progress
from liftwatch.edge_runtime.gateway.status import ModelStatus, Status


def print_progress(progress: Sequence[Progress]) -> None:
    if progress:
        _print_rows(["gateway", "state", "detail"], progress)
    else:
        console.print_notes(
            ["no gateway of that target has reported yet; the release waits for one"]
        )


def _print_rows(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    console.print_table(headings, ([_printable(str(cell)) for cell in row] for row in rows))


def print_fleet(statuses: Sequence[Status]) -> None:
    headings = ["gateway", "state", "wells", "backlog", "model", "drift", "shadow"]
    _print_rows(headings, (row for status in statuses for row in _rows(status)))
    for status in statuses:
        for subject, text in _troubles(status):
            console.out.print(_printable(f"{status.gateway}: {subject}: {text}"))


def _rows(status: Status) -> Iterator[list[object]]:
    head: list[object] = [status.gateway, "offline", "", ""]
    if status.online:
        head[1:] = "online", status.wells, status.backlog
    for cells in [_model(*item) for item in status.models.items()] or [["", "", ""]]:
        yield [*head, *cells]
        head = [""] * len(head)


def _model(name: str, model: ModelStatus) -> list[str]:
    furthest = max(model.drift.items(), key=lambda item: abs(item[1]), default=None)
    drift = "" if furthest is None else f"{furthest[0]} {furthest[1]:+.1f}"
    trial = ""
    if shadow := model.shadow:
        share = "" if shadow.agreement is None else f" agrees {shadow.agreement:.0%}"
        trial = f"v{shadow.version}{share} of {shadow.compared:,}"
    return [f"{name} v{model.version} {model.provider}", drift, trial]


def _troubles(status: Status) -> Iterator[tuple[str, str]]:
    yield from status.problems.items()
    for subject, outcome in status.releases.items():
        if outcome.state != "installed":
            yield f"release {subject}", f"{outcome.state}, {outcome.detail}"
    if status.awaiting_birth:
        yield "awaiting a Sparkplug birth", ", ".join(status.awaiting_birth)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)
