"""A historian's verdict on each value. A bad one is often stored as 0, or as the last good one."""

import re

import polars as pl

from liftwatch.training.reading.cells import as_text, translate
from liftwatch.training.reading.headers import bare_key
from liftwatch.training.reading.sheet import ROW, Log

_GOOD = re.compile(r"good.*|ok|true|valid|(19[2-9]|2[01]\d)(\.0)?", re.IGNORECASE)  # OPC's codes
_USUAL_CODES = frozenset({0, 1, 192})  # Each is some historian's good.
_MOST_CODES = 16  # One tag sees a handful.


def without_poor(frame: pl.DataFrame, column: str, values: list[str], log: Log) -> pl.DataFrame:
    """Historians disagree on whether 0 or 1 is good, so failing a known code the commonest is."""
    quality = as_text(frame[column])
    codes = quality.drop_nulls().value_counts(sort=True)[column].to_list()
    good = [code for code in codes if _GOOD.fullmatch(code)]
    good = good or [code for code in codes[:1] if not re.match("(?i)bad|false", code)]
    bad = translate(quality, lambda code: code not in good, pl.Boolean).fill_null(False)
    what = f"read as missing for a poor {column.lstrip('_')!r}"
    log.tally("value", what, frame[ROW].filter(bad), quality.filter(bad))
    return frame.with_columns(pl.when(~bad).then(pl.col(values)).name.keep()).drop(column)


def with_qualities_applied(frame: pl.DataFrame, inputs: list[str], log: Log) -> pl.DataFrame:
    """In a wide export, `Amps Quality` is the verdict on `Amps`."""
    verdicts = {bare_key(name): name for name in inputs}
    for name in inputs:
        column = verdicts.pop(bare_key(name) + "quality", None)
        if column and name in frame.columns and _holds_codes(frame[column]):
            frame = without_poor(frame, column, [name], log)
    return frame


def _holds_codes(cells: pl.Series) -> bool:
    """Words, or a few whole numbers. `Steam Quality` is a measurement."""
    if not cells.dtype.is_float():
        return cells.dtype != pl.List
    codes = cells.drop_nulls().unique()
    usual = not _USUAL_CODES.isdisjoint(codes)
    return usual and len(codes) <= _MOST_CODES and (codes % 1 == 0).all()
