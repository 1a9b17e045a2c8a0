"""What the commands print. Progress goes to standard error; users' text is never markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_WIDTH = None if sys.stdout.isatty() else 200  # In a pipe or a log, a table's row stays one line.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=_WIDTH)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_LOG_EVERY_S = 5


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """One changing line on a terminal; in a log, a line every few seconds."""
    if err.is_terminal:
        with err.status("") as status:
            yield lambda text: status.update(Text(text))
        return
    last = time.monotonic()

    def show(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_EVERY_S:
            last = time.monotonic()
            err.print(text)

    yield show


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        err.print(f"note: {note}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{x:.3g}" if isinstance(x, float) else str(x)) for x in row))
    out.print(table)


def headline(scores: dict[str, Any]) -> str:
    if "abnormal_share" in scores:
        return f"no labels, so no score; {scores['abnormal_share']:.1%} abnormal"
    if "macro_f1" in scores:
        return f"macro-F1 {scores['macro_f1']:.3f}"
    return "no estimates" if scores["mae"] is None else f"mean absolute error {scores['mae']:.3g}"


def print_scores(scores: dict[str, Any], setting: str, *, simulated: bool) -> None:
    mark = " (simulated data)" if simulated else ""
    out.print(f"{headline(scores)} on {scores['samples']} samples {setting}{mark}")
    if "classes" in scores:
        rows = ([name, *each.values()] for name, each in scores["classes"].items())
        print_table(["class", "samples", "recall", "F1"], rows)
    elif "r2" in scores:
        out.print(f"R² {scores['r2']:.3f}; the 90% interval covers {scores['coverage']:.1%}")
