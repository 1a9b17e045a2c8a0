"""One table as its file holds it, and the record of what reading did to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.options import Mark

# Working columns start with two underscores and never leave the reader.
ROW = "__row"  # the row's number as a spreadsheet shows it
# Each column costs a few calls a batch. A historian's whole field is some hundreds of tags.
MAX_COLUMNS = 5000


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quoted, so that control characters in a user's text cannot reach a terminal."""
    shown = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class _Tally:
    first: int
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Log:
    """Notes and errors about one file. Tallies add up over its batches."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._notes: dict[str, None] = {}
        self._tallies: dict[tuple[str, str], _Tally] = {}

    def note(self, text: str) -> None:
        self._notes[text] = None

    def tally(self, noun: str, what: str, rows: pl.Series, cells: pl.Series | None = None) -> None:
        if rows.is_empty():
            return
        tally = self._tallies.setdefault((noun, what), _Tally(rows[0]))
        tally.count += len(rows)
        if cells is not None:
            seen = cells.head(1000).drop_nulls().cast(pl.String).to_list()
            tally.examples = list(dict.fromkeys([*tally.examples, *seen]))[:3]

    def leave_out(
        self, frame: pl.DataFrame, mask: pl.Series, why: str, cells: pl.Series | None = None
    ) -> pl.DataFrame:
        mask = mask.fill_null(False)
        if not mask.any():
            return frame
        shown = None if cells is None else cells.filter(mask)
        self.tally("row", f"left out: {why}", frame[ROW].filter(mask), shown)
        return frame.filter(~mask)

    def notes(self) -> list[str]:
        tallies = [
            f"{counted(tally.count, noun)} {what} (first in row {tally.first}"
            + (f"; such as {listed(tally.examples)})." if tally.examples else ").")
            for (noun, what), tally in self._tallies.items()
        ]
        return [*self._notes, *tallies]

    def error(self, problem: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if row is None else f', row {row}'}: {problem}")


@dataclass
class Sheet:
    """`batches` hold ROW, then a column for each name in `header`, typed or still text."""

    log: Log
    header: list[str]
    batches: Iterator[pl.DataFrame]
    well: str  # for a table that names none
    usual_mark: Mark | None = "point"  # None where 1.234 could well mean a thousand and more
