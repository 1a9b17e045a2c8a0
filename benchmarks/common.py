"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def cpu_ms(call: Callable[[], object], seconds: float = 0.5) -> float:
    """The median CPU time of a call, after one to warm up."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return 1000 * statistics.median(times)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Markdown. Rows print as they come, so a generator shows its progress."""
    print(f"\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
