"""Rows among the data that are not data: repeated headers, totals and footers."""

import re
from collections.abc import Collection
from typing import Any

import polars as pl

from liftwatch.training.reading.numbers import kind_of
from liftwatch.training.reading.sheet import ROW, Log

_FOOTER_ROWS = 8
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|average|mean|min(imum)?|max(imum)?|count):?")


def without_headers(batch: pl.DataFrame, header: list[str], log: Log) -> pl.DataFrame:
    """Exports are often pasted one below another. That is safe only if their columns agree."""
    columns = batch.drop(ROW).get_columns()
    if len(columns) < 2 or any(cells.dtype != pl.String for cells in columns):
        return batch
    again = columns[0].is_in(header) & columns[1].is_in(header)
    for row, *cells in batch.filter(again).iter_rows():
        if cells != header:
            raise log.error("a table with other columns starts here; give it its own file", row)
    return log.leave_out(batch, again, "the header again")


def without_footers(batch: pl.DataFrame, keys: Collection[str], log: Log) -> pl.DataFrame:
    """In the last rows: a summary's word, or a lone remark, that no other row has."""
    rows = [
        row[ROW]
        for row in batch.select(ROW, pl.selectors.string()).tail(_FOOTER_ROWS).to_dicts()
        for name, cell in row.items()
        if name != ROW and cell and _is_footer(batch, row, name, keys)
    ]
    if not rows:
        return batch
    return log.leave_out(batch, batch[ROW].is_in(rows), "a total or a footer")


def _is_footer(batch: pl.DataFrame, row: dict[str, Any], name: str, keys: Collection[str]) -> bool:
    cell = row[name]
    if cell[0] in "+-.0123456789":
        return False
    blanks = sum(other is None for other in row.values())
    if _SUMMARY.fullmatch(cell):  # In a category's column, "average" may be a well's value.
        nameless = row["well"] is None if "well" in row else blanks > 0
        found = name in keys or nameless or kind_of(batch[name]) == "number"
    else:
        found = blanks == batch.width - 2 and blanks > 1
    return found and (batch[name] == cell).sum() == 1
