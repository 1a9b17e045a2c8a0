"""Where the table starts, among titles, export details, group names and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from liftwatch.training.reading.headers import KNOWN, WELL_HEADERS, bare_key
from liftwatch.training.reading.numbers import NO_READING
from liftwatch.training.reading.sheet import Log, counted, listed

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 60  # Loggers write up to about 40 lines of export details.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATA_ROWS = 3  # in a row. One alone may be a title's "From, 1 March, to, 8 March".
_VALUE = re.compile(
    r"[-+−(\[{]*[.,]?\d[\d\s.,;:|/eETZ+\-−)\]}]*([AP]M|UTC)?"  # noqa: RUF001
    rf"|(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d\d[\d\s:.,APM]*",
    re.IGNORECASE,
)


@dataclass
class Layout:
    header: list[str]
    skip: int  # rows before the first data row
    well: str | None  # named above the table


def is_value(cell: str) -> bool:
    """A number, a time or a list of numbers."""
    return bool(_VALUE.fullmatch(cell.strip()[:60]))


def header_score(row: Sequence[str]) -> int:
    """A header has the most distinct words of any row, few values, and often names we know."""
    cells = {cell.strip() for cell in row} - {""}
    words = [cell for cell in cells if not is_value(cell) and cell.lower() not in NO_READING]
    known = sum(bare_key(word[:60]) in KNOWN for word in words)
    return len(words) + known if len(words) > len(cells) - len(words) or known > 1 else 0


def header_row(rows: Rows) -> int | None:
    """Looks no further than the first full rows of data, so that no data passes for a title."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    best, best_score, data = None, 0, 0
    for at, row in enumerate(rows):
        if (score := header_score(row)) > best_score:
            best, best_score = at, score
        full = 2 * widths[at] > max(widths) and any(map(is_value, row))
        if (data := data + 1 if full else 0) == _DATA_ROWS and best_score >= widths[at]:
            break
    return best


def find_layout(rows: Rows, log: Log) -> Layout:
    at = header_row(rows)
    if at is None:
        problem = "no row names the columns" if any(map(any, rows)) else "it is empty"
        raise log.error(f"{problem}; export it with a header row above the data")
    width = sum(bool(cell.strip()) for cell in rows[at])
    if 2 * sum(map(is_value, rows[at])) >= width > 1 and header_score(rows[at]) < width:
        raise log.error("it has data where the header should be; name the columns", at + 1)
    above = [cells for row in rows[:at] if (cells := [c.strip() for c in row if c.strip()])]
    if above:
        starts = listed((cells[0] for cells in above), 2)
        log.note(f"{counted(len(above), 'row')} above the header left out ({starts}).")
    units = _are_units(rows[at + 1 :])
    if units:
        log.note(f"Row {at + 2} is left out as units ({listed(filter(None, rows[at + 1]), 3)}).")
    return Layout(list(rows[at]), at + 1 + units, _well_above(above))


def _are_units(rows: Rows) -> bool:
    """Words only, one of them above a column of values."""
    if len(rows) < 2 or any(map(is_value, rows[0])):
        return False
    return any(
        cell.strip().lower() not in {"", *NO_READING} and is_value(below)
        for row in rows[1:4]
        for cell, below in zip(rows[0], row, strict=False)
    )


def _well_above(rows: Rows) -> str | None:
    for cells in rows:
        name, *rest = cells if len(cells) > 1 else cells[0].split(":", 1)
        if rest and bare_key(name) in WELL_HEADERS:
            return rest[0].strip()
    return None
